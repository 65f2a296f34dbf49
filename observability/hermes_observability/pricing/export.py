"""Writes the prices of genai-prices to a file that is cheap to read. `catalogue.py` runs it in a child process.

    python export.py FILE STAMP [URL]

With a URL, or `default` for the library's own, the prices are downloaded. The first line of the file describes it and
lists the providers. Each later line has one provider's models, as [match, conditional prices, variants].
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
from datetime import date
from pathlib import Path
from typing import Any


def main(file: str, stamp: str, url: str = "") -> None:
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    updater = genai_prices.UpdatePrices() if url in ("", "default") else genai_prices.UpdatePrices(url=url)
    snapshot = updater.fetch() if url else get_snapshot()
    if not (snapshot and snapshot.providers):
        raise ValueError("It has no prices.")
    providers = snapshot.providers
    header = {
        "stamp": stamp,
        "downloaded": date.today().isoformat() if url else None,
        "providers": {
            each.id: [each.api_pattern, each.fallback_model_providers or [], _match(each.model_match)]
            for each in providers
        },
    }
    lines = [header, *([_model(model) for model in provider.models] for provider in providers)]
    with tempfile.NamedTemporaryFile("w", dir=Path(file).parent, suffix=".tmp", delete=False) as output:
        output.writelines(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
        output.flush()
        os.fsync(output.fileno())  # or a power cut can leave the new name on half a file
    Path(output.name).replace(file)


def _model(model: Any) -> list[Any]:
    conditional = model.prices if isinstance(model.prices, list) else None
    prices = [[_when(each.constraint), _prices(each.prices)] for each in conditional or ()]
    variants = [[each.when, _when(each.constraint), _prices(each.prices)] for each in model.price_variants or ()]
    return [_match(model.match), prices if conditional is not None else [[None, _prices(model.prices)]], variants]


def _match(clause: Any) -> list[Any] | None:
    """[kind, text or clauses]. Each class of clause has one field, named after its kind."""
    if clause is None:
        return None
    ((kind, value),) = vars(clause).items()
    if isinstance(value, list):
        return [kind, [_match(part) for part in value]]
    return [kind, value if kind == "regex" else value.lower()]


def _when(constraint: Any) -> str | list[int] | None:
    """A first day, or the seconds of the UTC day from which and until which a price holds."""
    if constraint is None:
        return None
    if hasattr(constraint, "start_date"):
        return str(constraint.start_date.isoformat())
    return [
        (at.hour * 3600 + at.minute * 60 + at.second - (int(at.utcoffset().total_seconds()) if at.tzinfo else 0))
        % 86400
        for at in (constraint.start_time, constraint.end_time)
    ]


def _prices(prices: Any) -> dict[str, list[list[float]]]:
    """For each unit, [prompt tokens above which it holds, dollars], starting at 0."""
    return {
        unit: [
            [0, float(getattr(price, "base", price))],
            *([t.start, float(t.price)] for t in getattr(price, "tiers", ())),
        ]
        for unit, price in vars(prices).items()
        if price is not None and not unit.startswith("_")
    }


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
    os._exit(0)  # freeing the library's objects one by one would keep the agent's first exit waiting
