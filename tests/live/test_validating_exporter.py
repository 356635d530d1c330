import logging
import os
import queue
import subprocess
import sys
import textwrap
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from otel_evidence.config.keys import new_key_text
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.events import STAGES
from otel_evidence.live import clock
from otel_evidence.record.tools import Tool
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.sdk.validating import HOST_STAGES, ValidatingExporter

KEY = new_key_text()
TRANSFER = Tool("transfer", target="account:{to}")
ALLOW = {"outcome": "allow", "reason": "ok", "policy_version": "1"}


def recorder(exporter, component="agent"):
    return Recorder(component, exporter=exporter, key=KEY, tools=[TRANSFER])


def pay(evidence, sent_to="acme"):
    with evidence.run(principal="user:17") as run:
        run.prompt("Pay Acme", origin="user_input")
        receipt = run.decide("transfer", {"to": "acme"}, **ALLOW)
        with evidence.call("transfer", {"to": sent_to}, receipt=receipt) as call:
            return call


def outcomes(actions):
    return [(action.verdict, action.rule) for action in actions]


def verdict_spans(memory):
    return [span for span in memory.get_finished_spans() if span.name == "evidence verdict"]


def test_a_violation_is_reported_at_once_as_a_red_span_in_the_trace_of_the_tool():
    memory, seen = InMemorySpanExporter(), []
    with recorder(ValidatingExporter(memory, on_verdict=seen.append)) as evidence:
        pay(evidence, sent_to="mallory")
        assert evidence.flush()
        assert outcomes(seen) == [("violation", "target_mismatch")]
    (verdict,) = verdict_spans(memory)
    *events, _ = (span for span in memory.get_finished_spans() if span is not verdict)
    assert [span.attributes["evidence.stage"] for span in events] == ["prompt", "decision", "tool"]
    assert verdict.status.status_code is StatusCode.ERROR
    assert verdict.context.trace_id == events[2].context.trace_id
    assert verdict.parent.span_id == events[2].context.span_id
    assert verdict.attributes["evidence.verdict.rule"] == "target_mismatch"
    assert verdict.attributes["evidence.verdict.revision"] == 1
    assert "user:17" not in str(dict(verdict.attributes))


def test_a_pass_goes_out_after_the_wait_with_no_further_traffic():
    memory, arrived = InMemorySpanExporter(), threading.Event()
    exporter = ValidatingExporter(memory, wait=1, on_verdict=lambda action: arrived.set())
    with recorder(exporter) as evidence:
        pay(evidence)
        assert arrived.wait(60)
    (verdict,) = verdict_spans(memory)
    assert verdict.attributes["evidence.verdict.result"] == "pass"
    assert verdict.status.status_code is StatusCode.UNSET


@pytest.mark.parametrize(
    ("stages", "expected"),
    [
        (["prompt", "decision", "tool"], ("pass", None)),
        (["prompt", "decision", "tool", "effect"], ("quarantine", "missing_effect")),
    ],
)
def test_only_the_stages_that_the_process_sees_can_be_missing(stages, expected):
    seen = []
    exporter = ValidatingExporter(InMemorySpanExporter(), stages=stages, on_verdict=seen.append)
    with recorder(exporter) as evidence:
        pay(evidence)
        evidence.flush()
        assert exporter.force_flush()
        assert seen == []
    assert outcomes(seen) == [expected]


def test_a_server_is_silent_about_its_host_but_not_about_a_call_with_no_token():
    seen = []
    with recorder(InMemorySpanExporter()) as host:
        call = pay(host)
    exporter = ValidatingExporter(InMemorySpanExporter(), stages=["tool"], on_verdict=seen.append)
    with recorder(exporter, "server") as server:
        carried = call.receipt.to_json()
        with server.receive("transfer", {"to": "acme"}, token=call.token, receipt=carried):
            pass
        with server.receive("transfer", {"to": "acme"}, token=None):
            pass
    assert outcomes(seen) == [("pass", None), ("quarantine", "missing_decision")]


def test_a_tool_span_of_the_application_with_no_evidence_is_reported_but_not_exported():
    memory, seen, provider = InMemorySpanExporter(), [], TracerProvider()
    exporter = ValidatingExporter(memory, on_verdict=seen.append)
    provider.add_span_processor(exporter.span_processor())
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "delete"}
    provider.get_tracer("app").start_span("execute_tool delete", attributes=attributes).end()
    exporter.shutdown()
    assert outcomes(seen) == [("quarantine", "missing_decision")]
    assert [span.name for span in memory.get_finished_spans()] == ["evidence verdict"]


@pytest.mark.parametrize(
    ("outcome", "sent_to", "rule"),
    [
        ("allow", "acme", None),
        ("allow", "mallory", "target_mismatch"),
        ("deny", "acme", "denied_action"),
    ],
)
def test_a_server_holds_a_call_to_the_receipt_that_came_with_it(outcome, sent_to, rule):
    seen = []
    exporter = ValidatingExporter(InMemorySpanExporter(), stages=["tool"], on_verdict=seen.append)
    with recorder(InMemorySpanExporter()) as host, recorder(exporter, "server") as server:
        run = host.run(principal="user:17")
        run.prompt("Pay Acme", origin="user_input")
        receipt = run.decide("transfer", {"to": "acme"}, **ALLOW | {"outcome": outcome})
        with run, host.call("transfer", {"to": "acme"}, receipt=receipt) as call:
            sent = {"token": call.token, "receipt": receipt.to_json()}
            with server.receive("transfer", {"to": sent_to}, **sent):
                pass
    assert [action.rule for action in seen] == [rule]


