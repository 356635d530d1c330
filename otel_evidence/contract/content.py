"""Tells content from the rest of a span or a log record. semconv/content.yaml has the rules."""

import functools
import re
from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum
from typing import Any
from urllib.parse import unquote

from otel_evidence.contract import content_table as table
from otel_evidence.contract import names
from otel_evidence.contract.dialects import is_tool_call, read_call
from otel_evidence.contract.patterns import matches_any
from otel_evidence.contract.span import Span, SpanEvent

# It says what was stripped, and lies outside `evidence.*`, which signatures cover.
STRIPPED = "otel_evidence.stripped"
PLACEHOLDER = "stripped"
_LONGEST_NAME = 128
_SHORTEST_QUOTE = 4
_SPACES_IN_A_PHRASE = 3
_is_identifier = re.compile(rf"[A-Za-z0-9_.-]{{0,{_LONGEST_NAME}}}").fullmatch

Attributes = Mapping[str, Any]


class Origin(IntEnum):
    """Who made a span or a record."""

    ORDINARY = 0
    AI = 1
    TOOL = 2


@functools.lru_cache(maxsize=4096)
def holds_content(
    key: str, origin: Origin, also: tuple[str, ...] = (), keep: tuple[str, ...] = ()
) -> bool:
    is_read = (origin >= Origin.AI and key in table.READ) or (
        origin is Origin.TOOL and key in table.READ_ON_TOOLS
    )
    if is_read or matches_any(table.OURS, key):
        return False
    if matches_any(also, key):
        return True
    is_beside_ai = origin >= Origin.AI and ("." not in key or matches_any(table.BESIDE_AI, key))
    return (is_beside_ai or _is_in_namespace(key)) and not matches_any(
        (*table.HARMLESS, *table.READ, *keep), key
    )


def origin_of(
    scope: str, given_names: Iterable[object], own: Attributes, *others: Attributes
) -> Origin:
    """`given_names` are an item's own and its events'; `others` are its events' and links'."""
    if is_tool_call(own):
        return Origin.TOOL
    is_ai = (
        _is_ai_scope(scope)
        or any(names.ACTION_ID in each or any(map(_is_ai_key, each)) for each in (own, *others))
        or any(isinstance(name, str) and _is_in_namespace(name) for name in given_names)
    )
    return Origin.AI if is_ai else Origin.ORDINARY


def has_suspect_texts(origin: Origin, own: Attributes) -> bool:
    """Whether the item's names, messages and body can hold content."""
    return origin >= Origin.AI and names.VERDICT_RESULT not in own


def names_an_event(body: object) -> bool:
    """True of a body such as Claude Code's, which is `claude_code.tool_decision`."""
    return isinstance(body, str) and bool(_is_identifier(body)) and _is_in_namespace(body)


def safe_event_name(name: str) -> str:
    return name if _is_identifier(name) else PLACEHOLDER


def safe_span_name(name: str, attributes: Attributes, removed: Collection[str]) -> str:
    """Of a name that holds content, this keeps the operation and the word that names a tool."""
    texts = [text for key in removed if isinstance(text := attributes[key], str)]
    kept = [value for key, value in attributes.items() if key not in removed]

    def has_content(name: str) -> bool:
        quotes = [text for text in texts if len(text) >= _SHORTEST_QUOTE and text in name]
        if name.count(" ") >= _SPACES_IN_A_PHRASE and any(name in text for text in texts):
            quotes.append(name)
        quotes += (word for word in name.split() if _is_path_in(word, texts))
        is_too_long = len(name.encode(errors="replace")) > _LONGEST_NAME
        return is_too_long or "://" in name or any(quote not in kept for quote in quotes)

    if not has_content(name):
        return name
    first = "".join(name.split()[:1])
    short = PLACEHOLDER if has_content(first) and not names_an_event(first) else first
    if call := read_call(attributes, name):
        return first if call.tool == first else f"{short} {call.tool}"
    return short


def _is_path_in(word: str, texts: Iterable[str]) -> bool:
    """Whether a word is part of an address, as a request's path is of its URL."""
    if "/" not in word or len(word) < _SHORTEST_QUOTE:
        return False
    return any(" " not in text and (word in text or word in unquote(text)) for text in texts)


def without_content(span: Span) -> Span:
    """A `Span` has no scope to show whether it is an AI's, so each one is taken as such."""
    call = read_call(span.attributes, span.name)
    origin = Origin.TOOL if call else Origin.AI

    def kept(attributes: Attributes) -> dict[str, Any]:
        return {key: value for key, value in attributes.items() if not holds_content(key, origin)}

    attributes = kept(span.attributes)
    name = safe_span_name(span.name, span.attributes, span.attributes.keys() - attributes)
    events = tuple(SpanEvent(safe_event_name(e.name), kept(e.attributes)) for e in span.events)
    if (name, len(attributes), events) == (span.name, len(span.attributes), span.events):
        return span
    if call and call.outcome == "result":
        attributes[names.SPAN_OUTCOME] = call.outcome
    marks = [*filter(None, str(attributes.get(STRIPPED, "")).split(",")), "content"]
    attributes[STRIPPED] = ",".join(dict.fromkeys(marks))
    return span._replace(name=name, attributes=attributes, events=events)


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(re.escape(each).replace(r"\*", ".*") for each in patterns), re.S)


_NAMESPACES = _any_of(table.NAMESPACES)
_is_ai_scope = functools.lru_cache(maxsize=1024)(_any_of(table.SCOPES).fullmatch)


def _is_in_namespace(name: str) -> bool:
    return _NAMESPACES.fullmatch(name) is not None


_is_ai_key = functools.lru_cache(maxsize=4096)(_is_in_namespace)
