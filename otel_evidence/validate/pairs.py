"""Which change a decision approves for which target, and how often."""

import re
from collections.abc import Set
from typing import NamedTuple

from otel_evidence.contract.events import Event

# In place of a change: the pair approves any.
ANY = ""
# In place of a change: the effect stands for all the pairs of its target.
WHOLE = "*"
_PAIR = re.compile(r"([0-9]{1,9}):([0-9]{0,9}):([0-9]{1,9}):([0-9]{1,9})")


class Count(NamedTuple):
    least: int
    most: int


class Approval:
    def __init__(self, decision: Event) -> None:
        self.decision = decision
        self.changes = frozenset(decision.changes or ())
        # By target and change. It is empty if the decision has no pairs, or unusable ones.
        self.pairs = {} if decision.pairs is None else _read_pairs(decision)
        self.is_unusable = not self.pairs and (
            decision.pairs is not None or "pairs" in decision.malformed
        )
        self._unpaired = self.changes.difference(*self.pairs.values())

    def shares_key_with(self, event: Event) -> bool:
        return event.key_id is not None and event.key_id == self.decision.key_id

    def changes_of(self, effect: Event) -> Set[str]:
        """A decision may have bound the change as it stood, lists and all."""
        verbatim = effect.change_verbatim
        is_bound = self.decision.pairs is None or verbatim not in self._unpaired
        if verbatim in self.changes and is_bound:
            return {verbatim}
        return set(effect.changes or ())

    def pairs_met(self, effect: Event) -> set[tuple[str, str | None]]:
        """Each of its targets that has pairs, with the pair's change, or None if none fits."""
        changes = {ANY} if is_tangled(effect) else self.changes_of(effect) or {ANY}
        return {
            (target, self._fitting(self.pairs[target], change))
            for target in effect.targets or ()
            if target in self.pairs and self.shares_key_with(effect)
            for change in changes
        }

    def _fitting(self, approved: dict[str, Count], change: str) -> str | None:
        if change in approved:
            return change
        if ANY in approved:
            return ANY
        return WHOLE if change == ANY or change in self._unpaired else None


def is_tangled(effect: Event) -> bool:
    """Whether it leaves open which of its changes went to which of its targets."""
    return len(effect.targets or ()) > 1 and len(effect.changes or ()) > 1


def _read_pairs(decision: Event) -> dict[str, dict[str, Count]]:
    targets, changes = decision.targets or (), decision.changes or ()
    pairs: dict[str, dict[str, Count]] = {}
    for item in decision.pairs or ():
        found = _PAIR.fullmatch(item)
        if not found or int(found[1]) >= len(targets) or int(found[2] or -1) >= len(changes):
            return {}
        of_target = pairs.setdefault(targets[int(found[1])], {})
        change = changes[int(found[2])] if found[2] else ANY
        if change in of_target:
            return {}
        of_target[change] = Count(int(found[3]), int(found[4]))
    return pairs if len(pairs) == len(targets) else {}
