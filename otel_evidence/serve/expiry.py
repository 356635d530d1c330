"""Deletes runs from the store: when their class's lifetime ends, and when the store is full."""

import logging
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from otel_evidence.contract.errors import ConfigError
from otel_evidence.live.settings import microseconds
from otel_evidence.serve import index, layout
from otel_evidence.serve.filing import as_json
from otel_evidence.serve.layout import EACH, Class
from otel_evidence.serve.store import Store
from otel_evidence.validate.policy import DEFAULT_LIFETIME, Policy

MIN_STORE_BYTES = 256 * 1024
_DELETED_RUN_BYTES = 120
_VERDICT_BYTES = 600
_RUNS_AT_A_TIME = 1000
_WARN_EVERY = microseconds(60)

_log = logging.getLogger("otel_evidence.serve")


@dataclass(frozen=True, kw_only=True)
class Retention:
    """Of the store. The age is in seconds, and holds where the policy states no lifetime."""

    max_age: float = DEFAULT_LIFETIME
    max_bytes: int = 2 << 30

    def __post_init__(self) -> None:
        if self.max_bytes < MIN_STORE_BYTES:
            raise ConfigError(f"--store-max-bytes: must be at least {MIN_STORE_BYTES >> 10} KiB")

    def lifetimes(self, policy: Policy) -> dict[Class, float]:
        """A class that has none is kept until the store is full. None outlives a higher one."""
        stated = policy.retention
        routine = stated.get("routine") or min((self.max_age, *stated.values()))
        privileged = stated.get("privileged") or max(routine, self.max_age)
        lifetimes = {Class.ROUTINE: routine}
        if violation := stated.get("violation"):
            lifetimes[Class.VIOLATION], privileged = violation, min(privileged, violation)
        return lifetimes | {Class.PRIVILEGED: privileged, Class.TALLY: privileged}


class _Run(NamedTuple):
    id: int
    name: str
    kind: int
    received: int
    kept_from: int


