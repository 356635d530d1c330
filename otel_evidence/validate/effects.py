"""Whether each approved change was made, no other, and none too often."""

from collections import Counter
from collections.abc import Iterable, Mapping

from otel_evidence.contract import names
from otel_evidence.contract.events import WITHHOLDING, Event
from otel_evidence.validate.chain import Chain, Receipt
from otel_evidence.validate.pairs import ANY, WHOLE, Approval, is_tangled

# By the identity of the decision.
Approvals = Mapping[int, Approval]


def check_effects(chain: Chain) -> None:
    if _is_one_exact_write(chain):
        (receipt,) = chain.receipts.values()
        if receipt.decision.changes is not None:
            chain.compared.add("changes")
            receipt.compared.add("changes")
        return
    approvals = {id(decision): Approval(decision) for decision in chain.decisions}
    for node, decision in chain.permitted:
        if node.event.stage == "effect":
            _check_change(chain, approvals[id(decision)], node.event, node.decision is None)
    if len(chain.writes) > 1:
        _check_write_counts(chain, approvals)
    is_in_doubt = len(chain.effects) > len(chain.writes) and _check_unknown_effects(chain)
    for receipt in chain.receipts.values():
        approval = approvals[id(receipt.decision)]
        if approval.is_unusable:
            message = "The receipt does not say which change belongs to which target."
            chain.flag("unverifiable_binding", "effect", message, [receipt.decision], field="pairs")
        if receipt.decision.writes_max and receipt.tools and not is_in_doubt:
            _check_outcome(chain, receipt, approval)


def _is_one_exact_write(chain: Chain) -> bool:
    """Most actions are, and none of the slower checks could find anything in them."""
    if not len(chain.effects) == len(chain.writes) == len(chain.receipts) == 1:
        return False
    node = chain.writes[0]
    write, decision = node.event, node.decision
    if decision is None or id(decision) not in chain.receipts or decision.pairs is not None:
        return False
    if decision.malformed or write.key_id != decision.key_id or write.changes != decision.changes:
        return False
    return all(tool.event.targets == write.targets for tool in chain.executed)


def _check_change(chain: Chain, approval: Approval, effect: Event, presumed: bool) -> None:
    decision, is_write = approval.decision, effect.effect_kind == "write"
    met = approval.pairs_met(effect) if approval.pairs and is_write else set()
    is_paired = bool(met) and all(target in approval.pairs for target in effect.targets or ())
    if met and is_tangled(effect):
        is_paired = False
        message = "The witness does not say which change belongs to which target."
        chain.flag("unverifiable_binding", "effect", message, (decision, effect), field="pairs")
    needs_none = is_paired and all(change == ANY for _, change in met)
    if is_write and decision.changes and not effect.changes and not needs_none:
        message = "The receipt approves a certain change, and the witness reported none."
        chain.flag("unverifiable_binding", "effect", message, (decision, effect), field="changes")
    if effect.changes is None or decision.changes is None or not approval.shares_key_with(effect):
        return
    chain.compared.add("changes")
    if receipt := chain.receipts.get(id(decision)):
        receipt.compared.add("changes")
    # What a target already held is no change, and an unusable field could have excused one.
    if effect.effect_kind == "none" or approval.is_unusable:
        return
    if "change.verbatim" in effect.malformed:
        return
    is_misplaced = bool(met) and any(change is None for _, change in met)
    if is_misplaced or not (is_paired or approval.changes_of(effect) <= approval.changes):
        chain.flag(
            "change_mismatch",
            "effect",
            f"The effect {names.BINDINGS['change_mismatch'].message}.{_terms(decision, effect)}",
            (decision, effect),
            field="changes",
            approved=decision.changes,
            observed=effect.changes,
            details=(("reference", effect.effect_ref),) if effect.effect_ref else (),
            provisional=presumed,
        )


