import io
import json
import re
import sys
from pathlib import Path

import pytest

from otel_evidence.contract.errors import EvidenceError, InputError
from otel_evidence.contract.span import SpanEvent
from otel_evidence.otlp import json_records, json_text
from otel_evidence.sources.files import Format, read_file, read_paths
from otel_evidence.sources.reading import Reading
from otel_evidence.sources.writing import write_json_lines
from tests.sources import forms
from tests.sources.samples import EVERY_TYPE, make_span, read_bytes

PLAIN = [
    make_span(1, text="é😀", count=3, flag=False)._replace(events=(SpanEvent("seen", {"n": 1}),)),
    make_span(2, "bank", ratio=0.5)._replace(parent_span_id="00000000000000ab"),
]


@pytest.mark.parametrize("form", forms.FORMS)
def test_every_form_gives_the_same_spans(form):
    spans, reading = read_bytes(forms.FORMS[form](PLAIN))
    assert (spans, reading.damage, reading.warnings) == (PLAIN, [], [])


@pytest.mark.parametrize("form", forms.OTLP_FORMS)
def test_otlp_keeps_every_type_of_value(form):
    [span], _ = read_bytes(forms.OTLP_FORMS[form]([EVERY_TYPE]))
    assert repr(span) == repr(EVERY_TYPE)  # Equality would take False for 0.


@pytest.mark.parametrize("form", [form for form in forms.FORMS if form != "jaeger download"])
@pytest.mark.parametrize("chunk", [32, 57, 200])
def test_a_document_too_large_to_parse_at_once_gives_the_same_spans(form, chunk, monkeypatch):
    monkeypatch.setattr(json_text, "CHUNK", chunk)
    monkeypatch.setattr(json_records, "PARSE_AT_ONCE", chunk)
    spans, reading = read_bytes(forms.FORMS[form](PLAIN))
    assert (spans, reading.damage) == (PLAIN, [])


@pytest.mark.parametrize("size", range(95, 135))
def test_protobuf_is_not_taken_for_json_whatever_its_length(size):
    # A resource of 123 bytes makes the message open with a newline and "{".
    span = make_span(service="")._replace(name="n" * (size - 55))
    assert read_bytes(forms.message([span]))[0] == [span]


@pytest.mark.parametrize("encoding", ["json", "proto"])
@pytest.mark.parametrize("compression", ["plain", "zstd", "native-zstd"])
def test_what_the_real_file_exporter_wrote(encoding, compression):
    path = Path(__file__).with_name("file_exporter") / f"{encoding}-{compression}"
    spans, reading = read_bytes(path.read_bytes())
    assert (spans, reading.damage) == ([EVERY_TYPE, make_span(2, "bank")], [])


def sample_counts(folder):
    rows = re.findall(
        r"^\| `(.+?)` \|.*\| \d+ \| (\d+) \|", (folder / "SOURCE.md").read_text(), re.M
    )
    return {name: int(count) for name, count in rows} | {"generated/python-console-exporter.txt": 3}


@pytest.mark.parametrize("at_once", [json_records.PARSE_AT_ONCE, 1000])
def test_each_public_sample_gives_its_span_count(outside_samples, at_once, monkeypatch):
    monkeypatch.setattr(json_text, "CHUNK", min(at_once, json_text.CHUNK))
    monkeypatch.setattr(json_records, "PARSE_AT_ONCE", at_once)
    folder = outside_samples / "formats"
    refused = {
        "jaeger-api-v3/FindTraceSummaries.json": "a Jaeger search summary",
        "tempo/kiali-search.json": "a Tempo search result",
        "other/any-agent-openai.json": "a private layout",
    }
    counts = sample_counts(folder)
    assert len(counts) == 20
    for name, count in counts.items():
        reading = Reading()
        if name in refused:
            with pytest.raises(InputError, match=refused[name]):
                list(read_file(folder / name, reading))
        else:
            assert (len(list(read_file(folder / name, reading))), reading.damage) == (count, []), (
                name
            )


