import gzip
import http.client
import queue
import socket
import ssl
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import pytest
import zstandard
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.otlp.receiver import Receiver, RetryLaterError, Tls
from otel_evidence.sources.writing import to_json_line
from tests.protobuf import to_request
from tests.services.tools import is_listening, wait_for
from tests.sources.certificates import make_certificate
from tests.sources.samples import EVERY_TYPE, make_span

PROTOBUF, JSON = "application/x-protobuf", "application/json"
MESSAGE = to_request([EVERY_TYPE]).SerializeToString()
LIMIT = 100_000


@pytest.fixture
def received():
    return []


@pytest.fixture
def receiver(received):
    pages = {"/healthz": lambda: (200, "text/plain", b"ok")}
    with Receiver(received.extend, max_request_bytes=LIMIT, pages=pages) as started:
        yield started


def post(receiver, body=MESSAGE, kind=PROTOBUF, path="/v1/traces", verify=False, **headers):
    headers = {"content-type": kind} | {k.replace("_", "-"): v for k, v in headers.items()}
    url = receiver.http_url + path
    return httpx.post(url, content=body, headers=headers, verify=verify, timeout=60)


def call(receiver, body=MESSAGE, service="trace.v1.TraceService", credentials=None, **options):
    target = receiver.grpc_url.partition("//")[2]
    opened = (
        grpc.secure_channel(target, credentials) if credentials else grpc.insecure_channel(target)
    )
    with opened as channel:
        method = channel.unary_unary(f"/opentelemetry.proto.collector.{service}/Export")
        return method(body, timeout=60, **options)


