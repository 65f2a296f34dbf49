from hermes_observability.journal.queries import list_turns
from support.delivery import conversation
from support.sandbox import wait_until


def test_the_worker_prunes_the_journal(home, plugin):
    home.record([*conversation(2, "expired", days_ago=31), *conversation(1, "kept", days_ago=29)])
    plugin.turn("new").start()

    def sessions():
        return {turn.session_id for turn in plugin.read(list_turns)}

    wait_until(lambda: "expired" not in sessions(), "the old turns to go", timeout=60)
    assert sessions() == {"kept", "new"}
