"""A document too large to parse at once is read in guessed pieces. No guess may change a span."""

import json

import pytest

from otel_evidence.otlp import json_records, json_text
from otel_evidence.otlp.streams import Stream
from tests.sources import forms
from tests.sources.samples import make_span, read_bytes

DECOYS = ['},{"traceId"', "]}]}]}", "}", "é😀", ',{"resource"', "\n}"]
SPANS = [make_span(n, f"service {n // 25}", text=DECOYS[n % 6] * (n % 4)) for n in range(1, 100)]
STYLES = {
    "compact": {"separators": (",", ":"), "ensure_ascii": False},
    "spaced": {},
    "indented": {"indent": 2},
    "sorted": {"sort_keys": True},
}


@pytest.fixture
def in_pieces(monkeypatch):
    def use(size):
        monkeypatch.setattr(json_text, "CHUNK", size)
        monkeypatch.setattr(json_records, "PARSE_AT_ONCE", size)

    return use


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("size", [300, 1111, 4000, 12_000])
def test_text_and_links_that_look_like_a_next_span_change_nothing(style, size, in_pieces):
    document = forms.document(SPANS)
    for span in document["resourceSpans"][1]["scopeSpans"][0]["spans"]:
        span["links"] = [{"traceId": "1" * 32}] * 3
    in_pieces(size)
    spans, reading = read_bytes(forms.dump(document, **STYLES[style]))
    assert (spans, reading.damage) == (SPANS, [])


@pytest.mark.parametrize("style", STYLES)
def test_spans_come_many_at_a_time(style, in_pieces):
    in_pieces(10_000)
    data = forms.dump(forms.document([make_span(n) for n in range(1, 1000)]), **STYLES[style])
    assert len(list(json_records.JsonRecords(Stream([data])))) < 100


def test_the_spans_before_a_bad_one_are_kept(in_pieces):
    in_pieces(4000)
    data = forms.dump(forms.document(SPANS)).replace(b'"span 60"', b"span 60")
    spans, reading = read_bytes(data)
    assert spans == SPANS[:59] and "not valid JSON" in reading.damage[0]


def test_a_repeated_envelope_is_damage(in_pieces):
    in_pieces(300)
    half = json.dumps(forms.document(SPANS[:9]))[1:-1]
    spans, reading = read_bytes(f"{{{half},{half}}}".encode())
    assert spans == SPANS[:9] and "resourceSpans twice" in reading.damage[0]
