"""What must hold for any bytes. With atheris installed, this is also a coverage-guided fuzzer:

python -m tests.sources.fuzz CORPUS_FOLDER -max_total_time=120
"""

import gc
import inspect
import re
import sys
from pathlib import Path
from unittest import mock

from otel_evidence.contract.errors import InputError
from otel_evidence.otlp import json_records, json_text
from tests.sources import forms
from tests.sources.samples import EVERY_TYPE, make_span, read_bytes

_PLAIN = [make_span(1, text="é", count=3, items=[1]), make_span(2, "bank", flag=True)]
SEEDS = [write(_PLAIN) for write in forms.FORMS.values()]
SEEDS += [forms.lines([EVERY_TYPE]), forms.message([EVERY_TYPE])]


def check_any_bytes(data):
    spans, is_whole = _read(data)
    for span in spans:
        assert re.fullmatch("([0-9a-f]{32})?,([0-9a-f]{16})?,([0-9a-f]{16})?", ",".join(span[:3]))
        assert type(span.name) is type(span.service) is str
    # Whatever was read can be stored and sent on.
    forms.lines(spans), forms.message(spans)
    # A document that is walked in pieces must not silently give other spans.
    with (
        mock.patch.object(json_text, "CHUNK", 40),
        mock.patch.object(json_records, "PARSE_AT_ONCE", 40),
    ):
        in_pieces, is_whole_in_pieces = _read(data)
    if is_whole and is_whole_in_pieces:
        assert {span[:4] for span in in_pieces} == {span[:4] for span in spans}


def _read(data):
    try:
        spans, reading = read_bytes(data)
    except InputError:
        return [], False
    return spans, not reading.damage


if __name__ == "__main__":
    import atheris

    corpus = Path(sys.argv[1])
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(SEEDS):
        (corpus / f"seed-{number}").write_bytes(seed)
    for function in gc.get_objects():
        if inspect.isfunction(function) and "otel_evidence.sources" in str(function.__module__):
            atheris.instrument_func(function)
    atheris.Setup(sys.argv, check_any_bytes)
    atheris.Fuzz()
