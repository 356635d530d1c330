import gzip
import json
import re
import threading
import time

import pytest

from otel_evidence.cli.inputs import HEADERS_VARIABLE
from otel_evidence.contract.dialects import MARKERS
from otel_evidence.contract.durations import SECOND
from otel_evidence.contract.errors import ConfigError, InputError
from otel_evidence.otlp.receiver import Tls
from otel_evidence.sources import time_range
from otel_evidence.sources.backends import client, jaeger, tempo, windows
from otel_evidence.validate.tool_spans import matters
from tests.sources import forms
from tests.sources.certificates import make_certificate
from tests.sources.fake_backends import jaeger_api, query, serving, tempo_api
from tests.sources.samples import START_NS, make_span

APIS = {"jaeger": jaeger_api, "tempo": tempo_api}
ONE = [make_span()]


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(jaeger, "PAGE", 4)
    monkeypatch.setattr(tempo, "PAGE", 4)
    monkeypatch.setattr(windows, "LARGEST_PAGE", 10)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(client, "sleep", taken.append)
    return taken


def ask(product, answer, **options):
    with serving(answer) as (url, requests):
        return *query(**{product: url}, **options), requests


@pytest.mark.parametrize("product", APIS)
def test_full_windows_are_split_until_every_trace_is_found_once(product, small_pages):
    spans = [make_span(n, start_ns=START_NS + n * n * SECOND) for n in range(1, 20)]
    found, reading, _ = ask(product, APIS[product](spans))
    assert (found, reading.damage) == (spans, [])


@pytest.mark.parametrize("product", APIS)
def test_a_burst_in_one_instant_is_found_with_a_larger_page(product, small_pages):
    spans = [make_span(n) for n in range(1, 10)]
    found, reading, _ = ask(product, APIS[product](spans))
    assert (found, reading.damage) == (spans, [])


@pytest.mark.parametrize("product", APIS)
def test_a_burst_beyond_the_largest_page_is_said_to_be_cut(product, small_pages):
    _, reading, _ = ask(product, APIS[product]([make_span(n) for n in range(1, 13)]))
    assert "the result may be cut" in reading.damage[0]


def test_a_page_that_cassandra_cut_by_rows_is_split_too(small_pages):
    busy = [make_span(n, start_ns=START_NS + n * SECOND) for n in range(2, 20)]
    spans = ONE + [span._replace(trace_id="f" * 32) for span in busy]
    assert ask("jaeger", jaeger_api(spans, rows_per_trace=3))[0] == spans


def test_a_page_that_is_short_of_traces_that_cassandra_could_not_read_is_not_the_last(small_pages):
    spans = [make_span(n, start_ns=START_NS + n * SECOND) for n in range(1, 20)]
    unreadable = [span.trace_id for span in spans[-3:]]
    assert ask("jaeger", jaeger_api(spans, unreadable=unreadable))[0] == spans[:-3]


def test_a_span_exactly_where_a_window_is_halved_is_found(small_pages):
    spans = [make_span(n, start_ns=START_NS + (1799 + n) * SECOND) for n in range(1, 9)]
    assert ask("jaeger", jaeger_api(spans))[0] == spans


@pytest.mark.parametrize("services", [["shop"], []])
def test_a_service_that_elasticsearch_no_longer_lists_is_still_searched(services):
    def answer(request):
        return {"services": []} if "services" in request.path else jaeger_api(ONE)(request)

    found, reading, _ = ask("jaeger", answer, services=services)
    assert (found, reading.damage, reading.warnings) == (ONE, [], [])


@pytest.mark.parametrize("status", [400, 500])
def test_an_old_range_gets_a_warning_if_a_search_must_name_a_service(status):
    def answer(request):
        if "traces" in request.path and "query.service_name" not in request.query:
            return status, {"error": {"message": "service name must be set"}}, {}
        return jaeger_api(ONE)(request)

    found, reading, _ = ask("jaeger", answer)
    assert found == ONE and "max_span_age" in reading.warnings[0]
    assert not ask("jaeger", answer, since="2d", until="now")[1].warnings


def test_names_whose_underscores_became_dots_are_damage():
    span = make_span(**{"evidence.source.derived.from": "a"})
    assert "dot_replacement" in ask("jaeger", jaeger_api([span]))[1].damage[0]


def test_jaeger_keeps_copies_that_differ_and_searches_only_the_chosen_services():
    spans = [make_span(1, a=1), make_span(1, a=2), make_span(2, "bank")]
    found, reading, _ = ask("jaeger", jaeger_api(spans), services=["shop", "shpo"])
    assert found == spans[:2]
    [damage] = reading.damage
    assert "knows no service named 'shpo'" in damage


def test_a_404_that_is_not_jaegers_own_is_no_empty_result():
    def answer(request):
        return {"services": ["shop"]} if "services" in request.path else (404, b"no route", {})

    with pytest.raises(InputError, match="HTTP 404: no route"):
        ask("jaeger", answer)