class Expiry:
    """Deletes a few runs at a time. `give_up` is told their names first.

    A run that was active within `least_age` stays, and so does a verdict that is yet to be sent.
    """

    def __init__(
        self,
        store: Store,
        retention: Retention,
        policy: Policy,
        least_age: int,
        give_up: Callable[[list[str]], None],
    ) -> None:
        self._store, self._least_age, self._give_up = store, least_age, give_up
        self._max_bytes = retention.max_bytes
        self._count = max(1, min(_RUNS_AT_A_TIME, retention.max_bytes >> 18))
        self._lifetimes = {
            kind: max(microseconds(seconds), least_age)
            for kind, seconds in retention.lifetimes(policy).items()
        }
        self._next_warning = 0

    def delete_expired(self, now: int) -> bool:
        """False if nothing went."""
        return self._delete({kind: now - age for kind, age in self._lifetimes.items()}, now)

    def make_room(self, now: int) -> bool:
        """False if nothing went."""
        idle_since = now - self._least_age
        lower = dict.fromkeys((Class.ROUTINE, Class.PRIVILEGED, Class.TALLY), idle_since)
        if self._delete(lower, now):
            return True
        # A burst, or a backend that is down, must not cost the violations of the past.
        if self._bytes_that_will_pass() > self._max_bytes // 4:
            return False
        return self._delete({Class.VIOLATION: idle_since}, now, is_giving_up=True)

    def _bytes_that_will_pass(self) -> int:
        query = "SELECT total(length(body)) FROM runs CROSS JOIN spans ON runs.id = run"
        with self._store.transaction() as database:
            (young,) = database.execute(f"{query} WHERE class < ?", [Class.VIOLATION]).fetchone()
        return int(young) + (self._store.last_verdict() - self._store.last_sent()) * _VERDICT_BYTES

    def _delete(
        self, idle_since: Mapping[Class, int], now: int, is_giving_up: bool = False
    ) -> bool:
        chosen = self._choose(idle_since, now)
        self._give_up([run.name for run in chosen if not run.name.startswith(layout.LOOSE)])
        sent = self._store.last_sent()
        with self._store.transaction() as database:
            # The verdicts that giving up has brought may have raised a class.
            query = f"SELECT id, name, class, received, kept_from FROM runs WHERE id IN ({EACH})"
            current = set(database.execute(query, [as_json([run.id for run in chosen])]))
            runs = [run for run in chosen if run in current and run.kind != Class.TALLY]
            remove_runs(database, [run.name for run in runs])
            tallies = [run for run in chosen if run.kind == Class.TALLY]
            runs += _remove_tallies(database, tallies, now)
            self._note_deleted(database, runs)
            before = max((run.received for run in runs), default=now)
            gone = 0
            for lasting, kind in enumerate((Class.ROUTINE, Class.VIOLATION)):
                gone += database.execute(
                    "DELETE FROM verdicts WHERE run IS NULL AND lasting = ? AND time < ? "
                    "AND +id <= ?",
                    (lasting, min(before, idle_since.get(kind, 1)), sent),
                ).rowcount
            if is_giving_up and runs:
                self._note_given_up(database, len(runs), now)
        return bool(chosen or gone)

    def _choose(self, idle_since: Mapping[Class, int], now: int) -> list[_Run]:
        """Those that have had the largest share of their lifetime."""
        query = (
            "SELECT id, name, class, received, kept_from FROM runs "
            "WHERE class = ? AND kept_from < ? ORDER BY kept_from LIMIT ?"
        )
        with self._store.transaction() as database:
            runs = [
                _Run(*row)
                for kind, time in idle_since.items()
                for row in database.execute(query, (kind, time, self._count))
            ]
        runs.sort(key=lambda run: (run.kept_from - now) / self._lifetimes.get(Class(run.kind), 1))
        return runs[: self._count]

    def _note_deleted(self, database: sqlite3.Connection, runs: Iterable[_Run]) -> None:
        latest: dict[str, int] = {}
        for run in runs:
            higher = [layout.PRIVILEGED_DELETED_BEFORE] if run.kind else []
            for mark in (layout.DELETED_BEFORE, *higher):
                latest[mark] = max(run.received, latest.get(mark, 0))
        database.executemany(
            "INSERT INTO marks VALUES (?, ?) "
            "ON CONFLICT (name) DO UPDATE SET value = max(value, excluded.value)",
            latest.items(),
        )
        dropped = database.execute(
            "DELETE FROM deleted_runs WHERE id <= (SELECT max(id) FROM deleted_runs) - ?",
            [self._max_bytes // 16 // _DELETED_RUN_BYTES],
        )
        if dropped.rowcount:
            database.execute("REPLACE INTO marks VALUES (?, 1)", [layout.DELETED_NAMES_DROPPED])

    def _note_given_up(self, database: sqlite3.Connection, count: int, now: int) -> None:
        total = self._store.mark(layout.VIOLATIONS_GIVEN_UP) + count
        database.execute("REPLACE INTO marks VALUES (?, ?)", (layout.VIOLATIONS_GIVEN_UP, total))
        if now >= self._next_warning:
            self._next_warning = now + _WARN_EVERY
            _log.warning(
                "the store is full of violations, and gives up the oldest (%s runs so far); "
                "raise --store-max-bytes",
                total,
            )


def remove_runs(database: sqlite3.Connection, names: list[str]) -> None:
    """Their verdicts are left to be deleted once they are sent."""
    own = f"SELECT id FROM runs WHERE name IN ({EACH})"
    for statement in (
        f"DELETE FROM words WHERE rowid IN (SELECT id FROM spans WHERE run IN ({own}))",
        f"DELETE FROM spans WHERE run IN ({own})",
        f"DELETE FROM runs WHERE name IN ({EACH})",
        f"UPDATE verdicts SET run = NULL, time = 0, lasting = 0 WHERE run IN ({EACH})",
    ):
        database.execute(statement, [as_json(names)])
    listed = [[name] for name in names if not name.startswith(layout.LOOSE)]
    database.executemany("REPLACE INTO deleted_runs (name) VALUES (?)", listed)


def _remove_tallies(database: sqlite3.Connection, tallies: list[_Run], now: int) -> list[_Run]:
    """Returns those that went. One that a stored run still needs begins another lifetime."""
    if not tallies:
        return []
    oldest = layout.first_arrival_below(database, Class.TALLY)
    watches = {name for (name,) in database.execute("SELECT tally FROM watches")}
    gone = []
    for tally in tallies:
        is_watch = tally.name in watches and oldest is not None and oldest <= tally.received
        if is_watch or _lists_a_stored_run(database, tally):
            database.execute("UPDATE runs SET kept_from = ? WHERE id = ?", (now, tally.id))
        else:
            gone.append(tally)
    names = [tally.name for tally in gone]
    remove_runs(database, names)
    database.execute(f"DELETE FROM watches WHERE tally IN ({EACH})", [as_json(names)])
    return gone


def _lists_a_stored_run(database: sqlite3.Connection, tally: _Run) -> bool:
    query = "SELECT text FROM words WHERE rowid IN (SELECT id FROM spans WHERE run = ?)"
    words = (word for (text,) in database.execute(query, [tally.id]) for word in text.split())
    listed = as_json([word.removeprefix(index.LISTED_RUN) for word in words])
    return bool(database.execute(f"SELECT 1 FROM runs WHERE name IN ({EACH})", [listed]).fetchone())