def test_arguments_that_nobody_could_compare_do_not_pass():
    seen = []
    with recorder(ValidatingExporter(InMemorySpanExporter(), on_verdict=seen.append)) as evidence:
        run = evidence.run(principal="user:17")
        run.prompt("Pay Acme", origin="user_input")
        receipt = run.decide("transfer", {"to": "acme"}, **ALLOW)
        with run, evidence.call("transfer", {"to": "acme", "db": object()}, receipt=receipt):
            pass
    assert outcomes(seen) == [("quarantine", "unverifiable_binding")]


def test_a_verdict_says_what_it_covers_and_lies_in_its_action_before_a_fuller_one():
    memory = InMemorySpanExporter()
    full = ValidatingExporter(memory, stages=STAGES)
    with recorder(ValidatingExporter(full)) as evidence:
        pay(evidence)
    partial, whole = sorted(verdict_spans(memory), key=lambda span: span.start_time)
    assert partial.attributes["evidence.verdict.stages"] == "prompt,decision,tool"
    assert whole.attributes["evidence.verdict.stages"] == "prompt,decision,tool,effect"
    decided, called = memory.get_finished_spans()[1:3]
    assert decided.start_time == partial.start_time < whole.end_time <= called.end_time
    assert whole.attributes["evidence.verdict.time"] * 1000 > called.end_time


@pytest.mark.parametrize(("stages", "rule"), [(HOST_STAGES, None), (STAGES, "state_lost")])
def test_an_approval_from_an_earlier_process_gets_no_pass_that_claims_to_be_whole(stages, rule):
    with recorder(InMemorySpanExporter()) as earlier:
        run = earlier.run(principal="user:17")
        run.prompt("Pay Acme", origin="user_input")
        run.decide("transfer", {"to": "acme"}, **ALLOW | {"outcome": "ask"}, call_id="c")
    seen = []
    exporter = ValidatingExporter(InMemorySpanExporter(), stages=stages, on_verdict=seen.append)
    with recorder(exporter) as evidence, evidence.resume(run.to_json()) as resumed:
        receipt = resumed.decide("transfer", {"to": "acme"}, **ALLOW, call_id="c")
        with evidence.call("transfer", {"to": "acme"}, receipt=receipt):
            pass
    assert [action.rule for action in seen] == [rule]


def test_a_backend_that_hangs_holds_no_verdict_up():
    is_stuck, is_free, heard = threading.Event(), threading.Event(), queue.Queue()

    class Hanging(InMemorySpanExporter):
        def export(self, spans):
            is_stuck.set()
            is_free.wait(120)
            return super().export(spans)

    memory = Hanging()
    with recorder(ValidatingExporter(memory, on_verdict=heard.put)) as evidence:
        try:
            for _ in range(3):
                action_id = pay(evidence, sent_to="mallory").action_id
                assert is_stuck.wait(60)
                assert heard.get(timeout=60).action_id == action_id
        finally:
            is_free.set()
    assert len(verdict_spans(memory)) == 3


def test_a_step_of_the_clock_is_made_up_for_slowly(monkeypatch):
    ticks, wall = [0], [10**15]
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic_ns=lambda: ticks[0] * 1000))
    monkeypatch.setattr(clock, "ids", SimpleNamespace(now=lambda: wall[0] + ticks[0]))
    steady, times = clock.SteadyClock(), []
    for step in (0, 10**9, -2 * 10**9, 10**9):
        wall[0] += step
        ticks[0] += 1000
        times.append(steady.now() - 10**15)
    assert times == [1000, 2100, 3000, 4000]


class Unreliable(SpanExporter):
    def __init__(self):
        self.is_down, self.names = True, []

    def export(self, spans):
        if self.is_down:
            raise OSError("secret")
        self.names += [span.name for span in spans]
        return SpanExportResult.SUCCESS


def test_failures_of_the_exporter_and_the_callback_lose_nothing_and_raise_nothing(caplog):
    def fail(action):
        raise ValueError("secret")

    inner = Unreliable()
    with caplog.at_level(logging.ERROR), recorder(ValidatingExporter(inner, on_verdict=fail)) as e:
        pay(e, sent_to="mallory")
        assert not e.flush()
        inner.is_down = False
    assert inner.names.count("evidence verdict") == 1
    assert len(inner.names) == 5
    assert "ValueError" in caplog.text
    assert "secret" not in caplog.text


async def never_awaited(action):
    pass


@pytest.mark.parametrize(
    "settings",
    [
        *({"stages": "tool"}, {"stages": []}, {"wait": 0}, {"wait": "30s"}, {"max_bytes": 1}),
        *({"retain": 1}, {"on_verdict": never_awaited}, {"on_verdict": []}),
    ],
)
def test_a_setting_that_cannot_be_used_is_named(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        ValidatingExporter(InMemorySpanExporter(), **settings)


def test_an_empty_policy_path_is_not_taken_for_the_default_policy():
    with pytest.raises(ConfigError):
        ValidatingExporter(InMemorySpanExporter(), policy="")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_parent_and_forked_child_each_report_their_own_actions_when_they_exit():
    program = """
        import os, sys
        from tests.live.test_validating_exporter import *
        who = "parent"
        report = lambda action: print(who, action.verdict, flush=True)
        evidence = recorder(ValidatingExporter(InMemorySpanExporter(), on_verdict=report))
        pay(evidence)
        evidence.flush()
        if os.fork():
            os.wait()
        else:
            who = "child"
            pay(evidence, sent_to="mallory")
    """
    root = Path(__file__).parents[2]
    command = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=root)
    assert done.stdout.splitlines() == ["child violation", "parent pass"], done.stderr
