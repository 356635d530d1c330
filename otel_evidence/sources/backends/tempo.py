"""Tempo's API: a TraceQL search for the traces that matter, then each of them by id."""

import functools
import itertools
import json
from collections.abc import Container, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import sleep, time_ns

from otel_evidence.contract import names
from otel_evidence.contract.dialects import MARKERS
from otel_evidence.contract.durations import SECOND
from otel_evidence.contract.span import Span
from otel_evidence.otlp.ids import TRACE_DIGITS, hex_id
from otel_evidence.sources.backends.client import Client, RefusedError
from otel_evidence.sources.backends.windows import LARGEST_PAGE, Window, cover
from otel_evidence.sources.reading import Reading
from otel_evidence.sources.time_range import TimeRange, stamp

TENANT_HEADER = "X-Scope-OrgID"
PAGE = 1000

_SEARCH = "/api/search"
_FETCHED_AT_ONCE = 4
_TOO_LARGE = (413, 422)
# Tempo 3's `query_end_cutoff`. A search silently leaves out what is newer, and one that starts
# within it is refused.
_NOT_SEARCHABLE_NS = 30 * SECOND
# Tempo's `max_duration`: the most that one search may cover.
_LONGEST_SEARCH_NS = 168 * 3600 * SECOND
# The spans that `validate.matters` takes, and those of acs-trace.
_SPANS_THAT_MATTER = (
    f"span.{names.STAGE} != nil",
    *(f"span.{marker} = {json.dumps(value)}" for marker, value in MARKERS),
    "span.acs.request_id != nil",
)


def search(
    client: Client, time: TimeRange, services: Sequence[str], reading: Reading
) -> Iterator[Span]:
    _wait_until_searchable(time, reading)
    trace_ids = _Search(client, reading).trace_ids(time)
    unseen = set(services)
    with ThreadPoolExecutor(_FETCHED_AT_ONCE) as pool:
        for done in range(0, len(trace_ids), _FETCHED_AT_ONCE):
            reading.on_progress("Tempo: fetching traces", done, len(trace_ids))
            batch = trace_ids[done : done + _FETCHED_AT_ONCE]
            for spans in pool.map(lambda trace_id: _trace(client, trace_id, reading), batch):
                # Not in the query, which sees only the part of a trace that is in one block.
                chosen = {span.service for span in spans}.intersection(services)
                if chosen or not services:
                    unseen -= chosen
                    yield from spans
    for service in sorted(unseen):
        reading.warn(f"{client.name}: found no evidence and no tool call of {service!r}")


def traceql() -> str:
    return f"{{ {' || '.join(_SPANS_THAT_MATTER)} }}"


def _wait_until_searchable(time: TimeRange, reading: Reading) -> None:
    # A search goes by whole seconds, hence the extra one.
    seconds = -(-(min(time.until_ns - time_ns(), 0) + _NOT_SEARCHABLE_NS) // SECOND) + 1
    for waited in range(seconds):
        reading.on_progress("Tempo: waiting until the newest spans show", waited, seconds)
        sleep(1)


class _Search:
    def __init__(self, client: Client, reading: Reading) -> None:
        self._client = client
        self._reading = reading
        self._largest_page = LARGEST_PAGE
        self._ended: list[Window] = []  # Those that were read whole, and that end in the past.
        self._searchable_ns = (time_ns() - _NOT_SEARCHABLE_NS) // SECOND * SECOND

    def trace_ids(self, time: TimeRange) -> list[str]:
        def show(share: float) -> None:
            self._reading.on_progress("Tempo: searching", share, 1)

        def admit_cut(window: Window) -> None:
            self._damage(f"there are more traces at {stamp(window.start_ns)} than a search returns")

        whole = Window(time.search_start_ns, time.search_end_ns, PAGE)
        on_time = dict.fromkeys(cover(whole, SECOND, self._page, show, admit_cut))
        late_page = functools.partial(self._late_page, on_time)
        late = (cover(each, SECOND, late_page, lambda _: None, admit_cut) for each in self._ended)
        return list(on_time | dict.fromkeys(itertools.chain(*late)))

    def _page(self, window: Window) -> Generator[str, None, bool]:
        if window.start_ns >= self._searchable_ns:
            return False  # This part of the margin began after the command did.
        found, is_full = self._ask(traceql(), window)
        if not is_full and window.end_ns < self._searchable_ns:
            self._ended.append(window)
        yield from found
        return is_full

    def _late_page(self, on_time: Container[str], window: Window) -> Generator[str, None, bool]:
        """Tempo finds a span only if the search covers both the span's time and its arrival."""
        first, last = window.start_ns // 1000, window.end_ns // 1000
        query = f"{{ span.{names.TIME} >= {first} && span.{names.TIME} <= {last} }}"
        end_ns = min(self._searchable_ns, window.start_ns + _LONGEST_SEARCH_NS)
        try:
            found, is_full = self._ask(query, window._replace(end_ns=end_ns))
        except RefusedError as error:
            self._reading.warn(f"{error}; so events that reached Tempo late may be missing")
            return False
        late = [trace_id for trace_id in found if trace_id not in on_time]
        yield from late
        # The traces that came on time did not fill this window's page, so only late ones can.
        return is_full and bool(late)

    def _ask(self, query: str, window: Window) -> tuple[list[str], bool]:
        """The ids on one page, and whether it is full."""
        limit = min(window.limit, self._largest_page)
        times = {"start": window.start_ns // SECOND, "end": window.end_ns // SECOND}
        try:
            reply = self._client.json(_SEARCH, {"q": query, "limit": limit, "spss": 1, **times})
        except RefusedError as error:
            if error.status != 400 or "limit" not in error.detail or limit == 1:
                raise
            self._largest_page = limit // 2  # An admin has lowered `max_result_limit`.
            return self._ask(query, window)
        if reply and "traces" not in reply and "metrics" not in reply:
            raise self._client.wrong_reply(_SEARCH)
        try:
            found = [hex_id(trace["traceID"], TRACE_DIGITS) for trace in reply.get("traces") or ()]
            jobs = reply.get("metrics") or {}
            is_unfinished = int(jobs.get("completedJobs", 0)) < int(jobs.get("totalJobs", 0))
        except (AttributeError, LookupError, TypeError, ValueError):
            raise self._client.wrong_reply(_SEARCH) from None
        # A search that has filled its page stops early, and that is no fault.
        is_full = len(found) >= limit
        if not is_full and (is_unfinished or reply.get("status") == "PARTIAL"):
            start, end = stamp(window.start_ns), stamp(window.end_ns)
            self._damage(f"Tempo did not finish its search from {start} to {end}")
        return found, is_full

    def _damage(self, cause: str) -> None:
        self._reading.add_damage(f"{self._client.name}: the result may be cut: {cause}")


def _trace(client: Client, trace_id: str, reading: Reading) -> list[Span]:
    # Only v2 says when a trace is partial, and older versions lack it. No time is given, because
    # that would leave out the parts of the trace in other blocks.
    for path in (f"/api/v2/traces/{trace_id}", f"/api/traces/{trace_id}"):
        try:
            if spans := list(client.spans(path, {"span_pruning": "false"}, reading)):
                return spans
        except RefusedError as error:
            if error.status in _TOO_LARGE:
                reading.add_damage(f"{error}; the trace is more than Tempo is set to return")
                return []
            if error.status != 404:
                raise
    reading.add_damage(f"{client.name}: the search lists trace {trace_id}, but it came back empty")
    return []
