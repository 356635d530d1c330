import gzip
import itertools
import tracemalloc

import pytest
import zstandard

from otel_evidence.contract.errors import InputError
from otel_evidence.otlp import json_records, json_text, limits
from otel_evidence.otlp.limits import MIB
from otel_evidence.otlp.streams import Stream
from otel_evidence.sources.files import read_file, read_paths, read_stream
from otel_evidence.sources.reading import Reading
from tests.sources import forms
from tests.sources.samples import make_span, read_bytes

SPANS = FIRST, SECOND, THIRD = [make_span(number, text="x") for number in (1, 2, 3)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\r\n \n", "is empty"),
        (gzip.compress(b""), "is empty"),
        (b"trace_id,span_id\n1,2\n", "line 1: not JSON"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "no known trace format"),
        (b'{"unknown":[]}', "no known trace format"),
        (b'{\n "batches": [],\n}\n', "not valid JSON on line [23]"),
        (b"\x0a\x02\x78\x01", "perhaps not OTLP traces"),
        (b"[1, 2]", "not an object"),
        (b'{"resourceSpans": {"a": 1}}', "wrong type"),
        (b'{"resourceSpans": [{"spans": [{}]}]}', "no scopeSpans"),
        (b'{"data": null, "errors": [{"code": 404}]}', "reports an error"),
        (forms.lines(SPANS)[:100], "line 1: the JSON is cut short"),
        (forms.dump(forms.document(SPANS), indent=2)[:-40], "cut short"),
        (forms.message(SPANS)[:-1], "cut short"),
        (gzip.compress(forms.lines(SPANS))[:20], "gzip data is cut short"),
        (zstandard.compress(forms.lines(SPANS))[:20], "zstd data is cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_named_with_its_cause(data, cause, tmp_path):
    (path := tmp_path / "spans.json").write_bytes(data)
    with pytest.raises(InputError, match=rf"spans\.json: .*{cause}"):
        list(read_file(path, Reading()))


def test_a_missing_file_and_an_empty_folder_are_named(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        list(read_paths([tmp_path / "absent"], Reading()))
    with pytest.raises(InputError, match="no trace file in this folder"):
        list(read_paths([tmp_path], Reading()))


def test_an_unreadable_file_in_a_folder_is_damage(tmp_path):
    (tmp_path / "a.json").write_bytes(forms.lines(SPANS))
    (tmp_path / "b.json").touch()
    reading = Reading()
    assert list(read_paths([tmp_path], reading)) == SPANS
    assert reading.damage == [f"{tmp_path / 'b.json'}: the file is empty"]


LINE = forms.lines([SECOND])
BAD_LINES = {
    "torn": (LINE[:150] + b"\n", "cut short"),
    "torn where a value could follow": (b'{"resourceSpans":[\n', "cut short"),
    "headless": (LINE[-6:], "not JSON"),
    "zeroed by a crash": (bytes(300) + b"\n", "not JSON"),
    "not UTF-8": (LINE.replace(b'"x"', b'"\xe9"'), "not UTF-8"),
    "of another shape": (b'{"level": "info"}\n', "no known trace format"),
    "with a bad id": (LINE.replace(b"0002", b"000z"), "id is neither hex nor base64"),
    "with a bad time": (LINE.replace(b'"1760', b'"-1760'), "time is out of range"),
    "with a false type": (LINE.replace(b'"x"', b"[]"), "not of the type"),
    "with a huge number": (LINE.replace(b'"x"', b"9" * 5000), "too many digits"),
    "nested without end": (b'{"a":' + b"[" * 100_000 + b"\n", "nested deeper"),
}


@pytest.mark.parametrize("name", BAD_LINES)
def test_a_bad_line_is_named_and_the_rest_is_read(name):
    line, cause = BAD_LINES[name]
    spans, reading = read_bytes(forms.lines([FIRST]) + line + forms.lines([THIRD]))
    assert spans == [FIRST, THIRD]
    [damage] = reading.damage
    assert damage.startswith("FILE: line 2: ") and cause in damage


def test_one_bad_span_does_not_lose_its_batch():
    spans, reading = read_bytes(forms.dump(forms.document(SPANS)).replace(b"0002", b"000z"))
    assert spans == [FIRST, THIRD] and "id is neither" in reading.damage[0]
    short_id = forms.message([FIRST, SECOND._replace(span_id="02"), THIRD])
    spans, reading = read_bytes(short_id)
    assert spans == [FIRST, THIRD] and "wrong length" in reading.damage[0]


def test_a_torn_console_span_is_damage_and_not_other_output():
    first, second, third = forms.console(SPANS)
    for torn in (second[:200], second[200:], second[:5], "text" + second):
        spans, reading = read_bytes(f"{first}\n{torn}\n{third}\n".encode())
        assert spans == [FIRST, THIRD] and reading.damage


def test_a_length_prefixed_zstd_file_that_lacks_its_last_byte():
    data = forms.FORMS["framed zstd protobuf"]([FIRST, SECOND])
    spans, reading = read_bytes(data[:-1])
    second_starts = 4 + int.from_bytes(data[:4])
    assert spans == [FIRST]
    assert reading.damage == [f"FILE: the record at byte {second_starts}: cut short (truncated)"]


@pytest.mark.parametrize("bad", [b"\x0a\xff", zstandard.compress(b"x" * 50)[:-2], b""])
def test_a_bad_frame_is_named_and_the_rest_is_read(bad):
    data = forms.framed([forms.message([FIRST]), bad, forms.message([THIRD])])
    spans, reading = read_bytes(data)
    assert spans == [FIRST, THIRD] and "the record at byte" in reading.damage[0]


def test_a_gzip_file_with_a_wrong_checksum_is_damage():
    data = bytearray(gzip.compress(forms.lines(SPANS[:2])) + gzip.compress(forms.lines([THIRD])))
    data[-6] ^= 1
    spans, reading = read_bytes(bytes(data))
    assert spans == SPANS[:2] and reading.damage == ["FILE: the gzip data is corrupt"]


def test_utf16_cut_inside_a_character_keeps_the_lines_before():
    spans, reading = read_bytes(forms.FORMS["powershell"](SPANS)[:-21])
    assert spans == SPANS[:2] and "line 3" in reading.damage[0]


@pytest.mark.parametrize("at_once", [json_records.PARSE_AT_ONCE, 64])
def test_a_saved_reply_that_admits_a_loss_is_damage(at_once, monkeypatch):
    monkeypatch.setattr(json_text, "CHUNK", at_once)
    monkeypatch.setattr(json_records, "PARSE_AT_ONCE", at_once)
    spans, reading = read_bytes(forms.dump({"trace": forms.document(SPANS), "status": "PARTIAL"}))
    assert spans == SPANS and "partial" in reading.damage[0]


@pytest.mark.parametrize("form", ["one document", "array", "protobuf", "jaeger download"])
def test_no_cut_of_a_single_document_goes_unnoticed(form, monkeypatch):
    monkeypatch.setattr(json_text, "CHUNK", 200)
    monkeypatch.setattr(json_records, "PARSE_AT_ONCE", 200)
    data = forms.FORMS[form](SPANS[:2])
    for length in range(len(data)):
        try:
            _, reading = read_bytes(data[:length])
        except InputError:
            continue
        assert reading.damage, length


def test_a_jaeger_download_that_lists_errors_is_damage():
    download = forms.jaeger_download(SPANS) | {"errors": [{"msg": "trace not found"}]}
    spans, reading = read_bytes(forms.dump(download))
    assert spans == SPANS and "reports an error" in reading.damage[0]


@pytest.mark.parametrize("form", ["download", "v3"])
@pytest.mark.parametrize(
    ("warning", "is_cut"),
    [
        ("trace has more than 3 spans, showing first 3 spans only", True),
        ("clock skew adjustment disabled", False),
    ],
)
def test_a_trace_that_jaeger_cut_is_damage(form, warning, is_cut):
    saved = forms.jaeger_download(SPANS)
    saved["data"][0]["spans"][0]["warnings"] = [warning]
    if form == "v3":
        marked = make_span(1, **{"@jaeger@warnings": [warning]})
        saved = {"result": forms.document([marked, SECOND, THIRD])}
    spans, reading = read_bytes(forms.dump(saved))
    assert len(spans) == 3 and ["max_trace_size" in d for d in reading.damage] == [True] * is_cut


def test_damage_quotes_no_content():
    secret = forms.lines([FIRST]).replace(b'{"stringValue":"x"}', b'{"intValue":"private words"}')
    _, reading = read_bytes(secret + b"private words\n" + forms.lines([SECOND]))
    assert len(reading.damage) == 2 and "private" not in str(reading.damage)


def test_endless_damage_ends_the_reading_and_the_list_stays_short():
    reading = Reading()
    chunks = itertools.chain([forms.lines(SPANS)], itertools.repeat(b'{"key":}\n' * 1000))
    assert list(read_stream(Stream(chunks), "FILE", reading)) == SPANS
    assert len(reading.damage) <= 11 and "the rest was not read" in reading.damage[-1]


def nested(depth):
    return "x" if depth == 0 else [nested(depth - 1)]


@pytest.mark.parametrize("form", ["lines", "protobuf"])
def test_nesting_is_read_up_to_the_limit(form):
    deepest, too_deep = (make_span(value=nested(limits.MAX_NESTING + more)) for more in (0, 1))
    assert read_bytes(forms.FORMS[form]([deepest]))[0] == [deepest]
    with pytest.raises(InputError, match="nested deeper than the limit of 32"):
        read_bytes(forms.FORMS[form]([too_deep]))


def endless(start, filler, taken):
    yield start
    for _ in range(1000):
        taken.append(len(filler))
        yield filler


@pytest.mark.parametrize(
    "start",
    [
        b'{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"',
        b'{"name":"',
        b"\x04\x00\x00\x01\x0a",
        b"\x0a\xff\xff\xff\xff\x07\x00",
    ],
    ids=["span", "field", "frame", "protobuf"],
)
def test_a_record_past_the_limit_is_refused_without_reading_on(start):
    taken = []
    with pytest.raises(InputError, match="larger than the limit of 64 MiB"):
        list(read_stream(Stream(endless(start, b"x" * MIB, taken)), "FILE", Reading()))
    assert sum(taken) < 70 * MIB


def test_a_large_record_of_tiny_values_is_refused_before_it_is_parsed():
    start = b'{"resourceSpans":[{"scopeSpans":[{"spans":[{"attributes":['
    taken = []
    with pytest.raises(InputError, match="limit of 2,000,000 values"):
        list(read_stream(Stream(endless(start, b"{}," * 100_000, taken)), "FILE", Reading()))
    assert sum(taken) < 20 * MIB


@pytest.mark.parametrize("wrap", [lambda frames: b"".join(frames), forms.framed])
def test_a_decompression_bomb_is_refused(wrap):
    frame = zstandard.compress(b"{}" + b" " * (40 * MIB))
    with pytest.raises(InputError, match="expands past the limit"):
        read_bytes(wrap([frame] * 4))


@pytest.mark.parametrize("form", ["lines", "one document", "gzip"])
def test_memory_does_not_grow_with_the_file(form, tmp_path, monkeypatch):
    monkeypatch.setattr(json_records, "PARSE_AT_ONCE", json_text.CHUNK)
    spans = [make_span(number, text=f"{number**40:x}" * 100) for number in range(1000, 3000)]
    (path := tmp_path / "spans").write_bytes(forms.FORMS[form](spans))
    tracemalloc.start()
    try:
        count = sum(1 for _ in read_file(path, Reading()))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == len(spans)
    assert peak < sum(len(span.attributes["text"]) for span in spans) / 5
