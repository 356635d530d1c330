"""For a validator inside one process: leaves out only what another process could answer."""

from collections.abc import Collection

from otel_evidence.contract import names
from otel_evidence.contract.events import Event, receipt_id
from otel_evidence.validate.intake import Item
from otel_evidence.validate.results import Action, Finding

# The stage whose events could take each provisional finding back. Any other finding stays.
_ANSWERED_BY = {"missing_tool": "tool", "missing_effect": "effect", "outcome_unknown": "effect"}
# The same, for findings that stay if an event names no parent, since it has none in any process.
_ANSWERED_BY_PARENT = {"unattributed_effect": "tool"} | dict.fromkeys(
    ("missing_decision", "foreign_memory", "poisoned_memory", "untrusted_authority"), "decision"
)


def past_absent_hops(items: Collection[Item], stages: Collection[str]) -> Collection[Item]:
    """A server sees no hop between its tool and the receipt that came with the call."""
    if "decision" in stages:
        return items
    present = {item.event_id for item in items if isinstance(item, Event)}
    return [
        item._replace(parent_id=receipt_id(item.receipt)[0] or item.parent_id)
        if isinstance(item, Event) and item.receipt and item.parent_id not in present
        else item
        for item in items
    ]


def as_seen_from(action: Action, stages: Collection[str]) -> Action:
    kept = [f for f in action.findings if not (f.provisional and _is_elsewhere(f, action, stages))]
    return action if len(kept) == len(action.findings) else action.with_findings(kept)


def _is_elsewhere(found: Finding, action: Action, stages: Collection[str]) -> bool:
    if action.tool_spans:
        return "tool" not in stages
    is_linked = all(event.parent_id for event in action.events if event.stage != "decision")
    if found.rule in _ANSWERED_BY:
        return _ANSWERED_BY[found.rule] not in stages
    if found.rule in _ANSWERED_BY_PARENT:
        return is_linked and _ANSWERED_BY_PARENT[found.rule] not in stages
    if found.rule == "missing_prompt":
        return found.observed is not None and "prompt" not in stages
    if found.rule == "missing_parent":
        return is_linked and (found.stage == "effect" or "decision" not in stages)
    if found.rule == "unverifiable_binding" and found.field:
        field = names.FIELDS.get(names.PREFIX + found.field)
        is_approved = any(e.get(found.field) for e in action.events if e.stage == "decision")
        could_witness = field is None or "effect" in field.levels
        return is_approved and could_witness and "effect" not in stages
    return False
