"""Refuses a call before it runs, for the reasons that a validator would give afterwards."""

import operator
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from otel_evidence.contract import names
from otel_evidence.contract.arguments import BoundArguments, are_approved
from otel_evidence.contract.events import PRIVILEGED
from otel_evidence.contract.spellings import spelling
from otel_evidence.record.core import core
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.values import Attributes

REMEMBERED = 100_000
# A table is copied now and then as entries come and go. One large table would raise the peak.
_TABLES = 16

_HOLDS: Mapping[str, Callable[[Any, Any], bool]] = {
    "equal": operator.eq,
    "subset": lambda observed, approved: _items(observed) <= _items(approved),
    "at_most": lambda observed, approved: type(observed) is type(approved) and observed <= approved,
}


class Enforcer:
    """It remembers by id, so a receipt that was saved and loaded is still the same receipt."""

    def __init__(self) -> None:
        self._in_use = [OrderedDict[object, object]() for _ in range(_TABLES)]
        self._superseding: OrderedDict[str, Receipt] = OrderedDict()

    def note(self, decision: Receipt) -> None:
        if decision.outcome != "allow":
            self._superseding[decision.action_id] = decision
            _trim(self._superseding, REMEMBERED)

    def refusal(self, receipt: Receipt | None, tool: Attributes, *, is_hop: bool) -> str | None:
        """The rule that the call would break. If there is none, the receipt is now in use."""
        if receipt is None:
            return "missing_decision"
        approved = core(receipt).event
        if not receipt.permits or self._is_superseded(receipt):
            return "denied_action"
        if tool[names.RUN_ID] != approved[names.RUN_ID]:
            return "missing_parent"
        comparable = names.ARGUMENTS_DIGEST in tool and names.ARGUMENTS_DIGEST in approved
        if not comparable or tool.get(names.KEY_ID) != approved[names.KEY_ID]:
            return "unverifiable_binding"
        if broken := mismatches(approved, tool):
            return broken[0]
        needs_a_person = names.APPROVAL_REQUIRED in approved or names.APPROVAL_REQUIRED in tool
        if needs_a_person and names.DECISION_APPROVER not in approved:
            return "approval_skipped"
        if _number(tool, names.TIME) > _number(approved, names.DECISION_EXPIRES):
            return "receipt_expired"
        repeatable = names.IDEMPOTENCY_KEY in approved and names.IDEMPOTENCY_KEY in tool
        capabilities = _items(approved.get(names.CAPABILITIES, ""))
        is_privileged = approved.get(names.WRITES_MAX) != 0 or capabilities & PRIVILEGED
        if is_privileged and not repeatable:
            used, user = _used_up(receipt, tool, is_hop), tool[names.EVENT_ID]
            table = self._in_use[hash(used) % _TABLES]
            if table.setdefault(used, user) != user:
                return "receipt_reused"
            _trim(table, REMEMBERED // _TABLES)
        return None

    def release(self, receipt: Receipt, tool: Attributes, *, is_hop: bool) -> None:
        """A call that did not succeed may be tried again."""
        used = _used_up(receipt, tool, is_hop)
        table = self._in_use[hash(used) % _TABLES]
        if table.get(used) == tool[names.EVENT_ID]:
            table.pop(used, None)

    def _is_superseded(self, receipt: Receipt) -> bool:
        later = self._superseding.get(receipt.action_id)
        if later is None:
            return False
        if later.outcome == "deny" and core(later).approval_id == core(receipt).approval_id:
            return True
        return _number(core(later).event, names.TIME) > _number(core(receipt).event, names.TIME)


def _used_up(receipt: Receipt, tool: Attributes, is_hop: bool) -> object:
    """An approval serves one call, and that call one next hop."""
    return tool[names.PARENT_ID] if is_hop else core(receipt).approval_id


def mismatches(approved: Attributes, tool: Attributes) -> list[str]:
    """The rules of binding that the call breaks, in the order that decides between them."""
    return [
        rule
        for rule, (field, must_be, _) in names.BINDINGS.items()
        if (name := names.PREFIX + field) in approved
        and name in tool
        and (name != names.IDEMPOTENCY_KEY or _spelling(tool) == _spelling(approved))
        and not (
            are_approved(_arguments(tool), _arguments(approved))
            if name == names.ARGUMENTS_DIGEST
            else _HOLDS[must_be](tool[name], approved[name])
        )
    ]


def _spelling(event: Attributes) -> str:
    return spelling(str(event[names.IDEMPOTENCY_KEY]))


def _arguments(event: Attributes) -> BoundArguments:
    defaults = _items(event.get(names.ARGUMENTS_DEFAULTS, ""))
    return BoundArguments(
        event[names.ARGUMENTS_DIGEST], event.get(names.ARGUMENTS_COMPLETE), defaults
    )


def _items(listed: object) -> set[str]:
    return set(str(listed).split(",")) - {""}


def _number(event: Attributes, name: str) -> int:
    value = event.get(name)
    return value if isinstance(value, int) else 0


def _trim(remembered: OrderedDict[Any, Any], most: int) -> None:
    if len(remembered) > most:
        remembered.popitem(last=False)
