"""Turns an outbox's records into effects, and deletes them once they are delivered.

Records are read in the order of transaction, table, row and id, so that all that one transaction
did to one row comes together, however large the transaction. No high-water mark is kept: a
transaction that commits late is found by the next pass.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any, NamedTuple

from otel_evidence.config.section import Section
from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.values import logger
from otel_evidence.sources.time_range import EPOCH
from otel_evidence.witness.database.tables import Table, read_tables
from otel_evidence.witness.effects import (
    MAPPING_ERRORS,
    Effect,
    UnmappableError,
    cause_of,
    derived_id,
    fill,
    parse_json,
)
from otel_evidence.witness.source import BATCH_SIZE, Batch, Watch
from otel_evidence.witness.tokens import Aim

FORMAT = 1

Position = tuple[Any, ...]


class Record(NamedTuple):
    txn: int
    table_name: str
    row_key: bytes | int
    id: int
    nonce: int
    time: int
    token: str | None
    operation: str  # insert, update, delete, same (an update that changed nothing), or no_row
    old: str | None
    new: str | None  # for no_row, the aim

    @property
    def position(self) -> Position:
        return self[:4]


class Delivered(NamedTuple):
    """A range of records. Another transaction may since have committed into it."""

    first: Position
    last: Position
    transactions: list[int]
    size: int


@dataclass(slots=True)
class _Row:
    """The net change to a row. None is a row that did not, or does not, exist."""

    first: Record
    last: Record
    old: str | None
    new: str | None
    is_changed: bool
    size: int = 1

    def take(self, record: Record, table: Table | None) -> bool:
        """Folds in the next record, if it goes on with this row in this transaction."""
        if record[:3] != self.first[:3]:
            return False
        if record.token != self.first.token or "no_row" in (record.operation, self.first.operation):
            return False
        if self.new is None and record.old is None:
            if not (table and self.old and _same_target(table, self.old, record.new)):
                return False
            self.new = record.new
        elif record.old == self.new:
            self.new = record.new
        elif record.new is not None and record.new == self.old:
            self.old = record.old  # the application's own trigger ran, and was recorded, first
        else:
            return False
        self.last = record
        self.size += 1
        self.is_changed |= record.operation != "same"
        return True


class Outbox(ABC):
    def __init__(self, mapping: Section, name: str) -> None:
        self.mapping = mapping
        self.name = name
        self.tables = read_tables(mapping)
        self.unmapped = 0

    @abstractmethod
    def installation(self) -> list[str]:
        """The statements that install the witness, or bring it up to date with the mapping."""

    @abstractmethod
    def removal(self) -> list[str]: ...

    @abstractmethod
    def apply(self, statements: Sequence[str]) -> None:
        """Runs them in one transaction."""

    @abstractmethod
    def stored_format(self) -> int | None:
        """None if there is no outbox."""

    @abstractmethod
    def unwatched(self) -> list[str]:
        """The mapped tables whose triggers are absent, off, or made for another mapping."""

    @abstractmethod
    def read(self, after: Position | None, limit: int) -> list[Record]: ...

    @abstractmethod
    def delete(self, delivered: Delivered) -> None: ...

    @abstractmethod
    def load_state(self) -> str | None: ...

    @abstractmethod
    def save_state(self, state: str) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def check_format(self) -> bool:
        """Whether there is an outbox. One of another format is refused."""
        found = self.stored_format()
        if found not in (None, FORMAT):
            raise ConfigError(
                f"{self.name}: the outbox has format {found}, and this release reads {FORMAT}"
            )
        return found is not None

    def check(self) -> None:
        advice = "run `otel-evidence witness install`"
        if not self.check_format():
            raise ConfigError(f"{self.name}: no witness is installed; {advice}")
        if tables := self.unwatched():
            raise ConfigError(
                f"{self.name}: the triggers of {', '.join(map(repr, tables))} are absent, "
                f"switched off, or not those of {self.mapping.file}; {advice}"
            )

    def watch(self) -> Watch | None:
        return None

    def batches(self, is_finished: bool) -> Iterator[Batch]:
        rows = self._rows()
        while batch := list(islice(rows, BATCH_SIZE)):
            yield [effect for row in batch for effect in self._effects(row)]
            transactions = list({row.first.txn for row in batch})
            first, last = batch[0].first.position, batch[-1].last.position
            self.delete(Delivered(first, last, transactions, sum(row.size for row in batch)))

    def _rows(self) -> Iterator[_Row]:
        row, after = None, None
        while page := self.read(after, BATCH_SIZE):
            for record in page:
                if row and row.take(record, self.tables.get(record.table_name)):
                    continue
                if row:
                    yield row
                row = _Row(record, record, record.old, record.new, record.operation != "same")
            after = page[-1].position
        if row:
            yield row

    def _effects(self, row: _Row) -> list[Effect]:
        record, table = row.first, self.tables.get(row.first.table_name)
        if record.token is None and not self._reports_without_token(table):
            return []
        seen = Effect(
            derived_id(record.nonce, record.txn, record.id, record.time, record.token),
            EPOCH + timedelta(microseconds=record.time),
            record.token,
            "write" if row.is_changed else "none",
        )
        if record.operation == "no_row":
            aim = Aim.parse(record.new)
            if table and aim and (not aim.kind or table.holds(aim.kind)):
                return [seen._replace(kind="none", digest=aim.digest)]
            return []
        if row.old is None and row.new is None:
            return []
        try:
            if table is None:
                raise UnmappableError("the table is not in the mapping")
            return table.effects(seen, self._values(table, row.old), self._values(table, row.new))
        except MAPPING_ERRORS as error:
            self.unmapped += 1
            logger.error(
                "%s: cannot map a row of %r, reported as event %s: %s",
                *(self.name, record.table_name, seen.event_id, cause_of(error)),
            )
            return [seen]

    def _values(self, table: Table, text: str | None) -> dict[str, Any] | None:
        return _parsed(table, text)

    def _reports_without_token(self, table: Table | None) -> bool:
        """True where the triggers have already left out the application's own writes."""
        return True


def _parsed(table: Table, text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        values = dict(parse_json(text))
    except (ValueError, TypeError):
        raise UnmappableError("its values are not JSON") from None
    if absent := [column for column in table.columns if column not in values]:
        raise UnmappableError(f"it was recorded before {', '.join(absent)} was mapped")
    return values


def _same_target(table: Table, old: str, new: str | None) -> bool:
    try:
        before, after = (fill(table.rule.target, _parsed(table, side) or {}) for side in (old, new))
    except MAPPING_ERRORS:
        return False
    return before == after
