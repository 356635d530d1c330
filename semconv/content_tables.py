"""Renders the table of content, for Python and for Go."""

import json

from semconv.registry import Registry

_NOTICE = "generated from semconv/ by `make generate`."


def table(registry: Registry) -> dict[str, list[str]]:
    lists = dict(registry.attributes["evidence.digested"].annotations["content"])
    tools = registry.attributes["evidence.span.outcome"].annotations
    keys = [*tools["error_types"], *(each["marker"] for each in tools["dialects"])]
    for each in (tools["every_dialect"], *tools["dialects"]):
        keys += [*each.get("tool", ()), *each.get("call_id", ())]
    lists["read"] = list(dict.fromkeys([*lists["read"], *(key for key in keys if "." in key)]))
    # On another span, an attribute such as `name` may hold anything.
    lists["read_on_tools"] = [key for key in dict.fromkeys(keys) if key not in lists["read"]]
    return lists


def python(registry: Registry) -> str:
    head = f'"""{_NOTICE.capitalize()} Do not edit."""\n\n# fmt: off\n# ruff: noqa: E501'
    lines = [f"{name.upper()}: Final = {tuple(each)!r}" for name, each in table(registry).items()]
    return "\n".join([head, "from typing import Final", "", *lines, ""])


def go(registry: Registry) -> str:
    lines = [f"// Code {_NOTICE} DO NOT EDIT.", "", "package content", ""]
    for name, each in table(registry).items():
        camel = name.title().replace("_", "").replace("Ai", "AI")
        lines.append(f"var table{camel} = []string{{{', '.join(map(json.dumps, each))}}}")
    return "\n".join([*lines, ""])
