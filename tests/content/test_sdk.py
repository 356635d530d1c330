"""Under `instrument`, no content leaves the process."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.logs import LogRecord
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import Link, StatusCode

from otel_evidence import ConfigError, check, instrument
from otel_evidence.contract.content import without_content
from otel_evidence.contract.span import Span, SpanEvent
from tests.content.dialects import LOGS, MARK, NAMES, OWN, SPANS, call_of, captured, planted
from tests.recording import KEY, decide


class App:
    """It has an exporter from before `instrument`, and one from after."""

    def __init__(self, shared=None, **options):
        resource = Resource({"service.name": "shop", **(shared or {})})
        self.traces = TracerProvider(resource=resource, shutdown_on_exit=False)
        self.loggers = LoggerProvider(resource=resource, shutdown_on_exit=False)
        self.spans, self.logs = InMemorySpanExporter(), InMemoryLogRecordExporter()
        self.evidence_spans = InMemorySpanExporter()
        self._export()
        providers = {"tracer_provider": self.traces, "logger_provider": self.loggers}
        self.evidence = instrument(
            "shop", key=KEY, exporter=self.evidence_spans, **providers, **options
        )
        self._export()

    def _export(self):
        self.traces.add_span_processor(SimpleSpanProcessor(self.spans))
        self.loggers.add_log_record_processor(SimpleLogRecordProcessor(self.logs))

    def span(self, name, attributes):
        self.traces.get_tracer("app").start_span(name, attributes=attributes).end()
        return self.spans.get_finished_spans()[-1]

    def exported(self):
        self.evidence.shutdown()
        spans = [*self.spans.get_finished_spans(), *self.evidence_spans.get_finished_spans()]
        logs = encode_logs(self.logs.get_finished_logs())
        return encode_spans(spans).SerializeToString() + logs.SerializeToString()


def assert_a_span_keeps_no_content(item):
    app = App(item.shared)
    tracer = app.traces.get_tracer(item.sample.scope, attributes=item.shared)
    with app.traces.get_tracer("web").start_as_current_span("POST") as request:
        links = [Link(request.get_span_context(), item.shared)]
        span = tracer.start_span(item.sample.name, attributes=item.attributes, links=links)
        for event in item.events:
            span.add_event(*event)
        for each in (span, request):
            each.record_exception(KeyError(MARK))
            each.set_status(StatusCode.ERROR, MARK)
        span.end()
    assert MARK.encode() not in app.exported()
    kept = app.spans.get_finished_spans()[0]
    assert (item.sample.harmless | OWN).items() <= dict(kept.attributes).items()
    assert call_of(kept.attributes, kept.name) == item.call


@pytest.mark.parametrize("sample", SPANS.values(), ids=SPANS)
@settings(max_examples=5, deadline=None)
@given(chance=st.randoms())
def test_no_marker_is_left_in_a_span(sample, chance):
    assert_a_span_keeps_no_content(planted(sample, chance))


def test_no_marker_is_left_in_the_spans_of_real_libraries(outside_samples):
    items = list(captured(outside_samples))
    assert items
    for item in items:
        assert_a_span_keeps_no_content(item)


@pytest.mark.parametrize("sample", LOGS.values(), ids=LOGS)
@settings(max_examples=5, deadline=None)
@given(chance=st.randoms())
def test_no_marker_is_left_in_a_log(sample, chance):
    item = planted(sample, chance)
    app = App(item.shared)
    record = LogRecord(event_name=sample.name, body=item.body, attributes=item.attributes)
    app.loggers.get_logger(sample.scope, attributes=item.shared).emit(record)
    assert MARK.encode() not in app.exported()
    kept = app.logs.get_finished_logs()[0].log_record
    assert (sample.harmless | OWN).items() <= dict(kept.attributes).items()


@pytest.mark.parametrize("sample", SPANS.values(), ids=SPANS)
@settings(max_examples=5, deadline=None)
@given(chance=st.randoms())
def test_no_marker_is_left_in_a_span_for_a_file(sample, chance):
    item = planted(sample, chance)
    events = tuple(SpanEvent(*event) for event in item.events)
    kept = without_content(Span("", "", "", sample.name, item.attributes, events=events))
    assert MARK not in repr(kept)
    assert (sample.harmless | OWN).items() <= kept.attributes.items()
    assert call_of(kept.attributes, kept.name) == item.call
    assert (kept.attributes["otel_evidence.stripped"], without_content(kept)) == ("content", kept)


def test_ordinary_spans_and_logs_are_left_alone():
    app, attributes = App(), {"url.full": "https://shop.example/a", "note": "n"}
    with app.traces.get_tracer("web").start_as_current_span(
        "GET https://a", attributes=attributes
    ) as span:
        span.record_exception(KeyError("disk"))
        span.set_status(StatusCode.ERROR, "disk")
    app.loggers.get_logger("shop").emit(LogRecord(body="started", attributes=attributes))
    kept, logged = app.spans.get_finished_spans()[0], app.logs.get_finished_logs()[0].log_record
    assert (kept.name, kept.status.description) == ("GET https://a", "disk")
    assert "disk" in kept.events[0].attributes["exception.message"]
    assert (kept.attributes, logged.attributes, logged.body) == (attributes, attributes, "started")
    app.evidence.shutdown()


@pytest.mark.parametrize("is_the_tools", [True, False])
def test_the_error_of_a_tool_with_no_span_is_digested_in_the_request_around_it(is_the_tools):
    app = App()

    @app.evidence.tool(writes=0)
    def look_up(name):
        return {}[name] if is_the_tools else None

    request = app.traces.get_tracer("web").start_as_current_span("POST")
    with pytest.raises(KeyError), request, app.evidence.run(principal="user:17"):
        look_up(MARK)
        raise KeyError("disk")
    exported = app.exported()
    assert MARK.encode() not in exported
    assert (b"KeyError: 'disk'" in exported) is not is_the_tools


def test_a_log_is_digested_only_inside_an_action():
    app = App()

    def log(logger, body):
        app.loggers.get_logger(logger).emit(LogRecord(body=body, attributes={"to": body}))

    with app.evidence.run(principal="user:17") as run:
        with decide(run, "pay", {}):
            log("shop", f"paying {MARK}")
            log("otel_evidence.export", "the queue is full")
        with app.evidence.call("pay", {}):
            log("shop", f"paid {MARK}")
        log("shop", "all is done")
    assert MARK.encode() not in app.exported()
    bodies = {each.log_record.body for each in app.logs.get_finished_logs()}
    assert {"the queue is full", "all is done"} <= bodies


@pytest.mark.parametrize(("name", "attributes", "kept"), NAMES)
def test_a_name_is_cut_where_it_holds_content(name, attributes, kept):
    app = App()
    with app.evidence:
        assert app.span(name, attributes).name == kept


@pytest.mark.parametrize("result", ["", "null"])
def test_no_result_does_not_become_one(result):
    app, attributes = App(), {"openinference.span.kind": "TOOL", "output.value": result}
    with app.evidence:
        assert call_of(app.span("pay", attributes).attributes, "pay") == ("pay", "", "")


def test_a_span_that_cannot_be_digested_goes_on_as_an_outline():
    app = App()
    attributes = SPANS["GenAI tool"].harmless | {"input.value": MARK}
    span = app.traces.get_tracer("app").start_span("execute_tool pay", attributes=attributes)
    span.add_event(KeyError(MARK))  # The SDK takes anything as a name.
    span.end()
    app.loggers.get_logger("openai").emit(LogRecord(body=KeyError(MARK)))
    assert MARK.encode() not in app.exported()
    kept = app.spans.get_finished_spans()[0]
    assert call_of(kept.attributes, kept.name) == ("pay", "c1", "")


def test_names_can_be_added_and_spared_or_all_be_left():
    attributes = {"app.note": "a", "gen_ai.tool.description": "b", "gen_ai.tool.name": "c"}
    for options, readable in [
        ({}, "ac"),
        ({"digest_attributes": ["app.*", "gen_ai.*"]}, "c"),
        ({"keep_attributes": ["*.description"]}, "abc"),
        ({"digest_content": False}, "abc"),
    ]:
        app = App(**options)
        with app.evidence:
            values = app.span("s", attributes).attributes.values()
        assert "".join(value for value in values if len(value) == 1) == readable


@pytest.mark.parametrize(
    "options", [{"digest_attributes": "app.*"}, {"digest_content": False, "keep_attributes": ["a"]}]
)
def test_names_that_would_be_misread_or_ignored_are_refused(options):
    with pytest.raises(ConfigError, match="digest_attributes"):
        App(**options)


def test_tool_events_read_the_arguments_though_digests_are_set_up_later():
    app = App(digest_content=False, tool_events=True)
    later = instrument("b", key=KEY, exporter=InMemorySpanExporter(), tracer_provider=app.traces)
    with later, app.evidence.run(principal="ann") as run:
        run.prompt("Pay", origin="user_input")
        decide(run, "pay", {"to": "acme"}, call_id="c1")
        arguments = {"gen_ai.tool.call.arguments": f'{{"to": "{MARK}"}}'}
        app.span("execute_tool pay", SPANS["GenAI tool"].harmless | arguments)
    assert MARK.encode() not in app.exported()
    assert check(app.evidence_spans.get_finished_spans()).actions[0].rule == "arguments_mismatch"


@pytest.mark.parametrize(
    ("name", "attributes", "wanted"),
    [
        ("GET /accounts/ann", {"http.url": "http://bank/accounts/ann"}, "GET"),
        ("GET /accounts/ann@x", {"url.full": "http://bank/accounts/ann%40x"}, "GET"),
        ("/accounts/ann", {"http.target": "/accounts/ann?page=2"}, "stripped"),
        ("GET /accounts/{name}", {"http.url": "http://bank/accounts/ann"}, "GET /accounts/{name}"),
        ("GET /rates", {"http.url": "http://bank/rates", "http.route": "/rates"}, "GET /rates"),
    ],
)
def test_a_name_loses_the_path_of_a_digested_url(name, attributes, wanted):
    app = App()
    assert app.span(name, attributes | {"evidence.action.id": "a"}).name == wanted
    app.evidence.shutdown()


@pytest.mark.parametrize(("kind", "is_call"), [("TOOL", True), ("tool", True), ("chain", False)])
def test_an_openinference_tool_is_known_in_either_letter_case(kind, is_call):
    assert bool(call_of({"openinference.span.kind": kind}, "pay")) == is_call
