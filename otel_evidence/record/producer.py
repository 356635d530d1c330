"""Counts, signs and seals one component's events, and hands them to a sink."""

import hashlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, Protocol

from opentelemetry.trace import get_current_span

from otel_evidence.contract import ids, names
from otel_evidence.contract.digests import KeyRing
from otel_evidence.contract.events import PRIVILEGED
from otel_evidence.contract.seals import SealBook
from otel_evidence.contract.signatures import SigningKey
from otel_evidence.contract.tallies import Tally, TallyBook, Watch
from otel_evidence.record import values
from otel_evidence.record.bindings import Binder
from otel_evidence.record.values import Attributes, flat_json

TALLY_SECONDS = 5.0


class Place(NamedTuple):
    """Where an event's span hangs. It serves people; no rule reads it."""

    trace_id: int
    parent_span_id: int = 0


class Sink(Protocol):
    def put(self, event: Attributes, place: Place, end_time: int) -> None: ...


def span_id_of(event_id: object) -> int:
    """Derived, so that a redelivered event is the same span too."""
    return _bits_of(str(event_id)) >> 64 or 1


def own_trace(run_id: object) -> Place:
    return Place(_bits_of(str(run_id)) or 1)


def application_span() -> Place | None:
    context = get_current_span().get_span_context()
    return Place(context.trace_id, context.span_id) if context.is_valid else None


def _bits_of(name: str) -> int:
    if len(name) == 32 and name.isalnum():
        try:
            return int(name, 16)
        except ValueError:
            pass
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:16])


class Producer:
    def __init__(
        self,
        component: str,
        keys: KeyRing,
        binder: Binder,
        sink: Sink,
        signing_key: SigningKey | None,
    ) -> None:
        self.component = component
        self.keys = keys
        self.binder = binder
        self.sink = sink
        # Hears of each call as it begins, so that one which never ends can be reported.
        self.on_call: Callable[[Attributes], None] = lambda event: None
        # Witnesses that share the sink. Each can be told to report, and whether for the last time.
        self.companions: dict[Producer, Callable[[bool], None]] = {}
        self._signing_key = signing_key
        self._start_books()
        # The parent counts and seals its own events, so a child starts with empty books.
        call_after_fork(self._start_books)

    def with_sink(self, sink: Sink) -> "Producer":
        """The same component and keys, with a stream and seals of its own."""
        return Producer(self.component, self.keys, self.binder, sink, self._signing_key)

    def add_companion(self, component: str, catch_up: Callable[[bool], None]) -> "Producer":
        """Another component with the same keys and sink, which is flushed and closed with this."""
        companion = Producer(component, self.keys, self.binder, self.sink, self._signing_key)
        self.companions = {**self.companions, companion: catch_up}
        return companion

    def new_event(self, stage: str) -> Attributes:
        return {
            names.SCHEMA_VERSION: 1,
            names.STAGE: stage,
            names.EVENT_ID: ids.new_id(),
            names.COMPONENT: self.component,
            names.TIME: ids.now(),
        }

    def emit(self, event: Attributes, place: Place, end_time: int = 0) -> None:
        """For a new event. One that is sent again goes straight to the sink, and counts once."""
        run_id, tallies = str(event.get(names.RUN_ID, "")), self.tallies
        event_id, is_privileged = str(event[names.EVENT_ID]), _is_privileged(event)
        with self._lock:
            counted_in = tallies.count(run_id, event_id, int(event[names.TIME]), is_privileged)
            full = tallies.close(ids.now()) if tallies.is_full else None
        event[names.TALLY_ID] = counted_in
        self._put(event, place, end_time)
        if run_id and self._signing_key:
            with self._lock:
                self._seals.add(run_id, event_id, ids.now())
                due = self._seals.take_due()
            self._emit_seals(due)
        if full:
            self.emit_tally(full)

    def report_loss(self, cause: str, run_id: str | None = None) -> None:
        """Says in the evidence that something went unrecorded. `cause` is a word, never content."""
        with self._lock:
            self.tallies.lose(cause, run_id)
            full = self.tallies.close(ids.now()) if self.tallies.is_full else None
        # The caller is handling a failure already. A tally that cannot leave shows as a hole.
        with suppress(Exception):
            if full:
                self.emit_tally(full)
            self.send_tally_if_due()

    def report_failure(self, what: str, error: BaseException, run_id: object) -> None:
        """Logs that `what` could not be recorded, and reports it, so its run does not pass."""
        values.log_failure(what, error)
        self.report_loss("recording_failed", str(run_id) if run_id else None)

    @contextmanager
    def recording(self, what: str, run_id: object) -> Iterator[None]:
        """An exception in the block never reaches the application, and is reported as a loss."""
        try:
            yield
        except Exception as error:
            self.report_failure(what, error, run_id)

    def add_fields(self, event: Attributes, fields: values.Fields | None) -> None:
        """A rule of the user's might have needed a field that is left out."""
        if fields and not values.add_custom_fields(event, fields):
            self.report_loss("recording_failed", str(event.get(names.RUN_ID, "")) or None)

    def send_tally(self, watch: Watch | None = None) -> None:
        """Sends the count of what was emitted or lost since the last tally, if there is any."""
        with self._lock:
            tally = self.tallies.close(ids.now(), watch)
        if tally:
            self.emit_tally(tally)

    def withhold_tally(self) -> Tally:
        """Sends two tallies, and returns the one between them. Until it is emitted, it is a gap."""
        with self._lock:
            before, withheld, after = (
                self.tallies.close_even_if_empty(ids.now()) for _ in range(3)
            )
        self.emit_tally(before)
        self.emit_tally(after)
        return withheld

    def send_tally_if_due(self) -> None:
        if time.monotonic() >= self._next_tally:
            self.send_tally()

    @contextmanager
    def sealing(self) -> Iterator[SealBook]:
        """The seal book, locked. Seals that fall due meanwhile are emitted, when signing."""
        with self._lock:
            yield self._seals
            due = self._seals.take_due()
        self._emit_seals(due)

    @property
    def seals_events(self) -> bool:
        return self._signing_key is not None

    def _emit_seals(self, seals: list[Attributes]) -> None:
        if self._signing_key:
            for seal in seals:
                self._put(seal, own_trace(seal[names.RUN_ID]), 0)

    def emit_tally(self, tally: Tally) -> None:
        self._next_tally = time.monotonic() + TALLY_SECONDS
        self._put(tally, own_trace(tally[names.EVENT_ID]), 0)

    def _put(self, event: Attributes, place: Place, end_time: int) -> None:
        if self._signing_key:
            event[names.SIGNATURE] = self._signing_key.sign_bytes(flat_json(event))
        self.sink.put(event, place, end_time)

    def _start_books(self) -> None:
        self._lock = threading.RLock()
        self._seals = SealBook(self.component)
        self.tallies = TallyBook(self.component)
        self._next_tally = 0.0


def _is_privileged(event: Attributes) -> bool:
    """As far as a producer can tell, since a policy may name further capabilities."""
    if event.get(names.WRITES_MAX) or event.get(names.EFFECT_KIND) == "write":
        return True
    capabilities = event.get(names.CAPABILITIES)
    return bool(capabilities) and not PRIVILEGED.isdisjoint(str(capabilities).split(","))


def call_after_fork(method: Callable[[], None]) -> None:
    """Calls a bound method in each forked child, without keeping its object alive."""
    if hasattr(os, "register_at_fork"):
        reference = weakref.WeakMethod(method)
        os.register_at_fork(after_in_child=lambda: (alive := reference()) and alive())
