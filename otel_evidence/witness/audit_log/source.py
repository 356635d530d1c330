"""Follows an audit log, and the files that rotation makes of it."""

import gzip
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO

from otel_evidence.config.section import Section
from otel_evidence.contract.errors import ConfigError
from otel_evidence.otlp.streams import GZIP_MAGIC
from otel_evidence.record.values import logger
from otel_evidence.witness.audit_log.mapping import LogMapping
from otel_evidence.witness.audit_log.position import Mark, Position
from otel_evidence.witness.audit_log.records import Layout, Place, Reader, Record
from otel_evidence.witness.effects import MAPPING_ERRORS, Effect, cause_of
from otel_evidence.witness.source import BATCH_SIZE, Batch, SourceError, Watch

_NUMBERED = r"[._-]\d[\d._:TZ-]*"
# A file's times come from a coarser clock than ours.
_CLOCK_SLACK_SECONDS = 0.02

Stamp = tuple[int, int, int, bool]


class AuditLog:
    def __init__(self, mapping: Section, path: Path, position: Path | None) -> None:
        self.name = str(path)
        self.unmapped = 0
        self._mapping = LogMapping(mapping)
        self._path = path
        self._position = Position(position, _beginning(path, is_kept=position is not None))
        self._lost: Mark | None = None
        self._read: dict[Path, Stamp] = {}
        name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
        self._rotated = re.compile(rf"(?:{name}{_NUMBERED}|{stem}{_NUMBERED}{suffix})(?:\.gz)?")

    def check(self) -> None:
        if self._path.exists() or self._position.latest is None:
            with self._opened(self._path) as file:
                self._layout(self._path, Reader(file, self._mapping.encoding), is_finished=False)
        self._position.save()

    def watch(self) -> Watch | None:
        return None

    def batches(self, is_finished: bool) -> Iterator[Batch]:
        stamps = self._stamps(is_finished)
        faults = []
        for path, stamp in stamps.items():
            if self._read.get(path) != stamp:
                try:
                    yield from self._batches_of(path, is_finished)
                except (SourceError, ConfigError) as error:
                    faults.append(error)  # one bad file blocks no other
                else:
                    self._read[path] = stamp
        self._read = {path: stamp for path, stamp in self._read.items() if path in stamps}
        if faults:
            raise faults[0]

    def load_state(self) -> str | None:
        return self._position.seals

    def save_state(self, state: str) -> None:
        self._position.seals = state
        self._position.save()

    def close(self) -> None:
        self._read = {}

    def _stamps(self, is_finished: bool) -> dict[Path, Stamp]:
        """The files written to since the witness first ran, oldest first, then the log."""
        rotated = []
        with suppress(OSError):
            rotated = [p for p in self._path.parent.iterdir() if self._rotated.fullmatch(p.name)]
        stamps = {}
        for path in [*rotated, self._path]:
            with suppress(FileNotFoundError):
                stat = path.stat()
                is_recent = stat.st_mtime >= self._position.since
                if path == self._path or is_recent:
                    stamps[path] = (stat.st_mtime_ns, stat.st_ino, stat.st_size, is_finished)
        return dict(sorted(stamps.items(), key=lambda item: (item[0] == self._path, item[1])))

    def _batches_of(self, path: Path, is_finished: bool) -> Iterator[list[Effect]]:
        with self._opened(path) as file:
            reader = Reader(file, self._mapping.encoding)
            mark = self._position.find(file)
            if mark is None and path == self._path:
                self._warn_if_lost()
            if not (layout := self._layout(path, reader, is_finished)):
                return
            records = reader.records(layout, Place(*mark[:2]) if mark else Place(), is_finished)
            while batch := [(r.end, self._effects(path, r)) for r in islice(records, BATCH_SIZE)]:
                reached = Mark.at(file, batch[-1][0])
                if mark and not mark.fits(file):
                    raise SourceError(f"{path}: was truncated while it was being read")
                yield [effect for _, effects in batch for effect in effects]
                if reached.offset:
                    self._position.move(mark, reached)
                    mark = reached

    def _warn_if_lost(self) -> None:
        latest = self._position.latest
        if latest in (None, self._lost):
            return
        for path in self._stamps(False):
            with suppress(SourceError), self._opened(path) as file:
                if latest and latest.fits(file):
                    return
        self._lost = latest
        logger.warning(
            "%s: was truncated or replaced, and no rotated copy is beside it; "
            "whatever it gained after it was last read is lost",
            self._path,
        )

    def _layout(self, path: Path, reader: Reader, is_finished: bool) -> Layout | None:
        columns = [self._mapping.token, self._mapping.time]
        layout = reader.layout(columns, is_finished)
        if layout and layout.header:
            self._mapping.check_columns(str(path), layout.header)
        if layout or reader.is_blank(is_finished):
            return layout
        raise ConfigError(
            f"{path}: has neither one JSON object a line, nor a CSV header with the columns "
            f"{columns[0]!r} (log.token) and {columns[1]!r} (log.time). "
            "`jq -c '.[]'` turns a JSON array into lines"
        )

    def _effects(self, path: Path, record: Record) -> list[Effect]:
        try:
            return self._mapping.effects(record)
        except MAPPING_ERRORS as error:
            self.unmapped += 1
            effects = self._mapping.unmapped(record)
            logger.error(
                "%s, line %d: cannot map the record, reported as event %s: %s",
                *(path, record.place.line, effects[0].event_id, cause_of(error)),
            )
            return effects

    @contextmanager
    def _opened(self, path: Path) -> Iterator[IO[bytes]]:
        try:
            if path.exists() and not path.is_file():
                raise SourceError(f"{path}: is not a regular file")
            with path.open("rb", buffering=0) as file:
                if file.read(len(GZIP_MAGIC)) != GZIP_MAGIC:
                    yield file
                    return
                file.seek(0)
                with tempfile.TemporaryFile() as plain:  # gzip seeks by starting over
                    shutil.copyfileobj(gzip.GzipFile(fileobj=file), plain)
                    yield plain
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or "its gzip data is damaged or unfinished"
            raise SourceError(f"{path}: {cause}") from None


def _beginning(log: Path, *, is_kept: bool) -> float:
    """A rotated file that was last written before this time is history, and is left alone."""
    with suppress(OSError):
        if is_kept:  # this very file may be rotated before a later run has finished it
            return log.stat().st_mtime
    return time.time() - _CLOCK_SLACK_SECONDS
