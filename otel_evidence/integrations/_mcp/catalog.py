"""What the application says of a server's tools. Of the server's word, only defaults are used."""

from collections.abc import Mapping, Sequence

from otel_evidence.contract.errors import ConfigError
from otel_evidence.integrations._mcp.questions import Confirmation
from otel_evidence.integrations._mcp.wire import Json, objects_in
from otel_evidence.integrations._options import (
    checked_recorder,
    checked_texts,
    renamed,
    without_prefix,
)
from otel_evidence.record import context
from otel_evidence.record.core import core
from otel_evidence.record.defaults import read_schema
from otel_evidence.record.recorder import BaseRecorder
from otel_evidence.record.tools import Tool, checked, with_schema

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

    def learn_listing(self, result: Json, *, is_trusted: bool) -> None:
        """Takes the result of `tools/list`. Raises if a declaration does not fit its tool."""
        producer, run_id = core(self.evidence).producer, context.current_run_id()
        listed = [each for each in objects_in(result, "tools") if type(each.get("name")) is str]
        with producer.recording("the defaults of a server's tools", run_id):
            for each in listed:
                self.learn(each["name"], each.get("inputSchema"), is_trusted=is_trusted)
        try:
            for each in listed:
                checked(self.tool(each["name"]))
        except ConfigError:
            # A client may list only after a call, which the declaration then did not guard.
            if run_id:
                producer.report_loss("declaration_misfit", run_id)
            raise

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

    def confirmation(self, tool: Tool) -> Confirmation | None:
        """None for a tool that does not ask its user for approval."""
        asks = tool.name in self._confirmations
        return Confirmation(self._confirmations[tool.name]) if asks else None
