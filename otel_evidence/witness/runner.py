"""Installs, runs and removes the witness of a database or an audit log."""

import importlib.util
import os
import re
import threading
from pathlib import Path
from typing import Self

from otel_evidence.config.section import Section
from otel_evidence.config.settings import PathLike, beside, expanded, without_place, witness_section
from otel_evidence.contract.errors import ConfigError, MissingDependencyError
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.witness.database.outbox import Outbox
from otel_evidence.witness.relay import PATIENCE_SECONDS, Relay
from otel_evidence.witness.source import Source
from otel_evidence.witness.sqlite.outbox import SqliteOutbox

_POSTGRESQL = re.compile(
    r"^postgres(ql)?(\+\w+)?://|(^|\s)(host|hostaddr|port|dbname|user|password|service)\s*="
)
_URL = re.compile(r"[A-Za-z][\w+]+:/")  # a Path keeps one slash of two


class Witness:
    """Reports what a SQLite file, a PostgreSQL database or an audit log observed.

    In a `with` it installs itself, runs on a thread and a connection of its own, and reports what
    is left at the end.

    In a database's mapping, a bare column is null once its row is deleted. With `changed_only`, a
    term that already had the approved value is left out, and so gives `change_mismatch`. A target
    is text, in which bytes are hex digits and a `timestamptz` is spelled as `2026-03-04T12:00:00Z`.
    Only a JSON column or an array gives a target for each item. The outbox holds the mapped columns
    and the row's primary key, which PostgreSQL hashes.

    In SQLite, each statement of an `executescript` counts as a write. A `BOOLEAN` column gives true
    or false. In another column, 1 and 0 match those only if the call has at most one target.

    A log in JSON has one object a line, indented objects, or an array. nginx's escapes are read,
    and so is a container's output as Kubernetes stores it. CSV may have commas, semicolons, tabs or
    bars, and up to 99 lines of title. A record may have 1 MiB, a line 64 MiB, and a CSV record 100
    lines. Field names match whatever their letter case, spaces, hyphens and underscores. A record
    that holds the tokens of several calls cannot be mapped.

    A log's time is ISO 8601, a written date, seconds to nanoseconds since 1970, or a spreadsheet's
    day count. `date_order` is `dmy`, `mdy` or `ymd`. The defaults are UTC, and UTF-8 or else UTF-16
    after a byte order mark. An abbreviation such as `CET` must be that of `timezone`. Without
    `currency`, `€12` is text.

    In a folder, each `.json`, `.jsonl`, `.ndjson`, `.csv`, `.tsv` and `.log` file is read, and
    each `.gz`. So is a `.txt`, or a file with no ending, that is named by its date. A rotated log
    is looked for beside the log, under a name such as `audit.log.1`, `audit.log-20260304.gz` or
    `audit-2026-03-04.log`. A folder beside the log, such as logrotate's `olddir`, counts too once
    a file that was being read has moved there. A log that cannot be read, such as a `.zst` or a
    `.parquet` in a folder, or was truncated with no copy, gives `evidence_gap`.

    Args:
        mapping: The TOML file of its mapping, or a file of settings.
        source: The path of a SQLite file, a `postgresql://` URL, or the file or folder of a log. A
            file of settings may give it instead.
        name: Picks one of the witnesses in a file of settings.
        recorder: Replaces the one that the mapping's `component` would get. Pass it to choose the
            exporter or the keys, and when the agent's recorder has `aliases` or `pseudonymize`.
        position: The file in which the witness of a log keeps its place.

    Raises:
        ConfigError: The mapping or the source cannot be used. A key is needed only to report.
        MissingDependencyError: The source is PostgreSQL, and psycopg is not installed.
    """

    def __init__(
        self,
        mapping: PathLike,
        source: PathLike | None = None,
        *,
        name: str | None = None,
        recorder: Recorder | None = None,
        position: PathLike | None = None,
    ) -> None:
        mapping = _file(mapping, "the mapping is a TOML file")
        if source is not None and os.fspath(source).endswith(".toml"):
            raise ConfigError("the mapping comes first, and then the database or the log")
        document = witness_section(mapping, name, "tables", "events")
        component = document.require("component", str)
        if position is None and (kept := document.get("position", str)):
            position = beside(document, kept)
        source = _source_in(document) if source is None else source
        self._source = _open(without_place(document), source, position)
        self._relay = Relay(self._source, component, recorder)

    @property
    def unmapped(self) -> int:
        """How many rows could not be mapped. Each was logged, and reported as malformed."""
        return self._source.unmapped

    def sql(self, *, remove: bool = False) -> str:
        """Returns the SQL that `install` would run, or with `remove` that of `remove()`.

        It reads the schema and changes nothing. It raises what `install` does.
        """
        outbox = self._outbox()
        statements = outbox.removal() if remove else outbox.installation()
        return "".join(f"{statement};\n\n" for statement in ("BEGIN", *statements)) + "COMMIT;\n"

    def install(self) -> None:
        """Creates the outbox and the triggers, or updates the triggers. No record is lost.

        Raises:
            ConfigError: The mapping does not fit the schema, or the source is a log.
            EvidenceError: The database cannot be reached, or refuses.
        """
        self._outbox().install()

    def remove(self, *, discard: bool = False) -> None:
        """Drops the triggers and the outbox.

        Args:
            discard: Drop the outbox even if it holds records that were not delivered.

        Raises:
            ConfigError: Such records wait, or the source is a log.
            EvidenceError: The database cannot be reached, or refuses.
        """
        outbox = self._outbox()
        if not discard and outbox.check_format() and outbox.has_undelivered():
            raise ConfigError(
                f"{outbox.name}: the outbox holds undelivered records; deliver them with "
                "`otel-evidence witness run --once`, or pass --discard"
            )
        outbox.remove()

    def drain(self, timeout: float = PATIENCE_SECONDS) -> int:
        """Reports all that is there now, and returns the number of effects.

        Raises:
            EvidenceError: The source cannot be read, the backend rejects an effect, or the exporter
                takes nothing for `timeout` seconds. What was not delivered is kept.
        """
        return self._relay.drain(timeout)

    def run(self, stop: threading.Event, timeout: float = PATIENCE_SECONDS) -> None:
        """Reports until it is stopped, through outages of either side, and then what is left.

        Args:
            stop: The `threading.Event` that stops it.
            timeout: How many seconds the start and the end wait for the other side.

        Raises:
            EvidenceError: It cannot start, or the end fails as `drain` can.
        """
        self._relay.prepare(timeout)
        self._relay.follow(stop)
        self._relay.drain(timeout, is_finished=False)

    def close(self) -> None:
        """Closes its source, and the recorder if it made its own. A `with` does this too."""
        self._relay.close()

    def __enter__(self) -> Self:
        try:
            if isinstance(self._source, Outbox):
                self.install()
            self._relay.prepare()
            self._relay.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._relay.stop()

    def _outbox(self) -> Outbox:
        if not isinstance(self._source, Outbox):
            raise ConfigError(f"{self._source.name}: the witness of a log has nothing to install")
        self._source.check_format()
        return self._source


