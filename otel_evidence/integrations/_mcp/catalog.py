"""What the application says of a server's tools. Of the server's word, only defaults are used."""

from collections.abc import Iterable, Mapping, Sequence

from otel_evidence.contract.errors import ConfigError
from otel_evidence.integrations._mcp.wire import as_json
from otel_evidence.integrations._options import (
    checked_recorder,
    checked_texts,
    renamed,
    without_prefix,
)
from otel_evidence.record.core import core
from otel_evidence.record.defaults import read_schema
from otel_evidence.record.recorder import BaseRecorder
from otel_evidence.record.tools import Tool, with_schema

Confirmations = Mapping[str, str | None]


class Catalog:
    def __init__(
        self, evidence: BaseRecorder, prefixes: Sequence[str], confirmations: Confirmations | None
    ) -> None:
        if not isinstance(confirmations, Mapping | None):
            raise ConfigError("`confirmations` maps a tool to the field of its form that says yes")
        self.evidence = checked_recorder(evidence)
        self._prefixes = checked_texts("prefixes", prefixes)
        self._confirmations = dict(confirmations or {})

    def learn(self, listed: str, schema: object, *, is_trusted: bool) -> None:
        """The recorder learns it too, for the decisions that the application records itself."""
        schemas = core(self.evidence).schemas.setdefault(self, {})
        schemas[without_prefix(listed, self._prefixes)] = read_schema(schema, is_trusted)

    def tool(self, listed: str, inner_names: Sequence[str] = ()) -> Tool:
        """The declaration of a listed tool, which may be that of the mounted tool behind it."""
        name = without_prefix(listed, self._prefixes)
        schema = core(self.evidence).schemas.get(self, {}).get(name)
        return with_schema(self._declared(name, listed, inner_names), schema)

    def _declared(self, name: str, listed: str, inner_names: Sequence[str]) -> Tool:
        declared = core(self.evidence).tools
        for other in () if name in declared else (listed, *inner_names):
            if other in declared:
                return renamed(declared[other], name)
        return declared.get(name) or Tool(name or "unnamed")

    def is_confirmed_by_user(self, tool: Tool) -> bool:
        return tool.name in self._confirmations

    def answer(self, tool: Tool, responses: Iterable[object]) -> bool | None:
        """Whether the user said yes to the call. None if these responses do not say."""
        if tool.name not in self._confirmations:
            return None
        field, answers = self._confirmations[tool.name], []
        for response in map(as_json, responses):
            if response.get("action") in ("decline", "cancel"):
                answers.append(False)
            elif response.get("action") == "accept":
                content = as_json(response.get("content"))
                if field is None or field in content:
                    answers.append(field is None or content[field] is True)
        return all(answers) if answers else None
