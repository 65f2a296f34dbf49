"""The redactor alone, in CPU time."""

import base64
import json
import random
import time

from benchmarks.report import number, table
from benchmarks.texts import Texts
from hermes_observability.privacy.redaction import Redactor


def _speed(redactor, pieces):
    def seconds():
        began = time.thread_time()
        for piece in pieces:
            redactor.redact(piece)
        return time.thread_time() - began

    return number(sum(map(len, pieces)) / 1e6 / min(seconds() for _ in range(3)))


def redaction(options):
    texts, dice = Texts(), random.Random(0)
    kinds = {
        "source code": lambda size: [texts.take(size)],
        "tool results of 2 KB, in JSON": lambda size: [json.dumps(texts.take(2000)) for _ in range(size // 2000)],
        "base64": lambda size: [base64.b64encode(dice.randbytes(size * 3 // 4)).decode()],
    }
    for unit in ("A", "a.", "token", "password=", "sk-", "://a:"):
        kinds[f"`{unit}` repeated"] = lambda size, unit=unit: [unit * (size // len(unit))]
    plain, knowing = Redactor(), Redactor(dice.randbytes(16).hex() for _ in range(10))
    rows = []
    for title, make in kinds.items():
        small, large = make(400_000), make(4_000_000)
        rows.append([title, _speed(plain, small), _speed(plain, large), _speed(knowing, large)])
    table("Redaction, MB/s", ["text", "0.4 MB", "4 MB", "4 MB, with 10 known secrets"], rows)
