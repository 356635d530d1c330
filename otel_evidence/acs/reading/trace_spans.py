"""Reads acs-trace spans. Both parties may emit one for a step, each in a trace of its own."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from otel_evidence.acs import protocol
from otel_evidence.acs.protocol import Verdict, listed, text_at
from otel_evidence.acs.reading.steps import Label, Step, trigger_label
from otel_evidence.contract import names
from otel_evidence.contract.span import Span
from otel_evidence.sources.reading import Reading

_METHODS = {name: method for method, name in protocol.SPAN_NAMES.items()}
_POLICY_LISTS = ("acs.policy.ids", "acs.policy.versions", "acs.policy.rule_ids")


def is_of_acs(span: Span) -> bool:
    return "acs.request_id" in span.attributes or (
        span.name in _METHODS and any(event.name.startswith("acs.") for event in span.events)
    )


class TraceSpans:
    def __init__(self) -> None:
        self._spans: dict[tuple[str, str], list[Span]] = defaultdict(list)

    def add(self, span: Span) -> None:
        """Takes a span for which `is_of_acs` holds."""
        attributes = span.attributes
        # Before release 0.1.4, a span need not have had either id.
        session_id = text_at(attributes, "acs.session.id") or span.trace_id
        request_id = text_at(attributes, "acs.request_id") or f"{span.trace_id}:{span.span_id}"
        if span.name in _METHODS or span.name.startswith("acs."):
            self._spans[session_id, request_id].append(span)

    def steps(self, reading: Reading) -> Iterator[Step]:
        for (session_id, request_id), spans in self._spans.items():
            spans.sort(key=lambda span: (span.start_ns, span.trace_id, span.span_id))
            step = _step_of(session_id, request_id, spans)
            verdicts = [_verdict(each) for each in _events(spans, "acs.decision")]
            if failures := _events(spans, "acs.decision.failure"):
                # What the agent did is for the agent to say. The Guardian can only presume it.
                own = [f for f in failures if f.get("acs.failure.reported_by") == "observed_agent"]
                postures = (failure.get("acs.failure.posture") for failure in own or failures)
                step.failed_open = any(posture != "fail_closed" for posture in postures)
            elif disagree(verdicts):
                reading.add_damage(disagreement(step))
            elif verdicts and verdicts[0].outcome in protocol.OUTCOMES:
                step.verdict = verdicts[0]
            yield step


def disagree(verdicts: list[Verdict]) -> bool:
    heads = {verdict.chain_hash for verdict in verdicts} - {None}
    return len(heads) > 1 or len({verdict.outcome for verdict in verdicts}) > 1


def disagreement(step: Step) -> str:
    return f"the records of the ACS request {step.request_id[:64]} differ in verdict or chain_hash"


def _step_of(session_id: str, request_id: str, spans: list[Span]) -> Step:
    def text(name: str) -> str:
        return next(filter(None, (text_at(span.attributes, name) for span in spans)), "")

    first = spans[0]
    step = Step(
        session_id,
        request_id,
        _METHODS.get(first.name, first.name),
        first.start_ns // 1000,
        agent=text("acs.agent.id"),
        principal=text("acs.user.id"),
        run_id=text(names.RUN_ID),
        tool=text("gen_ai.tool.name"),
        exit_status=text("acs.exit_status"),
        request_ref=text("acs.request_id_ref"),
        subagent_session_id=text("acs.subagent.session_id"),
        trace_id=first.trace_id,
        span_id=first.span_id,
    )
    if step.method == protocol.USER_MESSAGE:
        step.instruction = Label("user_input")
    elif step.method == protocol.AGENT_TRIGGER:
        step.instruction = trigger_label(text("acs.trigger.type"))
    return step


def _events(spans: list[Span], name: str) -> list[Mapping[str, Any]]:
    return [event.attributes for span in spans for event in span.events if event.name == name]


def _verdict(attributes: Mapping[str, Any]) -> Verdict:
    columns = (map(str, listed(attributes.get(name))) for name in _POLICY_LISTS)
    return Verdict(
        text_at(attributes, "acs.decision"),
        protocol.codes(attributes.get("acs.reason_codes")),
        tuple((a, b, c) for a, b, c in zip_longest(*columns, fillvalue="")),
        text_at(attributes, "acs.chain_hash") or None,
    )
