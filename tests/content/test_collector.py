"""No shipped configuration of the real Collector stores content."""

import contextlib
import gzip
import random
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from tests.content.dialects import LOGS, MARK, NAMES, OWN, SPANS, call_of, captured, planted
from tests.pipeline.shipped import FOLDER, ShippedCollector
from tests.protobuf import spans_of_request
from tests.services.collector import collector_binary, new_collector
from tests.services.tools import wait_for

__all__ = ["collector_binary", "new_collector"]
pytestmark = pytest.mark.service

ROUNDS = 6
# Each that takes OTLP. The others are fed by one of these.
CONFIGURATIONS = [
    str(path.relative_to(FOLDER))
    for path in sorted(FOLDER.rglob("*.yaml"))
    if "LISTEN_HTTP" in path.read_text() and path.parent.name != "backends"
]


class Store(ThreadingHTTPServer):
    """Keeps each OTLP request whole."""

    def __init__(self):
        self.requests = requests = {"/v1/traces": [], "/v1/logs": []}

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                requests.setdefault(self.path, []).append(gzip.decompress(body))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def traces(self):
        return ExportTraceServiceRequest.FromString(b"".join(self.requests["/v1/traces"]))

    def spans(self, count):
        """By their number, once that many have come. Verdicts have ids of their own."""

        def numbered():
            found = {int(span.span_id, 16): span for span in spans_of_request(self.traces())}
            return {number - 1: span for number, span in found.items() if number <= count}

        wait_for(lambda: len(numbered()) == count, "the spans")
        return numbered()

    def records(self):
        wait_for(lambda: self.requests["/v1/logs"], "the logs")
        logs = ExportLogsServiceRequest.FromString(b"".join(self.requests["/v1/logs"]))
        return [r for each in logs.resource_logs for s in each.scope_logs for r in s.log_records]

    def has(self, text):
        return any(text.encode() in body for bodies in self.requests.values() for body in bodies)


@pytest.fixture
def store():
    with Store() as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def value(given):
    match given:
        case list():
            return AnyValue(array_value={"values": map(value, given)})
        case dict():
            return AnyValue(kvlist_value={"values": pairs(given)})
    kind = {str: "string", bytes: "bytes", bool: "bool", int: "int", float: "double"}[type(given)]
    return AnyValue(**{f"{kind}_value": given})


def pairs(attributes):
    return [KeyValue(key=key, value=value(each)) for key, each in attributes.items()]


def add_span(request, name, attributes, scope="app", shared=None, **more):
    number, shared = len(request.resource_spans) + 1, pairs(shared or {})
    ids = {"trace_id": number.to_bytes(16), "span_id": number.to_bytes(8)}
    resource = request.resource_spans.add(resource={"attributes": shared})
    scope_spans = resource.scope_spans.add(scope={"name": scope, "attributes": shared})
    # A failed trace is one that tail sampling keeps.
    more = {"status": {"code": 2}, "links": [ids | {"attributes": shared}]} | more
    return scope_spans.spans.add(name=name, attributes=pairs(attributes), **ids, **more)


def traces_of(items):
    request = ExportTraceServiceRequest()
    for item in items:
        sample = item.sample
        events = [{"name": name, "attributes": pairs(values)} for name, values in item.events]
        more = {"events": events, "status": {"code": 2, "message": MARK}}
        add_span(request, sample.name, item.attributes, sample.scope, item.shared, **more)
    return request


def logs_of(items):
    request = ExportLogsServiceRequest()
    for item in items:
        shared = pairs(item.shared)
        resource = request.resource_logs.add(resource={"attributes": shared})
        scope = resource.scope_logs.add(scope={"name": item.sample.scope, "attributes": shared})
        scope.log_records.add(
            event_name=item.sample.name, body=value(item.body), attributes=pairs(item.attributes)
        )
    return request


def post(collector, signal, request):
    httpx.post(
        f"{collector.http_url}/v1/{signal}",
        content=request.SerializeToString(),
        headers={"content-type": "application/x-protobuf"},
        timeout=120,
        trust_env=False,
    ).raise_for_status()


def items_of(samples):
    return [planted(each, random.Random(n)) for each in samples.values() for n in range(ROUNDS)]


@contextlib.contextmanager
def shipped(binary, folder, name, store, settings=None):
    """Every backend is the store. A broker is one that never answers."""
    urls = dict.fromkeys(re.findall(r"env:(\w+_URL)", (FOLDER / name).read_text()), store.url)
    with socket.create_server(("127.0.0.1", 0)) as broker:
        environment = urls | {"KAFKA_BROKER": f"127.0.0.1:{broker.getsockname()[1]}"}
        environment["SAMPLING_WAIT"] = "1s"
        collector = ShippedCollector(binary, folder / "run", name, settings, **environment)
        try:
            yield collector.start()
        finally:
            collector.kill()


def ours(new_collector, store, **retention):
    pipeline = {"receivers": ["otlp"], "processors": ["evidence"], "exporters": ["otlp_http"]}
    return new_collector(
        {
            "processors": {"evidence": {"judge": False, "retention": retention}},
            "exporters": {"otlp_http": {"endpoint": store.url}},
            "service": {"pipelines": {"traces": pipeline, "logs": pipeline}},
        }
    ).start()


