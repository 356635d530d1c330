import gc
import json
import logging
import os
import subprocess
import sys
import textwrap
import threading

import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from otel_evidence import ConfigError, Recorder, Tool, check, instrument
from otel_evidence.otlp.environment import read_endpoint
from otel_evidence.sdk import backlog
from tests.recording import KEY, decide
from tests.services.tools import wait_for

READ = Tool("read", writes=0)


def act(recorder, times=1):
    with recorder.run(principal="user:17") as run:
        run.prompt("Read", origin="user_input")
        for n in range(times):
            with decide(run, READ, {"n": n}), recorder.call(READ, {"n": n}):
                pass


def test_it_survives_a_sampler_of_nothing_and_tiny_limits(kept):
    limits = SpanLimits(max_span_attributes=2, max_attribute_length=8)
    resource = Resource({"service.name": "shop"})
    provider = TracerProvider(sampler=ALWAYS_OFF, span_limits=limits, resource=resource)
    with provider.get_tracer("app").start_as_current_span("request") as request:
        act(kept.recorder(tracer_provider=provider))
        assert trace.get_current_span() is request
    assert kept.rules() == [None]
    assert {span.parent.span_id for span in events_in(kept.exporter)} == {
        request.get_span_context().span_id
    }
    assert {span.resource.attributes["service.name"] for span in kept.spans()} == {"shop"}


def test_it_survives_an_unsampled_parent(kept):
    parent = TraceContextTextMapPropagator().extract(
        {"traceparent": f"00-{'a' * 32}-{'b' * 16}-00"}
    )
    with trace.use_span(trace.get_current_span(parent)):
        act(kept.recorder())
    assert kept.rules() == [None]
    assert {
        (s.context.trace_id, s.context.trace_flags.sampled) for s in events_in(kept.exporter)
    } == {(int("a" * 32, 16), True)}


def test_it_survives_a_flood_of_ordinary_spans(kept):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(kept.exporter, 8, max_export_batch_size=8))
    recorder, tracer = kept.recorder(tracer_provider=provider), provider.get_tracer("app")
    for _ in range(20):
        act(recorder)
        for _ in range(100):
            tracer.start_span("noise").end()
    assert kept.rules() == [None] * 20


def events_in(exporter):
    return [span for span in exporter.get_finished_spans() if span.name != "evidence tally"]


class Unreliable(InMemorySpanExporter):
    def __init__(self, refuses):
        super().__init__()
        self.refuses = refuses

    def export(self, spans):
        return SpanExportResult.FAILURE if self.refuses(spans) else super().export(spans)


def test_a_fast_producer_waits_rather_than_loses(monkeypatch):
    monkeypatch.setattr(backlog, "CAPACITY", 16)
    monkeypatch.setattr(backlog, "WAIT_FOR_ROOM_SECONDS", 60)
    exporter = InMemorySpanExporter()
    with Recorder("agent", exporter=exporter, key=KEY) as recorder:
        act(recorder, 500)
    assert (len(events_in(exporter)), recorder.dropped) == (1001, 0)


def test_an_outage_delays_events_and_flush_says_so():
    exporter = Unreliable(lambda spans: True)
    with Recorder("agent", exporter=exporter, key=KEY) as recorder:
        act(recorder)
        assert not recorder.flush()
        exporter.refuses = lambda spans: False
        assert recorder.flush()
    assert (len(events_in(exporter)), recorder.dropped) == (3, 0)


def test_a_batch_that_is_always_refused_blocks_no_other_and_is_counted(caplog):
    exporter = Unreliable(lambda spans: any(span.name.endswith("effect") for span in spans))
    with Recorder("agent", exporter=exporter, key=KEY) as recorder:
        recorder.effect(None, "account:acme")
        assert not recorder.flush()
        act(recorder)
    assert (len(events_in(exporter)), recorder.dropped) == (3, 1)
    assert "dropped 1 evidence events" in caplog.text


