"""Tempo's API: a TraceQL search for the traces that matter, then each of them by id."""

import json
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import sleep, time_ns

from otel_evidence.contract import names
from otel_evidence.contract.span import Span
from otel_evidence.otlp.ids import TRACE_DIGITS, hex_id
from otel_evidence.sources.backends.client import Client, NotFoundError
from otel_evidence.sources.backends.windows import Window, cover
from otel_evidence.sources.reading import Reading
from otel_evidence.sources.time_range import SECOND, TimeRange, stamp

TENANT_HEADER = "X-Scope-OrgID"
PAGE = 1000

_SEARCH = "/api/search"
_FETCHED_AT_ONCE = 4
# Tempo 3's `query_end_cutoff`. A search silently leaves out what is newer, and one that starts
# within it is refused.
_NOT_SEARCHABLE_NS = 30 * SECOND
# The spans that `validate.matters` takes, and those of acs-trace.
_SPANS_THAT_MATTER = (
    f"span.{names.STAGE} != nil",
    'span.gen_ai.operation.name = "execute_tool"',
    'span.mcp.method.name = "tools/call"',
    'span.openinference.span.kind = "TOOL"',
    "span.acs.request_id != nil",
)


def search(
    client: Client, time: TimeRange, services: Sequence[str], reading: Reading
) -> Iterator[Span]:
    def admit_cut(window: Window) -> None:
        reading.add_damage(
            f"{client.name}: the result may be cut: there are more traces "
            f"at {stamp(window.start_ns)} than one search returns"
        )

    _wait_until_searchable(time, reading)
    query = traceql(services)
    found = cover(
        Window(time.search_start_ns, time.search_end_ns, PAGE),
        SECOND,
        lambda window: _page(client, query, window, reading),
        lambda share: reading.on_progress("Tempo: searching", share, 1),
        admit_cut,
    )
    trace_ids = list(dict.fromkeys(found))
    unseen = set(services)
    with ThreadPoolExecutor(_FETCHED_AT_ONCE) as pool:
        for done in range(0, len(trace_ids), _FETCHED_AT_ONCE):
            reading.on_progress("Tempo: fetching traces", done, len(trace_ids))
            batch = trace_ids[done : done + _FETCHED_AT_ONCE]
            for spans in pool.map(lambda trace_id: _trace(client, trace_id, reading), batch):
                unseen -= {span.service for span in spans}
                yield from spans
    for service in sorted(unseen):
        reading.warn(f"{client.name}: found no evidence and no tool call of {service!r}")


def traceql(services: Sequence[str]) -> str:
    """Each pair of braces can match another span of the trace."""
    quoted = (json.dumps(service, ensure_ascii=False) for service in services)
    groups = _SPANS_THAT_MATTER, [f"resource.service.name = {name}" for name in quoted]
    return " && ".join(f"{{ {' || '.join(group)} }}" for group in groups if group)


def _wait_until_searchable(time: TimeRange, reading: Reading) -> None:
    # A search goes by whole seconds, hence the extra one.
    seconds = -(-(min(time.until_ns - time_ns(), 0) + _NOT_SEARCHABLE_NS) // SECOND) + 1
    for waited in range(seconds):
        reading.on_progress("Tempo: waiting until the newest spans show", waited, seconds)
        sleep(1)


def _page(
    client: Client, query: str, window: Window, reading: Reading
) -> Generator[str, None, bool]:
    if window.start_ns >= (time_ns() - _NOT_SEARCHABLE_NS) // SECOND * SECOND:
        return False  # This part of the margin began after the command did.
    times = {"start": window.start_ns // SECOND, "end": window.end_ns // SECOND}
    reply = client.json(_SEARCH, {"q": query, "limit": window.limit, "spss": 1, **times})
    if reply and "traces" not in reply and "metrics" not in reply:
        raise client.wrong_reply(_SEARCH)
    try:
        trace_ids = [hex_id(trace["traceID"], TRACE_DIGITS) for trace in reply.get("traces") or ()]
        jobs = reply.get("metrics") or {}
        is_unfinished = int(jobs.get("completedJobs", 0)) < int(jobs.get("totalJobs", 0))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise client.wrong_reply(_SEARCH) from None
    yield from trace_ids
    # A search that has filled its page stops early, and that is no fault.
    is_full = len(trace_ids) >= window.limit
    if not is_full and (is_unfinished or reply.get("status") == "PARTIAL"):
        reading.add_damage(
            f"{client.name}: the result may be cut: Tempo did not finish its search "
            f"from {stamp(window.start_ns)} to {stamp(window.end_ns)}"
        )
    return is_full


def _trace(client: Client, trace_id: str, reading: Reading) -> list[Span]:
    # Only v2 says when a trace is partial, and older versions lack it. No time is given, because
    # that would leave out the parts of the trace in other blocks.
    for path in (f"/api/v2/traces/{trace_id}", f"/api/traces/{trace_id}"):
        try:
            if spans := list(client.spans(path, {"span_pruning": "false"}, reading)):
                return spans
        except NotFoundError:
            continue
    reading.add_damage(f"{client.name}: the search lists trace {trace_id}, but it came back empty")
    return []