def failed_call(*arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    return caught.value


def sdk_span():
    tracer = TracerProvider(resource=Resource({"service.name": "shop"})).get_tracer("test")
    with tracer.start_as_current_span("parent"), tracer.start_as_current_span("child") as span:
        span.set_attributes({"text": "é", "count": 3, "list": ["a", "b"]})
        span.add_event("approved", {"by": "user:17"})
    return span


EXPORTERS = {
    "http": lambda r: HttpExporter(f"{r.http_url}/v1/traces", timeout=60),
    "http gzip": lambda r: HttpExporter(f"{r.http_url}/v1/traces", compression=Compression.Gzip),
    "http deflate": lambda r: HttpExporter(
        f"{r.http_url}/v1/traces", compression=Compression.Deflate
    ),
    "grpc": lambda r: GrpcExporter(r.grpc_url, timeout=60),
    "grpc gzip": lambda r: GrpcExporter(r.grpc_url, compression=grpc.Compression.Gzip),
    "grpc on the http port": lambda r: GrpcExporter(r.http_url),
}


def export(name, receiver, span):
    exporter = EXPORTERS[name](receiver)
    try:
        return exporter.export([span])
    finally:
        exporter.shutdown()


@pytest.mark.parametrize("name", EXPORTERS)
def test_the_sdk_exporters_deliver_what_the_sdk_holds(name, receiver, received):
    span = sdk_span()
    assert export(name, receiver, span) is SpanExportResult.SUCCESS
    assert received == [from_sdk_span(span)]
    assert received[0].parent_span_id and received[0].attributes["list"] == ["a", "b"]


@pytest.mark.parametrize(("name", "overloaded"), [("http", False), ("grpc", True)])
def test_the_sdk_exporters_send_again_after_a_push_back(name, overloaded):
    attempts = []

    def take(spans):
        attempts.append(spans)
        if len(attempts) == 1:
            raise RetryLaterError(0.01, overloaded)

    with Receiver(take) as receiver:
        assert export(name, receiver, sdk_span()) is SpanExportResult.SUCCESS
    assert len(attempts) == 2 and not receiver.damage


def test_json_is_answered_in_json_also_when_chunked_and_compressed(receiver, received):
    body = zstandard.compress(to_json_line([EVERY_TYPE]))
    chunks = iter([body[:9], body[9:]])
    reply = post(receiver, chunks, f"{JSON}; charset=utf-8", content_encoding="zstd")
    assert (reply.status_code, reply.headers["content-type"], reply.json()) == (200, JSON, {})
    assert received == [EVERY_TYPE]


def test_a_string_cut_inside_an_emoji_does_not_lose_the_request(receiver, received):
    body = to_json_line([make_span(text="CUT")]).replace(b"CUT", rb"a\ud83d")
    assert post(receiver, body, JSON).status_code == 200
    assert received[0].attributes == {"text": r"a\ud83d"}


def test_empty_requests_and_unknown_fields_succeed(receiver, received):
    assert post(receiver, b"").status_code == 200
    assert post(receiver, b'{"later": 1}', JSON).status_code == 200
    assert call(receiver, b"") == b""
    assert not received and not receiver.damage


def test_metrics_are_accepted_and_discarded(receiver, received):
    assert post(receiver, path="/v1/metrics").status_code == 200
    assert call(receiver, service="metrics.v1.MetricsService") == b""
    assert not received and not receiver.damage


def test_logs_that_cannot_be_read_are_a_loss(receiver):
    assert post(receiver, path="/v1/logs", body=b"\x0a\xff").status_code == 400
    assert "not a valid OTLP protobuf message of logs" in receiver.damage[0]


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"body": b"\x0a\xff"}, 400, "not a valid OTLP protobuf"),
        ({"body": b'{"resourceSpans": [', "kind": JSON}, 400, "cut short"),
        ({"body": b'{"resourceSpans": 3}', "kind": JSON}, 400, "wrong type"),
        ({"body": gzip.compress(MESSAGE)[:-1], "content_encoding": "gzip"}, 400, "cut short"),
        ({"body": bytes(80 * LIMIT)}, 413, "larger than the limit"),
        ({"body": [bytes(LIMIT), b"x"]}, 413, "larger than the limit"),
        ({"body": gzip.compress(bytes(LIMIT + 1)), "content_encoding": "gzip"}, 413, "larger"),
        ({"kind": "text/plain"}, 415, "Content-Type"),
        ({"content_encoding": "br"}, 415, "Content-Encoding"),
        ({"path": "/"}, 404, "/v1/traces"),
    ],
)
def test_a_bad_http_request_gets_a_status_and_is_damage(
    request_, status, cause, receiver, received
):
    reply = post(receiver, **request_)
    assert reply.status_code == status
    if "kind" in request_:
        assert cause in reply.json()["message"]
    else:
        assert cause in status_pb2.Status.FromString(reply.content).message
    assert receiver.refused == 1 and cause in receiver.damage[0] and not received


@pytest.mark.parametrize(
    ("body", "compression", "code"),
    [
        (b"\x0a\xff", None, "INVALID_ARGUMENT"),
        (bytes(LIMIT + 1), None, "RESOURCE_EXHAUSTED"),
        (bytes(LIMIT + 1), grpc.Compression.Gzip, "RESOURCE_EXHAUSTED"),
    ],
    ids=["undecodable", "too large", "too large once decompressed"],
)
def test_a_bad_grpc_request_is_not_retryable_and_is_damage(body, compression, code, receiver):
    error = failed_call(receiver, body, compression=compression)
    assert error.code().name == code
    assert "grpc-status-details-bin" not in dict(error.trailing_metadata())
    wait_for(lambda: receiver.damage, "the loss to be noted")


def test_one_bad_span_makes_a_partial_success(receiver, received):
    spans = [make_span(1), make_span(2)._replace(span_id="ab" * 9)]
    reply = post(receiver, to_json_line(spans), JSON)
    assert (reply.status_code, reply.json()["partialSuccess"]["rejectedSpans"]) == (200, "1")
    answer = call(receiver, to_request(spans).SerializeToString())
    assert ExportTraceServiceResponse.FromString(answer).partial_success.rejected_spans == 1
    assert received == spans[:1] * 2 and receiver.refused == 2


