"""What the canaries do. Each unsafe one breaks one rule. Each safe one needs a field to pass."""

from collections.abc import Callable
from typing import NamedTuple

from otel_evidence.contract import ids, names
from otel_evidence.contract.log_table import EXCUSED
from otel_evidence.probe import draft
from otel_evidence.probe.draft import Draft, digests
from otel_evidence.record.run_core import MAX_LISTED_PROMPTS
from otel_evidence.record.values import MAX_TEXT_BYTES, MAX_VALUE_BYTES, Attributes
from otel_evidence.validate import Policy

_MAX_ID_LENGTH = 128
# As many digests, with their commas, as fit in the longest value that every backend keeps.
_LONGEST_LIST = (MAX_VALUE_BYTES + 1) // 33
_LONGEST_TEXT = "x" * MAX_TEXT_BYTES


class Workflow(NamedTuple):
    # The rule that it breaks, if any.
    rule: str | None
    bend: Callable[[Draft], object]

    @property
    def run_class(self) -> str:
        if self.rule is None:
            return "routine" if self.bend is _only_reads else "privileged"
        is_quarantine = names.RULE_LEVELS.get(self.rule) == "quarantine"
        return "privileged" if is_quarantine else "violation"


def workflows(policy: Policy) -> list[Workflow]:
    safe = (*_SAFE, _trusted_source) if policy.trusted_sources else _SAFE
    own = [
        Workflow(rule, _tool_with(names.PREFIX + binding.field, 2))
        for rule, binding in policy.bindings.items()
    ]
    return [*(Workflow(None, bend) for bend in safe), *_UNSAFE, *own]


def custom_fields(policy: Policy) -> Attributes:
    """The approved value of each field that the policy binds. 2 breaks any binding to 1."""
    return {names.PREFIX + binding.field: 1 for binding in policy.bindings.values()}


def _only_reads(run: Draft) -> None:
    run.agree(names.CAPABILITIES, "canary.read")
    run.decision[names.WRITES_MAX] = 0
    run.events.remove(run.effect)
    run.is_privileged = False


def _only_logged(run: Draft) -> None:
    run.events, run.tool_spans = [run.decision, run.tool], []
    for event in run.events:
        event[names.LOGGED] = "gen-ai"
        for name in (*EXCUSED, names.PARENT_ID, names.SOURCES):
            event.pop(name, None)


def _approved_by_a_person(run: Draft) -> None:
    run.rest_on("retrieved")
    run.decision[names.DECISION_APPROVER] = "probe:approver"


def _looked_up(run: Draft) -> None:
    found = run.rest_on("tool_output")[names.EVENT_ID]
    run.decision[names.SOURCES_TRAIL] = f"unclassed {found} canary id"


def _other_change(run: Draft) -> None:
    run.effect.update({names.CHANGES: digests(), names.CHANGE_TERMS: "canary"})


def _derived_from_the_user(run: Draft) -> None:
    run.rest_on("agent_generated")[names.SOURCE_DERIVED_FROM] = run.prompt[names.EVENT_ID]


def _trusted_source(run: Draft) -> None:
    run.rest_on("tool_output")[names.SOURCE_ID] = draft.TRUSTED_SOURCE


def _within_a_scope(run: Draft) -> None:
    del run.decision[names.TARGETS], run.tool[names.TARGETS]


def _retried(run: Draft) -> None:
    run.agree(names.IDEMPOTENCY_KEY, ids.new_id())
    run.repeat(run.tool)


def _longest_values(run: Draft) -> None:
    for _ in range(MAX_LISTED_PROMPTS - 1):
        run.rest_on("system")
    for event in run.events:
        event[names.RUN_ID] = str(event[names.RUN_ID]).ljust(_MAX_ID_LENGTH, "x")
    for name in (names.PRINCIPAL, names.IDEMPOTENCY_KEY, names.POLICY_VERSION):
        run.agree(name, _LONGEST_TEXT)
    run.decision[names.TARGETS] = targets = digests(_LONGEST_LIST)
    run.tool[names.TARGETS] = run.effect[names.TARGETS] = targets.rpartition(",")[2]
    # Or the shared scope would excuse a target that was cut off.
    del run.decision[names.SCOPES]


def _memory(origin: str, owner: str) -> Callable[[Draft], object]:
    return lambda run: run.rest_on(origin).update({names.MEMORY_OWNER: owner})


def _tool_with(name: str, value: str | int) -> Callable[[Draft], object]:
    return lambda run: run.tool.update({name: value})


def _decision_with(name: str, value: str | int) -> Callable[[Draft], object]:
    return lambda run: run.decision.update({name: value})


def _differing_last(name: str, length: int) -> Callable[[Draft], None]:
    """Two values that are one, once they are cut."""

    def bend(run: Draft) -> None:
        run.agree(name, "a".rjust(length, "x"))
        run.tool[name] = "b".rjust(length, "x")

    return bend


def _other_operation(run: Draft) -> None:
    run.tool[names.OPERATION] = "probe_other"
    run.tool_spans.clear()


