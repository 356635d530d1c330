"""Ends a tool's excuse for having no witness, once the input shows that it has one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Action

_RULE = "missing_effect"


def without_outgrown_excuses(actions: Iterable[Action], policy: Policy) -> Iterator[Action]:
    lasting = [entry for entry in policy.operations if not entry.until_witnessed]
    if len(lasting) == len(policy.operations):
        yield from actions
        return
    held, strict = list(actions), replace(policy, operations=lasting)
    witnessed = {
        action.operation for action in held if any(e.stage == "effect" for e in action.events)
    }
    for action in held:
        if action.findings and action.operation in witnessed:
            level = strict.level(_RULE, action.operation)
            found = (f._replace(level=level) if f.rule == _RULE else f for f in action.findings)
            yield action.with_findings(found)
        else:
            yield action