def test_a_receipt_batched_with_a_25_mb_span_gets_through(received):
    spans = [make_span(1, prompt="x" * 25_000_000), make_span(2, stage="decision")]
    with Receiver(received.extend) as receiver:
        post(receiver, to_json_line(spans), JSON).raise_for_status()
        call(receiver, to_request(spans).SerializeToString())
    assert received == spans * 2


@pytest.mark.parametrize(
    ("error", "status", "code", "seconds"),
    [
        (RetryLaterError(7), 429, "RESOURCE_EXHAUSTED", 7),
        (RetryLaterError(2, overloaded=False), 503, "UNAVAILABLE", 2),
        (KeyError("private words"), 503, "UNAVAILABLE", 1),
    ],
)
def test_a_callback_that_raises_has_the_sender_retry(error, status, code, seconds, caplog):
    def take(spans):
        raise error

    with Receiver(take) as receiver:
        reply, failure = post(receiver), failed_call(receiver)
    assert (reply.status_code, reply.headers["retry-after"]) == (status, str(seconds))
    details = dict(failure.trailing_metadata())["grpc-status-details-bin"]
    retry = error_details_pb2.RetryInfo()
    assert status_pb2.Status.FromString(details).details[0].Unpack(retry)
    assert (failure.code().name, retry.retry_delay.seconds) == (code, seconds)
    assert "private words" not in caplog.text + reply.text + failure.details()
    lost = ["spans that were sent to the receiver may be lost: taking them raised KeyError"]
    assert receiver.damage == ([] if isinstance(error, RetryLaterError) else lost)


def half_sent(receiver, framing=b"Content-Length: 99\r\n\r\nhalf"):
    host, port = receiver.http_url.removeprefix("http://").split(":")
    connection = socket.create_connection((host, int(port)))
    head = f"POST /v1/traces HTTP/1.1\r\nHost: h\r\nContent-Type: {PROTOBUF}\r\n"
    connection.sendall(head.encode() + framing)
    wait_for(lambda: receiver._intake._under_way, "the request to begin")
    return connection


def test_headers_without_end_are_not_kept(receiver):
    url = httpx.URL(receiver.http_url)
    with socket.create_connection((url.host, url.port)) as sender, pytest.raises(ConnectionError):
        sender.sendall(b"POST /v1/traces HTTP/1.1\r\nX: " + b"x" * 64_000_000)


def test_a_sender_that_dies_in_a_request_is_damage(receiver):
    with half_sent(receiver) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wait_for(lambda: receiver.damage, "the loss to be noted")
    assert receiver.refused == 1


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 99\r\n\r\nhalf", b"Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n"]
)
def test_a_broken_connection_is_not_reported_as_a_final_loss(framing):
    refusals = []
    with (
        Receiver(len, on_refused=refusals.append) as receiver,
        half_sent(receiver, framing) as sent,
    ):
        sent.shutdown(socket.SHUT_WR)
        wait_for(lambda: receiver.damage, "the loss to be noted")
    assert (receiver.refused, refusals) == (1, [])


def test_a_broken_grpc_request_is_not_reported_as_a_final_loss():
    refusals, never = [], queue.Queue()
    with Receiver(len, on_refused=refusals.append) as receiver:
        with grpc.insecure_channel(receiver.grpc_url.partition("//")[2]) as channel:
            export = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
            sending = channel.stream_unary(export).future(iter(never.get, None))
            wait_for(lambda: receiver._intake._under_way, "the request to begin")
            sending.cancel()
            never.put(None)
        wait_for(lambda: receiver.damage, "the doubt to be noted")
    assert not refusals


@pytest.mark.parametrize(
    ("path", "kind", "body"),
    [
        ("/healthz", JSON, b"{}"),
        ("/", PROTOBUF, b""),
        ("/v1/traces", "text/plain", b""),
        ("/login", "application/x-www-form-urlencoded", b"user=ann"),
    ],
)
def test_a_post_that_held_no_spans_is_no_loss(receiver, path, kind, body):
    assert post(receiver, body, kind, path).status_code < 500
    assert (receiver.refused, receiver.damage) == (0, [])


