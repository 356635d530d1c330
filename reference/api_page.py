"""Renders docs/api.md. Docstrings have Google's sections: Args, Attributes, Returns and Raises."""

import importlib
import inspect
import re
import textwrap

from reference.markdown import page
from reference.public import INTERNAL, MODULES, Entry, exported_by

_INTRODUCTION = """\
This page lists everything that a program may import. A name, member or argument that is not here
is private. [Concepts](concepts.md) explains the terms, and [recording](recording.md) shows them in
use. The package is typed, so your editor shows the type of each argument. Importing an
integration raises `MissingDependencyError` if its library is absent, too old or too new."""
_SECTION = re.compile(r"(Args|Attributes|Returns|Raises):\n(.*)", re.DOTALL)
_WIDTH = 96


def render() -> str:
    parts = [_INTRODUCTION, "\n".join(map(_contents, MODULES))]
    first_with: dict[str, Entry] = {}
    for module in MODULES:
        parts += [f"## {module}", _summary(module)]
        for exported in exported_by(module):
            for entry in (exported, *exported.members()):
                parts.append(f"{'###' if entry is exported else '####'} {_title(entry)}")
                parts.append(f"```py\n{_signature(entry)}\n```" if entry.is_called else "")
                if (first := first_with.setdefault(entry.docstring, entry)) is entry:
                    parts += map(_paragraph, entry.docstring.split("\n\n"))
                else:
                    parts.append(f"See {_link(first)}.")
    return page("The Python API", "the docstrings", parts)


def _summary(module: str) -> str:
    return (importlib.import_module(module).__doc__ or "").partition("\n\n")[0]


def _contents(module: str) -> str:
    return f"- `{module}`: {', '.join(map(_link, exported_by(module)))}"


def _title(entry: Entry) -> str:
    """Integrations share names, so theirs carry the module's."""
    is_integration = entry.module.startswith("otel_evidence.integrations") and "." not in entry.name
    return f"{entry.module.rpartition('.')[2]}.{entry.name}" if is_integration else entry.name


def _link(entry: Entry) -> str:
    return f"[{entry.name}](#{_title(entry).lower().replace('.', '')})"


def _signature(entry: Entry) -> str:
    """Without annotations, which name private types and print differently in each Python."""
    words: list[str] = []
    for each in entry.parameters():
        if each.kind is each.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = "**" if each.kind is each.VAR_KEYWORD else "*" * (each.kind is each.VAR_POSITIONAL)
        default = "" if each.default is each.empty else f"={_literal(each.default)}"
        words.append(f"{stars}{each.name}{default}")
    waits = "await " if inspect.iscoroutinefunction(entry.thing) else ""
    text = f"{waits}{entry.name}({', '.join(words)})"
    return textwrap.fill(text, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def _literal(value: object) -> str:
    values = value if type(value) is tuple else (value,)
    is_plain = all(each is None or type(each) in (bool, int, float, str) for each in values)
    return repr(value).replace("'", '"') if is_plain else "..."


def _paragraph(text: str) -> str:
    if not (section := _SECTION.fullmatch(text)):
        return text
    title, body = section[1], textwrap.dedent(section[2])
    if title == "Returns":
        return f"Returns {body[0].lower()}{body[1:]}"
    items = (" ".join(item.split()).partition(": ") for item in re.split(r"\n(?=\S)", body))
    lines = (
        f"- `{name.replace(', ', '`, `')}`: {meaning}"
        for name, _, meaning in items
        if name not in INTERNAL
    )
    return f"{'Arguments' if title == 'Args' else title}:\n\n" + "\n".join(lines)
