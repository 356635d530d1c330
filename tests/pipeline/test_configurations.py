"""The files of collector-config/, on the real Collector and the real Jaeger."""

import contextlib
import json
import os
import re
import subprocess

import httpx
import pytest
import yaml

from otel_evidence.contract import names
from otel_evidence.contract.span import SpanEvent
from otel_evidence.sources.files import read_file
from otel_evidence.sources.reading import Reading
from tests.pipeline.shipped import FOLDER, assert_no_default_address, last_verdicts
from tests.pipeline.traffic import CONTENT, checked, ordinary_spans, real_actions
from tests.serve.running import COMMAND, Endpoint, Serve
from tests.services.jaeger import jaeger_binary
from tests.services.tools import ROOT, free_port, is_listening, wait_for
from tests.sources.fake_backends import query

pytestmark = pytest.mark.service

COLLECTORS = [
    path
    for path in sorted([*FOLDER.glob("*.yaml"), *FOLDER.glob("kafka/*")])
    if path.stem != "alerts"
]


def stored_in(query_url, services=None):
    return query(jaeger=query_url, since="1h", until="now", services=services)[0]


def verdicts_stored_in(query_url):
    return last_verdicts(stored_in(query_url, services=["otel-evidence"]))


def verdicts_of(report):
    return {
        action["action_id"]: (action["verdict"], action["rule"]) for action in report["actions"]
    }


@contextlib.contextmanager
def shipped_jaeger(folder, lifetime):
    """Gives the addresses to store at and to query."""
    folder.mkdir()
    ports = {
        name: free_port() for name in ("LISTEN_HTTP", "LISTEN_QUERY_HTTP", "LISTEN_QUERY_GRPC")
    }
    environment = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    urls = [f"http://{environment[name]}" for name in ("LISTEN_HTTP", "LISTEN_QUERY_HTTP")]
    environment |= {"SPAN_LIFETIME": lifetime, "STORAGE_DIRECTORY": str(folder)}
    # Jaeger traces its own queries, and serves its own metrics, at default addresses.
    environment |= {"OTEL_TRACES_SAMPLER": "always_off", "OTEL_EXPORTER_OTLP_ENDPOINT": urls[0]}
    file = FOLDER / "backends/jaeger.yaml"
    assert_no_default_address(file.read_text(), environment)
    command = [jaeger_binary(), "--config", file, "--set=service.telemetry.metrics.level=none"]
    with subprocess.Popen(command, env=os.environ | environment) as process:
        try:
            wait_for(lambda: process.poll() or all(map(is_listening, ports.values())), "Jaeger")
            assert process.poll() is None
            yield urls
        finally:
            process.kill()


@pytest.mark.parametrize("path", COLLECTORS, ids=lambda path: path.stem)
def test_the_collector_accepts_a_configuration_with_its_defaults(collector_binary, path):
    command = [collector_binary, "validate", "--config", path]

    done = subprocess.run(command, env={"VALIDATOR_NAME": "a"}, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (0, "")


def test_the_demo_is_judged_on_its_way_to_jaeger(shipped, jaeger, cli, monkeypatch, tmp_path):
    # The demo's processes export at their own pace, so no wait ends until all of them have.
    collector = shipped("jaeger.yaml", JAEGER_URL=jaeger.otlp_http_url, EVIDENCE_WAIT="1h")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.http_url)

    assert cli("probe", "--jaeger", jaeger.query_url).status == 0
    demo = [*COMMAND, "demo", "--otlp", "--out", "demo.jsonl"]
    subprocess.run(demo, check=True, capture_output=True)
    counted = r'^evidence_verdicts_total\{.*result="violation".*rule="target_mismatch".*\} 1$'
    wait_for(lambda: re.search(counted, collector.verdict_metrics(), re.M), "the counter")
    collector.restart(EVIDENCE_WAIT="1s")

    recorded = list(read_file(tmp_path / "demo.jsonl", Reading()))
    expected = checked(recorded)
    assert [rule for _, rule in expected.values()] == [
        *(None, "arguments_mismatch", "target_mismatch", "duplicate_effect"),
        *("missing_decision", "missing_decision"),
    ]
    # The probe's canaries went first, and have no verdict.
    wait_for(lambda: verdicts_stored_in(jaeger.query_url) == expected, "the verdicts")
    stored = stored_in(jaeger.query_url)
    (bare,) = (span for span in recorded if span.name == "execute_tool back_up")
    (verdict,) = (span for span in stored if span.parent_span_id == bare.span_id)
    assert verdict.attributes[names.VERDICT_RULE] == "missing_decision"
    assert (
        verdicts_of(cli("check", "--jaeger", jaeger.query_url, "--format", "json").json) == expected
    )
    _assert_the_documented_searches_find_something(jaeger.query_url, stored)


