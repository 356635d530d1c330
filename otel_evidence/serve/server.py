"""The running service: receivers in front of the engine, and outlets behind it."""

import contextlib
import functools
import logging
import socket
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import orjson
from opentelemetry.sdk.resources import SERVICE_INSTANCE_ID, SERVICE_NAME

from otel_evidence.contract import ids, names
from otel_evidence.contract.errors import InputError
from otel_evidence.contract.span import Span
from otel_evidence.live import Limits
from otel_evidence.live.clock import SteadyClock
from otel_evidence.live.verdict_span import VerdictSpan
from otel_evidence.otlp.client import Client, NotDeliveredError
from otel_evidence.otlp.environment import Endpoint, resource_attributes
from otel_evidence.otlp.receiver import Receiver, RetryLaterError, Tls
from otel_evidence.report.text import clipped, plain
from otel_evidence.serve import layout, otlp_out
from otel_evidence.serve.engine import Engine
from otel_evidence.serve.expiry import Retention
from otel_evidence.serve.outlets import Outlet
from otel_evidence.serve.store import Store
from otel_evidence.sources.reading import MAX_NOTES
from otel_evidence.validate import Policy

TICK_SECONDS = 0.25
METRICS_SECONDS = 10
STOP_SECONDS = 10
# A load balancer sends nothing to a server that is failing, so a fault must also end by itself.
# One that lasts is met again before then, by the housekeeping.
FAULT_SECONDS = 15

_log = logging.getLogger("otel_evidence.serve")


class Address(NamedTuple):
    host: str
    port: int


@dataclass(frozen=True, kw_only=True)
class Settings:
    store: Path
    http: Address
    grpc: Address | None = None
    policy: Policy = field(default_factory=Policy)
    limits: Limits = field(default_factory=Limits)
    retention: Retention = field(default_factory=Retention)
    tls: Tls | None = None
    token: str | None = field(default=None, repr=False)
    verdicts: Sequence[Endpoint] = ()


