"""Collects spans from this process and from its children, and gives each to the test that made it.

A server can outlive a test, and export after it. So a span that comes over the network belongs to
the test that was running when it ended, and to none if that test was not gated. One of its tallies
can count the events of several tests, and each of them gets it.
"""

import bisect
import http.client
import os
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from otel_evidence.contract import names
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.contract.span import Span
from otel_evidence.contract.tallies import tally_id
from otel_evidence.otlp.receiver import Receiver
from otel_evidence.sources.writing import to_json_line
from otel_evidence.validate import matters

_SEND_SECONDS = 30


@dataclass
class _Counted:
    """A tally, once it has come, and the events that name it, each with its inbox."""

    tally: list[Span] = field(default_factory=list)
    events: list[tuple[Span, "Inbox | None"]] = field(default_factory=list)


class Inbox:
    """The spans of one test."""

    def __init__(self, watch: Callable[[TracerProvider], None]) -> None:
        self.watch = watch
        self.opened = time.time_ns()
        self.closed: int | None = None
        self.damage: list[str] = []
        # The rules that the test expects to be broken.
        self.expected: set[str] = set()
        self.own: list[Span] = []
        # Events dated before the test, which count if it has their run, as when it resumes one.
        self.earlier: list[Span] = []
        # By id, the tallies that came during the test, or that count its events.
        self.tallies: dict[str, _Counted] = {}

    def __len__(self) -> int:
        counted = sum(len(c.tally) + len(c.events) for c in list(self.tallies.values()))
        return len(self.own) + len(self.earlier) + counted

    def tally_spans(self) -> list[Span]:
        return [span for counted in list(self.tallies.values()) for span in counted.tally]

    def counted_beside(self) -> list[Span]:
        """The events of other tests that this one's tallies count too."""
        arrived = [counted for counted in list(self.tallies.values()) if counted.tally]
        return [span for counted in arrived for span, inbox in counted.events if inbox is not self]

    def has_run(self, run_id: object) -> bool:
        return any(span.attributes.get(names.RUN_ID) == run_id for span in self.own)

    def spans(self) -> list[Span]:
        own = self.own.copy()
        runs = {str(span.attributes.get(names.RUN_ID)) for span in own}
        return own + [s for s in self.earlier if str(s.attributes.get(names.RUN_ID)) in runs]


class Sorter(SpanProcessor):
    """Puts each span in its test's inbox."""

    def __init__(self) -> None:
        self._inboxes: list[Inbox] = []
        self._current: Inbox | None = None
        self._late: set[Inbox] = set()
        self._tallies: defaultdict[str, _Counted] = defaultdict(_Counted)
        self._lock = threading.RLock()
        self._watched: weakref.WeakSet[TracerProvider] = weakref.WeakSet()
        self._pid = os.getpid()
        self._refused = 0
        self._receiver = Receiver(self._take_remote).start()
        self.url = self._receiver.http_url

    def open(self) -> Inbox:
        with self._lock:
            self._current = Inbox(self.watch)
            self._inboxes.append(self._current)
            self._refused = self._receiver.refused
            return self._current

    def close(self) -> None:
        self.note_damage()
        with self._lock:
            if self._current is not None:
                self._current.closed, self._current = time.time_ns(), None

    def stop(self) -> None:
        self._receiver.stop()

    def note_damage(self) -> None:
        if self._current is not None and self._receiver.refused > self._refused:
            self._current.damage = list(self._receiver.damage)

    def take_late(self) -> set[Inbox]:
        """The inboxes that got spans after they were closed."""
        with self._lock:
            late, self._late = self._late, set()
            return late

    def watch(self, provider: TracerProvider) -> None:
        if provider not in self._watched:
            self._watched.add(provider)
            provider.add_span_processor(self)

    def on_end(self, span: ReadableSpan) -> None:
        if (inbox := self._current) is None or not matters(span.attributes or {}):
            return
        if os.getpid() == self._pid:
            with self._lock:
                self._take_local(from_sdk_span(span), inbox)
        else:  # a forked child has only a copy of the inbox
            self._send_to_parent(from_sdk_span(span))

    def _send_to_parent(self, span: Span) -> None:
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=_SEND_SECONDS)
        try:
            headers = {"Content-Type": "application/json"}
            connection.request("POST", "/v1/traces", to_json_line([span]), headers)
            connection.getresponse().read()
        finally:
            connection.close()

    def _take_local(self, span: Span, current: Inbox) -> None:
        """A witness that outlives a test reports its writes late, and may date them coarsely."""
        run = span.attributes.get(names.RUN_ID)
        is_effect = span.attributes.get(names.STAGE) == "effect"
        if not (is_effect and run and span.end_ns < current.opened):
            self._file(span, current)
            return
        owner = next((inbox for inbox in reversed(self._inboxes) if inbox.has_run(run)), None)
        self._file(span, owner)
        if owner is None:  # The run's other events may be on their way.
            current.earlier.append(span)

    def _take_remote(self, spans: list[Span]) -> None:
        with self._lock:
            for span in spans:
                if matters(span.attributes):
                    self._route(span)

    def _file(self, span: Span, inbox: Inbox | None) -> None:
        get, told = span.attributes.get, {inbox}
        if get(names.STAGE) == "tally":
            name = tally_id(get(names.TALLY_STREAM), get(names.TALLY_NUMBER))
            self._tallies[name].tally.append(span)
            told.update(other for _, other in self._tallies[name].events)
        else:
            if name := str(get(names.TALLY_ID, "")):
                self._tallies[name].events.append((span, inbox))
            if inbox is not None:
                inbox.own.append(span)
        for each in told:
            if each is not None and name:
                each.tallies[name] = self._tallies[name]
            if each is not None and each.closed is not None:
                self._late.add(each)

    def _route(self, span: Span) -> None:
        current = self._current
        position = bisect.bisect(self._inboxes, span.end_ns, key=lambda inbox: inbox.opened)
        # A time from before the first test, or from the future, was made up by the sender.
        is_made_up = position == 0 or span.end_ns > time.time_ns()
        inbox = current if is_made_up else self._inboxes[position - 1]
        is_during = inbox is not None and (inbox.closed is None or span.end_ns <= inbox.closed)
        self._file(span, inbox if is_during else None)
        is_reference = span.attributes.get(names.STAGE) in ("prompt", "decision")
        if current is not None and inbox is not current and is_reference:
            current.earlier.append(span)
