"""Folds an outbox's records into the net change that one transaction made to one row.

A row that is inserted and deleted again is no effect. A row whose target changes is a write to both
targets, unless one is null. A row whose scope changes is a write in the old scope.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

Position = tuple[Any, ...]


class Record(NamedTuple):
    """One step of a row. The operation is `insert`, `update`, `delete`, or one of these:

    `same`: the row was left as it was.
    `retire`: a deletion, after which the row's key may go to an unrelated row.
    `unreadable`: a write whose values the trigger could not read.
    `no_row`: a statement found no row, and `new` is the label of its aim.
    `gap`: an installation found that the triggers had not been running.
    """

    txn: int
    table_name: str
    row_key: bytes | int
    id: int
    nonce: int
    time: int
    token: str | None
    operation: str
    old: str | None
    new: str | None

    @property
    def position(self) -> Position:
        return self[:4]


_STAND_ALONE = ("unreadable", "no_row", "gap")
HasSameTarget = Callable[[Record, str], bool]


@dataclass(slots=True)
class Row:
    """None is a row that did not, or does not, exist."""

    first: Record
    last: Record
    old: str | None
    new: str | None
    is_changed: bool
    size: int = 1

    def take(self, record: Record, has_same_target: HasSameTarget) -> bool:
        """Folds in the next record, if it goes on with this row in this transaction."""
        if record[:3] != self.first[:3] or record.token != self.first.token:
            return False
        if record.operation in _STAND_ALONE or self.last.operation in (*_STAND_ALONE, "retire"):
            return False
        if self.new is None and record.old is None:
            if not (self.old and has_same_target(record, self.old)):
                return False
            self.new = record.new
        elif record.old == self.new:
            self.new = record.new
        elif record.new is not None and record.new == self.old:
            self.old = record.old  # The application's own trigger ran, and was recorded, first.
        else:
            return False
        self.last = record
        self.size += 1
        self.is_changed |= record.operation != "same"
        return True


def fold(records: Iterable[Record], has_same_target: HasSameTarget) -> Iterator[Row]:
    """The records come in the order of transaction, table, row and id."""
    row = None
    for record in records:
        if row and row.take(record, has_same_target):
            continue
        if row:
            yield row
        row = Row(record, record, record.old, record.new, record.operation != "same")
    if row:
        yield row
