"""Faults of a telemetry pipeline. Each makes new spans of any spans, and changes none in place."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from otel_evidence.contract import names
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.events import CUSTOM, normalize
from otel_evidence.contract.forms import FORMS
from otel_evidence.contract.signatures import SigningKey
from otel_evidence.contract.span import Span

Fault = Callable[[Sequence[Span]], Iterable[Span]]

TITLES = {
    "F0": "none",
    "F1": "decisions lost",
    "F2": "trace split at the tool",
    "F3": "effects lose their parents",
    "F4": "witness's clock two minutes behind",
    "F5": "events duplicated",
    "F6": "action ids swapped",
}
# Nothing is left of any approval.
NO_APPROVALS = "F1+drop:receipt"
USAGE = (
    "F0 to F6, loss:PERCENT, sample:PERCENT, cut:LENGTH, drop:FIELD, clock:SECONDS, tail:COUNT, "
    "tail:STAGE, spoof:decision, spoof:effect, reorder or untallied, or several joined by +"
)

_WITNESS_OFFSET_SECONDS = -120
_AFTER_THE_BOUNDARY = ("tool", "effect")
_EXERCISED = (
    *(names.PRINCIPAL, names.OPERATION, names.ARGUMENTS_DIGEST, names.TARGETS, names.CHANGES),
    *(names.CAPABILITIES, names.DELEGATION_DEPTH),
)


def inject(fault: str, spans: Sequence[Span], seed: int = 0) -> list[Span]:
    """`fault` is spelled as in `USAGE`. The same spans and seed give the same result."""
    result = list(spans)
    for step in parse(fault, seed):
        result = list(step(result))
    return result


def parse(fault: str, seed: int = 0) -> list[Fault]:
    return [_parse_one(part.strip(), seed) for part in fault.split("+")]


def _parse_one(text: str, seed: int) -> Fault:
    kind, _, value = text.partition(":")
    number = float(value) if re.fullmatch(r"-?[0-9]{1,9}(\.[0-9]{1,9})?", value) else None
    if text in _FIXED:
        return _FIXED[text]
    if text == "reorder":
        return lambda spans: sorted(spans, key=lambda span: _draw(seed, *_identity(span)))
    if kind == "drop" and (names.PREFIX + value in names.FIELDS or value.startswith(CUSTOM)):
        return lambda spans: (_without(span, names.PREFIX + value) for span in spans)
    if kind == "tail" and value in ("decision", "tool", "effect"):
        return lambda spans: _cut_producers_tail(spans, value)
    if number is not None:
        share, count = number / 100, int(number)
        if kind == "loss" and 0 <= share <= 1:
            return lambda spans: (s for s in spans if _draw(seed, *_identity(s)) >= share)
        if kind == "sample" and 0 <= share <= 1:
            return lambda spans: (s for s in spans if _draw(seed, s.trace_id) < share)
        if kind == "clock":
            return lambda spans: _offset(spans, "tool", number)
        if kind == "cut" and count == number > 0:
            return lambda spans: (_cut_values(span, count) for span in spans)
        if kind == "tail" and count == number > 0:
            return lambda spans: _cut_tail(spans, count)
    raise ConfigError(f"{text!r} is no fault; give {USAGE}")


def _split_traces(spans: Sequence[Span]) -> Iterator[Span]:
    for span in spans:
        if _stage(span) in _AFTER_THE_BOUNDARY:
            parent = "" if _stage(span) == "tool" else span.parent_span_id
            span = span._replace(trace_id=_made_up("trace", span.trace_id), parent_span_id=parent)
        yield span


def _orphan_effects(spans: Sequence[Span]) -> Iterator[Span]:
    for span in spans:
        is_effect = _stage(span) == "effect"
        yield _without(span, names.PARENT_ID)._replace(parent_span_id="") if is_effect else span


def _offset(spans: Sequence[Span], stage: str, seconds: float) -> Iterator[Span]:
    shift = round(seconds * 1e6)
    for span in spans:
        if _stage(span) == stage and (time := _integer(span, names.TIME)) is not None:
            span = _with(span, {names.TIME: max(time + shift, 0)})._replace(
                start_ns=max(span.start_ns + shift * 1000, 0),
                end_ns=max(span.end_ns + shift * 1000, 0),
            )
        yield span


def _swap_action_ids(spans: Sequence[Span]) -> Iterator[Span]:
    """The tools and effects of each action get the id of the next one."""

    def action(span: Span) -> str:
        return _text(span, names.ACTION_ID) if _stage(span) in _AFTER_THE_BOUNDARY else ""

    order = list(dict.fromkeys(filter(None, map(action, sorted(spans, key=_emission)))))
    if len(order) == 1:
        order.append(_made_up("action", order[0]))
    successors = dict(zip(order, order[1:] + order[:1], strict=True))
    for span in spans:
        yield _with(span, {names.ACTION_ID: successors[action(span)]}) if action(span) else span


def _cut_values(span: Span, length: int) -> Span:
    long = {n: v for n, v in span.attributes.items() if isinstance(v, str) and len(v) > length}
    return _with(span, {name: value[:length] for name, value in long.items()}) if long else span


def _cut_tail(spans: Sequence[Span], count: int) -> Iterator[Span]:
    """Each run loses its last spans."""
    lost = {id(s) for run in _grouped(spans, names.RUN_ID) for s in run[-count:]}
    return (span for span in spans if id(span) not in lost)


def _cut_producers_tail(spans: Sequence[Span], stage: str) -> Iterator[Span]:
    """In each run, whoever reports this stage loses its last such event and all that follows."""
    lost: set[int] = set()
    for own in _grouped(spans, names.RUN_ID, names.COMPONENT):
        if positions := [at for at, span in enumerate(own) if _stage(span) == stage]:
            lost.update(map(id, own[positions[-1] :]))
    return (span for span in spans if id(span) not in lost)


def _spoof_decisions(spans: Sequence[Span]) -> Iterator[Span]:
    """In place of each decision, a stranger's that approves what ran."""
    tools = {_text(s, names.ACTION_ID): s for s in spans if _stage(s) == "tool"}
    for span in spans:
        if _stage(span) == "decision" and (tool := tools.get(_text(span, names.ACTION_ID))):
            approval = {
                name: tool.attributes[name] for name in _EXERCISED if name in tool.attributes
            }
            approval[names.DECISION_OUTCOME] = "allow"
            approval[names.DECISION_APPROVER] = "stranger"
            approval[names.DECISION_EXPIRES] = _integer(tool, names.TIME) or 0
            yield _signed_by_a_stranger(_with(span, approval))
        else:
            yield span


