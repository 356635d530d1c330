"""What the recorder's own exporter makes of the standard variables, and of each answer."""

import gzip
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_evidence import ConfigError, Recorder, instrument
from otel_evidence.otlp.environment import read_endpoint
from otel_evidence.otlp.otlp_proto import spans_of_message
from otel_evidence.otlp.receiver import Receiver, Tls
from otel_evidence.record.core import core
from otel_evidence.record.producer import Place
from otel_evidence.sdk import backlog
from otel_evidence.sdk.pipeline import pipeline_of
from otel_evidence.validate import validate
from tests.cli.agent import act
from tests.recording import KEY
from tests.sources.certificates import make_certificate

OTLP = "OTEL_EXPORTER_OTLP_"


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setattr(backlog, "DELAY_SECONDS", 600)
    monkeypatch.setattr(backlog, "LAST_RETRIES_SECONDS", 0)
    monkeypatch.setattr(backlog, "PATIENCE_SECONDS", 0)
    return lambda **values: [monkeypatch.setenv(OTLP + n, str(v)) for n, v in values.items()]


class Backend:
    """Refuses each span for which `is_bad` holds, with the status or by a partial success."""

    def __init__(self):
        self.is_bad, self.status, self.headers = lambda span: False, 400, {}
        self.stored, self.requests = [], []

    def answer(self, spans):
        good = [span for span in spans if not self.is_bad(span)]
        if len(good) < len(spans) and self.status != 200:
            return self.status, b""
        self.stored += good
        partial = {"rejected_spans": len(spans) - len(good)}
        return 200, ExportTraceServiceResponse(partial_success=partial).SerializeToString()


@pytest.fixture
def backend(variables):
    backend = Backend()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            backend.requests.append(self.headers)
            body = self.rfile.read(int(self.headers["Content-Length"]))
            body = gzip.decompress(body) if self.headers["Content-Encoding"] else body
            status, reply = backend.answer(spans_of_message(body, []))
            self.send_response(status)
            for header in backend.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        variables(ENDPOINT=f"http://127.0.0.1:{server.server_port}")
        yield backend
        server.shutdown()


def is_a_tool(span):
    return span.attributes["evidence.stage"] == "tool"


@pytest.mark.parametrize("make", [Recorder, instrument])
def test_a_partial_success_is_a_loss_and_no_event_is_sent_twice(backend, make):
    backend.status, backend.is_bad = 200, is_a_tool
    with make("agent", key=KEY) as recorder:
        act(recorder)
        assert not recorder.flush()
    stages = [span.attributes["evidence.stage"] for span in backend.stored]
    assert (recorder.dropped, stages.count("decision")) == (1, 1)
    assert "evidence_gap" in {f.rule for a in validate(backend.stored).actions for f in a.findings}


@pytest.mark.parametrize("status", [200, 400, 413, 500, 503])
@pytest.mark.parametrize("bad", [{0}, {0, 1, 57}])
def test_a_witness_learns_which_spans_were_not_taken(backend, status, bad):
    backend.status, backend.is_bad = status, lambda span: span.attributes["number"] in bad
    with Recorder("witness", key=KEY) as recorder:
        new = core(recorder).producer.new_event
        items = [(new("effect") | {"number": n}, Place(1), 0) for n in range(100)]
        for _ in range(5):
            sent = pipeline_of(recorder).send(items)
            items = sent.refused + sent.unsent
    assert {event["number"] for event, _, _ in items} == bad
    assert {span.attributes["number"] for span in backend.stored} == set(range(100)) - bad


@pytest.mark.parametrize("status", [400, 503])
def test_a_span_that_is_always_refused_holds_up_no_other(backend, status):
    backend.status = status
    backend.is_bad = lambda span: span.attributes.get("evidence.event.id") == "bad"
    with Recorder("agent", key=KEY) as recorder:
        recorder.effect(None, "account:acme", event_id="bad")
        for _ in range(20):
            act(recorder)
        assert not recorder.flush()
        recorder.flush()  # The first may have tried the bad span alone, and seen an outage.
        assert sum(map(is_a_tool, backend.stored)) == 20
    assert recorder.dropped == 1


@pytest.mark.parametrize("status", [404, 500, 503])
def test_an_outage_costs_few_requests_and_no_event(backend, status):
    backend.status, backend.is_bad = status, lambda span: True
    with Recorder("agent", key=KEY) as recorder:
        for _ in range(20):
            act(recorder)
        assert not recorder.flush() and len(backend.requests) == 2
        backend.is_bad = lambda span: False
        assert recorder.flush()
    assert validate(backend.stored).verdict == "pass"