def _terms(decision: Event, effect: Event) -> str:
    """A sentence that names the terms which differ, if the events tell."""
    observed, approved = (set((e.change_terms or "").split(",")) - {""} for e in (effect, decision))
    if not observed:
        return ""
    if len(observed) > 1 and not approved:
        return f" It changed {', '.join(sorted({item.partition('=')[0] for item in observed}))}."
    if not (differing := sorted({item.partition("=")[0] for item in observed - approved})):
        return " Its values are approved only for another target, or with other terms."
    return f" It differs in {', '.join(differing)}."


def _check_write_counts(chain: Chain, approvals: Approvals) -> None:
    counting = [approvals[id(decision)] for decision in _possible_receipts(chain)]
    if any(each.decision.writes_max is None or each.is_unusable for each in counting):
        return  # a field of the wrong form could have raised the limit
    general = max([1, *(each.decision.writes_max or 0 for each in counting)])
    # By key and target, and for a pair by its decision, target and change.
    limits: dict[tuple[object, ...], int] = {}
    counted: dict[tuple[object, ...], list[Event]] = {}
    # A write of a target's whole change has made each of its pairs `least` times.
    made: dict[tuple[object, ...], int] = {}
    for each in counting:
        for target, counts in each.pairs.items():
            place = each.decision.key_id, target
            most = sum(count.most for count in counts.values())
            limits[place] = max(limits.get(place, general), most)
            limits.update(((id(each), target, c), max(1, n.most)) for c, n in counts.items())
    for node in chain.writes:
        write = node.event
        places: list[tuple[object, ...]] = []
        if write.key_id is not None:
            places += ((write.key_id, target) for target in write.targets or ())
        if (own := approvals.get(id(chain.governing(node)))) and own.pairs:
            pairs = sorted(((id(own), *pair) for pair in own.pairs_met(write)), key=repr)
            places += (pair for pair in pairs if pair in limits)
            for _, target, change in pairs:
                if change == WHOLE and write.changes and not is_tangled(write):
                    made.update(
                        ((id(own), target, c), n.least) for c, n in own.pairs[target].items()
                    )
        for where in places:
            counted.setdefault(where, []).append(write)
    # An event that leads to no decision may belong to a receipt that approves more.
    provisional = any(node.decision is None for node in chain.nodes)
    for where, writes in counted.items():
        if (count := len(writes) + made.get(where, 0)) > (limit := limits.get(where, general)):
            chain.flag(
                "duplicate_effect",
                "effect",
                f"One target was written {count:,} times, and the limit is {limit:,}.",
                (writes[0], *writes[limit:][:1]),
                field="writes.max",
                approved=limit,
                observed=count,
                provisional=provisional,
            )


def _possible_receipts(chain: Chain) -> list[Event]:
    blurring = {"parent.id", "decision.outcome", "tool.status", "effect.kind"}
    if any(not blurring.isdisjoint(node.event.malformed) for node in chain.nodes):
        return [d for d in chain.decisions if d.decision_outcome not in WITHHOLDING]
    return [receipt.decision for receipt in chain.receipts.values()]


def _check_unknown_effects(chain: Chain) -> bool:
    """Whether a request's outcome stays unknown. A replay of it shows that it took effect once."""
    effects = [node.event for node in chain.effects]
    replayed = {
        (effect.key_id, effect.idempotency_key, target): effect.time or 0
        for effect in effects
        if effect.effect_kind == "none" and not effect.changes
        for target in effect.targets or ()
    }
    unknown = [
        effect
        for effect in effects
        if effect.effect_kind == "unknown"
        and any(
            replayed.get((effect.key_id, effect.idempotency_key, target), -1) < (effect.time or 0)
            for target in effect.targets or ("",)
        )
    ]
    for effect in unknown:
        message = "The target got a request to write, and its answer does not show whether it did."
        chain.flag("outcome_unknown", "effect", message, (effect,), provisional=True)
    return bool(unknown)