@pytest.mark.parametrize("product", APIS)
@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b'{"login": 1}', b"[]", b""])
def test_a_page_of_something_else_is_no_empty_result(product, body):
    with pytest.raises(InputError, match="not what that API gives"):
        ask(product, lambda request: body)


def test_tempo_is_asked_about_a_month_in_pieces_and_without_pruning():
    found, _, requests = ask("tempo", tempo_api(ONE), margin="15d")
    assert found == ONE and requests[-1].query == {"span_pruning": "false"}


def test_an_older_tempo_is_read_through_its_first_api():
    assert ask("tempo", tempo_api(ONE, has_v2=False))[0] == ONE


def test_tempos_query_finds_every_kind_of_span_that_matters():
    text = tempo.traceql()
    conditions = re.findall(r'span\.(\S+) (?:= (".+?")(?= [|}])|!= nil)', text)
    conditions.remove(("acs.request_id", ""))  # acs-trace is read before the validator
    assert len(conditions) == 1 + len(MARKERS)
    assert all(matters({key: value and json.loads(value)}) for key, value in conditions)


def test_tempo_gives_the_traces_of_a_service_whichever_block_holds_its_spans():
    spans = [make_span(1), make_span(2, "bank")._replace(trace_id=ONE[0].trace_id)]
    found, _, requests = ask("tempo", tempo_api([*spans, make_span(3)]), services=["bank"])
    assert found == spans and not any("service" in r.query.get("q", "") for r in requests)


@pytest.mark.parametrize("hours", [0.2, 2, 100])
def test_events_that_reached_tempo_late_are_found(hours, small_pages):
    spans = [make_span(n, start_ns=START_NS + n * 170 * SECOND) for n in range(1, 20)]
    delays = {span.trace_id: hours * 3600 for span in spans[3:15]}
    later = make_span(50, start_ns=START_NS + 3 * 3600 * SECOND)
    found, reading, _ = ask("tempo", tempo_api([*spans, later], delays=delays))
    assert (found, reading.damage) == (spans, [])


def test_a_tempo_with_a_low_result_limit_is_read_whole():
    spans = [make_span(n, start_ns=START_NS + n * SECOND) for n in range(1, 20)]
    found, reading, _ = ask("tempo", tempo_api(spans, max_limit=5))
    assert (found, reading.damage) == (spans, [])


def test_a_trace_that_is_too_large_for_tempo_is_damage_and_hides_no_other():
    real = tempo_api([*ONE, large := make_span(2)])
    found, reading, _ = ask(
        "tempo", lambda r: (413, b"", {}) if large.trace_id in r.path else real(r)
    )
    assert found == ONE and f"{large.trace_id}: HTTP 413" in reading.damage[0]


