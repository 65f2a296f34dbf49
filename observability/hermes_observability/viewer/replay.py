"""The page that shows a replay of a turn beside the original."""

from hermes_observability.api import JournalReader, NoSuchTurn
from hermes_observability.reports.replays import replays_of


def replay_page(journals: JournalReader, turn_id: str, id: str | None) -> dict[str, object]:
    """Without an id, the turn's latest replay."""
    with journals.locate(turn_id) as (journal, row):
        trials = replays_of(journal, row.root_id)
    if not (chosen := next((each for each in trials if each.startswith(id or "")), None)):
        raise NoSuchTurn(f"This turn has no such replay. `hermes trace replay {row.root_id} --model NAME` makes one.")
    replay = journals.replay(chosen)
    replayed = next(each for each in replay.turns if each.turn.id == row.root_id)
    others = {each: trial for each, trial in trials.items() if each != chosen}
    return {"replay": replay, "replayed": replayed, "turn": replayed.turn, "others": others}
