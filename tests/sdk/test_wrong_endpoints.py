"""An endpoint that cannot take evidence says so, even if it answers every request with success."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from otel_evidence import ConfigError, Recorder
from otel_evidence.sdk import backlog
from tests.recording import KEY

HTML = {"Content-Type": "text/html; charset=utf-8"}


@pytest.fixture(autouse=True)
def no_other_settings(monkeypatch):
    for name in ("PROTOCOL", "TRACES_PROTOCOL", "TRACES_ENDPOINT"):
        monkeypatch.delenv(f"OTEL_EXPORTER_OTLP_{name}", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(backlog, "LAST_RETRIES_SECONDS", 0)
    monkeypatch.setattr(backlog, "PATIENCE_SECONDS", 0)


@contextlib.contextmanager
def answering(status, headers, body):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def is_delivered():
    with Recorder("agent", key=KEY) as recorder:
        recorder.run(principal="user:17").prompt("Read", origin="user_input")
        return recorder.flush()


@pytest.mark.parametrize(
    ("status", "headers", "body", "cause"),
    [
        (200, HTML, b"\n<!doctype html><title>Jaeger UI</title>", "a web page"),
        (302, {"Location": "/login"}, b"", "a redirect"),
        (308, {"Location": "/otlp/v1/traces"}, b"", "a redirect"),
    ],
)
def test_a_page_or_a_redirect_is_no_delivery(monkeypatch, caplog, status, headers, body, cause):
    with answering(status, headers, body) as address:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://{address}")
        assert not is_delivered()
    assert cause in caplog.text


@pytest.mark.parametrize(("headers", "body"), [({}, b""), (HTML, b""), (HTML, b"OK"), ({}, b"{}")])
def test_a_receiver_need_not_answer_by_the_book(monkeypatch, headers, body):
    with answering(200, headers, body) as address:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://{address}")
        assert is_delivered()


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [("user:s3cret@{}", "must start with http://"), ("http://{}/v1/traces/", "leave /v1/traces")],
)
def test_an_endpoint_that_can_never_work_is_refused(monkeypatch, spelling, cause):
    with answering(200, {}, b"") as address:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", spelling.format(address))
        with pytest.raises(ConfigError, match=cause) as refusal:
            Recorder("agent", key=KEY)
        assert "s3cret" not in str(refusal.value)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"http://{address}/v1/traces")
        assert is_delivered()
