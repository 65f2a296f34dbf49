import json
import shlex

import pytest

from hermes_observability.hermes.cron_jobs import cron_jobs

HOURLY = {"prompt": "Check it.", "schedule": {"kind": "interval", "minutes": 60}, "next_run_at": "2099-01-01T00:00:00"}


@pytest.fixture(autouse=True)
def _jobs(home):
    jobs = [{"id": "a1", "name": "Disk", "enabled_toolsets": ["retired", "web"]}, {"id": "b1", "name": "twin"}]
    (home.path / "cron").mkdir()
    stored = [HOURLY | job for job in (*jobs, {"id": "b2", "name": "twin"})]
    (home.path / "cron" / "jobs.json").write_text(json.dumps({"jobs": stored}))


def settings(home):
    return [(job.toolsets, job.model) for job in cron_jobs(home.path)]


def test_it_changes_only_the_jobs_named_and_says_how_to_undo_it(home):
    before = settings(home)
    ran = home.run("tune", "disk", "b1", "--toolsets", "terminal, retired", "--model", "small")
    assert (ran.code, settings(home)) == (0, [*[(("terminal", "retired"), "small")] * 2, ((), "")])
    for line in ran.out.splitlines():
        if line.startswith("To undo it: "):
            assert home.run(*shlex.split(line.split("hermes -p default trace ")[1])).code == 0
    assert settings(home) == before


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("a1", "Say what to set"),
        ("a1 nightly --model small", "no cron job 'nightly'"),
        ("twin --model small", "Give an id: b1, b2."),
        ("a1 --toolsets termnial", "no toolset or MCP server 'termnial'"),
        ("a1 --toolsets ,", "at least one toolset"),
        ("a1 --model ' '", "a model's name"),
    ],
)
def test_wrong_use_changes_nothing(home, typed, said):
    before = settings(home)
    ran = home.run("tune", *shlex.split(typed))
    assert (ran.code, settings(home)) == (2, before)
    assert said in ran.err
