"""The probe finds faults that stock processors really cause."""

import re

import pytest

from otel_evidence.contract import names

pytestmark = pytest.mark.service


@pytest.fixture
def probe_through(cli, new_collector, monkeypatch, tmp_path):
    def probe(processors, *options, **file):
        stored = tmp_path / "stored.jsonl"
        pipeline = {"receivers": ["otlp"], "processors": list(processors), "exporters": ["file"]}
        # A file that rotates has no buffer, so it has each request before that is answered.
        exporters = {"file": {"path": stored, "rotation": {"max_megabytes": 1000}} | file}
        parts = {"processors": processors, "exporters": exporters}
        collector = new_collector(parts | {"service": {"pipelines": {"traces": pipeline}}}).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.http_url)
        return cli("probe", stored, "--wait", 0, "--format", "json", *options)

    return probe


def transform(statement):
    return {"transform": {"trace_statements": [statement]}}


@pytest.mark.parametrize("kept", [10, 90])
def test_it_catches_a_sampler(probe_through, kept):
    ran = probe_through({"probabilistic_sampler": {"sampling_percentage": kept}})

    lost = sum(loss["lost"] for loss in ran.json["losses"])
    assert ran.status == 1
    assert 0 < lost < ran.json["spans"]
    assert (ran.json["at_risk"], ran.json["edits"]) == (["*"], [])
    assert ran.json["blind"]


def test_it_catches_a_deleted_field(probe_through):
    ran = probe_through(transform(f'delete_key(span.attributes, "{names.CHANGES}")'))

    assert (ran.status, ran.json["losses"]) == (1, [])
    assert [(edit["field"], edit["fate"]) for edit in ran.json["edits"]] == [
        (names.CHANGES, "lost")
    ]
    assert ran.json["blind"] == [
        {"rule": "change_mismatch", "missed": 10, "passed": 5, "canaries": 10}
    ]


def test_it_catches_a_length_cap(probe_through):
    ran = probe_through(transform("truncate_all(span.attributes, 1024)"))

    assert (ran.status, ran.json["losses"]) == (1, [])
    assert {(edit["fate"], edit["cut_to"]) for edit in ran.json["edits"]} == {("cut", 1024)}
    assert names.TARGETS in [edit["field"] for edit in ran.json["edits"]]


@pytest.mark.parametrize(
    "retention",
    [
        {"strip_fields": ["target.label", "effect.ref"], "max_attribute_bytes": "1KiB"},
        {"strip_fields": ["delegation.depth", "scopes"]},
        {"strip_personal": True},
    ],
    ids=["harmless", "fields", "personal"],
)
def test_it_names_the_rules_that_the_collector_asks_to_give_up(
    probe_through, new_collector, retention
):
    pipeline = {"receivers": ["otlp"], "processors": ["evidence"], "exporters": ["nop"]}
    parts = {"processors": {"evidence": {"retention": retention}}, "exporters": {"nop": {}}}
    refusal = new_collector(parts | {"service": {"pipelines": {"traces": pipeline}}}).validate()
    rules = re.findall(r"give_up_rules: \[(.*?)\]", refusal)[0].split(", ") if refusal else []

    ran = probe_through({"evidence": {"retention": retention | {"give_up_rules": rules}}})

    assert sorted(ran.json["at_risk"]) == rules
    assert {blind["rule"] for blind in ran.json["blind"]} <= set(rules)
    assert ran.status == bool(rules)


@pytest.mark.parametrize("file", [{}, {"format": "proto", "compression": "zstd"}], ids=str)
def test_it_finds_content_wherever_a_pipeline_leaves_it(probe_through, file):
    ran = probe_through(
        transform('delete_matching_keys(span.attributes, "messages|arguments$|result|value|list")'),
        "--no-content",
        **file,
    )

    stored = set(ran.json["content"]["stored"])
    assert ran.status == 1
    assert {"span's resource", "span's scope", "tool span: link", "model span: name"} <= stored
    assert {"tool span: status message", "tool span: exception", "model span: event"} <= stored
    assert "tool span: gen_ai.tool.call.result" not in stored


@pytest.mark.parametrize("strips_logs", [True, False])
def test_it_proves_that_neither_spans_nor_logs_keep_content(
    cli, new_collector, monkeypatch, tmp_path, strips_logs
):
    (stored := tmp_path / "stored").mkdir()
    processors = {"traces": ["evidence"], "logs": ["evidence"] * strips_logs}
    configuration = {
        "processors": {"evidence": {"judge": False}},
        "exporters": {
            f"file/{signal}": {"path": stored / f"{signal}.jsonl", "flush_interval": "100ms"}
            for signal in processors
        },
        "service": {
            "pipelines": {
                signal: {"receivers": ["otlp"], "processors": each, "exporters": [f"file/{signal}"]}
                for signal, each in processors.items()
            }
        },
    }
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", new_collector(configuration).start().http_url)

    ran = cli("probe", stored, "--no-content", "--format", "json")

    content = ran.json["content"]
    assert (ran.json["damage"], content["absent"]) == ([], [])
    assert (ran.status, len(content["stored"])) == ((0, 0) if strips_logs else (1, 4))


def test_it_proves_a_store_of_the_shipped_classes(cli, shipped, backend, jaeger, monkeypatch):
    stores = ("ORDINARY", "ROUTINE", "PRIVILEGED", "VIOLATION")
    urls = {f"{store}_{tenant}_URL": backend.http_url for store in stores for tenant in "AB"}
    collector = shipped("classes.yaml", **urls | {"PRIVILEGED_A_URL": jaeger.otlp_http_url})
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.http_url)
    probe = ("probe", "--jaeger", jaeger.query_url, "--no-content", "--format", "json", "--class")

    sound, too_long = cli(*probe, "privileged"), cli(*probe, "violation")

    assert (sound.status, sound.json["edits"]) == (0, []), sound.out
    assert sound.json["content"]["absent"] == ["model span"]
    assert (too_long.status, too_long.json["losses"]) == (1, [])
    assert too_long.json["misplaced"]
    assert collector.own_total("otelcol_evidence_stored_bytes", 'class="privileged"')


def test_it_finds_content_in_what_jaeger_gives_back(cli, jaeger, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", jaeger.otlp_http_url)

    ran = cli("probe", "--jaeger", jaeger.query_url, "--no-content", "--format", "json")

    assert ran.status == 1
    assert {"span's resource", "tool span: status message"} <= set(ran.json["content"]["stored"])