def _assert_the_documented_searches_find_something(query_url, stored):
    page = (ROOT / "docs/pipelines.md").read_text()
    searches = re.findall(r"^\| [^|]+ \| `([\w-]+)` \| `(\S+)=(\S+)` \|", page, re.M)
    assert len(searches) >= 4
    for service, name, value in searches:
        if value.isupper():
            value = next(
                s.attributes[name] for s in stored if s.service == service and name in s.attributes
            )
        parameters = {"service": service, "tags": json.dumps({name: value})}
        assert httpx.get(f"{query_url}/api/traces", params=parameters).json()["data"], name


def test_tempo_gets_the_spans_and_their_verdicts(shipped, backend):
    """An OTLP endpoint stands in for Tempo."""
    spans = real_actions()

    shipped("tempo.yaml", TEMPO_URL=backend.http_url).send(spans)

    wait_for(lambda: last_verdicts(backend.spans) == checked(spans), "the verdicts")
    assert checked(backend.spans) == checked(spans)


def test_tempo_is_told_the_tenant(shipped):
    with Endpoint() as tempo:
        tempo.status["traces"] = 202

        shipped("tempo.yaml", TEMPO_URL=tempo.url, TEMPO_TENANT="agents").send(ordinary_spans(1))

        assert wait_for(lambda: tempo.headers, "a request")[0]["X-Scope-OrgID"] == "agents"


def test_tail_sampling_keeps_all_evidence_even_in_a_trace_that_it_dropped(
    shipped, jaeger, cli, monkeypatch
):
    collector = shipped("tail-sampling.yaml", JAEGER_URL=jaeger.otlp_http_url, SAMPLING_WAIT="1s")
    spans = real_actions()
    traces = {span.trace_id for span in spans}
    ordinary = [
        span._replace(trace_id=trace_id)
        for span, trace_id in zip(ordinary_spans(len(traces)), traces, strict=True)
    ]

    collector.send(ordinary)
    decided = "otelcol_processor_tail_sampling_global_count_traces_sampled"
    wait_for(lambda: collector.own_total(decided) == len(traces), "the sampler")
    collector.send(spans)

    wait_for(lambda: verdicts_stored_in(jaeger.query_url) == checked(spans), "the verdicts")
    stored = stored_in(jaeger.query_url)
    assert checked(stored) == checked(spans)
    assert 0 < sum(span.service == "shop" for span in stored) < len(ordinary) / 4
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.http_url)
    assert cli("probe", "--jaeger", jaeger.query_url).status == 0


def test_evidence_outlives_ordinary_spans_and_is_judged_alike_after_retention(
    shipped, cli, tmp_path
):
    with (
        shipped_jaeger(tmp_path / "long", "9600h") as (long_store, long_query),
        shipped_jaeger(tmp_path / "short", "10s") as (short_store, short_query),
    ):
        stores = {"EVIDENCE_STORE_URL": long_store, "ORDINARY_STORE_URL": short_store}
        collector = shipped("two-lifetimes.yaml", **stores)
        spans = real_actions()

        collector.send(spans + ordinary_spans(5))

        short_lived = wait_for(lambda: stored_in(short_query), "the ordinary spans")
        wait_for(lambda: verdicts_stored_in(long_query) == checked(spans), "the verdicts")
        wait_for(lambda: not stored_in(short_query), "the ordinary spans to expire")
        stored = stored_in(long_query)
        report = cli("check", "--jaeger", long_query, "--format", "json").json
    assert {span.service for span in short_lived} == {"shop"}
    assert "shop" not in {span.service for span in stored}
    assert verdicts_of(report) == checked(spans)
    stripped = {CONTENT, names.TARGET_LABEL, names.EFFECT_REF}
    assert stripped <= {name for span in spans for name in span.attributes}
    assert not stripped & {name for span in stored for name in span.attributes}


