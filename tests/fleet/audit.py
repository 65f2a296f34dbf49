"""Compares what the stores hold with what the hosts did."""

import re
import time
from collections import Counter, defaultdict

from hermes_observability.model import attributes as attr
from support.panels import METRIC_PANELS, shown


def attribute(span, name):
    return next((next(iter(pair["value"].values())) for pair in span.get("attributes", ()) if pair["key"] == name), "")


def trace_faults(stored, recorded, promised):
    """Each count must be 0.

    stored      the store's spans, in OTLP's JSON
    recorded    the trace id and span id of every span in a journal
    promised    by session stamp, the size of the recording's known tree, so that no journal judges its own losses
    """
    traces, sizes = defaultdict(dict), Counter()
    for span in stored:
        traces[span["traceId"]][span["spanId"]] = span
    for spans in traces.values():
        for span in spans.values():
            sizes.update(re.findall(r"\d{8}_\d{6}", attribute(span, attr.SESSION_ID)))
    ids = {(trace, span) for trace, spans in traces.items() for span in spans}
    return {
        "recorded spans that the store lacks": len(recorded - ids),
        "replayed spans that the store lacks": sum(max(0, size - sizes[stamp]) for stamp, size in promised.items()),
        "stored spans that nobody recorded": len(ids - recorded),
        "spans stored twice": len(stored) - len(ids),
        "traces that are not whole": sum(not _is_whole(spans) for spans in traces.values()),
    }


def _is_whole(spans):
    """One root, and no span whose parent is missing."""
    return [span.get("parentSpanId", "") for span in spans.values() if span.get("parentSpanId") not in spans] == [""]


def totals_of_spans(stored):
    def total(*names):
        return sum(float(attribute(span, name) or 0) for span in stored for name in names)

    return round(total(attr.INPUT_TOKENS, attr.OUTPUT_TOKENS)), round(total(attr.COST), 6)


def totals_of_dashboard(store):
    """The figures Tokens and Cost on the Cost dashboard, by its own queries."""
    tokens, cost = (sum(shown(store, ("cost", name), time.time())[0].values()) for name in ("Tokens", "Cost"))
    return round(tokens), round(cost, 6)


def empty_panels(store):
    """Runs every panel's queries, which raises if the store refuses one."""
    at = time.time()
    return [title for key in METRIC_PANELS if not any(shown(store, key, at, seconds=3600)) for title in key[1:]]
