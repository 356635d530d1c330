"""What an absent event could change: for a validator that waits for it, or has given it up."""

from collections.abc import Iterable

from otel_evidence.contract.events import PERMITTING, WITHHOLDING, Event
from otel_evidence.validate.graph import in_order
from otel_evidence.validate.intake import Item, Rejected
from otel_evidence.validate.judgement import INCOMPLETE
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Action, Finding, finding

_MESSAGE = "The live validator no longer holds, or never held, all that the verdict depends on."


def as_lost(action: Action, policy: Policy) -> Action:
    """With `state_lost` in the place of the findings that an absent event could take back."""
    level = policy.level("state_lost", action.operation)
    lost = finding("state_lost", "decision", _MESSAGE, action.events[:1])

    # The decision itself may have said otherwise than its unverified copy.
    copies = {e.event_id for e in action.events if e.carried and not policy.producers}

    def stays(found: Finding) -> bool:
        is_firm = not found.provisional and copies.isdisjoint(found.event_ids)
        # Where the policy makes a note of the loss, the doubt must not buy a pass.
        return is_firm or (level == "note" and found.level != "violation")

    kept = filter(stays, action.findings)
    return action.with_findings([*kept, lost._replace(level=level, provisional=True)])


def is_in_doubt(action: Action) -> bool:
    """Whether it names something absent, and has a finding that this could take back."""
    if not any(found.provisional and found.level != "note" for found in action.findings):
        return False
    for found in action.findings:
        if found.rule in INCOMPLETE or (found.rule == "missing_prompt" and found.observed):
            return True
    present = {None, *(event.event_id for event in (*action.events, *action.prompts))}
    return any(
        event.carried
        or (event.stage != "decision" and not present >= {event.parent_id, *(event.sources or ())})
        for event in action.events
    )


def under_way_until(action: Action) -> int | None:
    """The expiry of a receipt whose tool has yet to start, or has started and is yet to end.

    A tool's event is recorded at its end, so its writes and its inner hops arrive before it.
    """
    decisions = [event for event in action.events if event.stage == "decision"]
    if not decisions or decisions[-1].decision_outcome not in PERMITTING:
        return None
    others = action.events[len(decisions) :]
    if all(event.tool_status == "pending" for event in others):
        is_open = any(found.rule == "missing_tool" for found in action.findings)
    else:
        present = {None, *(event.event_id for event in action.events)}
        is_open = (
            action.verdict == "quarantine"
            and all(found.provisional or found.level == "note" for found in action.findings)
            and any(event.parent_id not in present for event in others)
        )
    return decisions[-1].decision_expires if is_open else None


def needs_whole_run(action: Action) -> bool:
    """Whether a gap in its run would change the verdict's result."""
    violations = [found for found in action.findings if found.level == "violation"]
    return action.verdict != "quarantine" and all(found.provisional for found in violations)


def is_paused(items: Iterable[Item]) -> bool:
    """Whether a group awaits an answer, and nothing in it has run."""
    decisions = []
    for item in items:
        if isinstance(item, Event) and item.stage == "decision":
            decisions.append(item)
        elif isinstance(item, Rejected) or getattr(item, "tool_status", "pending") != "pending":
            return False
    return bool(decisions) and max(decisions, key=in_order).decision_outcome in ("ask", "defer")


def may_use_its_key(event: Event) -> bool:
    """Whether a write under the event's idempotency key may have followed from it."""
    is_idle = event.tool_status in ("pending", "skipped")
    return not is_idle and event.decision_outcome not in WITHHOLDING