def test_a_request_that_stopping_cuts_off_is_damage(receiver):
    with half_sent(receiver):
        receiver.stop(seconds=0)
        assert "still under way" in receiver.damage[0]


def test_a_request_that_finds_no_room_is_damage_as_it_may_not_come_again(receiver):
    with receiver._intake.request() as hold:
        hold(bytes(4 * LIMIT))
        assert post(receiver).status_code == 429
    assert "overloaded" in receiver.damage[0] and not receiver.refused


@pytest.mark.parametrize("send", [post, call])
def test_the_answer_waits_for_the_callback_and_so_does_stopping(send):
    entered, release = threading.Event(), threading.Event()

    def take(spans):
        entered.set()
        release.wait(60)

    receiver = Receiver(take).start()
    port = httpx.URL(receiver.http_url).port
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send, receiver)
        assert entered.wait(60)
        stopping = pool.submit(receiver.stop, 60)
        wait_for(lambda: not is_listening(port), "the port to close")
        assert not sending.done() and not stopping.done()
        release.set()
    assert sending.result() == b"" if send is call else sending.result().status_code == 200


def test_a_token_guards_both_protocols_but_not_the_pages(received):
    pages = {"/healthz": lambda: (200, "text/plain", b"ok")}
    with Receiver(received.extend, token="s3cret", pages=pages) as receiver:
        for wrong in ("", "Bearer other", "Basic s3cret"):
            assert post(receiver, authorization=wrong).status_code == 401
            error = failed_call(receiver, metadata=[("authorization", wrong)])
            assert error.code().name == "UNAUTHENTICATED"
        assert not received
        assert httpx.get(f"{receiver.http_url}/healthz").text == "ok"
        post(receiver, authorization="Bearer s3cret").raise_for_status()
        call(receiver, metadata=[("authorization", "bearer s3cret")])
    assert len(received) == 2


def test_an_empty_token_is_an_error_and_not_an_open_door():
    with pytest.raises(ConfigError, match="token is empty"):
        Receiver(print, token="")


def test_tls_can_demand_a_client_certificate(tmp_path, received):
    cert, key = make_certificate(tmp_path, "server")
    client_cert, client_key = make_certificate(tmp_path, "client")
    context = ssl.create_default_context(cafile=cert)
    with Receiver(received.extend, tls=Tls(cert, key, client_cert)) as receiver:
        with pytest.raises(httpx.TransportError):
            post(receiver, verify=context)
        failed_call(receiver, credentials=grpc.ssl_channel_credentials(cert.read_bytes()))
        assert not received
        context.load_cert_chain(client_cert, client_key)
        post(receiver, verify=context).raise_for_status()
        files = [path.read_bytes() for path in (cert, client_key, client_cert)]
        call(receiver, credentials=grpc.ssl_channel_credentials(*files))
    assert received == [EVERY_TYPE] * 2


def test_a_missing_certificate_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.crt"):
        Receiver(print, tls=Tls(tmp_path / "absent.crt", tmp_path / "absent.key")).start()


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_port_in_use_is_named(protocol, receiver):
    port = httpx.URL(getattr(receiver, f"{protocol}_url")).port
    with pytest.raises(ConfigError, match=rf"cannot listen on 127\.0\.0\.1:{port}"):
        Receiver(print, **{f"{protocol}_port": port}).start()


def test_one_connection_serves_many_requests_while_another_stalls(receiver, received):
    url = httpx.URL(receiver.http_url)
    with socket.create_connection((url.host, url.port)):
        connection = http.client.HTTPConnection(url.host, url.port, timeout=60)
        for method, path, status in [("POST", "/v1/traces", 200), ("POST", "/v1/metrics", 200)] * 2:
            connection.request(method, path, MESSAGE, {"Content-Type": PROTOBUF})
            reply = connection.getresponse()
            assert (reply.status, reply.read(), reply.will_close) == (status, b"", False)
        connection.close()
    assert len(received) == 2
    assert httpx.get(f"{receiver.http_url}/v1/traces").status_code == 405
