"""Reads wire logs: JSON lines of `{"dir": "req" | "resp", "envelope": ...}`.

The reference Guardians' own logs have `"direction": "request" | "response"` in place of `dir`.

A record whose signature fails is damage and takes no part, so it neither acquits nor convicts.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from otel_evidence.acs import protocol
from otel_evidence.acs.keys import EnvelopeKey
from otel_evidence.acs.payloads import controlling_names
from otel_evidence.acs.protocol import HELLO, Json, at, listed, object_at, text_at
from otel_evidence.acs.reading import chain
from otel_evidence.acs.reading.options import Declarations, LogKeys
from otel_evidence.acs.reading.steps import Label, Step, trigger_label
from otel_evidence.acs.tracing import provenance_in
from otel_evidence.acs.transport import answers
from otel_evidence.contract.span import Span
from otel_evidence.otlp.bad_records import BadRecordError
from otel_evidence.sources.reading import Reading

# It is counted like any span, and says nothing.
_RECORD = Span("", "", "", "acs wire record", {})
_UNCHAINED = (HELLO, "system/ping")


@dataclass(slots=True)
class _Exchange:
    step: Step
    entry: bytes
    # The head that the agent says it had seen.
    seen_head: str
    # What our own client adds: to a handshake its postures, and to an end whether it failed open.
    extension: Json
    # Of a sessionEnd: how many steps the agent says it sent and got no decision on.
    failures: int = 0
    hello: Json | None = None
    # Whether the log has its response, or says that none came.
    is_closed: bool = False


class WireLog:
    def __init__(self, load_keys: Callable[[], LogKeys], declarations: Declarations | None) -> None:
        self._load_keys = functools.cache(load_keys)
        self._declarations = declarations
        self._sessions: dict[str, dict[str, _Exchange]] = defaultdict(dict)
        self._waiting: dict[str, tuple[Json, _Exchange]] = {}
        self._latest = ""

    def read(self, record: dict[str, Any]) -> list[Span] | None:
        """A `Dialect`."""
        direction = record.get("dir", record.get("direction"))
        if "envelope" not in record or direction not in ("req", "request", "resp", "response"):
            return None
        envelope = record["envelope"]
        if direction in ("req", "request"):
            self._take_request(envelope)
        elif envelope is None or (at(envelope, "error") and at(envelope, "result") is None):
            # An error about a request that could not be parsed has no id.
            named = at(envelope, "id")
            if waiting := self._waiting.pop(self._latest if named is None else repr(named), None):
                waiting[1].is_closed = True
        else:
            self._take_response(envelope)
        return [_RECORD]

    def steps(self, reading: Reading) -> Iterator[Step]:
        for session_id, by_id in self._sessions.items():
            exchanges = sorted(by_id.values(), key=lambda exchange: exchange.step.time)
            _settle(exchanges)
            for problem in _problems(exchanges, reading):
                reading.add_damage(f"the wire log of the ACS session {session_id[:64]} {problem}")
            for exchange in exchanges:
                self._look_for_sub_agent(exchange.step, reading)
            if not all(exchange.step.is_verified for exchange in exchanges):
                reading.add_damage(
                    "the signatures of an ACS wire log were not verified: give --acs-key, "
                    "and with public keys --acs-agent-key too"
                )
            yield from (exchange.step for exchange in exchanges)

    def _look_for_sub_agent(self, step: Step, reading: Reading) -> None:
        child, is_allowed = (
            step.subagent_session_id,
            step.verdict and step.verdict.outcome == "allow",
        )
        if child and is_allowed and child not in self._sessions:
            # Our own client always starts it. Another may have had no step to send.
            note = reading.add_damage if step.run_id else reading.warn
            note(f"the wire log lacks the ACS session {child[:64]} of a sub-agent that was allowed")

    def _take_request(self, request: Any) -> None:
        self._latest = repr(at(request, "id"))
        self._waiting.pop(self._latest, None)
        if text_at(request, "method") == "system/ping":
            self._waiting[self._latest] = request, _Exchange(Step("", "", "", 0), b"", "", {})
            return
        step, params = _step_of(request), request["params"]
        step.is_verified = _verify(self._load_keys().requests, request, step.session_id, "request")
        seen_head = text_at(params, "metadata", "session_state", "chain_hash")
        extension = object_at(params, "payload", protocol.EXTENSION)
        fresh = _Exchange(step, chain.entry_of(request), seen_head, extension, _failures(params))
        exchange = self._sessions[step.session_id].setdefault(step.request_id, fresh)
        if exchange.entry != fresh.entry:
            raise BadRecordError("an ACS request repeats the request_id of another")
        self._waiting[self._latest] = request, exchange

    def _take_response(self, response: Any) -> None:
        request, exchange = self._waiting.pop(repr(at(response, "id")), (None, None))
        if exchange and not exchange.step.method:
            return  # a ping's
        if not (request and exchange and answers(response, request)):
            raise BadRecordError("an ACS response answers no usable request")
        exchange.is_closed = True
        step, result = exchange.step, object_at(response, "result")
        keys = self._load_keys().responses
        step.is_verified &= _verify(keys, response, step.session_id, "response")
        if step.method == HELLO:
            exchange.hello = result
            return
        if (verdict := protocol.parse_verdict(result)) is None:
            return
        kept = verdict._replace(modifications=None)
        if step.verdict not in (None, kept):
            raise BadRecordError("an ACS request has two answers that differ")
        step.verdict = kept
        declarations, payload = self._declarations, request["params"]["payload"]
        tool = declarations.tools.get(step.tool) if declarations else None
        if declarations and tool and step.method == protocol.TOOL_REQUEST:
            step.bindings = declarations.bind(tool, payload, verdict)
            arguments = object_at(payload, "arguments")
            controlling = sorted(controlling_names(tool, arguments))
            labels = (text_at(arguments, n, "provenance", "provenance_id") for n in controlling)
            step.sources = tuple(filter(None, labels))


def _verify(keys: Sequence[EnvelopeKey], envelope: Json, session_id: str, kind: str) -> bool:
    if keys and not any(key.verifies(envelope, session_id) for key in keys):
        raise BadRecordError(
            f"an ACS {kind} does not verify: it is unsigned or edited, or the key is another"
        )
    return bool(keys)


def _step_of(request: Any) -> Step:
    params, method = object_at(request, "params"), text_at(request, "method")
    metadata, payload = object_at(params, "metadata"), params.get("payload")
    session_id, request_id = text_at(metadata, "session_id"), text_at(params, "request_id")
    if not (method and session_id and request_id and isinstance(payload, dict) and "id" in request):
        raise BadRecordError("an ACS request lacks its method, its payload or one of its ids")
    try:
        time = datetime.fromisoformat(text_at(params, "timestamp").upper())
    except ValueError:
        raise BadRecordError("an ACS request has no timestamp in ISO 8601") from None
    step = Step(
        session_id,
        request_id,
        method,
        round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1e6),
        agent=text_at(metadata, "agent_id"),
        principal=text_at(metadata, "user_context", "user_id")
        or text_at(payload, "user_identity", "user_id"),
        run_id=text_at(metadata, protocol.EXTENSION, "run_id"),
        tool=text_at(payload, "tool", "name"),
        exit_status=text_at(payload, "exit_status"),
        request_ref=text_at(payload, "request_id_ref"),
        subagent_session_id=text_at(payload, "subagent_session_id"),
    )
    for label in provenance_in(payload):
        lineage = tuple(map(str, listed(label.get("derived_from"))))
        stated = Label(text_at(label, "origin"), text_at(label, "source_id"), lineage)
        step.labels[text_at(label, "provenance_id")] = stated
    if method in (protocol.USER_MESSAGE, protocol.AGENT_TRIGGER):
        trigger = text_at(payload, "trigger_type") or "user_message"
        labelled = Label("agent_generated", derived_from=tuple(step.labels))
        step.instruction = labelled if step.labels else trigger_label(trigger)
    return step


def _failures(params: Json) -> int:
    counts = object_at(params, "payload", "summary", "decision_failures")
    sent = (count for kind, count in counts.items() if kind != "observed_agent_error")
    return sum(count for count in sent if type(count) is int)


def _unanswered(exchanges: list[_Exchange]) -> int:
    """An end cannot count its own failure."""
    sent = [each for each in exchanges if each.step.method != protocol.SESSION_END]
    return sum(each.step.verdict is None and each.hello is None for each in sent)


def _settle(exchanges: list[_Exchange]) -> None:
    """Works out, from the handshake, what became of each step."""
    greeting = next((each for each in exchanges if each.hello is not None), None)
    hello, postures = (greeting.hello or {}, greeting.extension) if greeting else ({}, {})
    fails_open = "deny" not in (each.get("on_decision_failure") for each in (hello, postures))
    # A refusal blocks under any posture. The end says so, if it knew of every failure.
    closed = [each.failures for each in exchanges if each.extension.get("failed_open") is False]
    fails_open &= not (closed and _unanswered(exchanges) in closed)
    for exchange in exchanges:
        step = exchange.step
        if step.method == HELLO:
            is_unguarded = exchange.extension.get("on_handshake_failure") == "proceed"
            step.failed_open = exchange.hello is None and is_unguarded
        elif greeting and step.method not in listed(hello.get("methods_evaluated")):
            # Whatever was answered, it was allowed by default, and that is no decision.
            if step.method == protocol.TOOL_REQUEST:
                step.verdict, step.failed_open = None, True
        elif step.verdict is None:
            step.failed_open = fails_open


def _chains(exchanges: list[_Exchange]) -> list[list[chain.Link]]:
    """A Guardian that has lost a session starts a new chain, after a new handshake."""
    chains: list[list[chain.Link]] = [[]]
    has_shaken_hands = False
    for each in exchanges:
        if each.step.method in _UNCHAINED:
            has_shaken_hands |= each.hello is not None
            continue
        link = chain.Link(each.entry, each.step.verdict and each.step.verdict.chain_hash)
        if has_shaken_hands and link.head == chain.entry_hash(link.content, ""):
            chains.append([])
        has_shaken_hands &= link.head is None
        chains[-1].append(link)
    return chains


def _problems(exchanges: list[_Exchange], reading: Reading) -> Iterator[str]:
    chained = [each for each in exchanges if each.step.method not in _UNCHAINED]
    if not all(each.is_closed for each in exchanges):
        yield "lacks the record of a response"
    hello = next((each.hello for each in exchanges if each.hello is not None), None)
    if hello is None:
        if chained:
            yield "has no handshake, so its start may have been cut"
        return
    starts = [each.step.verdict for each in chained if each.step.method == protocol.SESSION_START]
    if len(starts) == len(chained) > 0 and not any(v and v.outcome == "allow" for v in starts):
        return  # it never began
    evaluated, sent = listed(hello.get("methods_evaluated")), {e.step.method for e in chained}
    if protocol.TOOL_REQUEST not in evaluated:
        yield "cannot show its tool calls: the Guardian does not evaluate them"
    if protocol.SESSION_END not in sent:
        yield "has no sessionEnd, so its end may have been cut"
    # No chain holds a step that never reached the Guardian, and that step may have failed open.
    if any(each.failures > _unanswered(exchanges) for each in chained if each.failures):
        yield "counts more failures at its end than it holds: a step was removed"
    chains = _chains(exchanges)
    heads = {link.head for links in chains for link in links}
    states = {chain.verify(links) for links in chains}
    if "broken" in states or any(e.seen_head and e.seen_head not in heads for e in chained):
        yield "has a broken chain: a step was removed or changed"
    elif "intact" not in states:
        reading.warn(
            "the chain of an ACS wire log is unverifiable, since its Guardian's entries cannot "
            "be known: a step that was removed may go unnoticed"
        )
