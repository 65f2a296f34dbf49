"""The page that shows a replay of a turn beside the original."""

from hermes_observability.api import JournalReader, NoSuchTurn
from hermes_observability.reports.replays import replays_of


def replay_page(journals: JournalReader, turn_id: str, id: str | None) -> dict[str, object]:
    """Without an id, the turn's latest replay."""
    turn_id = journals.turn(turn_id).id
    trials = journals.of_turn(turn_id, replays_of)
    if not (chosen := next((each for each in trials if each.startswith(id or "")), None)):
        raise NoSuchTurn(f"This turn has no such replay. `hermes trace replay {turn_id} --model NAME` makes one.")
    replay = journals.replay(chosen)
    replayed = next(each for each in replay.turns if each.turn.id == turn_id)
    others = {each: trial for each, trial in trials.items() if each != chosen}
    return {"replay": replay, "replayed": replayed, "turn": replayed.turn, "others": others}
