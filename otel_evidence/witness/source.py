"""What a witness reads from: a database's outbox, the HTTP witness's outbox, or a log."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from otel_evidence.contract.errors import ConfigError, InputError
from otel_evidence.contract.tallies import Watch
from otel_evidence.witness.effects import Effect

BATCH_SIZE = 2000


class SourceError(InputError):
    """A database or a log cannot be read just now."""


class BlindError(ConfigError):
    """A database is not recording its writes, so nothing can report them later."""


class Loss(NamedTuple):
    """Effects may be missing. `cause` is a word, and `token` names the call, if that is known."""

    cause: str
    token: str | None = None


Batch = Sequence[Effect | Loss]


class Source(Protocol):
    name: str
    unmapped: int

    def check(self) -> None:
        """Raises `ConfigError` if writes are going unseen, and `SourceError` in an outage."""

    def watch(self) -> Watch | None:
        """What will be true once the next pass is delivered whole, or None if nothing is sure."""

    def batches(self, is_finished: bool) -> Iterator[Batch]:
        """One pass. Asking for the next batch says that the last one was delivered.

        `is_finished` says that nobody is in the middle of writing a record.
        """

    def load_state(self) -> str | None:
        """The text last given to `save_state`, which must survive `kill -9`."""

    def save_state(self, state: str) -> None: ...

    def close(self) -> None: ...


def save_whole(path: Path, text: str) -> None:
    """Even after a crash, the file has either its old text or the new one."""
    unfinished = path.with_name(f".{path.name}.part")
    try:
        with unfinished.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        raise SourceError(f"{path}: {error.strerror}") from None
