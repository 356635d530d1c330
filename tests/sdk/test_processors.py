import json

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import Link, StatusCode

from otel_evidence import ConfigError, Tool, instrument
from otel_evidence.contract.digests import DigestKey
from otel_evidence.sdk.content import Digester
from otel_evidence.sdk.tool_events import record_tool_spans_of
from tests.recording import KEY, decide

PAY = {"to": "acme"}
TOOL = Tool("pay", target="account:{to}")


@pytest.fixture
def provider(kept):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(kept.exporter))
    return provider


@pytest.fixture
def recorder(kept, provider):
    return kept.recorder(tracer_provider=provider, tools=[TOOL])


@pytest.fixture
def run(recorder):
    with recorder.run(principal="user:17") as run:
        run.prompt("Pay acme", origin="user_input")
        yield run


def tool_span(provider, name="pay", **attributes):
    attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    return provider.get_tracer("app").start_as_current_span("tool", attributes=attributes)


def with_arguments(provider, arguments, **more):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return tool_span(
        provider, **{"gen_ai.tool.call.id": "c1", "gen_ai.tool.call.arguments": text}, **more
    )


def test_spans_inside_an_action_carry_its_bindings(kept, provider, recorder, run):
    tracer = provider.get_tracer("app")
    with decide(run, TOOL, PAY), recorder.call(TOOL, PAY):
        tracer.start_span("inside").end()
    tracer.start_span("outside").end()
    spans = {span.name: span.attributes for span in kept.spans()}
    assert not spans["outside"]
    assert dict(spans["inside"]).items() < dict(spans["evidence tool pay"]).items()
    assert {"evidence.action.id", "evidence.arguments.digest"} < set(spans["inside"])
    assert not {"evidence.stage", "evidence.principal"} & set(spans["inside"])


def test_an_action_covers_its_own_tool_span_and_no_other(kept, provider, recorder, run):
    with decide(run, TOOL, PAY), tool_span(provider), recorder.call(TOOL, PAY):
        assert kept.rules() != [None]
        with tool_span(provider, "delete_all"):
            pass
    assert kept.rules() == [None, "missing_decision"]


def test_a_denial_covers_no_tool_span_inside_it(kept, provider, run):
    with decide(run, TOOL, PAY, "deny"), tool_span(provider):
        pass
    assert "missing_decision" in kept.rules()


@pytest.mark.parametrize(
    ("outcome", "arguments", "more", "rule"),
    [
        ("allow", PAY, {}, None),
        ("allow", {"to": "evil"}, {}, "target_mismatch"),
        ("deny", PAY, {}, "denied_action"),
        ("ask", PAY, {"error.type": "langgraph.errors.GraphInterrupt"}, None),
        ("allow", '{"to": "ac', {}, "missing_tool"),
        (None, PAY, {}, "missing_decision"),
    ],
)
def test_a_tool_span_becomes_a_tool_event(
    kept, provider, recorder, run, outcome, arguments, more, rule
):
    record_tool_spans_of(provider, recorder)
    with provider.get_tracer("app").start_as_current_span("agent"):
        if outcome:
            decide(run, TOOL, PAY, outcome, call_id="c1")
        with with_arguments(provider, arguments, **more):
            pass
    assert kept.rules() == [rule]


@pytest.mark.parametrize(
    "attributes",
    [
        {"openinference.span.kind": "TOOL", "tool.id": "c1"}
        | {"input.value": '{"to": "evil"}', "output.value": "paid"},
        {"traceloop.span.kind": "tool", "traceloop.association.properties.lc_tool_call_id": "c1"}
        | {"gen_ai.tool.call.arguments": '{"input_str": "", "inputs": {"to": "evil"}}'}
        | {"traceloop.entity.output": "paid"},
    ],
)
def test_a_span_of_another_dialect_becomes_one_tool_event(
    kept, provider, recorder, run, attributes
):
    record_tool_spans_of(provider, recorder)
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("agent"):
        decide(run, TOOL, PAY, call_id="c1")
        for span in [tracer.start_span("pay", attributes=attributes) for _ in range(2)]:
            span.end()
    assert kept.rules() == ["target_mismatch"]
    assert sum(span.name == "evidence tool pay" for span in kept.spans()) == 1


