"""What every integration does with a person's answer: name who gave it, and bind what was asked."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from otel_evidence.contract import ids, names
from otel_evidence.contract.events import PERMITTING
from otel_evidence.record import context
from otel_evidence.record.blocks import entering_generator
from otel_evidence.record.core import core
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.run import DEFAULT_LIFETIME_SECONDS, Outcome, Run, history_of
from otel_evidence.record.values import Fields

_NOT_REPEATED = (names.SIGNATURE, names.TALLY_ID, names.DECISION_EXPIRES)


@dataclass(eq=False)
class _AnsweredBy(context.Remark):
    people: str | Mapping[str, str]


@contextmanager
def answered_by(person: str | Mapping[str, str]) -> Iterator[None]:
    """Names who gave the answers that are acted on inside this `with` block.

    Without it an approval names no approver, because code can approve too.

    Args:
        person: One person, or a person for each call id.
    """
    remark, frame = _AnsweredBy(person), context.current_frame()
    generator = entering_generator()
    context.enter(remark, frame, frame.run, frame.receipt, frame.call, frame.in_body, generator)
    try:
        yield
    finally:
        context.leave(remark)


def who_answered(call_id: str) -> str | None:
    people = next((r.people for r in context.remarks() if isinstance(r, _AnsweredBy)), None)
    return people.get(call_id) if isinstance(people, Mapping) else people


def repeat(
    run: Run,
    earlier: Receipt,
    outcome: Outcome | None = None,
    *,
    reason: str | None = None,
    approver: str | None = None,
    fields: Fields | None = None,
) -> Receipt:
    """Records a later decision that binds what `earlier` bound, whatever the call holds by now.

    An earlier approver stands only if both decisions permit.
    """
    event = {
        name: value for name, value in core(earlier).event.items() if name not in _NOT_REPEATED
    }
    event[names.EVENT_ID] = ids.new_id()
    event[names.COMPONENT] = core(run).producer.component
    event[names.TIME] = now = history_of(run).decision_time()
    event[names.DECISION_OUTCOME] = outcome or earlier.outcome
    core(earlier).pass_approval_to(event)
    permits = event[names.DECISION_OUTCOME] in PERMITTING
    if not (permits and earlier.permits):
        event.pop(names.DECISION_APPROVER, None)
    if reason:
        event[names.DECISION_REASON] = reason
    if approver:
        event[names.DECISION_APPROVER] = core(run).producer.binder.person(
            history_of(run).key, approver
        )
    if permits:
        event[names.DECISION_EXPIRES] = now + DEFAULT_LIFETIME_SECONDS * 1_000_000
    core(run).producer.add_fields(event, fields)
    return core(run).issue(event)
