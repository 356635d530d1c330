"""Works out which runs a source need no longer hold, from its marks and the policy's lifetimes."""

from collections.abc import Collection

from otel_evidence.contract import ids, names
from otel_evidence.contract.span import Span
from otel_evidence.sources.reading import Reading
from otel_evidence.sources.time_range import stamp
from otel_evidence.validate.policy import CLASSES, DEFAULT_LIFETIME, Policy

CLASS_MARK = "otel_evidence.class"


def class_of(span: Span) -> str | None:
    stage, mark = span.attributes.get(names.STAGE), span.attributes.get(CLASS_MARK)
    # A tally goes to every store, so one with no mark says nothing of this store.
    if not stage or (stage == "tally" and not mark):
        return None
    return mark if mark in CLASSES else "routine"


def note_lifetimes(marks: Collection[str], reading: Reading) -> None:
    """Completes the reading's extent. `marks` are the classes of all its spans."""
    policy = reading.policy
    # No signature covers a mark, so signed evidence has classes only if the policy speaks of them.
    if marks and (policy.retention or not policy.producers):
        reading.extent.lowest_class = min(marks, key=CLASSES.index)
    _note_expiry(reading, policy, ids.now())


def _note_expiry(reading: Reading, policy: Policy, now: int) -> None:
    before = 0
    for name in reversed(CLASSES):
        deleted = reading.deleted_before.get(name, 0)
        if name in policy.retention:
            allowed = _ended_before(policy.retention[name], policy, now)
        else:
            allowed = deleted and deleted + policy.skew
            # Whoever can delete a signed run from a store can also edit what the store says.
            if policy.producers:
                lifetime = max(DEFAULT_LIFETIME, policy.retention.get("routine", 0))
                allowed = min(allowed, _ended_before(lifetime, policy, now))
        before = reading.extent.expired_before[name] = max(before, allowed)
        if deleted > before:
            reading.warn(
                f"the store has deleted {name} runs from as late as {stamp(deleted * 1000)}, "
                "which the policy's [retention] does not explain, so they count as missing"
            )


def _ended_before(lifetime: float, policy: Policy, now: int) -> int:
    """A store counts by its own clock, which may be behind a producer's."""
    length = round(lifetime * 1_000_000)
    return now - length + min(policy.skew, length // 10)
