"""Says which fields a Collector stripped from the evidence before it was stored."""

from collections.abc import Iterable, Iterator

from otel_evidence.contract import names
from otel_evidence.contract.content import STRIPPED
from otel_evidence.contract.span import Span
from otel_evidence.sources.reading import Reading

_OTHER_MARKS = ("content", "long_values")


def note_stripped(spans: Iterable[Span], reading: Reading) -> Iterator[Span]:
    fields: set[str] = set()
    for span in spans:
        if isinstance(marks := span.attributes.get(STRIPPED), str):
            fields.update(name for name in marks.split(",") if name in names.FIELDS)
            reading.stripped.update(name for name in _OTHER_MARKS if name in marks.split(","))
            if f"{names.PREFIX}custom." in marks:
                fields.add(f"{names.PREFIX}custom.*")
        yield span
    reading.stripped |= fields
    if fields:
        listed = ", ".join(sorted(name.removeprefix(names.PREFIX) for name in fields))
        reading.warn(
            f"a Collector stripped {listed} from this evidence, so no rule could compare that"
        )