def test_nothing_is_sent_before_retry_after_has_passed(backend):
    backend.status, backend.headers, backend.is_bad = 429, {"Retry-After": "200"}, lambda _: True
    with Recorder("agent", key=KEY) as recorder:
        for _ in range(3):
            act(recorder)
            assert not recorder.flush()
    assert len(backend.requests) == 1


def test_a_flush_outlasts_a_short_outage(backend, monkeypatch):
    monkeypatch.setattr(backlog, "PATIENCE_SECONDS", 60)
    backend.status, backend.is_bad = 503, lambda span: len(backend.requests) < 4
    with Recorder("agent", key=KEY) as recorder:
        act(recorder)
        assert recorder.flush(60)


def test_a_stalled_request_ends_with_the_timeout(backend, variables, monkeypatch):
    monkeypatch.setattr(backlog, "PATIENCE_SECONDS", 60)
    variables(TIMEOUT=1000)
    backend.is_bad = lambda span: len(backend.requests) == 1 and time.sleep(1)
    with Recorder("agent", key=KEY) as recorder:
        act(recorder)
        assert recorder.flush(60) and len(backend.requests) > 1


def test_the_variables_of_traces_override_the_general_ones(backend, variables):
    variables(HEADERS="x-key=all", TRACES_HEADERS="x-key=traces", COMPRESSION="gzip")
    with Recorder("agent", key=KEY) as recorder:
        act(recorder)
    assert {(r["x-key"], r["content-encoding"]) for r in backend.requests} == {("traces", "gzip")}
    assert read_endpoint("logs").headers == {"x-key": "all"}


@pytest.mark.parametrize(
    ("text", "seconds"), [("", 10), ("2000", 2), ("300", 1), ("30", 30), ("0", 10), ("soon", 10)]
)
def test_the_timeout_is_in_milliseconds_unless_it_cannot_be(variables, text, seconds):
    variables(TIMEOUT=text)
    assert read_endpoint("traces").timeout == seconds


@pytest.mark.parametrize(
    ("given", "host", "is_secure"),
    [
        ({"ENDPOINT": "collector:4317"}, "collector:4317", True),
        ({"ENDPOINT": "collector:4317", "INSECURE": "True"}, "collector:4317", False),
        ({"ENDPOINT": "https://u:p@collector:4317/", "INSECURE": "true"}, "collector:4317", True),
        ({"PROTOCOL": "grpc"}, "localhost:4317", False),
    ],
)
def test_grpc_takes_an_address_with_or_without_a_scheme(variables, given, host, is_secure):
    variables(**given)
    endpoint = read_endpoint("traces")
    assert (endpoint.is_grpc, endpoint.host, endpoint.is_secure) == (True, host, is_secure)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_mutual_tls(variables, tmp_path, protocol):
    (cert, key), client = (make_certificate(tmp_path, name) for name in ("server", "client"))
    with Receiver((taken := []).extend, tls=Tls(cert, key, client[0])) as receiver:
        variables(ENDPOINT=getattr(receiver, f"{protocol}_url"), CERTIFICATE=cert)
        variables(PROTOCOL=protocol.replace("http", "http/protobuf"))
        variables(CLIENT_CERTIFICATE=client[0], CLIENT_KEY=tmp_path / "absent")
        with pytest.raises(ConfigError, match="cannot be used"):
            Recorder("agent", key=KEY)
        variables(CLIENT_KEY=client[1])
        with Recorder("agent", key=KEY) as recorder:
            act(recorder)
    assert validate(taken).verdict == "pass"


@pytest.mark.parametrize(
    ("name", "value", "service"),
    [
        ("OTEL_SERVICE_NAME", "", "agent"),
        ("OTEL_SERVICE_NAME", "shop", "shop"),
        ("OTEL_RESOURCE_ATTRIBUTES", "k8s.service.name=x", "agent"),
        ("OTEL_RESOURCE_ATTRIBUTES", "a=b, service.name = shop", "shop"),
    ],
)
def test_the_service_is_the_component_unless_a_variable_names_it(monkeypatch, name, value, service):
    monkeypatch.setenv(name, value)
    with Recorder("agent", exporter=(kept := InMemorySpanExporter()), key=KEY) as recorder:
        act(recorder)
    assert kept.get_finished_spans()[0].resource.attributes["service.name"] == service