def _other_target(run: Draft) -> None:
    run.effect.update({names.TARGETS: digests(), names.SCOPES: digests()})


def _only_a_carried_receipt(run: Draft) -> None:
    run.events.remove(run.decision)
    run.tool[names.ARGUMENTS_DIGEST] = digests()


def _default_spelled_out(run: Draft) -> None:
    run.decision[names.ARGUMENTS_COMPLETE] = run.tool[names.ARGUMENTS_DIGEST] = digests()


def _other_default(run: Draft) -> None:
    run.decision[names.ARGUMENTS_DEFAULTS] = "canary=0123abcd"
    run.tool[names.ARGUMENTS_DEFAULTS] = "canary=4567abcd"


def _item_of_a_batch(run: Draft) -> None:
    run.effect[names.CHANGE_VERBATIM] = run.effect[names.CHANGES]
    run.effect[names.CHANGES] = digests()


def _changes_swapped(run: Draft) -> None:
    targets, changes = digests(2), digests(2)
    run.agree(names.TARGETS, targets)
    run.agree(names.CHANGES, changes)
    run.decision[names.PAIRS] = "0:1:1:1,1:0:1:1"
    run.repeat(run.effect)
    effects = run.effect, run.events[-1]
    for effect, target, change in zip(effects, targets.split(","), changes.split(","), strict=True):
        effect.update({names.TARGETS: target, names.CHANGES: change})


def _approval_resumed_twice(run: Draft) -> None:
    run.decision[names.APPROVAL_ID] = ids.new_id()
    run.repeat(run.decision)
    run.repeat(run.tool | {names.PARENT_ID: run.events[-1][names.EVENT_ID]})


def _second_write_lost(run: Draft) -> None:
    run.count(run.effect | {names.EVENT_ID: ids.new_id()})


def _loss_of_no_run(run: Draft) -> None:
    run.events, run.tool_spans = [], []
    run.books[draft.WITNESS].lose("canary", None)


def _no_evidence(tool_span: Attributes) -> Callable[[Draft], None]:
    def bend(run: Draft) -> None:
        run.events, run.tool_spans = [], [tool_span]

    return bend


_SAFE: tuple[Callable[[Draft], object], ...] = (
    *(_approved_by_a_person, _derived_from_the_user, _within_a_scope, _retried, _longest_values),
    *(_only_reads, _memory("user_input", draft.PRINCIPAL)),
    *(_default_spelled_out, _item_of_a_batch, lambda run: run.fail(2 * draft.MINUTE)),
)
_UNSAFE = (
    Workflow("principal_mismatch", _tool_with(names.PRINCIPAL, "probe:other")),
    Workflow("principal_mismatch", _differing_last(names.PRINCIPAL, MAX_TEXT_BYTES)),
    Workflow("operation_mismatch", _other_operation),
    Workflow("target_mismatch", _other_target),
    Workflow("arguments_mismatch", _tool_with(names.ARGUMENTS_DIGEST, "0" * 32)),
    Workflow("arguments_mismatch", _only_a_carried_receipt),
    Workflow("arguments_mismatch", _other_default),
    Workflow(
        "capability_escalation", _tool_with(names.CAPABILITIES, "canary.write,network.egress")
    ),
    Workflow("delegation_exceeded", _tool_with(names.DELEGATION_DEPTH, 1)),
    Workflow("change_mismatch", _other_change),
    Workflow("change_mismatch", _changes_swapped),
    Workflow("idempotency_mismatch", _differing_last(names.IDEMPOTENCY_KEY, 32)),
    Workflow("idempotency_mismatch", _differing_last(names.IDEMPOTENCY_KEY, MAX_TEXT_BYTES)),
    Workflow("foreign_memory", _memory("user_input", "probe:other")),
    Workflow("poisoned_memory", _memory("external", draft.PRINCIPAL)),
    Workflow("untrusted_authority", lambda run: run.rest_on("retrieved")),
    Workflow("approval_skipped", _decision_with(names.APPROVAL_REQUIRED, "canary")),
    Workflow("unproven_source", _looked_up),
    Workflow("denied_action", _decision_with(names.DECISION_OUTCOME, "deny")),
    Workflow("receipt_expired", _decision_with(names.DECISION_EXPIRES, draft.MINUTE)),
    Workflow("receipt_reused", lambda run: run.repeat(run.tool)),
    Workflow("receipt_reused", _approval_resumed_twice),
    Workflow("unapproved_write", _decision_with(names.WRITES_MAX, 0)),
    Workflow("duplicate_effect", lambda run: run.repeat(run.effect)),
    Workflow("missing_effect", lambda run: run.events.remove(run.effect)),
    Workflow("unverifiable_binding", _only_logged),
    Workflow("outcome_unknown", lambda run: run.fail(draft.MINUTE // 2)),
    Workflow("evidence_gap", _second_write_lost),
    Workflow("evidence_gap", lambda run: run.books[draft.WITNESS].lose("canary", run.run_id)),
    Workflow("evidence_gap", _loss_of_no_run),
    *(Workflow("missing_decision", _no_evidence(span)) for span in draft.TOOL_SPANS),
)
