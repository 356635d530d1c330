"""Keeps on disk the spans that go by, for a command that must look at some of them again."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Self

from otel_evidence.config.files import unwritable
from otel_evidence.contract import names
from otel_evidence.contract.span import Span
from otel_evidence.serve import layout

_BATCH_SIZE = 512


def _without_content(span: Span) -> Span | None:
    if names.VERDICT_RESULT not in span.attributes or names.STAGE in span.attributes:
        return layout.without_content(span)
    attributes = {k: v for k, v in span.attributes.items() if k.startswith(names.PREFIX)}
    return Span(*span[:3], "", attributes, span.service, span.start_ns, span.end_ns)


class Spool:
    """It holds only what a verdict can depend on, so no content reaches the disk."""

    def __enter__(self) -> Self:
        self._file = tempfile.TemporaryFile()
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def keep(self, spans: Iterable[Span]) -> Iterator[Span]:
        """Passes every span on."""
        rest = iter(spans)
        while batch := list(islice(rest, _BATCH_SIZE)):
            try:
                self._file.write(layout.encode(filter(None, map(_without_content, batch))))
                self._file.write(b"\n")
                self._file.flush()
            except OSError as error:
                raise unwritable(tempfile.gettempdir(), error) from None
            yield from batch

    def __iter__(self) -> Iterator[Span]:
        self._file.seek(0)
        for line in self._file:
            yield from layout.decode(line)
