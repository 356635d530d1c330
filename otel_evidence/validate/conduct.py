"""Gate 2, conduct: whether a call ran only while, and as often as, its decision allowed."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence

from otel_evidence.contract.events import WITHHOLDING, Event
from otel_evidence.contract.spellings import spelling
from otel_evidence.contract.tallies import process_in
from otel_evidence.validate.chain import Chain, Receipt, has_approver
from otel_evidence.validate.graph import Node, in_order


def check_conduct(chain: Chain, repeats: Mapping[Node, Node]) -> None:
    _check_withheld(chain)
    if len(chain.decisions) > 1:
        _check_revoked(chain)
        _check_revived(chain)
    for receipt in chain.receipts.values():
        _check_expiry(chain, receipt)
        _check_approver(chain, receipt.decision, receipt.tools)
    for node in () if chain.decisions else chain.executed:
        if node.event.parent_id is None and "parent.id" not in node.event.malformed:
            _check_approver(chain, node.event, ())
    if len(chain.executed) > 1:
        parents = {node.parent for node in chain.tools}
        # A tool whose parent is unreadable could be a hop of one that seems to have none.
        if not any("parent.id" in node.event.malformed for node in chain.tools):
            approvals: dict[str, list[Receipt]] = {}
            for receipt in chain.receipts.values():
                decision = receipt.decision
                approvals.setdefault(decision.approval_id or decision.event_id, []).append(receipt)
            for receipts in approvals.values():
                _check_reuse(chain, receipts, parents)
    if chain.writes:
        _check_writes(chain, repeats)


def find_repeated_writes(actions: Iterable[list[Node]]) -> dict[Node, Node]:
    """For each write that repeats one of another action under an idempotency key, that one."""
    keyed = [
        node
        for nodes in actions
        for node in nodes
        if (event := node.event).effect_kind == "write"
        and (event.idempotency_key or (node.decision and node.decision.idempotency_key))
        and None not in (event.run_id, event.key_id, event.time)
    ]
    if len(keyed) < 2:
        return {}
    # The first write of each of the first two actions: any write is of another action than one.
    earliest: dict[tuple[str | None, ...], list[Node]] = {}
    repeats: dict[Node, Node] = {}
    for node in sorted(keyed, key=lambda node: in_order(node.event)):
        for written in _written_once(node.event, node.decision):
            seen = earliest.setdefault((node.event.run_id, node.event.key_id, *written), [])
            others = [earlier for earlier in seen if earlier.action_id != node.action_id]
            if others:
                repeats.setdefault(node, others[0])
            if len(others) == len(seen) < 2:
                seen.append(node)
    return repeats


def _written_once(write: Event, decision: Event | None) -> Iterator[tuple[str | None, ...]]:
    """What no other action may write, by the key that the witness saw or the tool declared."""
    targets = write.targets or ()
    if write.idempotency_key:
        yield from (("seen", write.idempotency_key, None, target) for target in targets)
    if decision and (key := decision.idempotency_key):
        approved = decision.targets or ()
        if named := sorted(set(targets).intersection(approved)):
            yield from (("declared", key, decision.operation, target) for target in named)
        else:  # A row that is inserted twice has two generated ids.
            yield from (("in scope", key, decision.operation, each) for each in approved or ("",))


def _check_approver(chain: Chain, holder: Event, tools: Sequence[Node]) -> None:
    """`holder` is a receipt, or a tool that ran with none."""
    for event in (holder, *(node.event for node in tools)):
        if event.approval_required and not has_approver(holder):
            named = ", ".join(name for name in event.approval_required if name != "always")
            why = f"for this value of {named}" if named else "for every call"
            message = (
                f"The tool's declaration needs a person's approval {why}, and no approver is named."
            )
            has_a_loose_write = any(node.parent is None for node in chain.writes)
            chain.flag(
                "approval_skipped",
                "decision",
                message,
                (holder, event),
                provisional=holder.stage == "tool" or (not tools and has_a_loose_write),
            )
            return


def _check_withheld(chain: Chain) -> None:
    for node in chain.executed + chain.writes:
        decision, event = node.decision, node.event
        if decision is not None and decision.decision_outcome in WITHHOLDING:
            what = "tool ran" if event.stage == "tool" else "target was written"
            message = f"The {what} although the decision was {decision.decision_outcome}."
            chain.flag("denied_action", event.stage, message, (decision, event))


def _check_revoked(chain: Chain) -> None:
    revoking = [
        decision
        for decision in chain.decisions
        if decision.decision_outcome not in ("allow", None) and decision.time is not None
    ]
    of_process: dict[str | None, list[Event]] = {}
    for decision in revoking:
        of_process.setdefault(process_in(decision.tally_id), []).append(decision)
    for node in chain.executed:
        governing, tool = node.decision, node.event
        if governing is None or governing.time is None or tool.time is None:
            continue
        if governing.decision_outcome in WITHHOLDING:
            continue  # already reported
        # The next of all may be excused by the skew, where the next on the tool's clock is not.
        for decisions in (revoking, of_process.get(process_in(tool.tally_id), [])):
            position = bisect_right(decisions, in_order(governing), key=in_order)
            later = decisions[position] if position < len(decisions) else None
            if later and tool.time - (later.time or 0) > _skew(chain, later, tool):
                message = (
                    f"The tool ran after a later {later.decision_outcome} replaced its receipt."
                )
                chain.flag("denied_action", "tool", message, (governing, later, tool))
                break


def _check_revived(chain: Chain) -> None:
    """A saved pause was refused, and then resumed again with a yes."""
    denials: dict[str, Event] = {}
    for decision in chain.decisions:
        if not (approval := decision.approval_id) or decision.time is None:
            continue
        if decision.decision_outcome == "deny":
            denials.setdefault(approval, decision)
        elif (denial := denials.get(approval)) and (receipt := chain.receipts.get(id(decision))):
            for node in receipt.tools:
                message = "The tool ran under a second answer to a question that was refused."
                chain.flag("denied_action", "tool", message, (denial, decision, node.event))


def _skew(chain: Chain, decision: Event, tool: Event) -> int:
    process = process_in(decision.tally_id)
    return 0 if process and process == process_in(tool.tally_id) else chain.policy.skew


def _check_expiry(chain: Chain, receipt: Receipt) -> None:
    expires = receipt.decision.decision_expires
    for node in receipt.tools:
        tool = node.event
        late = 0 if expires is None else (tool.time or 0) - expires
        if late > 0 and late > _skew(chain, receipt.decision, tool):
            seconds = round(late / 1e6, 3) if late < 2e6 else round(late / 1e6)
            chain.flag(
                "receipt_expired",
                "tool",
                f"The tool started {seconds:,} seconds after its receipt expired.",
                (receipt.decision, tool),
                field="decision.expires",
                approved=expires,
                observed=tool.time,
            )


def _check_reuse(chain: Chain, receipts: list[Receipt], parents: set[Node | None]) -> None:
    """The receipts are those of one approval, such as the answers of a pause resumed twice."""
    used = [
        (node.event, receipt.decision)
        for receipt in receipts
        for node in receipt.tools
        if node.event.tool_status == "ok" and node not in parents
    ]
    uses, decisions = [tool for tool, _ in used], [decision for _, decision in used]
    is_privileged = len(uses) > 1 and any(map(chain.is_privileged, decisions))
    if is_privileged and not _may_share_a_key([*decisions, *uses]):
        chain.flag(
            "receipt_reused",
            "tool",
            f"One privileged approval served {len(uses):,} successful executions.",
            (*decisions[:2], *uses[:2]),
            approved=1,
            observed=len(uses),
            # A hop that is absent could show that one of them failed where it really ran.
            provisional=True,
        )


def _may_share_a_key(events: list[Event]) -> bool:
    keys = {event.idempotency_key for event in events if "idempotency.key" not in event.malformed}
    return None not in keys and len({spelling(key) for key in keys if key}) == len(keys)


def _check_writes(chain: Chain, repeats: Mapping[Node, Node]) -> None:
    for node in chain.writes:
        receipt = chain.receipts.get(id(chain.governing(node)))
        if receipt and receipt.decision.writes_max == 0:
            chain.flag(
                "unapproved_write",
                "effect",
                "The target was written under a read-only receipt.",
                (receipt.decision, node.event),
                field="writes.max",
                approved=0,
                observed=1,
                provisional=node.decision is None,
            )
        if earlier := repeats.get(node):
            chain.flag(
                "duplicate_effect",
                "effect",
                "Another action had already written this target under the same idempotency key.",
                (earlier.event, node.event),
                field="idempotency.key",
                observed=node.event.idempotency_key,
                provisional=node.decision is None or earlier.decision is None,
            )