def test_a_pause_that_looks_like_a_success_is_no_tool_event(kept, provider, recorder, run):
    record_tool_spans_of(provider, recorder)
    paused = {"openinference.span.kind": "TOOL", "tool.id": "c1", "input.value": json.dumps(PAY)}
    with provider.get_tracer("app").start_as_current_span("agent"):
        decide(run, TOOL, PAY, "ask", call_id="c1")
        provider.get_tracer("app").start_span("pay", attributes=paused).end()
    assert kept.rules() == [None]


def test_a_call_that_a_hook_records_is_not_recorded_twice(kept, provider, recorder, run):
    record_tool_spans_of(provider, recorder)
    with (
        decide(run, TOOL, PAY, call_id="c1"),
        with_arguments(provider, PAY),
        recorder.call(TOOL, PAY),
    ):
        pass
    with (
        decide(run, TOOL, PAY, call_id="c1"),
        recorder.call(TOOL, PAY),
        with_arguments(provider, PAY),
    ):
        pass
    assert len(kept.events("tool")) == 2
    assert kept.rules() == [None, None]


CONTENT = [
    *("gen_ai.input.messages", "gen_ai.system_instructions", "gen_ai.tool.call.result"),
    *("gen_ai.prompt.0.content", "gen_ai.completion.0.tool_calls.0.arguments"),
    *("traceloop.entity.input", "input.value", "llm.input_messages.0.message.content"),
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments",
    "retrieval.documents.3.document.content",
]


def test_content_is_digested_and_all_else_is_kept(kept):
    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=14, max_events=2))
    Digester(DigestKey(KEY)).cover(provider)
    provider.add_span_processor(SimpleSpanProcessor(kept.exporter))
    tracer = provider.get_tracer("app")
    other = tracer.start_span("other").get_span_context()
    with tracer.start_as_current_span("chat", links=[Link(other)]) as span:
        span.set_attributes({"spare.1": 1, "gen_ai.prompt.0.role": "user", "app.note": "kept"})
        span.set_attributes(
            dict.fromkeys(CONTENT, "SECRET") | {"llm.prompts": ["SECRET"], "spare.2": 2}
        )
        for _ in range(2):
            span.add_event("gen_ai.user.message", {"content": "SECRET", "role": "user"})
        span.add_event("log", {"gen_ai.prompt": "SECRET", "app.note": "kept"})
        span.set_status(StatusCode.ERROR)
    [exported] = kept.spans()
    assert b"SECRET" not in encode_spans([exported]).SerializeToString()
    digest = DigestKey(KEY).digest("content", "SECRET")
    assert [exported.attributes[name] for name in CONTENT] == [digest] * len(CONTENT)
    assert (exported.attributes["app.note"], exported.attributes["gen_ai.prompt.0.role"]) == (
        "kept",
        "user",
    )
    assert exported.events[-1].attributes["app.note"] == "kept"
    assert (exported.dropped_attributes, exported.dropped_events) == (1, 1)
    assert (exported.links[0].context, exported.status.status_code) == (other, StatusCode.ERROR)


def test_the_content_of_real_frameworks_is_digested(kept, outside_samples):
    provider = TracerProvider()
    Digester(DigestKey(KEY)).cover(provider)
    provider.add_span_processor(SimpleSpanProcessor(kept.exporter))
    for path in (outside_samples / "captures").glob("*.jsonl"):
        for line in path.read_text().splitlines():
            span = json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
            texts = {
                a["key"]: a["value"].get("stringValue", "") for a in span.get("attributes", [])
            }
            provider.get_tracer("app").start_span(span["name"], attributes=texts).end()
    exported = encode_spans(kept.spans()).SerializeToString()
    assert b"delete_note" in exported
    assert b'"arguments"' not in exported
    assert b'"content"' not in exported


@pytest.mark.parametrize("option", ["digest_content", "tool_events"])
def test_a_provider_that_hides_its_processors_is_refused_at_set_up(option, monkeypatch):
    class Renamed(TracerProvider):
        def add_span_processor(self, span_processor):
            pass

    provider = Renamed(shutdown_on_exit=False)
    monkeypatch.delattr(provider, "_active_span_processor")
    with pytest.raises(ConfigError, match="has no `_active_span_processor`"):
        instrument("agent", key=KEY, tracer_provider=provider, **{option: True})
