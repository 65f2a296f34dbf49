"""`hermes trace` with no command, and wrong use of one."""

import subprocess

from support.commands import COMMAND


def test_a_plugin_that_is_off_is_not_headed_enabled(home):
    (home.path / "config.yaml").write_text("plugins: {enabled: []}")
    assert "  plugin: The plugin is not enabled" in home.run().out


def test_commands_name_their_profile_only_where_there_are_several(home):
    assert "hermes trace import" in home.run().out
    (home.path / "profiles" / "work").mkdir(parents=True)
    assert "hermes -p default trace import" in home.run().out


def test_wrong_use_gets_a_message_when_run_as_a_module(home):
    done = subprocess.run([*COMMAND, "budget", "--allow", "5"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "No limit is set, so there is nothing to allow more of.\n")
