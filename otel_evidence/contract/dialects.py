"""Reads the span that another library makes for a tool call, in any dialect that we know."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.dialect_table import DIALECTS, ERROR_TYPES, NOT_TOOLS, PAUSES

Outcome = Literal["", "result", "error", "pause"]

# Each attribute and value that makes a span a tool's.
MARKERS = tuple((dialect.marker, value) for dialect in DIALECTS for value in dialect.values)
_MARKER_KEYS = frozenset(marker for marker, _ in MARKERS)
# These stand where a library has no value to record.
_NO_RESULT = (None, "", "null")


class TracedCall(NamedTuple):
    """The texts are empty where the span has none."""

    tool: str
    call_id: str
    arguments: object
    outcome: Outcome


def is_tool_call(attributes: Mapping[str, Any]) -> bool:
    return not _MARKER_KEYS.isdisjoint(attributes) and read_call(attributes, "") is not None


def read_call(attributes: Mapping[str, Any], span_name: str) -> TracedCall | None:
    if _MARKER_KEYS.isdisjoint(attributes):
        return None
    spoken = [each for each in DIALECTS if attributes.get(each.marker) in each.values]
    tool = _first_text(attributes, [key for each in spoken for key in each.tool])
    if not spoken or tool in NOT_TOOLS:
        return None
    arguments = (attributes[key] for each in spoken for key in each.arguments if key in attributes)
    return TracedCall(
        tool or "".join(span_name.split()[-1:]),
        _first_text(attributes, [key for each in spoken for key in each.call_id]),
        next(arguments, None),
        _outcome(attributes, [key for each in spoken for key in each.result]),
    )


def _outcome(attributes: Mapping[str, Any], result_keys: list[str]) -> Outcome:
    kept: Outcome = attributes.get(names.SPAN_OUTCOME, "")
    if kept in ("result", "error", "pause"):
        return kept
    if error_type := _first_text(attributes, list(ERROR_TYPES)):
        return "pause" if error_type.endswith(PAUSES) else "error"
    return "result" if any(attributes.get(key) not in _NO_RESULT for key in result_keys) else ""


def _first_text(attributes: Mapping[str, Any], keys: list[str]) -> str:
    values = map(attributes.get, keys)
    return next((value for value in values if isinstance(value, str) and value), "")
