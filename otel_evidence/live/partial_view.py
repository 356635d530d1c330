"""For a window inside one process: leaves out findings about what happens in other processes."""

from collections.abc import Collection

from otel_evidence.validate.results import Action, Finding

_ABSENT_STAGE = {"missing_prompt": "prompt", "missing_tool": "tool", "missing_effect": "effect"}


def as_seen_from(action: Action, stages: Collection[str]) -> Action:
    kept = [f for f in action.findings if not (f.provisional and _is_elsewhere(f, action, stages))]
    return action if len(kept) == len(action.findings) else action.with_findings(kept)


def _is_elsewhere(found: Finding, action: Action, stages: Collection[str]) -> bool:
    if action.tool_spans:
        return "tool" not in stages
    # An event that names no parent has none in any process.
    is_linked = all(event.parent_id for event in action.events if event.stage != "decision")
    if found.rule in _ABSENT_STAGE:
        return _ABSENT_STAGE[found.rule] not in stages
    if found.rule == "outcome_unknown":
        return "effect" not in stages
    if found.rule == "missing_decision":
        return is_linked and "decision" not in stages
    if found.rule == "unattributed_effect":
        return is_linked and "tool" not in stages
    if found.rule == "missing_parent":
        return is_linked and (found.stage == "effect" or "decision" not in stages)
    if found.rule == "unverifiable_binding":
        return True  # a later hop, or a witness, may compare the field
    if found.rule in ("foreign_memory", "poisoned_memory", "untrusted_authority"):
        return is_linked and "decision" not in stages
    return False
