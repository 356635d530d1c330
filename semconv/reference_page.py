"""Renders `docs/attributes.md`."""
# ruff: noqa: E501 (a row of a Markdown table cannot be wrapped)

from collections.abc import Iterable, Iterator

from semconv.registry import Attribute, Registry, SpanType

_HEAD = """\
<!-- Generated from semconv/ by `make generate`. Do not edit. -->
# Attributes and rules

This is the reference for [the contract](contract.md), which explains the terms and how events join.
It lists the [fields](#fields), the [spans](#spans) that carry them, and the exact condition of each
of the [rules](#rules). Every field's name has the prefix `evidence.`.

## Forms

| Form | A valid value |
|---|---|
| integer, time | 0 to 2^63 - 1: an integer, a whole double, or a string of 1 to 19 ASCII digits. A time is in microseconds since 1970 |
| id | `[A-Za-z0-9._:-]{1,128}`, and not a mask |
| digest | 32 lower-case hex digits |
| text | A string that is not empty and not a mask |
| string | Any string |
| enum | One of the listed values |
| ids, digests, texts | A list: one string of such items joined by `,`, in any order, repeats allowed. The empty string has no items |

A *mask* is what a pipeline leaves when it redacts a value. It is all `*`; or `redacted`, `masked`,
`filtered` or `scrubbed` in any letter case, bare or in `[]` or `<>`; or capitals and `_` in `[]` or
`<>`.

## Fields

"Personal" marks a field that can identify a person. "Needed by" lists the
[rules](rules.md) that judge differently without it.

| Field | Form | Personal | Needed by | Meaning |
|---|---|---|---|---|"""
_DIALECTS = """\
## Other libraries' tool spans

These attributes mark and describe a [foreign tool span](contract.md#tool-calls-with-no-evidence).
Those of the first row are read first, in every dialect.

| Dialect | Marker | Tool | Call id | Result |
|---|---|---|---|---|"""
_RULES = """\
## Rules

They stand in the order that decides between findings of one level and stage. A *binding* compares
a tool or an effect with its decision, as [the contract](contract.md#bindings) describes. The
[page on rules](rules.md) says what to do when one fires."""


def render(registry: Registry) -> str:
    context = registry.attributes["evidence.context"]
    lines = [_HEAD]
    lines += [_field_row(a) for a in registry.attributes.values() if a is not context]
    for attribute in registry.attributes.values():
        if attribute.note and attribute is not context:
            lines += ["", f"### {attribute.name}", "", attribute.note.strip()]
    lines += ["", "## Spans"]
    for span in registry.spans.values():
        lines += _span_section(span)
    lines += ["", "## The context token", "", f"{context.brief} {context.note}", ""]
    lines += ["| Carrier | Name |", "|---|---|"]
    lines += [f"| `{carrier}` | `{name}` |" for carrier, name in registry.carriers.items()]
    lines += ["", _DIALECTS, *_dialect_rows(registry)]
    return "\n".join([*lines, "", _RULES, *_rule_sections(registry), ""])


def _dialect_rows(registry: Registry) -> Iterator[str]:
    table = registry.attributes["evidence.span.outcome"].annotations
    for row in (table["every_dialect"], *table["dialects"]):
        marker = f"`{row['marker']}` is {_quoted(row['values'], ' or ')}" if "marker" in row else ""
        read = (_quoted(row.get(column, ()), ", ") for column in ("tool", "call_id", "result"))
        yield f"| {row.get('name', 'All')} | {marker} | {' | '.join(read)} |"


def _quoted(names: Iterable[str], between: str) -> str:
    return between.join(f"`{name}`" for name in names)


def _rule_sections(registry: Registry) -> Iterator[str]:
    conditions, bindings = registry.by_rule("fires"), registry.by_rule("binding")
    for rule, level in registry.rule_levels.items():
        kind = f"A {level}, and a binding." if rule in bindings else f"A {level}."
        yield from ("", f"### {rule}", "", f"{kind} {conditions[rule].strip()}")


def _field_row(attribute: Attribute) -> str:
    notes = attribute.annotations
    rules = ", ".join("every rule" if rule == "*" else f"`{rule}`" for rule in notes["rules"])
    meaning = attribute.brief
    if attribute.members and attribute.name != "verdict.rule":
        meaning += "".join(f"<br>`{m['value']}`: {m['brief']}" for m in attribute.members)
    personal = "yes" if notes["personal"] else ""
    return f"| `{attribute.name}` | {notes['form']} | {personal} | {rules} | {meaning} |"


def _span_section(span: SpanType) -> list[str]:
    def listed(level: str) -> str:
        return ", ".join(_short(key) for key, has in span.levels.items() if has == level)

    lines = ["", f"### {span.name}", "", f"{span.brief} The span's name is {span.name_note}", ""]
    lines.append(f"- Required: {listed('required')}")
    lines += [f"- Required: {_short(key)}. {text}" for key, text in span.conditions.items()]
    return [*lines, f"- Optional: {listed('optional')}"]


def _short(key: str) -> str:
    return f"`{key.removeprefix('evidence.')}`"
