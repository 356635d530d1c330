"""Follows an audit log through its rotations, or a folder to which logs are delivered."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from otel_evidence.config.section import Section
from otel_evidence.contract import ids
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.tallies import Watch
from otel_evidence.record.values import logger
from otel_evidence.witness.audit_log import files
from otel_evidence.witness.audit_log.lines import Place, Record
from otel_evidence.witness.audit_log.mapping import LogMapping
from otel_evidence.witness.audit_log.position import Mark, Position
from otel_evidence.witness.audit_log.records import Layout, Reader
from otel_evidence.witness.effects import MAPPING_ERRORS, Effect, cause_of
from otel_evidence.witness.source import BATCH_SIZE, Batch, Loss, SourceError

# A file's times come from a coarser clock than ours.
_CLOCK_SLACK_SECONDS = 0.02

# When a file was written, its inode and its size, and whether it was taken as finished.
Stamp = tuple[int, int, int, bool]


class AuditLog:
    def __init__(self, mapping: Section, path: Path, position: Path | None) -> None:
        self.name = str(path)
        self.unmapped = 0
        self._mapping = LogMapping(mapping)
        self._path = path
        self._own_file = position and position.resolve()
        self._began = ids.now()
        self._position = Position(position, _beginning(path, is_kept=position is not None))
        # A symbolic link may lead to another file after each rotation.
        self._names = {path, *map(Path, filter(None, [self._position.target]))}
        self._read: dict[Path, Stamp] = {}
        self._failed: dict[Path, Stamp] = {}
        self._reported: set[Path] = set()

    def check(self) -> None:
        if self._path.is_file() or (self._position.is_new and not self._path.is_dir()):
            with files.opened(self._path) as file:
                self._layout(self._path, Reader(file, self._mapping.encoding), is_finished=False)
        self._position.save()

    def watch(self) -> Watch | None:
        """Only the mapping can say how late a record may come."""
        if self._mapping.delay_seconds is None or not self._path.exists():
            return None
        if self._position.watched_since is None:
            self._position.watched_since = min(self._began, self._first_time())
        since, until = self._position.watched_since, ids.now() - self._mapping.delay_seconds * 10**6
        return Watch(self._mapping.kinds, since, until) if since < until else None

    def batches(self, is_finished: bool) -> Iterator[Batch]:
        log = self._path.resolve()
        self._names.add(log)
        stamps, faults = self._stamps(log, is_finished), []
        if self._read.get(log) != stamps.get(log) and self._finds_olddir(log, stamps):
            stamps = self._stamps(log, is_finished)
        for path, stamp in stamps.items():
            if self._read.get(path) == stamp:
                continue
            try:
                if path == log:
                    yield from self._loss_if_replaced(log)
                yield from self._batches_of(path, is_finished, is_current=path == log)
            except (SourceError, ConfigError) as error:
                faults.append(error)  # One bad file blocks no other.
                # A file that is being compressed, copied or truncated is still changing.
                if (is_finished or self._failed.get(path) == stamp) and path not in self._reported:
                    yield [Loss("log_unreadable")]
                    self._reported.add(path)
                self._failed[path] = stamp
            else:
                self._read[path] = stamp
                self._reported.discard(path)
        if self._reported - stamps.keys():  # It is gone, and was never read.
            self._position.watched_since = ids.now()
        self._reported &= stamps.keys()
        self._read = {path: stamp for path, stamp in self._read.items() if path in stamps}
        self._failed = {path: stamp for path, stamp in self._failed.items() if path in stamps}
        if faults:
            raise faults[0]

    def load_state(self) -> str | None:
        return self._position.state

    def save_state(self, state: str) -> None:
        self._position.state = state
        self._position.save()

    def close(self) -> None:
        self._read = {}

    def _stamps(self, log: Path, is_finished: bool) -> dict[Path, Stamp]:
        """The files written to since the witness first ran, oldest first, then the log."""
        is_folder, stamps = log.is_dir(), {}
        paths = files.delivered(log) if is_folder else {log, *files.rotated(self._names)}
        for path in paths - {self._own_file}:
            with suppress(FileNotFoundError):
                stat = path.stat()
                if is_folder or path == log or stat.st_mtime >= self._position.since:
                    stamps[path] = (stat.st_mtime_ns, stat.st_ino, stat.st_size, is_finished)
        return dict(sorted(stamps.items(), key=lambda item: (item[0] == log, item[1])))

    def _batches_of(self, path: Path, is_finished: bool, *, is_current: bool) -> Iterator[Batch]:
        is_finished |= path.suffix == ".gz"
        with files.opened(path) as file:
            reader, mark = Reader(file, self._mapping.encoding), self._position.find(file)
            if not (layout := self._layout(path, reader, is_finished)):
                return
            records = reader.records(layout, Place(*mark[:2]) if mark else Place(), is_finished)
            while batch := [(r.end, self._effects(path, r)) for r in islice(records, BATCH_SIZE)]:
                reached = Mark.at(file, batch[-1][0])
                if mark and not mark.fits(file):
                    raise SourceError(f"{path}: was truncated while it was being read")
                yield [effect for _, effects in batch for effect in effects]
                if reached.offset:
                    self._position.move(mark, reached, is_current=is_current)
                    mark = reached

    def _finds_olddir(self, log: Path, known: dict[Path, Stamp]) -> bool:
        """A folder counts once it holds what was being read, since it may be another program's."""
        current = self._position.current
        if not current or any(_holds(path, current) for path in reversed(known)):
            return False
        for name in files.names_below(log):
            if any(_holds(path, current) for path in files.rotated([name])):
                self._names.add(name)
                self._position.target = str(name)
                self._position.save()
                return True
        return False

    def _loss_if_replaced(self, log: Path) -> Iterator[Batch]:
        """What was being read must still be there, under the log's name or another."""
        position = self._position
        if (current := position.current) and not _holds(log, current):
            if not any(_holds(path, current) for path in reversed(self._stamps(log, False))):
                logger.warning(
                    "%s: was truncated or replaced, and no rotated copy is beside it; "
                    "whatever it gained after it was last read is lost",
                    self._path,
                )
                position.watched_since = ids.now()
                yield [Loss("log_truncated")]
            position.current = None
            position.save()
        kept = Path(position.target or log)
        if kept.parent.parent / kept.name != log:  # The name in an `olddir` stays.
            position.target = str(log)

    def _first_time(self) -> int:
        """The log has been kept since its first record, if that can be read."""
        with suppress(SourceError, ConfigError, *MAPPING_ERRORS), files.opened(self._path) as file:
            reader = Reader(file, self._mapping.encoding)
            if self._position.is_new and (layout := self._layout(self._path, reader, False)):
                for record in reader.records(layout, Place(), is_finished=False):
                    return round(self._mapping.time_of(record).timestamp() * 1e6)
        return self._began

    def _layout(self, path: Path, reader: Reader, is_finished: bool) -> Layout | None:
        columns = [self._mapping.token, self._mapping.time]
        layout = reader.layout(columns, is_finished)
        if layout and layout.header:
            self._mapping.check_columns(str(path), layout.header)
        if layout or reader.is_blank(is_finished):
            return layout
        raise ConfigError(
            f"{path}: has neither JSON objects, nor a CSV header with the columns "
            f"{columns[0]!r} (log.token) and {columns[1]!r} (log.time)"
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


def _holds(path: Path, mark: Mark) -> bool:
    with suppress(SourceError), files.opened(path) as file:
        return mark.fits(file)
    return False


def _beginning(log: Path, *, is_kept: bool) -> float:
    """A rotated file that was last written before this time is history, and is left alone."""
    with suppress(OSError):
        if is_kept:  # this very file may be rotated before a later run has finished it
            return log.stat().st_mtime
    return time.time() - _CLOCK_SLACK_SECONDS
