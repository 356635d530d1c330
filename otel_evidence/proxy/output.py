"""Where the proxy's key and evidence are kept if its command line names no place.

A host gives its servers few environment variables, so one line has to be enough.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_evidence.config.files import owner_only
from otel_evidence.config.keys import new_key_text
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.record.values import logger
from otel_evidence.sources.writing import to_json_line


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "otel-evidence"


def default_file() -> Path:
    return state_folder() / "proxy" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.jsonl"


def default_key() -> Path | str:
    """The user's own key, which is made on first use. A host may start many proxies at once."""
    path = state_folder() / "evidence.key"
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with NamedTemporaryFile("w", dir=path.parent) as new, suppress(FileExistsError):
                print(new_key_text(), file=new, flush=True)
                path.hardlink_to(new.name)
    except OSError as error:
        logger.warning("%s: %s, so this session has a key of its own", path, error.strerror)
        return new_key_text()
    return path


class FileExporter(SpanExporter):
    """Appends OTLP/JSON lines. Several proxies can share the file, and it can be rotated."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._has_failed = False
        # Now, so that a witness does not see its folders being made.
        self._append(b"")

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return self._append(to_json_line(map(from_sdk_span, spans)))

    def _append(self, line: bytes) -> SpanExportResult:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if line:
                with open(self._path, "ab", opener=owner_only) as file:
                    # A full disk may have cut the last line short.
                    file.write(b"\n" + line if self._has_failed else line)
        except OSError as error:
            if not self._has_failed:
                logger.error("evidence cannot be written to %s: %s", self._path, error.strerror)
            self._has_failed = True
            return SpanExportResult.FAILURE
        self._has_failed = False
        return SpanExportResult.SUCCESS
