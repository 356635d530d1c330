import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import StatusCode

from otel_evidence import ConfigError, instrument
from otel_evidence.otlp.receiver import Receiver
from tests.recording import KEY, decide


def test_one_call_records_digests_and_judges(kept):
    provider, verdicts = TracerProvider(), []
    provider.add_span_processor(SimpleSpanProcessor(kept.exporter))
    tracer = provider.get_tracer("framework")
    evidence = instrument(
        "agent",
        key=KEY,
        exporter=kept.exporter,
        tracer_provider=provider,
        tool_events=True,
        on_verdict=verdicts.append,
    )
    with evidence, evidence.run(principal="user:17") as run, tracer.start_as_current_span("agent"):
        run.prompt("Pay", origin="user_input")
        for call_id, sent in [("c1", "SECRET"), ("c2", "SECRET too")]:
            decide(run, "pay", {"to": "SECRET"}, call_id=call_id)
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "pay",
                "gen_ai.tool.call.id": call_id,
                "gen_ai.tool.call.arguments": json.dumps({"to": sent}),
            }
            tracer.start_span("execute_tool pay", attributes=attributes).end()
    assert sorted(str(action.rule) for action in verdicts) == ["None", "arguments_mismatch"]
    spans = kept.spans()
    assert b"SECRET" not in encode_spans(spans).SerializeToString()
    [red] = [span for span in spans if span.status.status_code is StatusCode.ERROR]
    assert (red.name, red.context.trace_id) == ("evidence verdict", spans[0].context.trace_id)


def test_a_provider_that_is_set_later_is_covered_from_the_next_run(kept, monkeypatch):
    providers = [None]
    monkeypatch.setattr("otel_evidence.sdk.event_spans.get_tracer_provider", lambda: providers[-1])
    with pytest.raises(ConfigError, match="TracerProvider"):
        instrument("agent", key=KEY, exporter=kept.exporter, tool_events=True)
    with instrument("agent", key=KEY, exporter=kept.exporter) as evidence:
        providers.append(provider := TracerProvider())
        provider.add_span_processor(SimpleSpanProcessor(kept.exporter))
        with evidence.run(principal="user:17"):
            provider.get_tracer("app").start_span("chat", attributes={"input.value": "x"}).end()
    [chat] = [span for span in kept.spans() if span.name == "chat"]
    assert chat.attributes["input.value"] != "x"


PROGRAM = """
import os
from opentelemetry import trace
from otel_evidence import Recorder

def tool_span(name):
    attributes = {"openinference.span.kind": "TOOL", "tool.name": name, "input.value": "SECRET"}
    trace.get_tracer("framework").start_span(name, attributes=attributes).end()

tool_span("unapproved")
if os.environ.get("OTEL_EVIDENCE_KEY"):
    evidence = Recorder("agent")
    with evidence.run(principal="user:17") as run:
        run.prompt("Read", origin="user_input")
        receipt = run.decide("read", {}, outcome="allow", reason="r", policy_version="1")
        with receipt, evidence.call("read", {}):
            tool_span("read")
"""


@pytest.mark.parametrize(
    ("settings", "verdicts", "has_content"),
    [
        (
            {"KEY": KEY.hex()},
            {"read": "pass", "unapproved": "quarantine"},
            False,
        ),
        ({"DIGEST_CONTENT": "true"}, {}, False),
        ({"TOOL_EVENTS": "true"}, {"unapproved": "quarantine"}, False),
        ({"TOOL_EVENTS": "true", "DIGEST_CONTENT": "false"}, {"unapproved": "quarantine"}, True),
        ({}, {}, True),
        ({"KEY": KEY.hex(), "POLICY": "absent.toml"}, None, False),
    ],
    ids=[
        "with a key",
        "with no key",
        "judged with no key",
        "told not to",
        "not asked for",
        "no policy",
    ],
)
def test_variables_alone_set_it_up(tmp_path, settings, verdicts, has_content):
    pytest.importorskip("opentelemetry.distro")
    (tmp_path / "app.py").write_text(PROGRAM)
    launcher = shutil.which("opentelemetry-instrument", path=Path(sys.executable).parent)
    spans = []
    with Receiver(spans.extend, grpc_port=None) as receiver:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("OTEL_")} | {
            "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.http_url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_METRICS_EXPORTER": "none",
            "OTEL_LOGS_EXPORTER": "none",
            "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": ",".join(other_instrumentors()),
            **{f"OTEL_EVIDENCE_{name}": value for name, value in settings.items()},
        }
        command = [launcher, sys.executable, tmp_path / "app.py"]
        ran = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (ran.returncode, "absent.toml" in ran.stderr) == (
        (2, True) if verdicts is None else (0, False)
    )
    assert ("SECRET" in repr(spans)) == has_content
    judged = [span.attributes for span in spans if span.name == "evidence verdict"]
    assert {v["evidence.operation"]: v["evidence.verdict.result"] for v in judged} == (
        verdicts or {}
    )


def other_instrumentors():
    from importlib.metadata import entry_points

    return entry_points(group="opentelemetry_instrumentor").names - {"otel_evidence"}
