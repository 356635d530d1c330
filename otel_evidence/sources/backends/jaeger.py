"""Jaeger's API v3.

Some versions ignore filters on attributes, so every trace of each service is fetched. Some
storage needs a service for a search, so there is one search for each.
"""

from collections.abc import Generator, Iterator, Sequence
from time import time_ns

from otel_evidence.contract import names
from otel_evidence.contract.durations import SECOND
from otel_evidence.contract.errors import InputError
from otel_evidence.contract.span import Span
from otel_evidence.sources.backends.client import Client, RefusedError, WrongReplyError
from otel_evidence.sources.backends.windows import Window, cover
from otel_evidence.sources.reading import Reading
from otel_evidence.sources.time_range import TimeRange, stamp
from otel_evidence.spill.overflowing import Overflowing

TENANT_HEADER = "x-tenant"
PAGE = 200

_SERVICES = "/api/v3/services"
_WHICH_URL = "--jaeger takes the address of the UI, usually port 16686, without /search or /trace"
# Elasticsearch keeps times to the millisecond.
_STEP_NS = 1_000_000
# Cassandra reads this many index rows for each trace asked for, and stops there.
_ROWS_PER_TRACE = 3
# Cassandra leaves out a span that starts exactly at either end of a search.
_OVERLAP_NS = 1000
# Elasticsearch's `max_span_age`, unless an admin has raised it.
_SERVICES_LISTED_FOR_NS = 72 * 3600 * SECOND
# Elasticsearch can store an underscore for each dot, and then gives a dot for each underscore.
_MISSPELLED = {
    name.replace("_", ".") for name in (names.SOURCE_DERIVED_FROM, "gen_ai.operation.name")
}


def search(
    client: Client, time: TimeRange, services: Sequence[str], reading: Reading
) -> Iterator[Span]:
    known = _services(client)
    if not services:
        known = sorted({*known, *_services_long_ago(client, time, reading)})
    chosen = sorted(set(services)) or known
    unknown = set(chosen) - set(known)
    seen = Overflowing[int, None](in_memory=200_000)
    for index, service in enumerate(chosen):
        for span in _search_service(client, time, service, reading, (index, len(chosen))):
            unknown.discard(service)
            if not _MISSPELLED.isdisjoint(span.attributes):
                reading.add_damage(
                    f"{client.name} has turned underscores into dots in the names of attributes; "
                    "set `tags_as_fields.dot_replacement` back to @"
                )
            # A trace comes back for each of its services and windows, and may have grown since.
            # Copies of a span that differ are all kept: that is for the validator to judge.
            identity = hash((span[:4], span.start_ns, repr(sorted(span.attributes.items()))))
            if identity not in seen:
                seen[identity] = None
                yield span
    for service in sorted(unknown):
        reading.add_damage(f"{client.name} knows no service named {service!r}")


def _services(client: Client) -> list[str]:
    try:
        reply = client.json(_SERVICES, {})
    except (RefusedError, WrongReplyError) as error:
        if isinstance(error, RefusedError) and error.status != 404:
            raise
        raise InputError(f"{error}\n{_WHICH_URL}") from None
    services = reply.get("services") or []
    is_list = isinstance(services, list) and all(isinstance(name, str) for name in services)
    if not is_list or (reply and "services" not in reply):
        raise client.wrong_reply(_SERVICES)
    return sorted(set(services))


def _services_long_ago(client: Client, time: TimeRange, reading: Reading) -> set[str]:
    """Elasticsearch lists only recent services, but a search that names none finds the others."""
    listed_since_ns = time_ns() - _SERVICES_LISTED_FOR_NS
    if time.since_ns >= listed_since_ns:
        return set()
    old = time._replace(search_end_ns=min(time.search_end_ns, listed_since_ns))
    try:
        return {span.service for span in _search_service(client, old, "", reading, (0, 1))} - {""}
    except InputError:
        reading.warn(
            f"{client.name}: on Elasticsearch, a service that has been quiet for `max_span_age` "
            "(72 hours by default) is not listed, and so was not searched; name each with --service"
        )
        return set()


def _search_service(
    client: Client, time: TimeRange, service: str, reading: Reading, place: tuple[int, int]
) -> Iterator[Span]:
    def show(share: float) -> None:
        reading.on_progress(f"Jaeger: {service}", place[0] + share, place[1])

    def admit_cut(window: Window) -> None:
        reading.add_damage(
            f"{client.name}: the result may be cut: {service!r} has more traces "
            f"at {stamp(window.start_ns)} than one search returns"
        )

    show(0)
    whole = Window(time.search_start_ns, time.search_end_ns, PAGE)
    return cover(whole, _STEP_NS, lambda w: _page(client, service, w, reading), show, admit_cut)


def _page(
    client: Client, service: str, window: Window, reading: Reading
) -> Generator[Span, None, bool]:
    latest: dict[str, int] = {}  # When each trace's last span of this service starts.
    rows = 0
    for span in _spans(client, service, window, reading):
        is_row = span.service == service and window.start_ns <= span.start_ns <= window.end_ns
        latest[span.trace_id] = max(latest.get(span.trace_id, 0), span.start_ns if is_row else 0)
        rows += is_row
        yield span
    if len(latest) >= window.limit or rows >= _ROWS_PER_TRACE * window.limit:
        return True
    # Cassandra takes the newest traces, and silently leaves out any that it fails to read. So a
    # short page was full after all if older traces are left.
    if not (oldest := min(filter(None, latest.values()), default=0)):
        return False
    older = _spans(client, service, window._replace(end_ns=oldest), reading)
    left = [span for span in older if span.trace_id not in latest]
    yield from left
    return bool(left)


def _spans(client: Client, service: str, window: Window, reading: Reading) -> Iterator[Span]:
    start, end = stamp(window.start_ns - _OVERLAP_NS), stamp(window.end_ns + _OVERLAP_NS)
    # Each parameter is sent by its older and its newer name.
    parameters: dict[str, str | int] = {}
    for older, newer, value in (
        ("service_name", "serviceName", service),
        ("start_time_min", "startTimeMin", start),
        ("start_time_max", "startTimeMax", end),
        ("num_traces", "searchDepth", str(window.limit)),
        ("raw_traces", "rawTraces", "true"),
    ):
        parameters[f"query.{older}"] = parameters[f"query.{newer}"] = value
    try:
        yield from client.spans("/api/v3/traces", parameters, reading)
    except RefusedError as error:
        # Any other 404, such as a proxy's, says nothing about the window.
        if error.status != 404 or "no traces found" not in error.detail.lower():
            raise
