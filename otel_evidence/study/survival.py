"""Which verdicts on a user's own evidence survive a fault."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from otel_evidence.validate import Action

FATES = ("survived", "quarantined", "changed", "gone", "acquitted", "convicted")
# A fault that does one of these has made the validator say something false.
WRONG_FATES = ("acquitted", "convicted")
_WORST_FIRST = ("violation", "quarantine", "pass")


class Fate(NamedTuple):
    name: str
    # None for an action that only the fault brought about.
    before: Action | None
    after: Action | None


def fates(before: Sequence[Action], after: Sequence[Action]) -> Iterator[Fate]:
    """An action is followed by its id, or by its spans if the fault took its id away."""
    by_id = {action.action_id: action for action in after}
    by_span = {span_id: action for action in after for span_id in _span_ids(action)}
    known = {action.action_id for action in before}
    followed = set(known)
    for action in before:
        holders = [by_span[span_id] for span_id in _span_ids(action) if span_id in by_span]
        heirs = [by_id[action.action_id]] if action.action_id in by_id else []
        heirs += (holder for holder in holders if holder.action_id not in known)
        # Where nothing of its run is left, a tally may still say that something is missing.
        if not (heirs or holders) and action.run_id in by_id:
            heirs.append(by_id[action.run_id])
        followed.update(heir.action_id for heir in heirs)
        worst = min(heirs or holders, key=lambda a: _WORST_FIRST.index(a.verdict), default=None)
        # Another action took in its events, and that one has a fate of its own.
        is_merged = not heirs and worst is not None and worst.verdict != "pass"
        yield Fate("changed" if is_merged else _name(action, worst), action, worst)
    for action in after:
        if action.action_id not in followed and action.verdict == "violation":
            yield Fate("convicted", None, action)


def _name(before: Action, after: Action | None) -> str:
    if after is None:
        return "acquitted" if before.verdict == "violation" else "gone"
    if after.verdict == before.verdict:
        return "survived" if after.rule == before.rule else "changed"
    if after.verdict == "violation":
        return "convicted"
    return "acquitted" if after.verdict == "pass" else "quarantined"


def _span_ids(action: Action) -> list[str]:
    return [event.span_id for event in (*action.events, *action.rejected) if event.span_id]
