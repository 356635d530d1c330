"""The files of a log: itself and what rotation has made of it, or all that a folder holds."""

import gzip
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from otel_evidence.otlp.streams import GZIP_MAGIC
from otel_evidence.witness.source import SourceError

_NUMBERED = r"[._-]\d[\d._:TZ-]*"
# A log in one of these forms is refused, since to pass over it would hide its writes.
_UNREAD = r"bz2|xz|zst|zstd|lz4|br|snappy|zip|parquet|avro|orc"
_UNREAD_SUFFIX = re.compile(rf"\.(?:{_UNREAD})", re.I)
# Firehose and others name a file by its date, with no ending. A download's name ends otherwise.
_LOG_NAME = re.compile(
    rf"[^.].*\.(?:(?:json|jsonl|ndjson|csv|tsv|log)(?:{_NUMBERED})?|gz|{_UNREAD})"
    r"|[^.]*\d{4}[_-]?\d\d[_-]?\d\d[^.]*(?:\.txt)?",
    re.I,
)


def rotated(names: Iterable[Path]) -> set[Path]:
    """The files beside any of a log's names that rotation may have made of it."""
    found: set[Path] = set()
    for path in names:
        name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
        pattern = re.compile(rf"(?:{name}(?:{_NUMBERED})?|{stem}{_NUMBERED}{suffix})(?:\.gz)?")
        with suppress(OSError):  # If a part that was being read is gone, that is reported.
            found |= {p.resolve() for p in path.parent.iterdir() if pattern.fullmatch(p.name)}
    return found


def names_below(log: Path) -> list[Path]:
    """The log's name in each folder beside it, one of which may be logrotate's `olddir`."""
    with suppress(OSError):
        return sorted(path / log.name for path in log.parent.iterdir() if os.path.isdir(path))  # noqa: PTH112
    return []


def delivered(folder: Path) -> set[Path]:
    """The logs in a folder and below it. CloudTrail puts checksums beside its logs."""

    def fail(error: OSError) -> None:
        raise SourceError(f"{error.filename}: {error.strerror}")

    return {
        Path(parent, name)
        for parent, _, names in os.walk(folder, onerror=fail)
        for name in names
        if _LOG_NAME.fullmatch(name) and "_CloudTrail-Digest_" not in name
    }


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        if path.exists() and not path.is_file():
            raise SourceError(f"{path}: is not a regular file")
        if _UNREAD_SUFFIX.fullmatch(path.suffix):
            raise SourceError(f"{path}: cannot be read; use JSON or CSV, plain or gzipped")
        with path.open("rb", buffering=0) as file:
            if file.read(len(GZIP_MAGIC)) != GZIP_MAGIC:
                yield file
                return
            file.seek(0)
            with tempfile.TemporaryFile() as plain:  # gzip seeks by starting over.
                shutil.copyfileobj(gzip.GzipFile(fileobj=file), plain)
                yield plain
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "its gzip data is damaged or unfinished"
        raise SourceError(f"{path}: {cause}") from None
