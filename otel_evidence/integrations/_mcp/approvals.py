"""Turns a user's answer to an elicitation into the next decision about the call.

Only a form with the declared field is the confirmation. Other questions, and consent to open a
link, decide nothing. A no is final, and a yes holds until a no. An answer that is sent again keeps
its first expiry. For a background task, only the first answer counts.
"""

from otel_evidence.contract import names
from otel_evidence.integrations._answers import repeat, who_answered
from otel_evidence.record import context, enforcement
from otel_evidence.record.call import CallCore
from otel_evidence.record.core import core
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.run import Run
from otel_evidence.record.tools import Arguments, Tool

POLICY_VERSION = "mcp-elicitation"
APPROVED, REJECTED = "elicitation_approved", "elicitation_rejected"


def ask(run: Run, tool: Tool, arguments: Arguments) -> Receipt:
    """The decision about a call that nothing but its user's confirmation decides."""
    return run.decide(
        tool, arguments, outcome="ask", reason="elicitation_required", policy_version=POLICY_VERSION
    )


def is_confirmed(receipt: Receipt | None) -> bool:
    return receipt is not None and core(receipt).event.get(names.DECISION_REASON) == APPROVED


def is_unanswered(call: CallCore) -> bool:
    return not (call.status or is_confirmed(call.receipt))


def admit_to_ask(call: CallCore) -> None:
    """Lets a call under `ask` past enforcement, since it has to start for its user to be asked."""
    if call.receipt and call.receipt.outcome == "ask" and _is_as_decided(call):
        call.enforcer = None


def record_answer(call: CallCore, began: int, yes: bool) -> None:
    """Moves the call under a new decision. A no stands, and a yes stands until a no.

    A yes approves only what was decided on. It overrules no denial and no change made since, and
    revives no receipt that had expired when the call `began`.
    """
    earlier, run = call.receipt, call.run
    if not (earlier and run) or (yes and is_confirmed(earlier)):
        return
    hops = _hops(call)
    if not yes:
        # A server answers a no with an ordinary result. If it acts all the same, its witness tells.
        for hop in hops:
            hop.status = "skipped"
    expires = int(core(earlier).event.get(names.DECISION_EXPIRES, 0))
    may_approve = (earlier.outcome == "ask" or began <= expires) and _is_as_decided(call)
    if may_approve if yes else not _is_overruled(earlier, run):
        receipt = repeat(
            run,
            earlier,
            "allow" if yes else "deny",
            reason=APPROVED if yes else REJECTED,
            approver=who_answered(str(core(earlier).event.get(names.CALL_ID, ""))),
        )
        for hop in hops:
            _move(hop, receipt)


def _is_as_decided(call: CallCore) -> bool:
    if not call.receipt or _is_overruled(call.receipt, call.run):
        return False
    approved, sent = core(call.receipt).event, call.event
    compared = names.ARGUMENTS_DIGEST in approved and names.ARGUMENTS_DIGEST in sent
    return compared and not enforcement.mismatches(approved, sent)


def _is_overruled(receipt: Receipt, run: Run | None) -> bool:
    """Whether the application has decided again. A copy of a receipt is told by its call id."""
    latest = run.receipt(str(core(receipt).event.get(names.CALL_ID, ""))) if run else None
    if core(receipt).is_followed or not latest or latest.action_id != receipt.action_id:
        return core(receipt).is_followed
    is_an_answer = core(latest).event.get(names.DECISION_REASON) in (APPROVED, REJECTED)
    return (
        not is_an_answer
        and core(latest).event[names.EVENT_ID] != core(receipt).event[names.EVENT_ID]
    )


def _hops(call: CallCore) -> set[CallCore]:
    """The call, and those around it that a framework opened for the same action."""
    hops = {call}
    frame: context.Frame | None = context.current_frame()
    while frame:
        if frame.call and frame.call.receipt is call.receipt:
            hops.add(frame.call)
        frame = frame.outer
    return hops


def _move(call: CallCore, receipt: Receipt) -> None:
    call.receipt = receipt
    if not call.is_hop:
        call.event[names.PARENT_ID] = core(receipt).event[names.EVENT_ID]
    call.event.pop(names.RECEIPT, None)
    call.carry_receipt()
