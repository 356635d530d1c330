"""What can be wrong with a record. No cause quotes anything from the record."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from otel_evidence.contract.span import Span
from otel_evidence.otlp.limits import MAX_NESTING, MAX_RECORD_BYTES, MIB

T = TypeVar("T")

# What Python raises when JSON has another shape than its reader expects.
SHAPE_ERRORS = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)


class BadRecordError(ValueError):
    """A record cannot be used."""


class TooDeepError(BadRecordError):
    def __init__(self) -> None:
        super().__init__(f"nested deeper than the limit of {MAX_NESTING} levels")


class TooLargeError(BadRecordError):
    def __init__(self, limit: int = MAX_RECORD_BYTES, unit: str = "bytes") -> None:
        if unit == "bytes" and not limit % MIB:
            limit, unit = limit // MIB, "MiB"
        super().__init__(f"larger than the limit of {limit:,} {unit}")


def cause_of(error: Exception) -> str:
    # Python's own message may quote content.
    is_ours = isinstance(error, BadRecordError)
    return str(error) if is_ours else "a field is missing, or has the wrong type"


def convert_each(
    convert: Callable[[Any, T], Span | None], items: Iterable[Any], context: T, faults: list[str]
) -> list[Span]:
    """One bad span adds its cause to `faults`, and does not lose the others of its batch."""
    spans = []
    for item in items:
        try:
            if span := convert(item, context):
                spans.append(span)
        except SHAPE_ERRORS as error:
            faults.append(cause_of(error))
    return spans


def summarise(faults: list[str]) -> str:
    count = "a span" if len(faults) == 1 else f"{len(faults):,} spans"
    return f"{count} cannot be read: {faults[0]}"
