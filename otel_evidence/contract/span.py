"""A span as every source yields it and as the validator takes it."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class SpanEvent(NamedTuple):
    name: str
    attributes: Mapping[str, Any]


class Span(NamedTuple):
    """Ids are lower-case hex at full width, or empty. Attribute values are plain Python values."""

    trace_id: str
    span_id: str
    parent_span_id: str
    name: str
    attributes: Mapping[str, Any]
    service: str = ""
    start_ns: int = 0
    end_ns: int = 0
    events: tuple[SpanEvent, ...] = ()
    # The resource's `service.namespace`, where the span came as OTLP.
    tenant: str = ""
