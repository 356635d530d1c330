"""Replaces prompts, arguments and results on the application's own spans with keyed digests."""

import fnmatch
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.attributes import BoundedAttributes
from opentelemetry.sdk.trace import Event, ReadableSpan, TracerProvider
from opentelemetry.sdk.util import BoundedList

from otel_evidence.contract import names
from otel_evidence.contract.digests import DigestKey
from otel_evidence.record.values import log_failure
from otel_evidence.sdk.processors import processors_of


def digest_content_of(provider: TracerProvider, key: DigestKey) -> None:
    """Hands each of the provider's processors, later ones too, a copy with digests."""
    every = processors_of(provider)
    on_end = every.on_end

    def pass_on(span: ReadableSpan) -> None:
        try:
            digested = _digested_copy(span, key)
        except Exception as error:
            log_failure("a span, whose content could not be digested", error)
        else:
            on_end(digested)

    every.on_end = pass_on


def _digested_copy(span: ReadableSpan, key: DigestKey) -> ReadableSpan:
    attributes = span.attributes or {}
    if names.DIGESTED in attributes:
        return span
    digests = _digests(attributes, key, in_genai_event=False)
    events = [_digested_event(event, key) for event in span.events]
    if not digests and all(new is old for new, old in zip(events, span.events, strict=True)):
        return span
    return ReadableSpan(
        name=span.name,
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=_bounded({**attributes, **digests, names.DIGESTED: key.id}, span),
        events=_bounded_list(events, span.dropped_events),
        links=_bounded_list(span.links, span.dropped_links),
        kind=span.kind,
        status=span.status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def _digested_event(event: Event, key: DigestKey) -> Event:
    attributes = event.attributes or {}
    digests = _digests(attributes, key, in_genai_event=event.name.startswith("gen_ai."))
    if not digests:
        return event
    return Event(event.name, _bounded({**attributes, **digests}, event), event.timestamp)


def _digests(attributes: Mapping[str, Any], key: DigestKey, in_genai_event: bool) -> dict[str, str]:
    return {
        name: key.digest("content", value)
        for name, value in attributes.items()
        if _holds_content(name, in_genai_event)
    }


@functools.lru_cache(maxsize=4096)
def _holds_content(name: str, in_genai_event: bool) -> bool:
    patterns = names.CONTENT_ATTRIBUTES + (names.CONTENT_EVENT_ATTRIBUTES if in_genai_event else ())
    return re.match("|".join(map(fnmatch.translate, patterns)), name) is not None


# A plain dict or list would report that nothing was dropped.
def _bounded(attributes: dict[str, Any], original: ReadableSpan | Event) -> BoundedAttributes:
    bounded = BoundedAttributes(attributes=attributes)
    bounded.dropped = original.dropped_attributes
    return bounded


def _bounded_list(items: Sequence[Any], dropped: int) -> Any:
    bounded = BoundedList.from_seq(None, items)
    bounded.dropped = dropped
    return bounded
