"""Replaces content on the application's own spans and log records with keyed digests."""

import re
import sys
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any

from opentelemetry.attributes import BoundedAttributes
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, TracerProvider
from opentelemetry.sdk.util import BoundedList
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, Status

from otel_evidence.contract import content, names
from otel_evidence.contract.canonical import UnencodableError
from otel_evidence.contract.content import Attributes, Origin
from otel_evidence.contract.dialects import read_call
from otel_evidence.contract.digests import DigestKey
from otel_evidence.contract.errors import ConfigError
from otel_evidence.record import context
from otel_evidence.record.values import never_raising
from otel_evidence.sdk.processors import edit_logs_of, front_of

_FAILED_TRACES_KEPT = 4096
_is_digest = re.compile("[0-9a-f]{32}").fullmatch


class Digester:
    """`also` has patterns of further attributes to digest, and `keep` of those to spare."""

    def __init__(self, key: DigestKey, also: Iterable[str] = (), keep: Iterable[str] = ()) -> None:
        if isinstance(also, str) or isinstance(keep, str):
            raise ConfigError("digest_attributes and keep_attributes are lists of names")
        self._key = key
        self._also, self._keep = tuple(also), tuple(keep)
        self._covered: weakref.WeakSet[object] = weakref.WeakSet()
        # A tool's exception rises through the application's own spans, and each records it again.
        self._failed_traces: OrderedDict[int, None] = OrderedDict()
        self._last_resource = Resource.get_empty(), Resource.get_empty()

    def cover(self, tracer_provider: TracerProvider | None, logger_provider: object = None) -> None:
        """Has the providers' processors, later ones too, see digests in the place of content."""
        if tracer_provider and tracer_provider not in self._covered:
            front_of(tracer_provider).rewrite = self._span_or_outline
            self._covered.add(tracer_provider)
        logger_provider = logger_provider or _global_logger_provider()
        if logger_provider and logger_provider not in self._covered:
            edit_logs_of(logger_provider, self._edit_or_empty_log)
            self._covered.add(logger_provider)

    def note_failure(self, trace_id: int) -> None:
        """From now on, the errors of this trace count as content."""
        self._failed_traces[trace_id] = None
        if len(self._failed_traces) > _FAILED_TRACES_KEPT:
            self._failed_traces.popitem(last=False)

    def _span_or_outline(self, span: ReadableSpan) -> ReadableSpan:
        """A span that cannot be digested still goes on, since it may be a tool's."""
        with never_raising("digests of a span's content"):
            return self._span(span)
        own = dict(span.attributes or {})
        call = read_call(own, str(span.name))
        return ReadableSpan(
            name=call.tool if call else content.PLACEHOLDER,
            context=span.context,
            parent=span.parent,
            resource=self._resource(span.resource),
            attributes=own | self._digests(own, Origin.TOOL if call else Origin.AI),
            start_time=span.start_time,
            end_time=span.end_time,
        )

    def _span(self, span: ReadableSpan) -> ReadableSpan:
        own, scope = dict(span.attributes or {}), span.instrumentation_scope
        events, links, status = span.events, span.links, span.status
        origin = content.origin_of(
            scope.name if scope else "",
            [span.name, *(event.name for event in events)],
            own,
            *(event.attributes or {} for event in events),
            *(link.attributes or {} for link in links),
        )
        has_error = status.description or any(event.name == "exception" for event in events)
        resource, new_scope = self._resource(span.resource), self._scope(scope)
        is_plain = origin is Origin.ORDINARY and not (has_error or self._also)
        if is_plain and resource is span.resource and new_scope is scope:
            return span
        is_suspect = content.has_suspect_texts(origin, own)
        quotes_error = has_error and self._follows_failure(span, is_suspect)
        if quotes_error and status.description:
            status = Status(status.status_code, self._digest(status.description))
        digests = self._digests(own, origin)
        new_events = [
            self._event(event, Origin.AI if quotes_error and event.name == "exception" else origin)
            for event in events
        ]
        new_links = [self._link(link, origin) for link in links]
        name = content.safe_span_name(span.name, own, digests) if is_suspect else span.name
        new = (name, status, resource, new_scope, *new_events, *new_links)
        old = (span.name, span.status, span.resource, scope, *events, *links)
        if not digests and all(one is other for one, other in zip(new, old, strict=True)):
            return span
        return ReadableSpan(
            name=name,
            context=span.context,
            parent=span.parent,
            resource=resource,
            attributes=_bounded(own | digests | {names.DIGESTED: self._key.id}, span),
            events=_bounded_list(new_events, span.dropped_events),
            links=_bounded_list(new_links, span.dropped_links),
            kind=span.kind,
            status=status,
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=new_scope,
        )

    def _follows_failure(self, span: ReadableSpan, is_ai: bool) -> bool:
        """Whether an AI's span has failed in the trace of this span, which has an error."""
        trace_id = span.context.trace_id if span.context else 0
        if is_ai:
            self.note_failure(trace_id)
        return is_ai or trace_id in self._failed_traces

    def _event(self, event: Event, origin: Origin) -> Event:
        attributes = dict(event.attributes or {})
        digests = self._digests(attributes, origin)
        name = content.safe_event_name(event.name) if origin >= Origin.AI else event.name
        if not digests and name == event.name:
            return event
        return Event(name, _bounded(attributes | digests, event), event.timestamp)

    def _link(self, link: Link, origin: Origin) -> Link:
        attributes = dict(link.attributes or {})
        digests = self._digests(attributes, origin)
        return Link(link.context, _bounded(attributes | digests, link)) if digests else link

    def _resource(self, resource: Resource) -> Resource:
        given, digested = self._last_resource
        if resource is not given:
            digests = self._digests(resource.attributes, Origin.ORDINARY)
            digested = resource.merge(Resource(digests)) if digests else resource
            self._last_resource = resource, digested
        return digested

    def _scope(self, scope: InstrumentationScope | None) -> InstrumentationScope | None:
        if not scope or not scope.attributes:
            return scope
        digests = self._digests(scope.attributes, content.origin_of(scope.name, (), {}))
        if not digests:
            return scope
        attributes = {**scope.attributes, **digests}
        return InstrumentationScope(scope.name, scope.version, scope.schema_url, attributes)

    def _edit_or_empty_log(self, emitted: Any) -> None:
        with never_raising("digests of a log record's content"):
            self._edit_log(emitted)
            return
        emitted.log_record.body, emitted.log_record.attributes = content.PLACEHOLDER, {}

    def _edit_log(self, emitted: Any) -> None:
        record, scope = emitted.log_record, emitted.instrumentation_scope
        own, body = dict(record.attributes or {}), record.body
        given_names = [
            record.event_name,
            own.get("event.name"),
            content.names_an_event(body) and body,
        ]
        logger = scope.name if scope else ""
        origin = content.origin_of(logger, given_names, own)
        # A record does not carry its action's id, as a span does. Our own messages hold no content.
        frame = context.current_frame()
        is_in_action = (frame.receipt or frame.call) and logger.split(".")[0] != "otel_evidence"
        if is_in_action or (record.trace_id in self._failed_traces and "exception.type" in own):
            origin = max(origin, Origin.AI)
        digests = self._digests(own, origin)
        if content.has_suspect_texts(origin, own) and not content.names_an_event(body):
            record.body = self._digest(body, is_again=names.DIGESTED in own)
        if digests or record.body is not body:
            attributes = own | digests | {names.DIGESTED: self._key.id}
            record.attributes = _bounded(attributes, emitted, immutable=False)
        emitted.instrumentation_scope = self._scope(scope)
        # Before release 1.39, the SDK kept the resource on the record.
        holder = emitted if hasattr(emitted, "resource") else record
        holder.resource = holder.resource and self._resource(holder.resource)

    def _digests(self, attributes: Attributes, origin: Origin) -> dict[str, Any]:
        is_again, also, keep = names.DIGESTED in attributes, self._also, self._keep
        return {
            name: self._digest(value, is_again)
            for name, value in attributes.items()
            if content.holds_content(name, origin, also, keep)
        }

    def _digest(self, value: Any, is_again: bool = False) -> Any:
        # A digest of no result would read as a result.
        is_text = isinstance(value, str)
        if value is None or (
            is_text and (value in ("", "null") or (is_again and _is_digest(value)))
        ):
            return value
        try:
            return self._key.digest("content", value)
        except UnencodableError:
            return content.PLACEHOLDER


def _global_logger_provider() -> object:
    """The API has two names, and the older one warns. A program that logs has imported one."""
    api = sys.modules.get("opentelemetry.logs") or sys.modules.get("opentelemetry._logs")
    provider = api and api.get_logger_provider()
    return provider if hasattr(provider, "add_log_record_processor") else None


# A plain dict or list would report that nothing was dropped.
def _bounded(attributes: Attributes, original: Any, immutable: bool = True) -> BoundedAttributes:
    bounded = BoundedAttributes(
        attributes=attributes, immutable=immutable, extended_attributes=True
    )
    bounded.dropped = getattr(original, "dropped_attributes", 0)
    return bounded


def _bounded_list(items: Sequence[Any], dropped: int) -> Any:
    bounded = BoundedList.from_seq(None, items)
    bounded.dropped = dropped
    return bounded
