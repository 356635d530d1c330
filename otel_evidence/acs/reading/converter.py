"""Stands between the sources and the validator, and adds the events that ACS evidence implies."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from otel_evidence.acs.reading.events import SessionEvents
from otel_evidence.acs.reading.options import Declarations, LogKeys
from otel_evidence.acs.reading.recorded import Facts, Recorded
from otel_evidence.acs.reading.steps import Step
from otel_evidence.acs.reading.trace_spans import TraceSpans, disagree, disagreement, is_of_acs
from otel_evidence.acs.reading.wire_log import WireLog
from otel_evidence.contract import names
from otel_evidence.contract.span import Span
from otel_evidence.sources.reading import Reading

LIMITS = (
    "ACS evidence cannot show the arguments that a tool really ran with, what it changed unless "
    "a witness reports that, or a call that was never put to the Guardian"
)
TRACE_LIMITS = (
    "acs-trace spans are unsigned and hold no arguments, targets or lineage: they show a missing "
    "or ignored decision, but no substitution and no untrusted source"
)
UNDECLARED = (
    "a wire log's targets and untrusted sources are judged only for the tools that --acs-tools "
    "declares; a Guardian's receipt gives the targets too"
)


class Seen(NamedTuple):
    """What the converter needs of a batch of spans."""

    facts: Facts
    spans: list[Span]


def look_for_acs(spans: Iterable[Span]) -> Seen:
    seen = Seen(Facts(), [])
    for span in spans:
        if names.STAGE in span.attributes:
            seen.facts.add(span.attributes)
        elif is_of_acs(span):
            seen.spans.append(span)
    return seen


class Converter:
    """Keys are loaded only once a wire log turns up."""

    def __init__(
        self, load_keys: Callable[[], LogKeys] = LogKeys, declarations: Declarations | None = None
    ) -> None:
        self.wire_log = WireLog(load_keys, declarations)
        self._declared = declarations.tools if declarations else {}
        self._trace = TraceSpans()
        self._recorded = Recorded()

    def add(self, seen: Seen) -> None:
        self._recorded.add(seen.facts)
        for span in seen.spans:
            self._trace.add(span)

    def events(self, reading: Reading) -> Iterator[Span]:
        """Call it once, after the last span."""
        logged = {(s.session_id, s.request_id): s for s in self.wire_log.steps(reading)}
        sessions: dict[str, list[Step]] = defaultdict(list)
        for step in logged.values():
            sessions[step.session_id].append(step)
        is_logged = set(sessions)
        for step in self._trace.steps(reading):
            if twin := logged.get((step.session_id, step.request_id)):
                _merge(twin, step, reading)
            else:
                sessions[step.session_id].append(step)
        for steps in sessions.values():
            steps.sort(key=lambda step: step.time)
        self._recorded.look_up(sessions.values())
        parents: dict[str, SessionEvents] = {}
        for session_id, steps in sorted(sessions.items(), key=lambda item: item[1][0].time):
            session = SessionEvents(steps, self._recorded, parents.get(session_id))
            parents |= {s.subagent_session_id: session for s in steps if s.subagent_session_id}
            if spans := list(session.spans()):
                reading.warn(LIMITS)
                if session_id not in is_logged:
                    reading.warn(TRACE_LIMITS)
                elif any(step.tool and step.tool not in self._declared for step in steps):
                    reading.warn(UNDECLARED)
                reading.derived_spans += len(spans)
                yield from spans


def _merge(logged: Step, traced: Step, reading: Reading) -> None:
    logged.trace_id, logged.span_id = traced.trace_id, traced.span_id
    if traced.failed_open is not None:
        # An unsigned span may add a doubt, and never clears one that the signed log raises.
        logged.failed_open = bool(logged.failed_open or traced.failed_open)
        logged.verdict = None
    elif logged.verdict and traced.verdict and disagree([logged.verdict, traced.verdict]):
        reading.add_damage(disagreement(logged))
        logged.verdict = None