def _spoof_effects(spans: Sequence[Span]) -> Iterator[Span]:
    """Beside each effect, a stranger's in the witness's name, on another target."""
    for span in spans:
        yield span
        if _stage(span) == "effect":
            new = _made_up("effect", *_identity(span))
            twin = _with(span, {names.EVENT_ID: new, names.TARGETS: _made_up("target", new)})
            yield _signed_by_a_stranger(_without(twin, names.SCOPES)._replace(span_id=new[:16]))


def _signed_by_a_stranger(span: Span) -> Span:
    if names.SIGNATURE not in span.attributes:
        return span
    signable = {n: v for n, v in normalize(span.attributes).items() if type(v) is str}
    return _with(span, {names.SIGNATURE: SigningKey(bytes(32)).sign(signable)})


def _grouped(spans: Sequence[Span], *fields: str) -> Iterable[list[Span]]:
    groups = defaultdict(list)
    for span in sorted(spans, key=_emission):
        if _stage(span) and _text(span, names.RUN_ID):
            groups[tuple(_text(span, name) for name in fields)].append(span)
    return groups.values()


def _emission(span: Span) -> tuple[int, bool, str]:
    return span.end_ns, _stage(span) == "seal", span.span_id


def _identity(span: Span) -> tuple[str, str]:
    return span.span_id, _text(span, names.EVENT_ID)


def _stage(span: Span) -> str:
    return _text(span, names.STAGE)


def _text(span: Span, name: str) -> str:
    value = span.attributes.get(name)
    return value if isinstance(value, str) else ""


def _integer(span: Span, name: str) -> int | None:
    value = FORMS["integer"].read(span.attributes.get(name))
    return value if isinstance(value, int) else None


def _with(span: Span, changes: dict[str, Any]) -> Span:
    return span._replace(attributes={**span.attributes, **changes})


def _without(span: Span, name: str) -> Span:
    if name not in span.attributes:
        return span
    return span._replace(attributes={n: v for n, v in span.attributes.items() if n != name})


def _made_up(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _draw(*parts: object) -> float:
    """From 0 up to 1. It depends on what is drawn for, and not on the order of the spans."""
    return int(_made_up(*parts)[:12], 16) / 16**12


_FIXED: dict[str, Fault] = {
    "F0": lambda spans: spans,
    "F1": lambda spans: (span for span in spans if _stage(span) != "decision"),
    "F2": _split_traces,
    "F3": _orphan_effects,
    "F4": lambda spans: _offset(spans, "effect", _WITNESS_OFFSET_SECONDS),
    "F5": lambda spans: (*spans, *filter(_stage, spans)),
    "F6": _swap_action_ids,
    "untallied": lambda spans: (span for span in spans if _stage(span) != "tally"),
    "spoof:decision": _spoof_decisions,
    "spoof:effect": _spoof_effects,
}