def test_a_stuck_exporter_holds_up_neither_the_application_nor_memory(monkeypatch, caplog):
    monkeypatch.setattr(backlog, "CAPACITY", 10)
    monkeypatch.setattr(backlog, "WAIT_FOR_ROOM_SECONDS", 0.05)
    release = threading.Event()
    exporter = Unreliable(lambda spans: not release.wait())
    with Recorder("agent", exporter=exporter, key=KEY) as recorder, caplog.at_level(logging.ERROR):
        act(recorder, 100)
        assert not recorder.flush(timeout=0.01)
        release.set()
    assert (len(events_in(exporter)), recorder.dropped) == (10, 191)
    assert "the queue is full" in caplog.text
    assert "dropped 191 evidence events" in caplog.text


def test_an_export_that_fails_at_exit_is_tried_again():
    answers = [False, True]
    exporter = Unreliable(lambda spans: answers.pop())
    with Recorder("agent", exporter=exporter, key=KEY) as recorder:
        recorder.effect(None, "account:acme")
    assert (len(events_in(exporter)), recorder.dropped) == (1, 0)


def test_an_exporter_outlives_all_but_its_last_recorder():
    exporter = InMemorySpanExporter()
    first, second = (Recorder(name, exporter=exporter, key=KEY) for name in ("first", "second"))
    first.shutdown()
    act(second)
    second.shutdown()
    assert len(events_in(exporter)) == 3
    assert exporter.export([]) is SpanExportResult.FAILURE


@pytest.mark.parametrize("first_to_close", [0, 1])
def test_an_exporter_is_shared_with_instrument_too(first_to_close):
    exporter = InMemorySpanExporter()
    both = [make("agent", exporter=exporter, key=KEY) for make in (Recorder, instrument)]
    both.pop(first_to_close).shutdown()
    with both[0] as last:
        act(last)
    assert last.dropped == 0 and exporter.export([]) is SpanExportResult.FAILURE


@pytest.mark.parametrize("reserve", [1000, 0])
@pytest.mark.parametrize("give_up", [300, 0])
def test_what_an_outage_drops_shows_once_it_is_over(monkeypatch, reserve, give_up):
    monkeypatch.setattr(backlog, "CAPACITY", 20)
    monkeypatch.setattr(backlog, "TALLY_RESERVE", reserve)
    monkeypatch.setattr(backlog, "GIVE_UP_SECONDS", give_up)
    exporter = Unreliable(lambda spans: True)
    with Recorder("agent", exporter=exporter, key=KEY) as recorder:
        for _ in range(30):
            act(recorder)
            assert not recorder.flush()
        exporter.refuses = lambda spans: False
        recorder.flush()
        act(recorder)
    assert recorder.dropped and len(exporter.get_finished_spans()) <= 30 + reserve
    assert "evidence_gap" in {a.rule for a in check(exporter.get_finished_spans()).actions}


def test_a_call_after_shutdown_still_leaves_if_the_exporter_takes_it():
    class Lasting(InMemorySpanExporter):
        def shutdown(self):
            pass

    with Recorder("agent", exporter=(exporter := Lasting()), key=KEY) as recorder:
        act(recorder)
    with recorder.call(READ, {}):
        pass
    rules = {action.rule for action in check(exporter.get_finished_spans()).actions}
    assert (rules, recorder.dropped) == ({None, "missing_decision"}, 0)


@pytest.mark.parametrize("make", [Recorder, instrument])
def test_the_flush_of_the_tracer_provider_covers_evidence(make, monkeypatch):
    monkeypatch.setattr(backlog, "DELAY_SECONDS", 600)
    exporter, provider = Unreliable(lambda spans: False), TracerProvider(shutdown_on_exit=False)
    with make("agent", exporter=exporter, key=KEY, tracer_provider=provider) as recorder:
        act(recorder)
        assert provider.force_flush()
        assert {"evidence tool read", "evidence tally"} <= {
            span.name for span in exporter.get_finished_spans()
        }
        exporter.refuses = lambda spans: True
        act(recorder)
        assert not provider.force_flush()
        exporter.refuses = lambda spans: False


