"""Renders `collector/internal/contract/tables.go`, laid out as gofmt would."""

import json
from collections.abc import Iterable
from itertools import starmap
from typing import Any

from semconv.registry import Attribute, Registry

_HEAD = """\
// Code generated from semconv/ by `make generate`. DO NOT EDIT.

package contract
"""
_INITIALISMS = {"id": "ID", "ids": "IDs"}


def render(registry: Registry) -> str:
    fields = registry.fields
    numbers = [f for f in fields if f.annotations["form"] in ("integer", "time")]
    others = [a for a in registry.attributes.values() if a not in fields]
    rules = registry.attributes["evidence.verdict.rule"].members
    sections = [
        _HEAD,
        _enumeration("Stage", [f"Stage{_camel(stage)}" for stage in registry.stages], "stageCount"),
        f"var stageNames = [stageCount]string{{{_quoted(registry.stages)}}}\n",
        _enumeration("Field", [_camel(field.name) for field in fields], "FieldCount"),
        _table("var specs = [FieldCount]spec", [_spec(registry, field) for field in fields]),
        f"const numberCount = {len(numbers)}\n",
        _lookup(fields),
        "".join(f'const Key{_camel(a.name)} = "{a.key}"\n' for a in others),
        _enumeration("Rule", map(_camel, registry.rule_levels), "BuiltinRuleCount"),
        _table("var BuiltinRules = [BuiltinRuleCount]RuleSpec", map(_rule, rules)),
        _table("var Bindings = []Binding", starmap(_binding, registry.by_rule("binding").items())),
    ]
    return "\n".join(sections)


def _spec(registry: Registry, field: Attribute) -> str:
    notes = field.annotations
    levels = registry.levels_of(field)
    stages = [levels.get(stage, "") for stage in registry.stages]
    columns = [
        f'"{field.key}"',
        f"form{_camel(notes['form'])}",
        f"[stageCount]string{{{_quoted(stages)}}}",
        _strings(field.values),
        json.dumps(notes["personal"]),
        _strings(notes["rules"]),
    ]
    return f"{{{', '.join(columns)}}}"


def _lookup(fields: Iterable[Attribute]) -> str:
    """A switch, which is several times faster than a map."""
    cases = "".join(f'\tcase "{f.name}":\n\t\treturn {_camel(f.name)}, true\n' for f in fields)
    return (
        "// FieldNamed looks a field up by its name, which has no prefix.\n"
        "func FieldNamed(name string) (Field, bool) {\n"
        f"\tswitch name {{\n{cases}\t}}\n\treturn 0, false\n}}\n"
    )


def _rule(member: dict[str, Any]) -> str:
    level = _camel(member["annotations"]["evidence"]["level"])
    return f"{{{_quoted([member['value'], member['brief']])}, {level}}}"


def _binding(rule: str, binding: dict[str, str]) -> str:
    return f'{{{_camel(rule)}, {_camel(binding["field"])}, "{binding["must_be"]}"}}'


def _enumeration(kind: str, names: Iterable[str], count: str) -> str:
    first, *rest = *names, count
    lines = [f"{first} {kind} = iota", *rest]
    return "const (\n" + "".join(f"\t{line}\n" for line in lines) + ")\n"


def _table(declaration: str, rows: Iterable[str]) -> str:
    return f"{declaration}{{\n" + "".join(f"\t{row},\n" for row in rows) + "}\n"


def _strings(values: Iterable[str]) -> str:
    quoted = _quoted(values)
    return f"[]string{{{quoted}}}" if quoted else "nil"


def _quoted(values: Iterable[str]) -> str:
    return ", ".join(map(json.dumps, values))


def _camel(name: str) -> str:
    if name == "stage":
        return "StageField"
    words = name.replace(".", "_").split("_")
    return "".join(_INITIALISMS.get(word, word.capitalize()) for word in words)