def _check_outcome(chain: Chain, receipt: Receipt, approval: Approval) -> None:
    seen = _Seen(approval, (node.event for node in chain.effects))
    failed = []
    was_watched = _Watch(chain, receipt).covers
    for node in receipt.tools:
        if (lack := seen.lack(node.event)) and node.event.tool_status == "ok":
            if _names_nothing(receipt.decision, node.event) and was_watched(node.event):
                continue
            message = f"The tool reported success, and no witness saw {lack}."
            events = receipt.decision, node.event
            chain.flag("missing_effect", "effect", message, events, provisional=True)
        elif lack:
            failed.append(node)
    if not failed:
        return
    parents = {node.parent for node in chain.tools}
    has_written = any(chain.governing(node) is receipt.decision for node in chain.writes)
    # The last hop knows best how the call ended.
    for tool in (node.event for node in failed if node not in parents):
        events = receipt.decision, tool
        if not was_watched(tool):
            message = "The tool failed, and no witness shows whether it wrote."
            chain.flag("outcome_unknown", "effect", message, events, provisional=True)
        elif has_written:
            message = "The tool failed after it had made only some of the approved changes."
            chain.flag("missing_effect", "effect", message, events, provisional=True)


def _names_nothing(decision: Event, tool: Event) -> bool:
    """As in an empty batch, which approves no write and so needs only a witness that saw none."""
    is_readable = not (decision.malformed or tool.malformed)
    return is_readable and {decision.targets, decision.scopes, tool.targets} == {None}


class _Watch:
    """Asks whether a witness would have seen what a receipt's tools wrote."""

    def __init__(self, chain: Chain, receipt: Receipt) -> None:
        self._watched = chain.watched
        self._kinds = {kind for node in receipt.tools for kind in _kinds_of(node.event)}
        self._own = {node.event.component for node in chain.executed}

    def covers(self, tool: Event) -> bool:
        start = tool.time or 0
        end = max(start, tool.tool_ended or 0)
        answers = (self._watched(kind, start, end, self._own) for kind in self._kinds)
        return bool(self._kinds) and all(answers)


def _kinds_of(tool: Event) -> tuple[str, ...]:
    """Where a producer says nothing of a failure, the label of a lone target gives its kind."""
    is_silent = tool.target_kinds is None and tool.tool_ended is None
    if is_silent and tool.target_label and len(tool.targets or ()) == 1:
        return (tool.target_label.partition(":")[0],)
    return tool.target_kinds or ()


class _Seen:
    """What the action's effects show of the changes that one receipt approves."""

    def __init__(self, approval: Approval, effects: Iterable[Event]) -> None:
        self._approval = approval
        self._keys: set[str | None] = set()
        self._targets: set[str] = set()
        met: list[tuple[str, str | None]] = []
        for effect in effects:
            kind = effect.effect_kind
            if kind == "write" or (kind == "none" and self._may_hold_a_change(effect)):
                self._keys.add(effect.key_id)
                self._targets.update(effect.targets or ())
                met += approval.pairs_met(effect) if approval.pairs else ()
        self._lacks_a_pair = bool(approval.pairs) and _lacks_a_pair(approval, Counter(met))

    def lack(self, tool: Event) -> str | None:
        if not self._keys:
            return "the approved change" if self._approval.changes else "a write"
        if not tool.key_id or self._keys != {tool.key_id}:
            return None  # digests under two keys cannot be compared, which has its own finding
        if self._lacks_a_pair and self._approval.shares_key_with(tool):
            return "one of the approved changes"
        return None if self._targets.issuperset(tool.targets or ()) else "one of its targets"

    def _may_hold_a_change(self, effect: Event) -> bool:
        approval = self._approval
        if approval.pairs or not (effect.changes and approval.changes):
            return True
        is_approved = not approval.changes.isdisjoint(approval.changes_of(effect))
        return is_approved or not approval.shares_key_with(effect)


def _lacks_a_pair(approval: Approval, met: Mapping[tuple[str, str | None], int]) -> bool:
    return any(
        met[target, change] < count.least and not met[target, WHOLE]
        for target, counts in approval.pairs.items()
        for change, count in counts.items()
    )