def assert_spans_keep_no_content(collector, store, items):
    request = traces_of(items)
    plain = {"url.full": "https://shop.example/a", "note": "n"}
    add_span(request, "GET https://a", plain, status={"code": 2, "message": "the disk is full"})
    post(collector, "traces", request)
    stored = store.spans(len(items) + 1)
    assert not store.has(MARK)
    for number, item in enumerate(items):
        kept = stored[number]
        assert (item.sample.harmless | OWN).items() <= kept.attributes.items()
        assert "content" in kept.attributes["otel_evidence.stripped"]
        assert call_of(kept.attributes, kept.name) == item.call
    assert (stored[len(items)].name, store.has("the disk is full")) == ("GET https://a", True)
    assert plain.items() <= stored[len(items)].attributes.items()


def assert_logs_keep_no_content(collector, store):
    items = items_of(LOGS)
    request = logs_of(items)
    records = request.resource_logs.add().scope_logs.add().log_records
    records.add(body=value("claude_code.user_prompt"), attributes=pairs({"prompt": MARK}))
    records.add(body=value("started in 3 s"), attributes=pairs({"note": "n"}))
    post(collector, "logs", request)
    *stored, event, plain = store.records()
    assert not store.has(MARK)
    for item, kept in zip(items, stored, strict=True):
        wanted = item.sample.harmless | OWN | {"otel_evidence.stripped": "content"}
        assert {pair.key: pair.value.string_value for pair in kept.attributes} == wanted
    assert (event.body, plain) == (records[0].body, records[1])


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_no_marker_is_stored_of_any_span(collector_binary, tmp_path, store, name):
    with shipped(collector_binary, tmp_path, name, store) as collector:
        assert_spans_keep_no_content(collector, store, items_of(SPANS))
    on_disk = [path.read_bytes() for path in (tmp_path / "run" / "storage").iterdir()]
    assert on_disk
    assert not any(MARK.encode() in each for each in on_disk)


@pytest.mark.parametrize("name", ["jaeger.yaml", "serve.yaml"])
def test_no_marker_is_stored_of_real_libraries(
    collector_binary, tmp_path, store, name, outside_samples
):
    with shipped(collector_binary, tmp_path, name, store) as collector:
        assert_spans_keep_no_content(collector, store, list(captured(outside_samples)))


def test_no_marker_is_stored_of_any_log(new_collector, store):
    assert_logs_keep_no_content(ours(new_collector, store), store)


@pytest.mark.parametrize("pipeline", ["logs", "logs/serve"])
def test_no_marker_is_stored_of_any_log_by_stock_components(
    collector_binary, tmp_path, store, pipeline
):
    # Only one pipeline may reach the store, or each record would arrive twice.
    pipelines = {name: {"exporters": ["nop"]} for name in ("logs", "logs/serve")}
    settings = {
        "service": {"pipelines": pipelines | {pipeline: {"exporters": ["otlp_http/jaeger"]}}}
    }
    with shipped(collector_binary, tmp_path, "serve.yaml", store, settings) as collector:
        assert_logs_keep_no_content(collector, store)


def test_a_name_is_cut_as_the_sdk_cuts_it(new_collector, store):
    request = ExportTraceServiceRequest()
    for name, attributes, _ in NAMES:
        add_span(request, name, attributes)
    post(ours(new_collector, store), "traces", request)
    stored = store.spans(len(NAMES))
    assert [stored[number].name for number in sorted(stored)] == [kept for *_, kept in NAMES]


def test_a_person_is_named_nowhere(new_collector, store):
    rules = ["principal_mismatch", "foreign_memory"]
    collector = ours(new_collector, store, strip_personal=True, give_up_rules=rules)
    person = dict.fromkeys(["user.email", "user.id", "enduser.id", "client.address"], MARK)
    traces, logs = ExportTraceServiceRequest(), ExportLogsServiceRequest()
    add_span(traces, "GET", person | OWN, shared=person, events=[{"attributes": pairs(person)}])
    logs.resource_logs.add().scope_logs.add().log_records.add(attributes=pairs(person))
    post(collector, "traces", traces)
    post(collector, "logs", logs)
    assert store.spans(1)[0].attributes == OWN | {"otel_evidence.stripped": "personal"}
    assert store.records()
    assert not store.has(MARK)


def test_with_keep_only_a_tool_span_is_read_as_before(new_collector, store):
    items = items_of(SPANS)
    collector = ours(new_collector, store, keep_only=True, keep_attributes=["app.*"])
    post(collector, "traces", traces_of(items))
    stored = store.spans(len(items))
    assert [call_of(stored[n].attributes, stored[n].name) for n in sorted(stored)] == [
        item.call for item in items
    ]
    texts = (MARK, "http.request.method", "gen_ai.request.model", "app.order.id")
    assert [store.has(text) for text in texts] == [False, False, False, True]
