"""The generated reference pages are current, and leave nothing out."""

import ast
import re

import pytest

from reference.environment_page import VARIABLES, collector_defaults
from reference.generate import PAGES
from tests.services.tools import ROOT

READS_VARIABLES = re.compile(r"\bos\.environ\b|\bgetenv\b|\benvvar=")
CAPITALS = re.compile(r"[A-Z_][A-Z0-9_]{2,}")
SIGNAL = re.compile("(^|(?<=OTLP_))(TRACES|LOGS|METRICS)_")


def listed(*groups):
    return {name for group in groups for names in VARIABLES[group] for name in names.split()}


def unlisted_variables(source):
    """A name may be built from pieces, so each piece must start or end a listed name."""
    nodes = list(ast.walk(ast.parse(source)))
    pieces = {text for text in capitals_in(nodes) if text.startswith("OTEL_")}
    if READS_VARIABLES.search(source):
        helpers = [n.name for n in nodes if isinstance(n, ast.FunctionDef) and takes_a_name(n)]
        reads = re.compile(rf"\b({'|'.join(['environ', 'getenv', 'envvar', *helpers])})\b|VARIABLE")
        for node in nodes:
            if isinstance(node, ast.keyword | ast.Call | ast.Subscript | ast.Compare | ast.Assign):
                own = ast.unparse(node).partition("=")[0]
                if reads.search(own):
                    pieces |= capitals_in(ast.walk(node))
    names = listed("product", "changed")
    return {p for p in pieces if not any(is_piece(SIGNAL.sub("", p), name) for name in names)}


def takes_a_name(function):
    return any(each.arg in ("name", "variable") for each in function.args.args)


def capitals_in(nodes):
    values = (getattr(node, "value", None) for node in nodes)
    return {value for value in values if isinstance(value, str) and CAPITALS.fullmatch(value)}


def is_piece(piece, name):
    is_start = piece.endswith("_") and name.startswith(piece)
    return is_start or f"_{name}".endswith(f"_{piece.lstrip('_')}")


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_page_is_current(path):
    assert path.read_text(encoding="utf-8") == PAGES[path](), "run `make generate`"


def test_every_variable_in_the_source_is_listed():
    sources = {p: p.read_text(encoding="utf-8") for p in (ROOT / "otel_evidence").rglob("*.py")}
    found = {
        path.name: names
        for path, text in sources.items()
        if ("OTEL_" in text or READS_VARIABLES.search(text)) and (names := unlisted_variables(text))
    }
    assert not found, "list them in reference/variables.toml"


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("os.environ.get('EDITOR')", "EDITOR"),
        ("VARIABLE = 'OTEL_EVIDENCE_NEW'", "OTEL_EVIDENCE_NEW"),
        ("def read(name): os.getenv(f'OTEL_EVIDENCE_{name}')\nread('NEW')", "NEW"),
        ("typer.Option(metavar='WHO', envvar='USER')", "USER"),
    ],
)
def test_a_new_variable_is_noticed(source, name):
    assert unlisted_variables(source) == {name}


def test_the_collectors_variables_are_listed():
    assert set(collector_defaults()) == listed("collector")
