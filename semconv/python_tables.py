"""Renders `otel_evidence/contract/names.py`, and the rules' hypotheses."""

import json

from semconv.registry import Registry

_HEAD = '''\
"""Generated from semconv/ by `make generate`. Do not edit."""

# fmt: off
# ruff: noqa: E501
from typing import Final, NamedTuple


class Field(NamedTuple):
    form: str
    # By stage: "required", "optional", or the condition under which it is required.
    levels: dict[str, str]
    values: tuple[str, ...]
    personal: bool
    rules: tuple[str, ...]


class Binding(NamedTuple):
    field: str
    must_be: str
    message: str


PREFIX: Final = "evidence."
'''


def render(registry: Registry) -> str:
    lines = [_HEAD]
    for attribute in registry.attributes.values():
        lines.append(f"{_constant(attribute.name)}: Final = {attribute.key!r}")
    lines.append("")
    lines += [f"{_constant(name)}: Final = {value!r}" for name, value in registry.carriers.items()]
    lines += ["", "FIELDS: Final[dict[str, Field]] = {"]
    for field in registry.fields:
        notes = field.annotations
        row = (notes["form"], registry.levels_of(field), field.values, notes["personal"])
        lines.append(f"    {_constant(field.name)}: Field{(*row, tuple(notes['rules']))!r},")
    lines += ["}", "", "# In the order that decides between findings of one stage."]
    lines.append("RULE_LEVELS: Final[dict[str, str]] = {")
    lines += [f"    {rule!r}: {level!r}," for rule, level in registry.rule_levels.items()]
    lines += ["}", "", "BINDINGS: Final[dict[str, Binding]] = {"]
    for rule, binding in registry.by_rule("binding").items():
        lines.append(f"    {rule!r}: Binding{tuple(binding.values())!r},")
    return "\n".join([*lines, "}", ""])


def render_hypotheses(registry: Registry) -> str:
    return json.dumps(registry.by_rule("hypothesis"), indent=2) + "\n"


def _constant(name: str) -> str:
    return name.replace(".", "_").upper()
