"""Reads spans from files, folders and standard input, in any form, as a stream."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from otel_evidence.contract.errors import InputError
from otel_evidence.contract.span import Span
from otel_evidence.otlp.streams import Stream
from otel_evidence.sources.documents import Dialect
from otel_evidence.sources.layouts import HEAD_BYTES, Scan
from otel_evidence.sources.reading import Reading

STANDARD_INPUT = Path("-")

_MAX_DAMAGE_PER_FILE = 10
# What lies beside evidence in a folder. Any other file might be evidence that was damaged.
_NEVER_TRACES = (".html", ".md", ".png", ".py", ".rst", ".sh", ".toml", ".xml", ".yaml", ".yml")
# SQLite reads these with their database.
_DATABASE_PARTS = ("-shm", "-wal")


class Format(NamedTuple):
    """A format that another package reads. `matches` gets the first bytes of a file."""

    matches: Callable[[bytes], bool]
    read: Callable[[Path, Reading], Iterable[Span]]


def read_paths(
    paths: Iterable[str | os.PathLike[str]],
    reading: Reading,
    formats: Sequence[Format] = (),
    dialects: Sequence[Dialect] = (),
) -> Iterator[Span]:
    """A file that is named must be readable. In a folder, one that is not counts as damage."""
    for path in map(Path, paths):
        if path == STANDARD_INPUT or not os.path.isdir(path):  # noqa: PTH112 (never raises)
            yield from read_file(path, reading, formats, dialects)
            continue
        readable, failures = 0, []
        for file in _files_under(path, reading):
            try:
                yield from read_file(file, reading, formats, dialects)
                readable += 1
            except InputError as error:
                failures.append(str(error))
                reading.add_damage(str(error))
        if not readable:
            raise InputError("\n".join([f"{path}: no trace file in this folder", *failures[:5]]))


def read_file(
    path: str | os.PathLike[str],
    reading: Reading,
    formats: Sequence[Format] = (),
    dialects: Sequence[Dialect] = (),
) -> Iterator[Span]:
    """Raises `InputError` if nothing in the file can be read."""
    path = Path(path)
    is_stdin = path == STANDARD_INPUT
    name = "standard input" if is_stdin else str(path)
    if is_stdin and sys.stdin is None:
        raise InputError(f"{name}: is closed")
    with contextlib.ExitStack() as stack:
        try:
            file = sys.stdin.buffer if is_stdin else stack.enter_context(path.open("rb"))
            size = None if is_stdin else path.stat().st_size or None
        except OSError as error:
            raise InputError(f"{name}: {error.strerror}") from None
        stream = Stream(_chunks(file, name, size, reading))
        head = stream.head(HEAD_BYTES)
        for other in () if is_stdin else formats:
            if other.matches(head):
                yield from other.read(path, reading)
                return
        yield from read_stream(stream, name, reading, dialects)


def read_stream(
    stream: Stream, name: str, reading: Reading, dialects: Sequence[Dialect] = ()
) -> Iterator[Span]:
    scan = Scan(stream, dialects, reading.on_bytes, reading.sharing)
    count = 0
    for span in scan.spans():
        count += 1
        yield span
    count += scan.shared_spans
    damage = scan.damage
    if len(damage) > _MAX_DAMAGE_PER_FILE:
        # The last may say why reading stopped.
        more = len(damage) - _MAX_DAMAGE_PER_FILE
        damage[_MAX_DAMAGE_PER_FILE - 1 : -1] = [f"{more} more damaged records"]
    if not count and (damage or not scan.records):
        causes = dict.fromkeys([*damage[:1], *damage[-1:]])
        advice = "; if it is a policy, put --policy before it" if name.endswith(".toml") else ""
        raise InputError(f"{name}: {'; '.join(causes) or 'the file is empty'}{advice}")
    for message in damage:
        reading.add_damage(f"{name}: {message}")
    if not count:
        reading.warn(f"{name}: holds no spans")
    if scan.skipped_prose:
        reading.warn(f"{name}: skipped other output between the console exporter's spans")


def _chunks(file: BinaryIO, name: str, size: int | None, reading: Reading) -> Iterator[bytes]:
    done = 0
    while chunk := file.read(256 * 1024):
        done += len(chunk)
        reading.on_progress(name, done, size)
        reading.on_bytes(chunk)
        yield chunk


def may_hold_traces(path: Path) -> bool:
    """By its name, for a file in a folder."""
    return not path.name.lower().endswith(_NEVER_TRACES)


def _files_under(folder: Path, reading: Reading) -> Iterator[Path]:
    def report(error: OSError) -> None:
        reading.add_damage(f"{error.filename}: {error.strerror}")

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=report, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.name.endswith(_DATABASE_PARTS) and path.name.rpartition("-")[0] in names:
                continue
            if not may_hold_traces(path) or path.is_fifo() or path.is_socket():
                reading.warn(f"{path}: skipped, as it is no trace file")
            else:
                yield path
