"""Gate 2, bindings: what each tool and effect exercised, beside what its decision approved."""

import operator
from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import Any

from otel_evidence.contract import names
from otel_evidence.contract.arguments import BoundArguments, are_approved, changed_defaults
from otel_evidence.contract.events import CUSTOM, Event, Value
from otel_evidence.contract.forms import integer
from otel_evidence.contract.spellings import only_one_is_a_pseudonym, spelling
from otel_evidence.validate.chain import Chain

_DIGESTS = {
    name.removeprefix(names.PREFIX)
    for name, field in names.FIELDS.items()
    if field.form in ("digest", "digests")
}


def _is_subset(observed: tuple[str, ...], approved: tuple[str, ...]) -> bool:
    return all(_has(approved, item) for item in observed)


def _has(items: tuple[str, ...], item: str) -> bool:
    # Lists are sorted. A set for each of many effects would cost the whole list each time.
    position = bisect_left(items, item)
    return position < len(items) and items[position] == item


_HOLDS: Mapping[str, Callable[[Any, Any], bool]] = {
    "equal": operator.eq,
    "subset": _is_subset,
    "at_most": operator.le,
}
_PLAN = [
    (rule, field, field.replace(".", "_"), _HOLDS[must_be])
    for rule, (field, must_be, _) in names.BINDINGS.items()
]


def check_bindings(chain: Chain) -> None:
    for node, decision in chain.permitted:
        presumed = node.decision is None
        compared = _compare(chain, decision, node.event, presumed)
        if chain.policy.bindings:
            compared += _compare_custom(chain, decision, node.event, presumed)
        chain.compared.update(compared)
        if receipt := chain.receipts.get(id(decision)):
            receipt.compared.update(compared)


def _compare(chain: Chain, decision: Event, event: Event, presumed: bool) -> list[str]:
    same_key = event.key_id is not None and event.key_id == decision.key_id
    compared = []
    for rule, field, member, holds in _PLAN:
        observed = getattr(event, member)
        if observed is None or (not same_key and field in _DIGESTS):
            continue
        if field == "changes" and event.stage == "effect":
            continue  # effects.py compares each with the changes of its own target
        approved = getattr(decision, member)
        if observed == approved and not event.arguments_defaults:  # as most are
            compared.append(field)
            continue
        if approved is None:
            if field != "targets" or not _is_bound_by_scopes_alone(decision, event):
                continue
            approved = ()
        if observed != approved and _is_spelt_apart(chain, field, decision, event):
            continue
        compared.append(field)
        if field == "arguments.digest" and (event.arguments_defaults or observed != approved):
            if _may_be_approved_arguments(decision, event):
                continue
        elif observed == approved or holds(observed, approved):
            continue
        if field == "targets" and _may_be_in_scope(decision, event):
            continue
        chain.flag(
            rule,
            event.stage,
            f"The {event.stage} {names.BINDINGS[rule].message}.",
            (decision, event),
            field=field,
            approved=approved,
            observed=observed,
            changed_arguments=_changed_arguments(decision, event),
            provisional=presumed,
        )
    return compared


def _is_spelt_apart(chain: Chain, field: str, decision: Event, event: Event) -> bool:
    """A value in clear cannot be compared with a digest."""
    if field == "idempotency.key":
        return spelling(decision.idempotency_key or "") != spelling(event.idempotency_key or "")
    if field == "principal" and only_one_is_a_pseudonym(
        decision.principal or "", event.principal or ""
    ):
        message = "Only one of the principals is a pseudonym; set `pseudonymize` on the agent."
        chain.flag("unverifiable_binding", event.stage, message, (decision, event), field=field)
        return True
    return False


def _may_be_approved_arguments(decision: Event, tool: Event) -> bool:
    observed, approved = (
        BoundArguments(e.arguments_digest, e.arguments_complete, e.arguments_defaults or ())
        for e in (tool, decision)
    )
    is_blurred = "arguments.complete" in (*decision.malformed, *tool.malformed)
    return are_approved(observed, approved) or (is_blurred and observed.digest != approved.digest)


def _is_bound_by_scopes_alone(decision: Event, event: Event) -> bool:
    is_scoped = decision.scopes is not None and "targets" not in decision.malformed
    return is_scoped and event.stage == "effect"


def _may_be_in_scope(decision: Event, event: Event) -> bool:
    """Scopes of the wrong form could have been shared, so they do not convict."""
    if len(event.targets or ()) != 1:
        return False
    if decision.scopes and event.scopes:
        return any(_has(decision.scopes, scope) for scope in event.scopes)
    return all(side.scopes or "scopes" in side.malformed for side in (decision, event))


def _changed_arguments(decision: Event, event: Event) -> tuple[str, ...]:
    if decision.arguments_digest == event.arguments_digest:
        defaults = event.arguments_defaults or (), decision.arguments_defaults or ()
        return tuple(sorted(changed_defaults(*defaults)))
    if decision.arguments_fields is None or event.arguments_fields is None:
        return ()
    if decision.key_id != event.key_id:
        return ()
    changed = set(decision.arguments_fields.split(",")) ^ set(event.arguments_fields.split(","))
    return tuple(sorted({item.rpartition("=")[0] for item in changed} - {""}))


def _compare_custom(chain: Chain, decision: Event, event: Event, presumed: bool) -> list[str]:
    approved_fields, observed_fields = dict(decision.custom), dict(event.custom)
    compared = []
    for rule, (field, must_be) in chain.policy.bindings.items():
        name = field.removeprefix(CUSTOM)
        if name not in approved_fields or name not in observed_fields:
            continue
        approved = _comparable(approved_fields[name], must_be)
        observed = _comparable(observed_fields[name], must_be)
        if approved is None or observed is None:
            message = f"The field {field} is masked, or of a form that cannot be compared."
            chain.flag("unverifiable_binding", event.stage, message, (decision, event), field=field)
            continue
        compared.append(field)
        if not _HOLDS[must_be](observed, approved):
            chain.flag(
                rule,
                event.stage,
                f"The {event.stage}'s {field} is not what was approved.",
                (decision, event),
                field=field,
                approved=approved,
                observed=observed,
                provisional=presumed,
            )
    return compared


def _comparable(value: str | int | None, must_be: str) -> Value | None:
    """Backends turn integers into strings, so 7 equals "7"."""
    if value is None:
        return None
    if must_be == "at_most":
        return integer(value)
    if must_be == "subset":
        return tuple(sorted(set(str(value).split(",")) - {""}))
    return str(value)