def test_no_span_is_too_long_for_badger_and_none_that_was_cut_passes(shipped, tmp_path):
    long = "x" * 70_000
    shapes = [
        {"attributes": {"db.query.text": long}},
        {"attributes": {"rows": ("x" * 100,) * 700}},
        {"attributes": {long: 1}},
        {"name": long},
        {"service": long},
        {"events": (SpanEvent("exception", {"exception.stacktrace": long}),)},
    ]
    oversized = [ordinary_spans(1)[0]._replace(**shape) for shape in shapes]
    spans = real_actions()
    whole = checked(spans)
    cut = next(
        span
        for span in spans
        if span.attributes.get(names.STAGE) == "effect"
        and whole.get(span.attributes.get(names.ACTION_ID)) == ("pass", None)
    )
    cut.attributes[names.EFFECT_REF] = long
    with shipped_jaeger(tmp_path / "badger", "1h") as (store, query_url):
        collector = shipped("jaeger.yaml", JAEGER_URL=store)

        collector.send(oversized + spans)

        wait_for(lambda: verdicts_stored_in(query_url) == whole, "the verdicts")
        wait_for(lambda: not collector.own_total("otelcol_exporter_queue_size"), "an empty queue")
        stored = stored_in(query_url, services={span.service for span in spans})
    assert "Exporting failed" not in collector.log
    quarantined = {cut.attributes[names.ACTION_ID]: ("quarantine", "malformed_evidence")}
    assert checked(stored) == whole | quarantined


@pytest.mark.parametrize("path", COLLECTORS, ids=lambda path: path.stem)
def test_what_is_acknowledged_is_synced_and_tried_until_it_is_taken(path):
    settings = yaml.safe_load(path.read_text())

    assert settings["extensions"]["file_storage"]["fsync"]
    for name, exporter in settings["exporters"].items():
        if name.startswith(("otlp", "kafka")):
            assert exporter["sending_queue"]["storage"] == "file_storage"
            assert exporter["retry_on_failure"]["max_elapsed_time"] == 0


def test_tempos_overrides_name_the_tenants_that_the_collector_sends_to():
    files = [(FOLDER / name).read_text() for name in ("two-lifetimes.yaml", "classes.yaml")]
    exporters = [each for text in files for each in yaml.safe_load(text)["exporters"].values()]
    overrides = yaml.safe_load((FOLDER / "backends/tempo-overrides.yaml").read_text())["overrides"]

    assert overrides.pop("single-tenant") == overrides["evidence"]
    assert {
        e["headers"]["X-Scope-OrgID"] for e in exporters if e and "headers" in e
    } == overrides.keys()


def test_serve_judges_beside_stock_components(shipped, jaeger, cli, monkeypatch, tmp_path):
    port = free_port()
    addresses = {"JAEGER_URL": jaeger.otlp_http_url, "SERVE_URL": f"http://127.0.0.1:{port}"}
    collector = shipped("serve.yaml", **addresses)
    store, spans = tmp_path / "evidence.db", real_actions()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.http_url)

    with Serve(store, "--http", port, "--verdicts", collector.http_url, "--wait", "1s"):
        assert cli("probe", "--jaeger", jaeger.query_url).status == 0
        collector.send(spans + ordinary_spans(5))

        wait_for(lambda: verdicts_stored_in(jaeger.query_url) == checked(spans), "verdicts")
    counted = r'^evidence_verdicts_total\{.*result="violation".*rule="target_mismatch".*\} 5$'
    wait_for(lambda: re.search(counted, collector.verdict_metrics(), re.M), "the counter")
    assert verdicts_of(cli("check", store, "--format", "json").json) == checked(spans)
    components = yaml.safe_load((FOLDER / "serve.yaml").read_text())
    assert "connectors" not in components
    assert not [name for name in components["processors"] if name.startswith("evidence")]
