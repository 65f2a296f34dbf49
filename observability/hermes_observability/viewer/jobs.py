"""The jobs page."""

from hermes_observability.api import JournalReader, Unanswered
from hermes_observability.reports.jobs import expectation_problems


def jobs_page(journals: JournalReader) -> dict[str, object]:
    problems = [problem for home in journals.homes.values() for problem in expectation_problems(home)]
    try:
        return {"jobs": journals.jobs(), "unreadable": "", "problems": problems}
    except Unanswered as error:
        return {"jobs": [], "unreadable": str(error), "problems": problems}
