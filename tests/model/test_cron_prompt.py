import pytest
from cron.scheduler import _build_job_prompt

from hermes_observability.model.cron_prompt import job_prompt

PROMPT = "Summarise [the news].\n\n```\ncat notes\n```\n\nBe brief."


@pytest.mark.parametrize(
    "script",
    [None, (True, "3 new"), (False, "exit 1"), (True, "a\n```json\n{}\n```\n\nb"), (True, "a\n```\n1\n```\n\nb")],
    ids=["plain", "script", "failed script", "tagged block in the data", "block in the data"],
)
def test_the_jobs_own_prompt_is_found_in_what_hermes_builds(script):
    message = _build_job_prompt({"id": "a1", "prompt": PROMPT, "script": script and "s.py"}, script)
    assert message != PROMPT == job_prompt(message)


@pytest.mark.parametrize(("prompt", "found"), [(PROMPT, PROMPT), ("", "/digest")])
def test_a_long_skill_before_it_is_left_out(home, monkeypatch, prompt, found):
    (folder := home.path / "skills" / "digest").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: digest\ndescription: Digests\n---\n" + "Read it all. " * 400)
    monkeypatch.setattr("tools.skills_tool.SKILLS_DIR", folder.parent)
    message = _build_job_prompt({"id": "a1", "prompt": prompt, "skills": ["digest"]})
    assert "Read it all." in message and job_prompt(message) == found


def test_the_notepad_and_the_context_of_a_run_are_left_out():
    notepad = "## Job notepad (persistent across runs)\nThis survives.\n\n- seen: 4\n\n"
    message = _build_job_prompt({"id": "a1", "prompt": f"{notepad}Check.\n\n## Run Context\nnow"})
    assert job_prompt(message) == "Check."


@pytest.mark.parametrize("text", ["", PROMPT, "[IMPORTANT: You are running as a scheduled cron job. And cut"])
def test_any_other_text_stays(text):
    assert job_prompt(text) == text