class Server:
    """Serves inside a `with`. A verdict that is not due when it stops waits for the next start."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._clock = SteadyClock()
        self._started = ids.now()
        self._resource = _resource()
        self._is_stopping = threading.Event()
        self._fault: str | None = None
        self._fault_time = 0.0
        self._is_full = False
        self._refused = 0
        self._causes_of_refusal: set[str] = set()
        self._unsaved_refusal = 0
        self._outlets: list[Outlet] = []
        self.urls: dict[str, str] = {}

    def __enter__(self) -> Self:
        settings = self._settings
        with contextlib.ExitStack() as stack:
            destination = stack.enter_context(contextlib.closing(Client(settings.verdicts)))
            self._store = stack.enter_context(
                contextlib.closing(Store(settings.store, settings.policy))
            )
            try:
                self._add_outlets(destination)
                self._engine = Engine(
                    self._store,
                    settings.policy,
                    settings.limits,
                    settings.retention,
                    self._clock.now(),
                )
            except (sqlite3.Error, ValueError) as error:
                raise InputError(f"{settings.store}: {_what_is_wrong(error)}: {error}") from None
            threads = [_thread(self._repeat, self._tick, TICK_SECONDS)]
            if "metrics" in destination.endpoints:
                count = functools.partial(self._send_metrics, destination)
                threads.append(_thread(self._repeat, count, METRICS_SECONDS))
            stack.callback(self._finish, threads[0], destination)
            for outlet in self._outlets:
                outlet.start()
            for thread in threads:
                thread.start()
            self._listen(stack)
            self._closing = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    def _add_outlets(self, destination: Client) -> None:
        self._outlets.append(Outlet("output", self._store, _print_findings, is_kept_for=False))

        def send_spans(entries: list[VerdictSpan]) -> None:
            destination.send("traces", otlp_out.as_spans(entries, self._resource))

        def send_logs(entries: list[VerdictSpan]) -> None:
            destination.send("logs", otlp_out.as_logs(entries, self._resource))

        for signal, send in (("traces", send_spans), ("logs", send_logs)):
            if signal in destination.endpoints:
                self._outlets.append(Outlet(signal, self._store, send))

    def _listen(self, stack: contextlib.ExitStack) -> None:
        settings = self._settings
        for protocol, address in (("grpc", settings.grpc), ("http", settings.http)):
            if address is None:
                continue
            receiver = Receiver(
                self._take,
                host=address.host,
                http_port=address.port if protocol == "http" else None,
                grpc_port=address.port if protocol == "grpc" else None,
                tls=settings.tls,
                token=settings.token,
                pages={"/healthz": self._health},
                on_refused=self._note_refusal,
            )
            stack.enter_context(receiver)
            self.urls[protocol] = receiver.http_url if protocol == "http" else receiver.grpc_url

    def _take(self, spans: list[Span]) -> None:
        try:
            self._engine.take(spans, self._clock.now())
        except RetryLaterError:
            if not self._is_full:
                _log.warning("full of verdicts that are not yet due, or not yet sent: senders wait")
            self._is_full = True
            raise
        except Exception as error:
            self._note_fault(error)
            raise RetryLaterError(overloaded=False) from None
        self._is_full, self._fault = False, None

    def _repeat(self, work: Callable[[], None], seconds: float) -> None:
        while not self._is_stopping.wait(seconds):
            work()

    def _tick(self) -> None:
        try:
            if self._engine.tick(self._clock.now()):
                for outlet in self._outlets:
                    outlet.wake()
            self._save_refusal()
        except Exception as error:
            self._note_fault(error)

    def _note_refusal(self, cause: str) -> None:
        self._refused += 1
        if cause not in self._causes_of_refusal and len(self._causes_of_refusal) < MAX_NOTES:
            self._causes_of_refusal.add(cause)
            _log.warning("spans were refused, and are lost: %s", cause)
        self._unsaved_refusal = self._clock.now()
        with contextlib.suppress(sqlite3.Error):  # Each tick tries again.
            self._save_refusal()

    def _save_refusal(self) -> None:
        if refused := self._unsaved_refusal:
            self._store.save(marks={layout.LAST_REFUSAL: refused})
            if self._unsaved_refusal == refused:
                self._unsaved_refusal = 0

    def _note_fault(self, error: Exception) -> None:
        # Only SQLite's own words are known to quote no span.
        fault = str(error) if hasattr(error, "sqlite_errorname") else type(error).__name__
        if fault != self._fault:
            _log.error("%s: cannot take or judge spans: %s", self._settings.store, fault)
        self._fault, self._fault_time = fault, time.monotonic()

    def _send_metrics(self, destination: Client) -> None:
        # A counter that starts at 1 shows no increase, so an alert would miss the first verdict.
        policy = self._settings.policy
        zeros = {(policy.level(rule), rule): 0 for rule in policy.rule_names}
        counts = {key: 0 for key in zeros if key[0] != "note"} | {("pass", ""): 0}
        counts.update(dict(self._engine.counts.verdicts))
        times, evictions = (self._started, ids.now()), self._engine.window.evictions
        # They are cumulative, so the next request makes up for one that fails.
        with contextlib.suppress(NotDeliveredError):
            request = otlp_out.as_metrics(counts, evictions, times, self._resource)
            destination.send("metrics", request)

    def _health(self) -> tuple[int, str, bytes]:
        engine = self._engine
        is_failing = self._fault and time.monotonic() < self._fault_time + FAULT_SECONDS
        state = {
            "status": "failing" if is_failing else "full" if self._is_full else "ok",
            "spans": engine.counts.spans,
            "verdicts": sum(dict(engine.counts.verdicts).values()),
            "evictions": engine.window.evictions,
            "pushed_back": engine.counts.pushed_back,
            "refused": self._refused,
            "window_bytes": engine.window.size,
            "store_bytes": self._store.size,
            "unsent": {outlet.name: outlet.backlog for outlet in self._outlets},
        }
        return 503 if is_failing else 200, "application/json", orjson.dumps(state)

    def _finish(self, ticker: threading.Thread, destination: Client) -> None:
        self._is_stopping.set()
        deadline = time.monotonic() + STOP_SECONDS
        ticker.join()
        self._tick()
        for outlet in self._outlets:
            outlet.stop()
        if "metrics" in destination.endpoints:
            self._send_metrics(destination)
        for outlet in self._outlets:
            outlet.join(max(deadline - time.monotonic(), 0))


def _what_is_wrong(error: Exception) -> str:
    code = getattr(error, "sqlite_errorname", "")
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")):
        return "the disk is full, read-only or failing"
    if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return "another program has locked the store"
    return "the store is damaged"


def _thread(function: Callable[..., None], *arguments: object) -> threading.Thread:
    return threading.Thread(target=function, args=arguments, daemon=True)


def _resource() -> dict[str, str]:
    own = {SERVICE_NAME: "otel-evidence", SERVICE_INSTANCE_ID: socket.gethostname()}
    return own | resource_attributes()


def _print_findings(entries: list[VerdictSpan]) -> None:
    lines = []
    for entry in entries:
        if entry.result != "pass" or entry.revision > 1:
            operation = entry.attributes.get(names.OPERATION)
            words = (entry.result, entry.rule, f"action={entry.action_id}")
            more = (operation and f"operation={operation}", f"revision={entry.revision}")
            lines.append(" ".join(plain(clipped(str(word))) for word in (*words, *more) if word))
    if lines:
        print("\n".join(lines), flush=True)