def test_jaegers_own_conversion_reads_like_its_input(outside_samples):
    def read(name):
        spans = read_file(outside_samples / "formats" / name, Reading())
        return [
            (*span[:4], span.service, span.start_ns, span.attributes["peer.service"])
            for span in spans
        ]

    converted = read("jaeger-ui-json/jaeger-otlp2jaeger-out.json")
    assert converted == read("otlp-json/jaeger-otlp2jaeger-in.json")


def test_a_link_in_a_jaeger_download_is_no_parent():
    download = forms.jaeger_download(PLAIN[1:])
    download["data"][0]["spans"][0]["references"][0]["refType"] = "FOLLOWS_FROM"
    assert read_bytes(forms.dump(download))[0][0].parent_span_id == ""


def test_metrics_and_logs_in_the_same_file_are_passed_over():
    data = b'{"resourceMetrics":[{}]}\n' + forms.lines(PLAIN) + b'{"resourceLogs":[{}]}\n'
    spans, reading = read_bytes(data)
    assert (spans, reading.damage) == (PLAIN, [])


def test_a_programs_own_output_between_console_spans_is_only_a_warning():
    one, other = forms.console(PLAIN)
    text = (
        f"Starting\n[INFO] ready\n{one}\n[1, 2] items\n{{'paid': True}}\n  indented\n{other}\nBye\n"
    )
    spans, reading = read_bytes(text.encode())
    assert (spans, reading.damage) == (PLAIN, [])
    assert "skipped other output" in reading.warnings[0]


def test_a_dialect_reads_records_of_another_format():
    def dialect(record):
        return [make_span(record["number"])] if "number" in record else None

    spans, _ = read_bytes(
        b'{"number": 7, "error": "its own", "status": 1}\n' + forms.lines(PLAIN), dialects=[dialect]
    )
    assert spans == [make_span(7), *PLAIN]


def test_a_format_takes_the_files_that_it_matches(tmp_path):
    (tmp_path / "a").write_bytes(b"STORE")
    write_json_lines(PLAIN, tmp_path / "b")
    store = Format(lambda head: head == b"STORE", lambda path, reading: [make_span(7)])
    assert list(read_paths([tmp_path], Reading(), [store])) == [make_span(7), *PLAIN]


def test_files_folders_and_standard_input_are_read_together(tmp_path, monkeypatch):
    (tmp_path / "rotated").mkdir()
    write_json_lines(PLAIN[:1], tmp_path / "rotated" / "traces-2026-01-01T00-00-00.000.json")
    (tmp_path / "rotated" / "loop").symlink_to(tmp_path)
    (tmp_path / "policy.toml").write_text("clock_skew_seconds = 1")
    (tmp_path / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(forms.message(PLAIN[1:]))))
    reading = Reading()
    assert list(read_paths([tmp_path, "-"], reading)) == PLAIN
    assert not reading.damage and "policy.toml: skipped" in reading.warnings[0]


def test_progress_reaches_the_files_size(tmp_path):
    write_json_lines(PLAIN, path := tmp_path / "spans")
    steps = []
    list(read_file(path, Reading(on_progress=lambda *step: steps.append(step))))
    assert steps[-1] == (str(path), path.stat().st_size, path.stat().st_size)


def test_what_is_written_follows_the_otlp_json_rules():
    [span] = json.loads(forms.lines([EVERY_TYPE]))["resourceSpans"][0]["scopeSpans"][0]["spans"]
    assert span["traceId"] == EVERY_TYPE.trace_id
    assert span["startTimeUnixNano"] == str(EVERY_TYPE.start_ns)
    assert {"key": "large", "value": {"intValue": "9007199254740993"}} in span["attributes"]


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(EvidenceError, match="absent/out: cannot be written"):
        write_json_lines(PLAIN, tmp_path / "absent" / "out")