@pytest.mark.parametrize(("until", "waits"), [("now", 31), ("20s", 11), ("5m", 0)])
def test_the_newest_spans_which_tempo_3_hides_are_waited_for(
    until, waits, small_pages, monkeypatch
):
    now = time.time_ns()
    end = now - {"now": 0, "20s": 20, "5m": 300}[until] * SECOND
    spans = [make_span(n, start_ns=end - n * SECOND // 2) for n in range(1, 12)]
    slept = []
    monkeypatch.setattr(time_range.time, "time_ns", lambda: now)
    monkeypatch.setattr(tempo, "time_ns", lambda: now + len(slept) * SECOND)
    monkeypatch.setattr(tempo, "sleep", slept.append)

    def answer(request):
        if "end" in request.query:
            latest = now // SECOND + len(slept) - 30
            request.query["end"] = str(min(int(request.query["end"]), latest))
        return tempo_api(spans)(request)

    with serving(answer, cutoff_ns=tempo._NOT_SEARCHABLE_NS) as (url, _):
        found, reading = query(tempo=url, since="1h", until=until)
    assert (found, reading.damage, len(slept)) == (spans, [], waits)


@pytest.mark.parametrize(
    ("search", "trace", "cause"),
    [
        ({}, {"trace": {}}, "lists trace 0{31}1, but it came back empty"),
        ({}, (404, b"", {}), "came back empty"),
        ({}, {"trace": forms.document(ONE), "status": "PARTIAL"}, "partial"),
        ({"metrics": {"totalJobs": 9, "completedJobs": 8}}, forms.tempo(ONE), "did not finish"),
    ],
)
def test_what_tempo_leaves_out_is_damage(search, trace, cause):
    listed = {"traces": [{"traceID": "1"}], **search}
    _, reading, _ = ask("tempo", lambda r: listed if r.path == "/api/search" else trace)
    assert re.search(cause, reading.damage[0])


def test_tempos_saved_replies(outside_samples):
    search, trace = (
        json.loads((outside_samples / f"formats/tempo/kiali-{name}.json").read_text())
        for name in ("search", "trace-by-id")
    )
    found, reading, requests = ask("tempo", lambda r: search if "search" in r.path else trace)
    assert "/api/v2/traces/02e299711ce47710289dc6640727404f" in [r.path for r in requests]
    assert len(found) == 8 * len(search["traces"])
    assert "did not finish" in reading.damage[0]  # One of its two jobs is done.


@pytest.mark.parametrize(
    ("product", "header"), [("jaeger", "x-tenant"), ("tempo", "X-Scope-OrgID")]
)
def test_headers_and_the_tenant_go_with_every_request(product, header, monkeypatch):
    monkeypatch.setenv(HEADERS_VARIABLE, "Authorization=Bearer%20s3cret==, X-Other=1")
    *_, requests = ask(product, APIS[product](ONE), headers=["X-Other: a:b"], tenant="blue")
    sent = {
        tuple(r.headers[name] for name in ("Authorization", "X-Other", header)) for r in requests
    }
    assert sent == {("Bearer s3cret==", "a:b", "blue")}


@pytest.mark.parametrize("status", [400, 401, 404, 503])
def test_no_error_shows_a_secret_even_if_the_backend_repeats_it(status):
    def repeat(request):
        return status, f"{request.query} {request.headers} pa55word".encode(), {}

    with serving(repeat) as (url, requests), pytest.raises(InputError) as caught:
        secret_url = url.replace("//", "//user:pa55word@") + "/base/?token=t0ken"
        query(jaeger=secret_url, headers=["X-Key: Key k3y-value"])
    assert requests[0].path == "/base/api/v3/services" and requests[0].query == {"token": "t0ken"}
    basic = requests[0].headers["Authorization"].removeprefix("Basic ")
    assert f"HTTP {status}" in str(caught.value)
    assert not any(s in str(caught.value) for s in ("pa55word", "t0ken", "k3y-value", basic))


@pytest.mark.parametrize("header", ["s3cret", "Name: s3cret\r\nOther: 1", "Bad Name: s3cret"])
def test_a_bad_header_is_refused_without_being_shown(header):
    with pytest.raises(ConfigError) as caught:
        ask("jaeger", jaeger_api(ONE), headers=[header])
    assert "s3cret" not in str(caught.value)


def test_a_redirect_is_not_followed():
    with serving(jaeger_api(ONE)) as (other, followed):
        with pytest.raises(InputError, match=f"a redirect to {other}/login, which is not followed"):
            ask("jaeger", lambda r: (302, b"", {"Location": f"{other}/login?state=s3cret"}))
        assert not followed


def test_failures_that_may_pass_are_retried(pauses):
    torn = (200, b'{"result":', {"Content-Length": 999})
    failures = [(503, b"", {}), torn, (429, b"", {"Retry-After": "7"})]
    real = jaeger_api(ONE)
    found, reading, _ = ask(
        "jaeger", lambda r: failures.pop(0) if failures and "traces" in r.path else real(r)
    )
    assert (found, reading.damage, pauses) == (ONE, [], [0.5, 1, 7])


def test_retries_end_and_a_bad_request_gets_none(pauses):
    with pytest.raises(InputError, match="HTTP 500: overloaded, after 3 attempts"):
        ask("tempo", lambda r: (500, b"overloaded", {}), retries=2)
    with pytest.raises(InputError, match=r"HTTP 400: parse error$"):
        ask("tempo", lambda r: (400, b"parse error", {}))
    assert len(pauses) == 2


def test_a_backend_that_does_not_answer_times_out():
    release = threading.Event()
    with serving(lambda request: release.wait(60)) as (url, _):
        with pytest.raises(InputError, match=r"no whole reply in 0\.05 s"):
            query(jaeger=url, timeout=0.05, retries=0)
        release.set()


def test_a_reply_is_limited_after_decompression(monkeypatch):
    monkeypatch.setattr(client, "MAX_REPLY_BYTES", 1000)

    def padded(size):
        return lambda r: (200, gzip.compress(b"{}" + b" " * size), {"Content-Encoding": "gzip"})

    assert ask("jaeger", padded(900))[0] == []
    with pytest.raises(InputError, match="larger than the limit of 1,000 bytes"):
        ask("jaeger", padded(1000))


def test_tls_is_verified_unless_told_otherwise(tmp_path):
    cert, key = make_certificate(tmp_path, "server")
    client_cert, client_key = make_certificate(tmp_path, "client")
    own = {"client_cert": client_cert, "client_key": client_key}
    with serving(jaeger_api(ONE), Tls(cert, key, client_cert).context()) as (url, _):
        with pytest.raises(InputError, match="--ca-cert"):
            query(jaeger=url, **own)
        with pytest.raises(InputError):
            query(jaeger=url, ca_cert=cert)
        assert query(jaeger=url, ca_cert=cert, **own)[0] == ONE
        assert query(jaeger=url, insecure=True, **own)[0] == ONE
        with pytest.raises(ConfigError, match=r"absent\.pem: cannot be used for TLS"):
            query(jaeger=url, ca_cert=tmp_path / "absent.pem")
