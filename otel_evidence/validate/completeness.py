"""Gate 1: whether the evidence of an action is whole and consistent. Also the notes."""

from otel_evidence.contract.events import EXECUTED, PERMITTING, Event
from otel_evidence.validate.chain import Chain
from otel_evidence.validate.graph import Node


def check_completeness(chain: Chain) -> None:
    for node in chain.nodes:
        _check_event(chain, node)
    if not _check_unattributed(chain):
        _check_decision(chain)
        _check_tool(chain)
        _check_parents(chain)
    _check_verifiable(chain)
    if chain.effects:
        _check_witness(chain)


def describe_malformed(event: Event) -> str:
    if not event.malformed:
        return f"The {event.stage} has a schema.version other than 1."
    return f"The {event.stage} lacks a usable {', '.join(event.malformed)}."


def _missing(chain: Chain, rule: str, stage: str, message: str, *events: Event) -> None:
    chain.flag(rule, stage, message, events, provisional=True)


def _check_event(chain: Chain, node: Node) -> None:
    event = node.event
    if event.malformed:
        chain.flag("malformed_evidence", event.stage, describe_malformed(event), (event,))
    if event.action_id != chain.action_id and event.action_id is not None:
        chain.flag(
            "conflicting_evidence",
            event.stage,
            f"The {event.stage} names another action than the one that its parent belongs to.",
            (event,),
            field="action.id",
            approved=chain.action_id,
            observed=event.action_id,
        )
    if node.copies and node.copies.rival:
        message = f"The {event.stage} shares its event id with an event that differs."
        chain.flag("conflicting_evidence", event.stage, message, (event, node.copies.rival))
    if node.copies and node.copies.redelivered:
        message = f"The {event.stage} was delivered more than once."
        chain.flag("duplicate_delivery", event.stage, message, (event,))
    if node.parent and event.time is not None:
        parent = node.parent.event
        if (parent.time or 0) - event.time > chain.policy.skew:
            message = f"The {event.stage} is dated before the {parent.stage} that it follows from."
            chain.flag("clock_skew", event.stage, message, (parent, event))


def _check_unattributed(chain: Chain) -> bool:
    """Whether the action is nothing but a write that belongs to no other."""
    loose = 0
    for node in chain.writes:
        if node.parent is None and node.event.action_id is None:
            message = "A target was written, and nothing ties the write to an action."
            _missing(chain, "unattributed_effect", "effect", message, node.event)
            loose += 1
    return loose == len(chain.nodes)


def _check_decision(chain: Chain) -> None:
    if not chain.decisions:
        if chain.logged and chain.logged[0].stage == "decision":
            return
        for node in (chain.executed + chain.effects)[:1]:
            message = "The call ran, and no decision about it is on record."
            _missing(chain, "missing_decision", "decision", message, node.event)
    elif not chain.policy.producers:  # with producers, a carried decision is an authentic one
        for node in chain.executed:
            if node.decision and node.decision.carried:
                message = "The only record of the decision is the tool's own unverified copy."
                _missing(chain, "missing_decision", "decision", message, node.decision, node.event)


def _check_tool(chain: Chain) -> None:
    if chain.executed:
        for node in chain.writes:
            if node.parent and node.parent.event.tool_status not in EXECUTED:
                message = "A target was written by a tool that does not report having run."
                _missing(chain, "missing_tool", "tool", message, node.parent.event, node.event)
    elif chain.effects:
        message = "The target saw the call, and no execution is on record."
        _missing(chain, "missing_tool", "tool", message, chain.effects[0].event)
    elif chain.decisions and not any(node.event.tool_status == "skipped" for node in chain.tools):
        for latest in (chain.decisions[-1], chain.latest_trusted):
            if latest and latest.decision_outcome in PERMITTING:
                message = "The call was approved, and is on record neither as run nor as skipped."
                _missing(chain, "missing_tool", "tool", message, latest)
                break


def _check_parents(chain: Chain) -> None:
    for node in (chain.tools if chain.decisions else []) + (chain.effects if chain.tools else []):
        if node.parent is None:
            event = node.event
            above = "a decision" if event.stage == "tool" else "a tool"
            message = f"The {event.stage} does not lead to {above} of its action."
            _missing(chain, "missing_parent", event.stage, message, event)


def _check_verifiable(chain: Chain) -> None:
    for receipt in chain.receipts.values():
        for field in chain.policy.require_verified if receipt.tools else ():
            if field not in receipt.compared:
                chain.flag(
                    "unverifiable_binding",
                    "tool",
                    f"The policy requires {field} to be verified, and it was never compared.",
                    (receipt.decision, receipt.tools[0].event),
                    field=field,
                    provisional=True,
                )
    for node, decision in chain.permitted:
        _check_comparable(chain, decision, node.event)


def _check_comparable(chain: Chain, decision: Event, event: Event) -> None:
    if event.key_id != decision.key_id and event.key_id and decision.key_id:
        chain.flag(
            "unverifiable_binding",
            event.stage,
            f"The {event.stage} made its digests with another key than the decision.",
            (decision, event),
            field="key.id",
            approved=decision.key_id,
            observed=event.key_id,
        )
    if event.effect_kind != "write":
        return
    if decision.targets is None and decision.scopes is None:
        message = "The receipt names no target or scope to compare the write with."
        chain.flag("unverifiable_binding", "effect", message, (decision, event), field="targets")


def _check_witness(chain: Chain) -> None:
    tools = {node.event.component: node.event for node in chain.executed}
    for node in chain.effects:
        effect = node.event
        if effect.component is not None and effect.component in tools:
            message = "The effect was reported by the component that ran the tool."
            chain.flag("self_reported_effect", "effect", message, (tools[effect.component], effect))
        if effect.effect_kind == "none" and not chain.writes:
            message = "The target saw the call, and nothing changed."
            chain.flag("nothing_changed", "effect", message, (effect,), provisional=True)
