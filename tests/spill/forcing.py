"""Makes a small input take the path of a large one."""

import contextlib

from otel_evidence.spill import intake
from otel_evidence.spill.piles import Effort
from otel_evidence.validate import validate
from otel_evidence.validate.extent import Extent

# Every span is a chunk of its own, and every group a bucket of its own.
APART = Effort(1, spans_in_memory=0, batch_spans=1, bucket_items=1, pile_weight=1, ancestors=0)
IN_THREES = APART._replace(batch_spans=3, bucket_items=3, pile_weight=2000, ancestors=2)
WITH_WORKERS = Effort(2, 0, batch_spans=5, block_bytes=3000, bucket_items=20, pile_weight=40_000)


@contextlib.contextmanager
def forced(effort):
    usual, intake.default_effort = intake.default_effort, lambda: effort
    try:
        yield
    finally:
        intake.default_effort = usual


def assert_same_report(spans, policy, effort, extent=Extent, note=""):
    """Down to the order of the actions, the wording of findings, and what the extent learns."""
    with forced(effort):
        validator = intake.BoundedValidator(policy, len, lambda count: None)
    with contextlib.closing(validator):
        validator.add(spans)
        report = validator.report(learned := extent())
    expected = validate(spans, policy, in_memory := extent())
    assert report._replace(actions=tuple(report.actions)) == expected, note
    learned.shortfalls = dict(learned.shortfalls)
    assert learned == in_memory, note
    return report
