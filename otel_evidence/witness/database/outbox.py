"""Turns an outbox's records into effects, and says when its triggers were known to be running.

Records are read in the order of transaction, table, row and id, so that all that one transaction
did to one row comes together, however large the transaction.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import islice
from typing import Any, NamedTuple

from otel_evidence.config.section import Section
from otel_evidence.contract import ids
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.tallies import Watch
from otel_evidence.contract.token import Token
from otel_evidence.record.values import logger
from otel_evidence.sources.time_range import EPOCH
from otel_evidence.witness.database.aims import parse_label
from otel_evidence.witness.database.rows import Position, Record, Row, fold
from otel_evidence.witness.database.tables import Table, read_tables
from otel_evidence.witness.effects import (
    MAPPING_ERRORS,
    Effect,
    UnmappableError,
    cause_of,
    derived_id,
    parse_json,
)
from otel_evidence.witness.rules import fill
from otel_evidence.witness.source import BATCH_SIZE, Batch, BlindError, Loss, SourceError

FORMAT = 2
_ADVICE = "run `otel-evidence witness install`"
_GAP = Loss("triggers_changed")


class Delivered(NamedTuple):
    """A range of records. Another transaction may since have committed into it."""

    first: Record
    last: Record
    transactions: list[int]
    size: int


class Outbox(ABC):
    def __init__(self, mapping: Section, name: str) -> None:
        self.mapping = mapping
        self.name = name
        self.tables = read_tables(mapping)
        self.unmapped = 0
        self._has_gap = self._is_blind = self._has_tried_upgrade = False
        self._blind_until = 0

    @abstractmethod
    def installation(self) -> list[str]:
        """The statements that install the witness, or bring it up to date with the mapping."""

    @abstractmethod
    def is_up_to_date(self) -> bool:
        """Whether installing would change nothing, given that all tables are watched."""

    @abstractmethod
    def removal(self) -> list[str]: ...

    @abstractmethod
    def apply(self, statements: Sequence[str]) -> None:
        """Runs them in one transaction."""

    @abstractmethod
    def stored_format(self) -> int | None:
        """None if there is no outbox."""

    @abstractmethod
    def has_triggers(self, table: Table) -> bool:
        """Whether it has the witness's triggers, of whichever format and mapping."""

    @abstractmethod
    def is_watched(self, table: Table) -> bool:
        """Whether its triggers are on, and are those for this mapping and this schema."""

    @abstractmethod
    def intact_since(self) -> int | None:
        """When the triggers were installed, or None if they have been changed since."""

    def accept_triggers(self) -> None:  # noqa: B027
        """The gap has been reported, so the triggers count as installed now."""

    @abstractmethod
    def columns(self) -> list[tuple[str, str, bool]]:
        """Of all tables that could be watched: the table, the column, and if it is of the key.

        After a table's own come the unique columns of the rows that its foreign keys refer to.
        """

    @abstractmethod
    def has_undelivered(self) -> bool: ...

    @abstractmethod
    def read(self, after: Position | None, limit: int) -> list[Record]: ...

    @abstractmethod
    def delete(self, delivered: Delivered) -> None:
        """Sees to it that they are not read again."""

    @abstractmethod
    def load_state(self) -> str | None: ...

    @abstractmethod
    def save_state(self, state: str) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def install(self) -> None:
        """Takes no lock if there is nothing to change, as at most of an application's starts."""
        if not (self.stored_format() == FORMAT and self._is_sound() and self.is_up_to_date()):
            self.apply(self.installation())
        self.check()

    def remove(self) -> None:
        self.apply(self.removal())

    def check_format(self) -> bool:
        """Whether there is an outbox. One of a later format is refused."""
        found = self.stored_format()
        if found not in (None, 1, FORMAT):
            raise ConfigError(
                f"{self.name}: the outbox has format {found}, and this release reads 1 and {FORMAT}"
            )
        return found is not None

    def check(self) -> None:
        if not self.check_format():
            raise BlindError(f"{self.name}: no witness is installed; {_ADVICE}")
        if self.stored_format() == 1 and all(map(self.has_triggers, self.tables.values())):
            self._upgrade()
        is_watched = self.is_watched if self.stored_format() == FORMAT else self.has_triggers
        try:
            tables = [name for name, table in self.tables.items() if not is_watched(table)]
        except ConfigError as error:  # A mapped table or column has gone.
            raise BlindError(str(error)) from None
        if tables:
            raise BlindError(
                f"{self.name}: the triggers of {', '.join(map(repr, tables))} are absent, switched "
                f"off, or do not fit the schema and {self.mapping.file}; {_ADVICE}"
            )

    def watch(self) -> Watch | None:
        now, was_blind = ids.now(), self._is_blind
        self._is_blind = not self._is_sound()
        if self._is_blind:
            self._blind_until = now
            self._has_gap |= not was_blind
            return None
        if self.stored_format() != FORMAT:
            return None
        if (since := self.intact_since()) is None:
            self._has_gap = True
            return None
        if was_blind and since <= self._blind_until:  # They were put back by hand, at some time.
            self._blind_until = now
        kinds = {kind for table in self.tables.values() for kind in table.rule.kinds}
        since = max(since, self._blind_until)
        return Watch(tuple(sorted(kinds)), since, now) if kinds and since <= now else None

    def batches(self, is_finished: bool) -> Iterator[Batch]:
        if self._has_gap:
            logger.error("%s: the triggers were changed, so writes may have gone unseen", self.name)
            yield [_GAP]
            self._has_gap = False
            if not self._is_blind:
                self.accept_triggers()
        rows = fold(self._records(), self._has_same_target)
        while batch := list(islice(rows, BATCH_SIZE)):
            yield [entry for row in batch for entry in self._entries(row)]
            transactions = list({row.first.txn for row in batch})
            size = sum(row.size for row in batch)
            self.delete(Delivered(batch[0].first, batch[-1].last, transactions, size))

    def values(self, table: Table, recorded: str | None) -> dict[str, Any] | None:
        if recorded is None:
            return None
        try:
            values = dict(parse_json(recorded))
        except (ValueError, TypeError):
            raise UnmappableError("its values are not JSON") from None
        if absent := [column for column in table.columns if column not in values]:
            raise UnmappableError(f"it was recorded before {', '.join(absent)} was mapped")
        return values

    def reports_without_token(self, table: Table | None) -> bool:
        """True where the triggers have already left out the application's own writes."""
        return True

    def _is_sound(self) -> bool:
        try:
            self.check()
        except ConfigError:
            return False
        return True

    def _upgrade(self) -> None:
        """Format 1's triggers miss some writes, so nothing is said to be watched under them."""
        if not self._has_tried_upgrade:
            self._has_tried_upgrade = True
            try:
                self.apply(self.installation())
            except (ConfigError, SourceError) as error:
                logger.warning("%s; the triggers stay as an earlier release made them", error)

    def _records(self) -> Iterator[Record]:
        after = None
        while page := self.read(after, BATCH_SIZE):
            yield from page
            after = page[-1].position

    def _entries(self, row: Row) -> Batch:
        record, table = row.first, self.tables.get(row.first.table_name)
        if record.operation == "gap":
            return [_GAP]
        if record.token is None and not self.reports_without_token(table):
            return []
        seen = Effect(
            derived_id(record.nonce, record.txn, record.id, record.time, record.token),
            EPOCH + timedelta(microseconds=record.time),
            record.token,
            "write" if row.is_changed else "none",
        )
        if record.operation == "no_row":
            kind, digest = parse_label(record.new) or ("", "")
            if table and digest and (not kind or table.holds(kind)):
                return [seen._replace(kind="none", digest=digest, change={})]
            return []
        if not row.is_changed and not Token.parse(record.token):
            return []
        try:
            if record.operation == "unreadable":
                raise UnmappableError("the trigger could not read it")
            if row.old is None and row.new is None:
                return []
            if table is None:
                raise UnmappableError("the table is not in the mapping")
            return table.effects(seen, self.values(table, row.old), self.values(table, row.new))
        except MAPPING_ERRORS as error:
            self.unmapped += 1
            logger.error(
                "%s: cannot map a row of %r, reported as event %s: %s",
                *(self.name, record.table_name, seen.event_id, cause_of(error)),
            )
            return [seen]

    def _has_same_target(self, record: Record, old: str) -> bool:
        if not (table := self.tables.get(record.table_name)):
            return False
        try:
            sides = (self.values(table, side) or {} for side in (old, record.new))
            before, after = (fill(table.rule.target, values) for values in sides)
        except MAPPING_ERRORS:
            return False
        return before == after
