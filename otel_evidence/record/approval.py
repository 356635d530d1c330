"""When a declaration says that a person must approve a call. Only that fact is recorded."""

from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from otel_evidence.contract.errors import ConfigError
from otel_evidence.record import values
from otel_evidence.record.templates import as_text, decoded, value_at

Approval = bool | Mapping[str, Mapping[str, Any]]

ALWAYS = "always"
_LIMITS, _CHOICES = ("above", "below"), ("one_of", "not_one_of")


class Condition(NamedTuple):
    path: str
    test: str
    operand: Any

    def holds(self, arguments: Mapping[str, Any]) -> bool:
        """It holds too for a value that is absent or cannot be compared."""
        try:
            return not self.test or self._holds_for(value_at(arguments, self.path))
        except Exception:
            return True

    def _holds_for(self, value: object) -> bool:
        if isinstance(value, str) and value.startswith("["):
            value = decoded(value)
        if isinstance(value, list | tuple | set | frozenset):
            return not value or any(map(self._holds_for, value))
        if value is None or isinstance(value, Mapping):
            return True
        if self.test == "one_of":  # A tool may take another spelling for the same choice.
            return not _folded(value).isdisjoint(self.operand)
        if self.test == "not_one_of":
            return as_text(value) not in self.operand
        if (number := _number(value)) is None:
            return True
        return bool(number > self.operand if self.test == "above" else number < self.operand)


def reasons(conditions: Iterable[Condition], arguments: Mapping[str, Any]) -> str:
    """The value of `approval.required`. It is empty if the call needs no person."""
    return ",".join(
        sorted({values.text(each.path) for each in conditions if each.holds(arguments)})
    )


def conditions_of(tool: str, approval: object) -> tuple[Condition, ...]:
    if isinstance(approval, bool):
        return (Condition(ALWAYS, "", None),) if approval else ()
    if not isinstance(approval, Mapping) or not all(
        isinstance(path, str) and path and "," not in path and isinstance(tests, Mapping) and tests
        for path, tests in approval.items()
    ):
        raise ConfigError(
            f"tool {tool!r}: `approval` is true, or a table such as {{amount = {{above = 100}}}}"
        )
    return tuple(
        Condition(path, test, _operand(f"tool {tool!r}: `approval` of {path!r}", test, operand))
        for path, tests in approval.items()
        for test, operand in tests.items()
    )


def _operand(where: str, test: str, operand: object) -> object:
    if test in _LIMITS:
        if (number := _number(operand)) is None:
            raise ConfigError(f"{where}: `{test}` is a number")
        return number
    if test not in _CHOICES:
        raise ConfigError(f"{where} takes {', '.join(_LIMITS + _CHOICES)}, not {test!r}")
    if not isinstance(operand, list | tuple) or not all(
        isinstance(choice, str | int | float) for choice in operand
    ):
        raise ConfigError(f"{where}: `{test}` is a list of strings, numbers or booleans")
    if test == "one_of":
        return {spelling for choice in operand for spelling in _folded(choice)}
    return set(map(as_text, operand))


def _folded(value: object) -> set[object]:
    text = as_text(value).strip().casefold()
    truth = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}.get(text)
    return {each for each in (text, truth, _number(text)) if each is not None}


def _number(value: object) -> Decimal | None:
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
        return None
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None
