"""Flushes pipelines with their tracer provider, and closes them before the process ends."""

from __future__ import annotations

import os
import sys
import threading
import time
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from otel_evidence.record.values import never_raising
from otel_evidence.sdk.leases import take_exporters_left_open
from otel_evidence.sdk.process_end import ProcessEnd, signals_held

if TYPE_CHECKING:
    from otel_evidence.sdk.pipeline import Pipeline

# Each is for all of a process's recorders together. Docker kills 10 seconds after its SIGTERM.
SHUTDOWN_SECONDS = 30.0
ABRUPT_SECONDS = 8.0

_open: dict[Pipeline, bool] = {}
_providers: weakref.WeakSet[TracerProvider] = weakref.WeakSet()
# By process, the thread that is ending it.
_ending: dict[int, int] = {}


def add(pipeline: Pipeline) -> None:
    _open[pipeline] = True
    _process_end.watch()
    # Celery kills its children at a time limit and at a cold shutdown, so each task is flushed.
    if signals := sys.modules.get("celery.signals"):
        signals.task_postrun.connect(_flush_all)
    if provider := pipeline.spans.application_provider():
        flush_with(provider)


def remove(pipeline: Pipeline) -> bool:
    """Whether it was still open."""
    return _open.pop(pipeline, False)


def open_pipelines() -> list[Pipeline]:
    return list(_open)


def flush_with(provider: TracerProvider) -> None:
    if provider not in _providers:
        _providers.add(provider)
        provider.add_span_processor(_Flusher(provider))
        _process_end.go_first()


def has_ended() -> bool:
    return os.getpid() in _ending


def is_ending_in_another_thread() -> bool:
    return bool(_ending) and _ending.get(os.getpid()) not in (None, threading.get_ident())


def close(pipelines: Sequence[Pipeline], seconds: float, *, is_last: bool = False) -> None:
    """Returns within `seconds`, whatever an exporter does. The pipelines export side by side."""
    closing = [pipeline for pipeline in pipelines if pipeline in _open]
    for pipeline in closing:
        pipeline.begin_closing()

    def finish() -> None:
        # A provider has the application's tool spans, and may share an exporter with a recorder.
        for provider in filter(None, {p.spans.application_provider() for p in closing if is_last}):
            with never_raising("the tracer provider's last spans"):
                provider.force_flush(int(seconds * 1000))
        for pipeline in closing:
            pipeline.finish_closing(seconds)
        count_what_is_left()

    def count_what_is_left() -> None:
        for pipeline in filter(remove, closing):
            pipeline.count_what_is_left()

    if not closing:
        return
    thread = threading.Thread(target=finish, name="otel-evidence-closing", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # Some releases of Python start no thread at exit.
        finish()
        return
    # The exporting thread cannot wait for itself.
    if is_last or not any(pipeline.is_exporting_thread for pipeline in closing):
        thread.join(seconds)
        count_what_is_left()


def _flush_all(**_: object) -> None:
    with signals_held():
        for pipeline in open_pipelines():
            pipeline.flush_briefly()


def _close_all(is_abrupt: bool) -> None:
    _ending[os.getpid()] = threading.get_ident()
    # A child that recorded nothing leaves its parent's exporters alone.
    used = [pipeline for pipeline in open_pipelines() if pipeline.is_used_here]
    close(used, ABRUPT_SECONDS if is_abrupt else SHUTDOWN_SECONDS, is_last=True)
    for exporter in () if is_abrupt else take_exporters_left_open():
        with never_raising("the exporter's shutdown"):
            exporter.shutdown()


class _Flusher(SpanProcessor):
    """A serverless wrapper flushes the provider, and then the process is frozen."""

    def __init__(self, provider: TracerProvider) -> None:
        self._provider = weakref.ref(provider)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        deadline = time.monotonic() + timeout_millis / 1000
        mine = [p for p in open_pipelines() if p.spans.application_provider() is self._provider()]
        flushed = [pipeline.flush(max(deadline - time.monotonic(), 0)) for pipeline in mine]
        return all(flushed)

    def shutdown(self) -> None:
        self.force_flush()


_process_end = ProcessEnd(_close_all, _flush_all)
