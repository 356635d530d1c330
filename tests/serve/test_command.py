import signal
import sqlite3
import ssl
import subprocess
import threading

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from otel_evidence.cli.app import main
from otel_evidence.cli.inputs import Inputs
from otel_evidence.cli.judging import judge
from otel_evidence.live.verdict_span import SPAN_NAME
from otel_evidence.otlp.receiver import Receiver
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.serve.expiry import Retention
from otel_evidence.serve.reader import read_store
from otel_evidence.serve.server import Address, Server, Settings
from otel_evidence.sources.reading import Reading
from otel_evidence.sources.writing import to_json_line
from otel_evidence.validate import Policy
from tests.live.test_validating_exporter import KEY, TRANSFER, pay
from tests.live.traffic import FAULTS, run_of
from tests.serve.running import COMMAND, Endpoint, Serve, check, verdicts_to, wait_until
from tests.sources.certificates import make_certificate


@pytest.fixture
def store(tmp_path):
    return tmp_path / "evidence.db"


@pytest.fixture
def endpoint():
    with Endpoint() as running:
        yield running


def test_a_verdict_goes_out_as_a_span_a_log_record_and_a_count(store, endpoint):
    bad, good = run_of(1, "target_mismatch"), run_of(2)
    headers = {"OTEL_EXPORTER_OTLP_HEADERS": "x-tenant=blue"}
    with Serve(store, "--verdicts", endpoint.url, "--wait", "0.2s", **headers) as serve:
        assert serve.post(bad + good).status_code == 200
        wait_until(lambda: len(endpoint.spans()) == 2)

        # A Collector may well send the verdicts back.
        assert serve.post(endpoint.spans()).status_code == 200
        assert serve.health()["spans"] == 8

        assert check(store)["summary"] == {
            "spans": 8, "actions": 2, "pass": 1, "quarantine": 0, "violation": 1
        }  # fmt: skip
        explained = subprocess.run([*COMMAND, "explain", "a1-0", store], capture_output=True)
        assert b"target_mismatch" in explained.stdout

    assert serve.process.returncode == 0
    assert "violation target_mismatch action=a1-0 operation=transfer" in serve.output.read_text()
    assert "only printed" not in serve.output.read_text()
    assert endpoint.last_rules() == {"a1-0": "target_mismatch", "a2-0": None}
    assert {each["x-tenant"] for each in endpoint.headers} == {"blue"}
    span = endpoint.taken["traces"][0].resource_spans[0].scope_spans[0].spans[0]
    assert span.status.code == Status.STATUS_CODE_ERROR
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == bad[2][:2]
    record = endpoint.taken["logs"][0].resource_logs[0].scope_logs[0].log_records[0]
    assert (record.severity_text, record.span_id) == ("ERROR", span.span_id)
    counter = endpoint.taken["metrics"][-1].resource_metrics[0].scope_metrics[0].metrics[0]
    counts = {
        tuple(label.value.string_value for label in point.attributes): point.as_int
        for point in counter.sum.data_points
    }
    assert counts["quarantine", "missing_decision"] == 0
    assert {k: n for k, n in counts.items() if n} == {
        ("pass",): 1,
        ("violation", "target_mismatch"): 1,
    }
    assert not store.with_name("evidence.db-wal").exists()


def test_verdicts_wait_for_their_endpoint_and_a_signal_that_it_lacks_holds_none_up(store, endpoint):
    endpoint.status.update(traces=503, logs=404)
    with Serve(store, "--verdicts", endpoint.url) as serve:
        serve.post(run_of(1, "target_mismatch"))
        wait_until(lambda: serve.health()["unsent"] == {"output": 0, "traces": 1, "logs": 1})
    endpoint.status.update(traces=200)
    with Serve(store, OTEL_EXPORTER_OTLP_ENDPOINT=endpoint.url) as serve:
        wait_until(lambda: serve.health()["unsent"] == {"output": 0, "traces": 0, "logs": 0})
    assert len(endpoint.spans()) == 1


def test_a_recorder_reaches_it_over_grpc_and_so_do_its_verdicts(store):
    verdicts = []
    with Receiver(verdicts.extend, http_port=None) as receiver:
        flags = "--grpc", "127.0.0.1:0", "--verdicts", receiver.grpc_url
        with Serve(store, *flags, OTEL_EXPORTER_OTLP_PROTOCOL="grpc") as serve:
            exporter = OTLPSpanExporter(serve.urls["grpc"], insecure=True)
            with Recorder("agent", exporter=exporter, key=KEY, tools=[TRANSFER]) as evidence:
                pay(evidence, sent_to="mallory")
            wait_until(lambda: verdicts)
    assert verdicts[0].attributes["evidence.verdict.rule"] == "target_mismatch"