@pytest.mark.parametrize("make", [Recorder, instrument])
def test_a_recorder_that_nobody_closes_sends_all_and_leaves_no_thread(make):
    exporter, before = InMemorySpanExporter(), set(threading.enumerate())
    for _ in range(5):
        act(make("agent", exporter=exporter, key=KEY, signing_key=b"s" * 32))
    gc.collect()
    wait_for(lambda: set(threading.enumerate()) <= before, "the threads to end", 60)
    names = [span.name for span in exporter.get_finished_spans()]
    assert names.count("evidence tool read") == names.count("evidence seal") == 5
    assert exporter.export([]) is SpanExportResult.SUCCESS


def test_an_exporter_that_raises_and_a_late_event_are_counted(caplog):
    recorder = Recorder("agent", exporter=Unreliable(lambda spans: 1 / 0), key=KEY)
    act(recorder)
    recorder.shutdown()
    act(recorder)
    assert recorder.dropped == 6
    assert "ZeroDivisionError" in caplog.text


PROGRAM = """
import multiprocessing, os, sys
from opentelemetry.sdk.trace.export import ConsoleSpanExporter
from otel_evidence import Recorder

lines = ConsoleSpanExporter(formatter=lambda span: span.to_json(indent=None) + "\\n")
recorder = Recorder("agent", exporter=lines, key=b"k" * 32, signing_key=b"s" * 32)

def record(name):
    recorder.effect(f"v1~{name}~a~p~k", "account:acme", event_id=name)

record("before")
"""


@pytest.mark.parametrize(
    "child",
    [
        "if not os.fork(): record('child'); sys.exit()\nos.wait()",
        "if not os.fork(): record('child'); recorder.shutdown(); os._exit(0)\nos.wait()",
        "child = multiprocessing.get_context('fork').Process(target=record, args=['child'])\n"
        "child.start(); child.join()",
    ],
    ids=["exit", "_exit", "multiprocessing"],
)
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_each_event_and_seal_leaves_once_across_a_fork_and_an_exit(child):
    program = textwrap.dedent(PROGRAM) + child + "\nrecord('after')"
    output = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True).stdout
    spans = [json.loads(line)["attributes"] for line in output.splitlines()]
    spans = [span for span in spans if span["evidence.stage"] != "tally"]
    assert sorted((span["evidence.run.id"], span["evidence.stage"]) for span in spans) == [
        (name, stage) for name in ("after", "before", "child") for stage in ("effect", "seal")
    ]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_pool_that_kills_its_workers_loses_nothing_to_a_slow_exporter():
    pool = "with multiprocessing.get_context('fork').Pool(1) as pool: pool.map(record, 'abcde')"
    slow = (
        "import time; delays, export = [1.5], lines.export\n"
        "lines.export = lambda spans: time.sleep(delays.pop() if delays else 0) or export(spans)\n"
    )
    done = subprocess.run([sys.executable, "-c", PROGRAM + slow + pool], capture_output=True)
    assert done.stdout.count(b'"evidence effect"') == 6


@pytest.mark.parametrize(
    ("endpoint", "protocol", "transport"),
    [
        ("http://127.0.0.1:4317", "", "grpc"),
        ("http://127.0.0.1:4318", "", "http"),
        ("http://127.0.0.1:9", "grpc", "grpc"),
        ("http://127.0.0.1:4317", "http/protobuf", "http"),
    ],
)
def test_the_standard_variables_choose_the_exporter(monkeypatch, endpoint, protocol, transport):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    assert read_endpoint("traces").is_grpc == (transport == "grpc")


def test_an_unknown_protocol_is_refused(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift")
    with pytest.raises(ConfigError, match="'thrift'"):
        Recorder("agent", key=KEY)
