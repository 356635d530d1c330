"""Renders the table of content as a `transform` processor, for a stock Collector."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable

from semconv.content_tables import table
from semconv.registry import Registry

PROCESSOR = "transform/content:"
_BLOCK = re.compile(rf"^  {PROCESSOR}.*\n(?:    .*\n)*", re.MULTILINE)
# It stands on a span only between two groups of statements.
_FLAG = 'span.attributes["otel_evidence.is_ai"]'
_IDENTIFIER = '"^[A-Za-z0-9_.-]{0,128}$"'


def with_processor(registry: Registry, configuration: str) -> str:
    return _BLOCK.sub(lambda _: _Writer(registry).block(), configuration)


class _Writer:
    def __init__(self, registry: Registry) -> None:
        self._tools = registry.attributes["evidence.span.outcome"].annotations
        self._table = lists = table(registry)
        namespaces = _any_of(lists["namespaces"])
        self._in_namespace = f'"(?s)^{namespaces}$"'
        self._suspect = f'"(?s)^(?:[^.]*|{_any_of(lists["namespaces"] + lists["beside_ai"])})$"'
        self._known = f'"(?s)^{_any_of(lists["harmless"] + lists["read"] + lists["ours"])}$"'
        self._scope = f'IsMatch(scope.name, "^{_any_of(lists["scopes"])}$")'
        # It is matched with the keys, which are joined by line breaks.
        self._sign = f'"(?m)^{_any_of([*lists["namespaces"], "evidence.action.id"])}$"'

    def block(self) -> str:
        resource, scope = (
            _group(each, [], self._strip(each, self._in_namespace))
            for each in ("resource", "scope")
        )
        lines = [
            f"  {PROCESSOR}",
            "    # `make generate` writes all of this from semconv/content.yaml.",
            "    error_mode: ignore",
            "    trace_statements:",
            f"      - &resource\n        {resource}",
            f"      - &scope\n        {scope}",
            *(f"      - {group}" for group in self._trace_groups()),
            "    log_statements:",
            "      - *resource",
            "      - *scope",
            f"      - {self._log_group()}",
        ]
        return "\n".join([*lines, ""])

    def _trace_groups(self) -> list[str]:
        markers = [self._is_in(dialect) for dialect in self._tools["dialects"]]
        flag, is_flagged = [f"set({_FLAG}, true)"], [f"{_FLAG} == true"]
        no_verdict = 'span.attributes["evidence.verdict.result"] == nil'
        return [
            _group("span", [self._sign_in("span", "name"), self._scope, *markers], flag),
            _group("spanevent", [self._sign_in("spanevent", "name")], flag),
            _group("span", is_flagged, self._keep_outcomes()),
            _group(
                "spanevent",
                is_flagged,
                [
                    *self._strip("spanevent", self._suspect, marked="span"),
                    'set(spanevent.name, "stripped") '
                    f"where not IsMatch(spanevent.name, {_IDENTIFIER})",
                ],
            ),
            _group(
                "span",
                is_flagged,
                [
                    *self._keep_bare_tool_names(),
                    *self._strip("span", self._suspect),
                    'merge_maps(span.attributes, span.cache["tool"], "upsert") '
                    'where span.cache["tool"] != nil',
                    f'{_mark("span")} where span.status.message != "" and {no_verdict}',
                    f'set(span.status.message, "") where {no_verdict}',
                    'replace_pattern(span.name, "[^ ]*://[^ ]*", "stripped")',
                ],
            ),
            # No statement can read or edit the attributes of a link.
            _group(
                "span",
                is_flagged,
                [
                    'set(span.links, nil) where span.attributes["evidence.stage"] == nil '
                    f"and {no_verdict}",
                    'delete_key(span.attributes, "otel_evidence.is_ai")',
                ],
            ),
        ]

    def _log_group(self) -> str:
        names_an_event = (
            f"(IsString(log.body) and IsMatch(log.body, {_IDENTIFIER}) "
            f"and IsMatch(log.body, {self._in_namespace}))"
        )
        named = f'IsMatch(log.attributes["event.name"], {self._in_namespace})'
        return _group(
            "log",
            [self._sign_in("log", "event_name"), named, names_an_event, self._scope],
            [
                *self._strip("log", self._suspect),
                'set(log.cache["goes"], true) where log.body != nil and not '
                f'{names_an_event} and log.attributes["evidence.verdict.result"] == nil',
                'set(log.body, "") where log.cache["goes"] == true',
                f'{_mark("log")} where log.cache["goes"] == true',
            ],
        )

    def _sign_in(self, item: str, name: str) -> str:
        keys = f'Concat(Keys({item}.attributes), "\\n")'
        return f'IsMatch(Concat([{item}.{name}, {keys}], "\\n"), {self._sign})'

    def _strip(self, item: str, suspect: str, marked: str = "") -> list[str]:
        attributes = f"{item}.attributes"
        kept, count = f'{item}.cache["kept"]', f'{item}.cache["count"]'
        return [
            f"set({count}, Len({attributes}))",
            f"set({kept}, {attributes})",
            f"keep_matching_keys({kept}, {self._known})",
            f"delete_matching_keys({attributes}, {suspect})",
            f'merge_maps({attributes}, {kept}, "upsert")',
            f"{_mark(marked or item)} where Len({attributes}) < {count}",
        ]

    def _keep_outcomes(self) -> list[str]:
        """Notes that a tool's span has a result, before that is removed."""
        shows_none = " and ".join(
            f'(span.attributes["{key}"] == nil or span.attributes["{key}"] == "")'
            for key in ("evidence.span.outcome", *self._tools["error_types"])
        )
        found = [
            f'set(span.cache["result"], true) where ({self._is_in(dialect)}) and '
            + " and ".join(f'span.attributes["{key}"] != {no}' for no in ("nil", '""', '"null"'))
            for dialect in self._tools["dialects"]
            for key in (*self._tools["every_dialect"]["result"], *dialect.get("result", ()))
        ]
        return [
            *found,
            'set(span.attributes["evidence.span.outcome"], "result") '
            f'where span.cache["result"] == true and {shows_none}',
        ]

    def _keep_bare_tool_names(self) -> list[str]:
        return [
            f'set(span.cache["tool"]["{key}"], span.attributes["{key}"]) '
            f'where ({self._is_in(dialect)}) and span.attributes["{key}"] != nil'
            for dialect in self._tools["dialects"]
            for key in (*dialect.get("tool", ()), *dialect.get("call_id", ()))
            if key in self._table["read_on_tools"]
        ]

    def _is_in(self, dialect: dict[str, list[str]]) -> str:
        marker = f'span.attributes["{dialect["marker"]}"]'
        return " or ".join(f"{marker} == {json.dumps(value)}" for value in dialect["values"])


def _mark(item: str) -> str:
    return f'set({item}.attributes["otel_evidence.stripped"], "content")'


def _group(context: str, conditions: list[str], statements: list[str]) -> str:
    lines = [f"context: {context}"]
    for name, items in (("conditions", conditions), ("statements", statements)):
        lines += [f"{name}:", *(f"  - '{item}'" for item in items)] if items else []
    return "\n        ".join(lines)


def _any_of(patterns: Iterable[str]) -> str:
    """A regular expression that says each shared beginning once."""
    rests: defaultdict[str, list[str]] = defaultdict(list)
    for pattern in dict.fromkeys(patterns):
        head, dot, rest = pattern.partition(".")
        rests[(head + dot).replace(".", "[.]").replace("*", ".*")].append(rest)
    choices = [head + (_any_of(rest) if any(rest) else "") for head, rest in rests.items()]
    return choices[0] if len(choices) == 1 else f"(?:{'|'.join(choices)})"
