"""Stands in for `codex app-server`: each turn runs one command and answers, or fails if the prompt says so."""

import json
import sys
import time

COMMAND = {"type": "commandExecution", "command": "cat d.txt", "aggregatedOutput": "No such file", "exitCode": 1}


def send(**message):
    print(json.dumps(message), flush=True)


def play(turn, prompt):
    ids = {"threadId": "thread", "turnId": turn}
    fails = "fail" in prompt
    time.sleep(0.3)
    for number, item in enumerate([] if fails else [COMMAND, {"type": "agentMessage", "text": "All done."}]):
        send(method="item/completed", params={**ids, "item": {**item, "id": f"{turn}-{number}"}})
    ending = {"status": "failed", "error": {"message": "It broke"}} if fails else {"status": "completed"}
    send(method="turn/completed", params={**ids, "turn": {"id": turn, **ending}})


if "--version" in sys.argv:
    sys.exit(print("codex-cli 0.200.0"))
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        turn = f"turn-{request['id']}"
        send(id=request["id"], result={"thread": {"id": "thread"}, "turn": {"id": turn}})
        if request["method"] == "turn/start":
            play(turn, str(request["params"]["input"]))
