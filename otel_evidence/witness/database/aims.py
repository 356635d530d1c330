"""What a call set out to write, for when its statement finds no row.

Such a statement shows the database no target. Given the aim, the database looks at the target's
row, and records what it holds or that it is absent. A write is never reported from an aim.

So an update of no row is an effect of kind `none`, if the call declares a change and its one target
is a unique column's value. A delete of no row is `none` unless the target's row is still there, and
so is any statement that finds no row in a call that has only a scope.
"""

import re
from typing import NamedTuple

from otel_evidence.contract import names
from otel_evidence.record.call import CallCore
from otel_evidence.record.core import core

_LABEL = re.compile(r"([^:]*):([0-9a-f]{32})")
_KIND = re.compile(r"([A-Za-z][A-Za-z0-9_.-]{0,31})(?::|$)")
_MAX_TARGET_LENGTH = 512


class Aim(NamedTuple):
    # `KIND:DIGEST` of the call's only target, or `:DIGEST` of a scope if it has no target.
    label: str = ""
    target: str = ""
    # If the call declares no change, nothing that a row holds can show that its work was done.
    has_change: bool = False


def aim_of(call: CallCore | None) -> Aim:
    if call is None:
        return Aim()
    if digest := str(call.event.get(names.TARGETS, "")):
        # Of several targets, one that was not found would excuse another that was rolled back.
        target = call.targets[0] if call.targets and "," not in digest else ""
        if not (0 < len(target) <= _MAX_TARGET_LENGTH and target.isprintable()):
            return Aim()
        kind = _KIND.match(str(call.event.get(names.TARGET_LABEL, "")))
        return Aim(f"{kind[1] if kind else ''}:{digest}", target, names.CHANGES in call.event)
    scopes = str(core(call.receipt).event.get(names.SCOPES, "")) if call.receipt else ""
    return Aim(f":{scopes.partition(',')[0]}") if scopes else Aim()


def parse_label(label: object) -> tuple[str, str] | None:
    """Its kind and its digest."""
    found = _LABEL.fullmatch(label) if isinstance(label, str) else None
    return (found[1], found[2]) if found else None
