"""What each answer of an OTLP endpoint does to the verdicts that are sent to it."""

import time
from contextlib import closing
from email.utils import formatdate
from functools import partial

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_evidence.live.verdict_span import VerdictSpan
from otel_evidence.otlp.client import Client, NotDeliveredError
from otel_evidence.otlp.environment import read_endpoint
from otel_evidence.otlp.receiver import Receiver, RetryLaterError
from otel_evidence.serve import otlp_out
from otel_evidence.serve.outlets import Outlet
from otel_evidence.serve.store import Store
from tests.serve.running import Endpoint, wait_until

ENTRIES = [
    VerdictSpan(
        1,
        "a" * 32,
        f"{number + 1:016x}",
        "",
        {"evidence.verdict.result": "pass", "evidence.verdict.revision": 1},
    )
    for number in range(50)
]


@pytest.fixture
def endpoint():
    with Endpoint() as running:
        yield running


@pytest.fixture
def over_grpc(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")


def destination_at(url):
    return Client([read_endpoint("traces", url)])


def failure_at(url):
    with closing(destination_at(url)) as destination, pytest.raises(NotDeliveredError) as raised:
        destination.send("traces", otlp_out.as_spans(ENTRIES, {}))
    return raised.value


def deliver_all(path, url, until):
    with closing(Store(path)) as store, closing(destination_at(url)) as destination:
        outlet = Outlet(
            "traces", store, lambda some: destination.send("traces", otlp_out.as_spans(some, {}))
        )
        store.save(ENTRIES)
        outlet.start()
        try:
            wait_until(lambda: until(outlet))
        finally:
            outlet.stop()
            outlet.join(60)


def test_only_what_otlp_retries_and_refused_credentials_are_not_final(endpoint):
    waiting = set()
    for status in (307, 400, 401, 403, 404, 413, 415, 429, 500, 501, 502, 503, 504):
        endpoint.status["traces"] = status
        if not failure_at(endpoint.url).is_final:
            waiting.add(status)
    assert waiting == {307, 401, 403, 429, 502, 503, 504}


def test_a_web_page_is_no_delivery(endpoint):
    endpoint.reply_headers, endpoint.reply = {"Content-Type": "text/html"}, b"<!doctype html>"
    failure = failure_at(endpoint.url)
    assert "web page" in str(failure) and not failure.is_final


def test_retry_after_is_read_as_seconds_or_as_a_date(endpoint):
    endpoint.status["traces"] = 429
    in_an_hour = formatdate(time.time() + 3600, usegmt=True)
    for header, seconds in (("7", 7), (in_an_hour, 3600), ("soon", 0), ("nan", 0)):
        endpoint.reply_headers = {"Retry-After": header}
        assert failure_at(endpoint.url).delay == pytest.approx(seconds, rel=0.1)


def test_the_next_attempt_waits_as_long_as_the_endpoint_asks(endpoint, tmp_path, monkeypatch):
    endpoint.status["traces"], endpoint.reply_headers, pauses = 503, {"Retry-After": "100"}, []
    start = Outlet.start

    def start_without_pauses(outlet):
        monkeypatch.setattr(outlet._is_stopping, "wait", pauses.append)
        start(outlet)

    monkeypatch.setattr(Outlet, "start", start_without_pauses)
    deliver_all(tmp_path / "e.db", endpoint.url, until=lambda _: pauses)
    assert 100 <= pauses[0] <= 120


def test_retry_info_is_read(over_grpc):
    def push_back(_):
        raise RetryLaterError(7)

    with Receiver(push_back, http_port=None) as receiver:
        failure = failure_at(receiver.grpc_url)
    assert (failure.delay, failure.is_final, failure.is_too_large) == (7, False, False)


def test_a_partial_success_is_logged_and_not_sent_again(endpoint, tmp_path, caplog):
    some = {"rejected_spans": 3, "error_message": "SECRET"}
    endpoint.reply = ExportTraceServiceResponse(partial_success=some).SerializeToString()
    deliver_all(tmp_path / "e.db", endpoint.url, until=lambda outlet: not outlet.backlog)
    assert len(endpoint.headers) == 1
    assert "rejected 3" in caplog.text
    assert "SECRET" not in caplog.text


def test_a_request_that_is_too_large_for_http_goes_in_parts(endpoint, tmp_path):
    endpoint.max_bytes, endpoint.reply = 1000, b"OK"
    deliver_all(tmp_path / "e.db", endpoint.url, until=lambda outlet: not outlet.backlog)
    assert len(endpoint.spans()) == len(ENTRIES)


def test_a_request_that_is_too_large_for_grpc_goes_in_parts(over_grpc, tmp_path):
    taken = []
    with Receiver(taken.extend, http_port=None, max_request_bytes=1000) as receiver:
        deliver_all(tmp_path / "e.db", receiver.grpc_url, until=lambda outlet: not outlet.backlog)
    assert len(taken) == len(ENTRIES)


def delivered_with(path, refusal, signals=("traces",)):
    """The span ids that each signal's endpoint takes, and each outlet's backlog at its stop."""
    taken = {signal: [] for signal in signals}

    def deliver(signal, verdicts):
        if error := refusal(signal, verdicts):
            raise error
        taken[signal] += [verdict.span_id for verdict in verdicts]

    with closing(Store(path)) as store:
        outlets = [Outlet(signal, store, partial(deliver, signal)) for signal in signals]
        store.save(ENTRIES)
        for outlet in outlets:
            outlet.stop()
            outlet.start()
            outlet.join(60)
        return taken, [outlet.backlog for outlet in outlets]


def test_one_verdict_that_is_refused_for_good_takes_no_other_with_it(tmp_path):
    def refusal(_, verdicts):
        return ENTRIES[7] in verdicts and NotDeliveredError("400", True, is_invalid=True)

    taken, backlogs = delivered_with(tmp_path / "e.db", refusal)
    assert taken["traces"] == [each.span_id for each in ENTRIES if each != ENTRIES[7]]
    assert backlogs == [0]


@pytest.mark.parametrize(
    ("refused", "backlogs"), [(["logs"], [0, 0]), (["traces", "logs"], [50, 50])]
)
def test_a_signal_is_given_up_only_for_verdicts_that_another_delivered(tmp_path, refused, backlogs):
    def refusal(signal, _):
        return signal in refused and NotDeliveredError("404", True)

    assert delivered_with(tmp_path / "e.db", refusal, ("traces", "logs"))[1] == backlogs
