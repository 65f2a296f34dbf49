"""The redactor alone: its speed in CPU time, what it masks, and what it masks without need."""

import base64
import json
import random
import sysconfig
import time
from pathlib import Path

from benchmarks.report import number, table
from benchmarks.texts import Texts
from hermes_observability.privacy.redaction import Redactor
from support.secret_samples import MISSED, SAMPLES, SECRETS, leaks, mixed_samples, spoilt


def _speed(secrets, pieces):
    def seconds():
        redactor = Redactor(secrets)  # a new one, which has not yet seen these texts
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
    for unit in ("A", "a.", "token", "password=", "mongo -p ", 'kind: Secret data:\n  a: "', "sk-", "://a:"):
        kinds[f"`{' '.join(unit.split())}` repeated"] = lambda size, unit=unit: [unit * (size // len(unit))]
    plain, knowing = [], [dice.randbytes(16).hex() for _ in range(10)]
    rows = []
    for title, make in kinds.items():
        small, large = make(400_000), make(4_000_000)
        rows.append([title, _speed(plain, small), _speed(plain, large), _speed(knowing, large)])
    table("Redaction, MB/s", ["text", "0.4 MB", "4 MB", "4 MB, with 10 known secrets"], rows)
    _accuracy(Redactor())


def _accuracy(redactor):
    secrets = [*MISSED, *(sample for kind in SAMPLES.values() for sample in kind), *mixed_samples("mixed_secrets.txt")]
    rows = [[f"`{each}`", len(secrets), sum(not leaks(sample, [each]) for sample in secrets)] for each in SECRETS]
    look_alikes = mixed_samples("look_alikes.txt")
    rows.append(["none: a look-alike", len(look_alikes), sum(map(spoilt, look_alikes))])
    table("Samples masked", ["secret", "samples", "masked"], [list(map(str, row)) for row in rows])
    library, packages = (Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib"))
    ordinary = {
        "Python's standard library": [
            path for path in (*library.glob("*.py"), *library.glob("*/*.py")) if path.parent.name != "test"
        ],
        "Hermes's source": [
            path for name in ("agent", "tools", "hermes_cli", "gateway") for path in (packages / name).rglob("*.py")
        ],
        "the READMEs of installed packages": list(packages.glob("*.dist-info/METADATA")),
    }
    rows = []
    for title, paths in ordinary.items():
        lines = [line for path in paths for line in redactor.redact(path.read_text("utf-8", "ignore"))[0].splitlines()]
        rows.append([title, f"{len(lines):,}", str(sum("[masked:" in line for line in lines))])
    table("Masks in ordinary text", ["text", "lines", "lines with a mask"], rows)
