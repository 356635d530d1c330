"""Says which fields a Collector stripped from the evidence before it was stored."""

from collections.abc import Iterator, Set

from otel_evidence.contract import names
from otel_evidence.contract.content import STRIPPED
from otel_evidence.contract.span import Span
from otel_evidence.sources.reading import Reading

_OTHER_MARKS = ("content", "long_values")


def stripped_from(span: Span) -> Iterator[str]:
    if isinstance(marks := span.attributes.get(STRIPPED), str):
        yield from (n for n in marks.split(",") if n in names.FIELDS or n in _OTHER_MARKS)
        if f"{names.PREFIX}custom." in marks:
            yield f"{names.PREFIX}custom.*"


def note_stripped(marks: Set[str], reading: Reading) -> None:
    reading.stripped |= marks
    if fields := marks - set(_OTHER_MARKS):
        listed = ", ".join(sorted(name.removeprefix(names.PREFIX) for name in fields))
        reading.warn(
            f"a Collector stripped {listed} from this evidence, so no rule could compare that"
        )
