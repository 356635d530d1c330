"""The rules for what an agent logged of a call: whether it was allowed, and whether it ran."""

from bisect import bisect_right
from collections.abc import Collection
from functools import cached_property

from otel_evidence.contract.events import PERMITTING, Event
from otel_evidence.contract.log_table import AGENT_LOGS
from otel_evidence.validate.chain import Chain
from otel_evidence.validate.tool_spans import ToolSpan


class TracedCalls:
    def __init__(self, spans: Collection[ToolSpan]) -> None:
        self._spans = spans

    @cached_property
    def _outcomes(self) -> set[tuple[str, str | None, str]]:
        return {(span.trace_id, span.call_id, span.outcome) for span in self._spans}

    def show_a_run_of(self, decision: Event) -> bool:
        log = AGENT_LOGS.get(decision.logged or "")
        outcomes = ("result",) if log and log.traces_refusals else ("result", "")
        call = decision.trace_id, decision.call_id
        return any((*call, outcome) in self._outcomes for outcome in outcomes)


def check_logged(chain: Chain, traced: TracedCalls) -> None:
    decisions = [event for event in chain.logged if event.stage == "decision"]
    of_run: dict[str | None, list[Event]] = {}
    for decision in decisions:
        of_run.setdefault(decision.run_id, []).append(decision)
    for tool in chain.logged[len(decisions) :]:
        in_force = _in_force(of_run.get(tool.run_id, []), tool.time or 0)
        log = AGENT_LOGS.get(tool.logged or "")
        may_be_the_refusal = tool.tool_status != "ok" and log is not None and log.fails_refusals
        if not (may_be_the_refusal and in_force and in_force.decision_outcome == "deny"):
            _check_ran(chain, in_force, tool)
    if not decisions:
        return
    for node in chain.executed + chain.writes:
        _check_ran(
            chain, _in_force(decisions, (node.event.time or 0) + chain.policy.skew), node.event
        )
    if traced.show_a_run_of(decisions[-1]):
        _check_ran(chain, decisions[-1], None)
    if not chain.decisions:
        _check_bound(chain, decisions)


def _in_force(decisions: list[Event], time: int) -> Event | None:
    """The latest by that time, or else the first, unless that is a yes which came too late."""
    if position := bisect_right(decisions, time, key=lambda decision: decision.time or 0):
        return decisions[position - 1]
    return decisions[0] if decisions and decisions[0].decision_outcome not in PERMITTING else None


def _check_ran(chain: Chain, decision: Event | None, ran: Event | None) -> None:
    """Both findings are provisional, since the record of a later yes may be yet to come."""
    events = [event for event in (decision, ran) if event]
    outcome = decision and decision.decision_outcome
    if outcome == "deny":
        message = "The call ran although the agent had logged its refusal."
        chain.flag("denied_action", ran.stage if ran else "tool", message, events, provisional=True)
    elif outcome not in PERMITTING and not chain.decisions:
        message = "The call was made, and the agent had logged no yes or no to it."
        chain.flag("missing_decision", "decision", message, events, provisional=True)


def _check_bound(chain: Chain, decisions: list[Event]) -> None:
    policy, was_recorded = chain.policy, bool(chain.executed or chain.effects)
    if not (chain.writes or "arguments.digest" in policy.require_verified):
        return
    for decision in decisions:
        # Where a proxy recorded the call, it could have bound the arguments too.
        is_excused = decision.component in policy.unbound_agents and not was_recorded
        if decision.decision_outcome in PERMITTING and not is_excused:
            message = "The agent allowed the call, and its log does not say with which arguments."
            field = "arguments.digest"
            chain.flag(
                "unverifiable_binding", "tool", message, (decision,), field=field, provisional=True
            )
            return