def is_postgresql(source: PathLike) -> bool:
    return isinstance(source, str) and bool(_POSTGRESQL.search(source))


def _source_in(witness: Section) -> PathLike:
    source = expanded(witness, "source", witness.require("source", str))
    return source if is_postgresql(source) or _URL.match(source) else beside(witness, source)


def _open(mapping: Section, source: PathLike, position: PathLike | None) -> Source:
    if "log" in mapping.values or "events" in mapping.values:
        from otel_evidence.witness.audit_log.source import AuditLog

        log = _file(source, "the source of a mapping with [log] is a file or a folder")
        return AuditLog(mapping, log, None if position is None else Path(position))
    if "routes" in mapping.values:
        mapping.refuse("routes", "are for WitnessMiddleware, which runs inside the service")
    if position is not None:
        raise ConfigError("only the witness of an audit log keeps a position")
    return open_database(mapping, source)


def open_database(mapping: Section, source: PathLike) -> Outbox:
    if is_postgresql(source):
        if not importlib.util.find_spec("psycopg"):
            raise MissingDependencyError("PostgreSQL needs `pip install 'otel-evidence[postgres]'`")
        from otel_evidence.witness.postgres.outbox import PostgresOutbox

        return PostgresOutbox(mapping, str(source))
    rule = "name a SQLite database by its path, or PostgreSQL by a postgresql:// URL"
    return SqliteOutbox(mapping, _file(source, rule))


def _file(path: PathLike, rule: str) -> Path:
    """An error about a file quotes its name, which in a misplaced URL would hold a password."""
    text = os.fspath(path)
    if _URL.match(text) or _POSTGRESQL.search(text):
        raise ConfigError(f"{rule}; what was given looks like a URL or a connection string")
    return Path(path)
