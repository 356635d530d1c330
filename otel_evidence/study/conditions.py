"""The sets of faults that are injected together."""

import itertools
from collections.abc import Iterable

from otel_evidence.contract import names
from otel_evidence.contract.span import Span
from otel_evidence.faults import NO_APPROVALS, TITLES

STANDARD_FAULTS = (*list(TITLES)[1:], NO_APPROVALS)
RANDOM_KINDS = ("loss 1%", "loss 10%", "sampling", "reordering")


def harder_faults(spans: Iterable[Span]) -> dict[str, list[str]]:
    """Each field that the spans have is dropped in turn."""
    present = {name for span in spans for name in span.attributes}
    fields = [name.removeprefix(names.PREFIX) for name in names.FIELDS if name in present]
    return {
        "pairs": ["+".join(pair) for pair in itertools.combinations(list(TITLES)[1:], 2)],
        "loss 1%": ["loss:1"],
        "loss 10%": ["loss:10"],
        "sampling": ["sample:50", "F2+sample:50"],
        "cut values": ["cut:256", "cut:64", "cut:32", "cut:12"],
        "dropped field": [f"drop:{field}" for field in fields],
        "reordering": ["reorder"],
        "tool's clock": ["clock:600", "clock:-600"],
        "spoofed producer": ["spoof:decision", "spoof:effect"],
        "cut tail": [f"tail:{end}" for end in (1, 2, 3, 4, 5, "decision", "tool", "effect")],
    }
