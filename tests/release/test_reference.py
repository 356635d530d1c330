"""The generated reference pages are current, and leave nothing out."""

import ast
import inspect
import re
import textwrap

import pytest

from otel_evidence.contract import names
from reference.environment_page import VARIABLES, collector_defaults
from reference.generate import PAGES
from reference.public import entries
from tests.services.tools import ROOT

READS_VARIABLES = re.compile(r"\bos\.environ\b|\bgetenv\b|\benvvar=")
CAPITALS = re.compile(r"[A-Z_][A-Z0-9_]{2,}")
SIGNAL = re.compile("(^|(?<=OTLP_))(TRACES|LOGS|METRICS)_")


def listed(*groups):
    return {name for group in groups for key in VARIABLES[group] for name in key.split()}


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
    known = listed("product", "changed")
    return {p for p in pieces if not any(is_piece(SIGNAL.sub("", p), name) for name in known)}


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
        path.name: new
        for path, text in sources.items()
        if ("OTEL_" in text or READS_VARIABLES.search(text)) and (new := unlisted_variables(text))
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


def explained_in(docstring):
    """The names that head an item of a section, or that stand in backticks."""
    heads = re.findall(r"(?m)^    ([\w, ]+):", docstring)
    return {*re.findall(r"\w+", " ".join(heads)), *re.findall(r"`(\w+)`", docstring)}


def errors_raised_by(entry):
    """Those in its own body, or for a class in its constructor."""
    if not entry.is_called:
        return set()
    own = vars(entry.thing) if inspect.isclass(entry.thing) else {"__init__": entry.thing}
    is_generated = "__dataclass_fields__" in own
    body = own.get("__post_init__" if is_generated else "__init__")
    source = textwrap.dedent(inspect.getsource(body)) if body else ""
    return set(re.findall(r"raise (\w+Error)\(", source))


def omissions_of(entry):
    if not entry.docstring or entry.docstring.startswith(f"{entry.name}("):
        return {"a docstring"}
    wanted = {each.name for each in entry.parameters()} | errors_raised_by(entry)
    if entry.name == "Event":  # One sentence covers the contract's attributes.
        covered = {name.removeprefix(names.PREFIX).replace(".", "_") for name in names.FIELDS}
        wanted |= set(entry.attributes()) - covered
    else:
        wanted |= set(entry.attributes())
    returned = inspect.signature(entry.thing).return_annotation if entry.is_called else None
    gives_a_value = inspect.isroutine(entry.thing) and not re.search("None]?$", str(returned))
    is_silent = gives_a_value and "returns" not in entry.docstring.lower()
    return wanted - explained_in(entry.docstring) | ({"what it returns"} if is_silent else set())


def test_each_docstring_states_the_arguments_the_result_and_the_errors():
    found = {f"{e.module}.{e.name}": left for e in entries() if (left := omissions_of(e))}
    assert not found


def test_no_docstring_describes_an_argument_that_is_gone():
    for entry in entries():
        if entry.is_called and (section := re.search(r"(?s)Args:(.*?)(\n\n|$)", entry.docstring)):
            heads = " ".join(re.findall(r"(?m)^    ([\w, ]+):", section[1]))
            taken = inspect.signature(entry.thing).parameters
            assert set(re.findall(r"\w+", heads)) <= set(taken), entry.name
