"""The commands print the same, byte for byte, whether or not their input goes to disk."""

import gzip
import io
import sys
from pathlib import Path

import pytest

from otel_evidence.sources.writing import to_json_line
from otel_evidence.spill.intake import BoundedValidator
from tests.cli.commands import cli  # noqa: F401
from tests.protobuf import to_request
from tests.report.samples import chain, tampered, tool_span, unwitnessed
from tests.spill.forcing import WITH_WORKERS, forced

SPANS = [
    *(span for n in range(8) for span in chain(f"good{n}")),
    *(span for n in range(12) for span in tampered(f"bad{n}", f"tool{n % 5}")),
    *unwitnessed("unseen"),
    tool_span("search"),
]
LINES = [to_json_line([span]) for span in SPANS]
FORMS = {
    "lines": b"".join(LINES),
    "windows": b"".join(LINES).replace(b"\n", b"\r\n"),
    "one document": to_json_line(SPANS),
    "gzip": gzip.compress(b"".join(LINES)),
    "gzip cut short": gzip.compress(b"".join(LINES))[:-200],
    "protobuf": to_request(SPANS).SerializeToString(),
    "torn lines": b"".join(
        line[:-30] + b"\n" if n % 20 == 19 else line for n, line in enumerate(LINES)
    ),
    "prose": b"".join([*LINES[:50], b"Done.\n", b'{"level": 1}\n', *LINES[50:]]),
}


@pytest.fixture
def both(cli):  # noqa: F811
    def run(*arguments, cores=2):
        in_memory = cli(*arguments)
        with forced(WITH_WORKERS._replace(cores=cores)):
            assert cli(*arguments) == in_memory
        return in_memory

    Path("evidence").write_bytes(FORMS["lines"])
    return run


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_input_and_its_damage(both, form):
    Path("evidence").write_bytes(FORMS[form])
    ran = both("check", "evidence", "--format", "json")
    assert ran.status == 1
    assert bool(ran.json["damage"]) == (form in ("gzip cut short", "torn lines", "prose"))


@pytest.mark.parametrize(
    "arguments",
    [
        "check",
        "check --all",
        "check --format junit",
        "check --format markdown",
        "check --format html",
        "find --operation tool1",
        "find --verdict violation --format markdown",
        "explain bad3",
        "explain bad",
    ],
)
def test_each_report(both, arguments):
    ran = both(*arguments.split(), "evidence", cores=2 if "junit" in arguments else 1)
    assert "bad" in ran.out + ran.err


def test_an_excerpt_and_its_check(both, cli):  # noqa: F811
    cli("find", "evidence", "--operation", "tool1", "--out", "expected")
    both("find", "evidence", "--operation", "tool1", "--out", "excerpt")
    assert Path("excerpt").read_bytes() == Path("expected").read_bytes()
    assert "is an excerpt" in both("check", "excerpt").out


def test_workers_parse_the_lines_of_standard_input(cli, monkeypatch):  # noqa: F811
    parsed_here = []
    add = BoundedValidator.add

    def counting(validator, spans):
        add(validator, (parsed_here.append(span) or span for span in spans))

    monkeypatch.setattr(BoundedValidator, "add", counting)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["lines"])))
    with forced(WITH_WORKERS):
        assert cli("check", "-", "--format", "json").json["summary"]["spans"] == len(SPANS)
    assert len(parsed_here) < len(SPANS) / 4
