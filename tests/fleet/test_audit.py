"""The audit of `make fleet` sees each kind of loss. The run itself needs Go, so it is not among the tests."""

import pytest

from fleet.audit import trace_faults

STAMP = "20260101_120000"
SESSION = [{"key": "session.id", "value": {"stringValue": f"{STAMP}_abc"}}]
ROOT = {"traceId": "t", "spanId": "root", "attributes": SESSION}
TOOL = {**ROOT, "spanId": "tool", "parentSpanId": "root"}
LACKS = {"recorded spans that the store lacks", "replayed spans that the store lacks"}


@pytest.mark.parametrize(
    ("stored", "recorded", "expected"),
    [
        ([ROOT, TOOL], ["root", "tool"], set()),
        ([ROOT], ["root", "tool"], LACKS),
        ([TOOL], ["root", "tool"], {*LACKS, "traces that are not whole"}),
        ([ROOT], ["root"], {"replayed spans that the store lacks"}),
        ([ROOT, TOOL, TOOL], ["root", "tool"], {"spans stored twice"}),
        ([ROOT, TOOL], ["root"], {"stored spans that nobody recorded"}),
    ],
)
def test_a_fault_is_counted(stored, recorded, expected):
    faults = trace_faults(stored, {("t", span) for span in recorded}, {STAMP: 2})
    assert {name for name, count in faults.items() if count} == expected