def test_with_tls_and_a_token_it_takes_spans_only_from_who_has_the_token(store, tmp_path):
    cert, key = make_certificate(tmp_path, "serve")
    (token := tmp_path / "token").write_text("s3cret\r\n", encoding="utf-16")
    flags = "--tls-cert", cert, "--tls-key", key, "--token-file", token
    with Serve(store, *flags, verify=ssl.create_default_context(cafile=cert)) as serve:
        assert serve.urls["http"].startswith("https://127.0.0.1:")
        assert serve.post(run_of(1)).status_code == 401
        assert serve.post(run_of(2), authorization="Bearer s3cret").status_code == 200
        assert serve.health()["spans"] == 4
    assert "s3cret" not in serve.output.read_text()


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs kill -9")
def test_kill_9_under_load_loses_nothing_acknowledged_and_ends_as_check_does(store, endpoint):
    runs = [run_of(number, list(FAULTS)[number % len(FAULTS)]) for number in range(600)]
    # Each action is split over two requests, so that a kill falls inside many.
    requests = [
        [span for run in runs[start : start + 5] for span in run[half]]
        for half in (slice(0, 2), slice(2, 4))
        for start in range(0, len(runs), 5)
    ]
    waiting = sorted(enumerate(requests), key=lambda pair: pair[0] % 120 + pair[0] // 120 * 9)
    acknowledged = []

    def send(serve, mine):
        try:
            while mine:
                assert serve.post(mine[0][1]).status_code == 200
                acknowledged.append(mine.pop(0))
        except httpx.TransportError:
            pass

    shares = [waiting[start::4] for start in range(4)]
    flags = "--verdicts", endpoint.url, "--wait", "0.3s"
    for kill_after in (60, 150, None):
        with Serve(store, *flags) as serve:
            senders = [threading.Thread(target=send, args=(serve, share)) for share in shares]
            for sender in senders:
                sender.start()
            if kill_after:
                wait_until(lambda least=kill_after: len(acknowledged) >= least)
                serve.process.kill()
            for sender in senders:
                sender.join()
            if kill_after:
                serve.process.wait()
                assert ids_of(span for _, spans in acknowledged for span in spans) <= stored(store)
                continue
            expected = {each["action_id"]: each["rule"] for each in check(store)["actions"]}
            assert list(map(expected.get, (f"a{n}-0" for n in range(600)))) == list(FAULTS) * 150
            wait_until(lambda: endpoint.last_rules() == expected)  # noqa: B023


def test_a_name_that_the_output_cannot_spell_stops_no_finding(store):
    body = to_json_line(run_of(1, "target_mismatch")).replace(b"transfer", "überweisen".encode())
    with Serve(store, PYTHONIOENCODING="ascii") as serve:
        post_json(serve, body)
        wait_until(lambda: r"operation=\xfcberweisen" in serve.output.read_text())


def post_json(server, body):
    url, headers = f"{server.urls['http']}/v1/traces", {"content-type": "application/json"}
    return httpx.post(url, content=body, headers=headers, trust_env=False, timeout=60)


def health_of(server):
    return httpx.get(f"{server.urls['http']}/healthz", trust_env=False, timeout=60)


def test_what_does_not_fit_in_the_store_or_on_the_disk_is_not_acknowledged(store):
    many = to_json_line(span for number in range(150) for span in run_of(number))
    retention = Retention(max_bytes=256 << 10)
    with Server(Settings(store=store, http=Address("127.0.0.1", 0), retention=retention)) as server:
        server._store._rows("PRAGMA max_page_count = 20")
        assert post_json(server, many).status_code == 503
        assert health_of(server).status_code == 503
        assert stored(store) == set()

        server._store._rows("PRAGMA max_page_count = 100000")
        assert post_json(server, many).status_code == 200
        reply = post_json(server, to_json_line(run_of(999)))
        assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")
        assert health_of(server).json()["status"] == "full"
    assert len(stored(store)) == 600


def test_a_fault_that_has_passed_ends_without_traffic(store, monkeypatch, caplog):
    many = to_json_line(span for number in range(150) for span in run_of(number))
    with Server(Settings(store=store, http=Address("127.0.0.1", 0))) as server:
        server._store._rows("PRAGMA max_page_count = 20")
        assert post_json(server, many).status_code == 503
        assert "database or disk is full" in caplog.text
        server._store._rows("PRAGMA max_page_count = 100000")
        monkeypatch.setattr("otel_evidence.serve.server.FAULT_SECONDS", 0.1)
        wait_until(lambda: health_of(server).status_code == 200)


def with_a_bad_id(span):
    return to_json_line([span]).replace(span.span_id.encode(), b"no id")


@pytest.mark.parametrize(
    ("body", "status"), [(b"{", 400), (with_a_bad_id(run_of(2)[2]), 200)], ids=["whole", "in part"]
)
def test_check_cannot_pass_from_the_moment_that_spans_are_refused(store, body, status, caplog):
    with Server(Settings(store=store, http=Address("127.0.0.1", 0))) as server:
        post_json(server, to_json_line(run_of(1)))
        assert judge(Inputs(files=[store]), Policy()).exit_status == 0
        assert post_json(server, body).status_code == status
        outcome = judge(Inputs(files=[store]), Policy())
        assert health_of(server).json()["refused"] == 1
    assert outcome.exit_status == 3
    assert "refused spans" in outcome.damage[0]
    assert "spans were refused, and are lost: " in caplog.text


def test_a_grpc_sender_on_the_http_port_is_named_in_the_log(store, caplog):
    with Server(Settings(store=store, http=Address("127.0.0.1", 0))) as server:
        exporter = OTLPSpanExporter(server.urls["http"], insecure=True, timeout=0.2)
        wait_until(lambda: exporter.export([]) and "speaks gRPC" in caplog.text)
        exporter.shutdown()


def test_verdicts_can_be_sent_to_the_address_of_traces(store, endpoint):
    url = f"{endpoint.url}/v1/traces"
    with Server(
        Settings(store=store, http=Address("127.0.0.1", 0), verdicts=verdicts_to(url))
    ) as server:
        post_json(server, to_json_line(run_of(1, "target_mismatch")))
        wait_until(lambda: endpoint.spans() and endpoint.taken["logs"])


def test_odd_text_in_a_span_stops_no_verdict_and_steers_no_terminal(store, endpoint, capsys):
    settings = Settings(
        store=store, http=Address("127.0.0.1", 0), verdicts=verdicts_to(endpoint.url)
    )
    with Server(settings) as server:
        for number, text in enumerate([rb"\ud800", rb"\u001b[2J", b"x" * 100_000]):
            body = to_json_line(run_of(number, "target_mismatch")).replace(b"transfer", text)
            assert post_json(server, body).status_code in ((200,) if number else (200, 400))
        wait_until(lambda: {"a1-0", "a2-0"} <= endpoint.last_rules().keys())
    assert max(len(str(span.attributes)) for span in endpoint.spans()) < 2000
    assert "\x1b" not in capsys.readouterr().out


def ids_of(spans):
    return {span.attributes["evidence.event.id"] for span in spans}


def stored(store):
    return ids_of(span for span in read_store(store, Reading()) if span.name != SPAN_NAME)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--http", "http://localhost:1"], "--http: 'http://localhost:1' is not an address"),
        (["--grpc", "70000"], "--grpc: '70000' is not an address"),
        (["--wait", "soon"], "--wait: 'soon' is not a time"),
        (["--wait", "2h"], "retain: must be at least as long as wait"),
        (["--max-bytes", "lots"], "--max-bytes: 'lots' is not a size"),
        (["--store-max-bytes", "1kB"], "--store-max-bytes: must be at least"),
        (["--tls-cert", "cert.pem"], "both --tls-cert and --tls-key"),
        (["--token-file", "empty"], "empty: must hold a token"),
        (["--policy", "absent.toml"], "absent.toml"),
        (["--verdicts", "collector:4318"], "--verdicts: must be a URL"),
        (["--store", "absent/e.db"], "e.db: cannot be used as a store"),
        (["--store", "notes.txt"], "notes.txt: cannot be used as a store"),
        (["--store", "other.db"], "other.db: a SQLite database, but not a store"),
    ],
)
def test_a_setting_that_cannot_be_used_is_named(flags, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT", raising=False)
    (tmp_path / "empty").touch()
    (tmp_path / "notes.txt").write_text("These are notes. " * 99)
    other = sqlite3.connect("other.db")
    other.execute("CREATE TABLE accounts (name)")
    other.close()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SystemExit) as stop:
        main(["serve", "--store", "e.db", "--http", "127.0.0.1:0", *flags])
    assert stop.value.code == 2
    assert cause in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in before}
