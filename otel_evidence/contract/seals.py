"""The producer's side of seals: which events await one, and how the seals of a run chain.

A chain is closed by its owner, or after it has been idle. A held chain never idles, because its
producer knows that the run goes on. The caller supplies the time and the locking.
"""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Literal

from otel_evidence.contract import names
from otel_evidence.contract.ids import new_id

EVENTS_PER_SEAL = 48
IDLE_MICROSECONDS = 10_000_000
MAX_RUNS = 20_000
# Tempo cuts a value at 2,048 bytes, and an id may have 128.
_MAX_LIST_BYTES = 1900

Seal = dict[str, str | int]
State = Literal["open", "closed"]


@dataclass(slots=True)
class _Chain:
    previous: str | None
    touched: int
    events: set[str] = field(default_factory=set)
    list_bytes: int = 0
    holders: int = 0
    paused: bool = False


class SealBook:
    def __init__(self, component: str) -> None:
        self._component = component
        self._chains: OrderedDict[str, _Chain] = OrderedDict()
        self._last_seals: OrderedDict[str, str] = OrderedDict()
        self._due: list[Seal] = []

    def take_due(self) -> list[Seal]:
        due, self._due = self._due, []
        return due

    def add(self, run_id: str, event_id: str, now: int) -> None:
        chain = self._chain(run_id, now)
        chain.paused = False
        chain.events.add(event_id)
        chain.list_bytes += len(event_id) + 1
        if len(chain.events) >= EVENTS_PER_SEAL or chain.list_bytes > _MAX_LIST_BYTES:
            self._seal(run_id, chain, "open", now)

    def hold(self, run_id: str, now: int) -> None:
        chain = self._chain(run_id, now)
        chain.paused = False
        chain.holders += 1

    def release(self, run_id: str, now: int) -> None:
        if chain := self._chains.get(run_id):
            chain.holders -= 1
            if chain.holders <= 0:
                self._end(run_id, now)

    def pause(self, run_id: str, now: int) -> str:
        """Closes the chain, since a saved run may never go on. If it does, it names this seal."""
        chain = self._chain(run_id, now)
        chain.paused = True
        return self._seal(run_id, chain, "closed", now)

    def adopt(self, run_id: str, previous: str, now: int) -> None:
        """Continues a chain from an earlier seal, of this process or another."""
        chain = self._chain(run_id, now)
        if chain.previous not in (None, previous):
            self._seal(run_id, chain, "closed", now)
        chain.previous, chain.paused = previous, False

    def seal_pending(self, now: int) -> None:
        for run_id, chain in self._chains.items():
            if chain.events:
                self._seal(run_id, chain, "open", now)

    def open_heads(self) -> dict[str, str]:
        """By run, the seal that a successor must `adopt` if this process dies now."""
        return {run: chain.previous for run, chain in self._chains.items() if chain.previous}

    def close_idle(self, now: int) -> None:
        idle = []
        for run_id, chain in self._chains.items():
            if now - chain.touched < IDLE_MICROSECONDS:
                break
            if not chain.holders:
                idle.append(run_id)
            elif chain.events:  # a live validator holds a pass back until its events are sealed
                self._seal(run_id, chain, "open", now)
        for run_id in idle:
            self._end(run_id, now)

    def close_all(self, now: int) -> None:
        for run_id in list(self._chains):
            self._end(run_id, now)

    def _chain(self, run_id: str, now: int) -> _Chain:
        if chain := self._chains.get(run_id):
            chain.touched = now
            self._chains.move_to_end(run_id)
            return chain
        if len(self._chains) >= MAX_RUNS:
            self._end(next(iter(self._chains)), now)
        chain = self._chains[run_id] = _Chain(self._last_seals.pop(run_id, None), now)
        return chain

    def _end(self, run_id: str, now: int) -> None:
        chain = self._chains.pop(run_id)
        if not chain.paused and (chain.events or chain.previous):
            self._seal(run_id, chain, "closed", now)
        if chain.previous:
            self._last_seals[run_id] = chain.previous
            if len(self._last_seals) > MAX_RUNS:
                self._last_seals.popitem(last=False)

    def _seal(self, run_id: str, chain: _Chain, state: State, now: int) -> str:
        seal_id = new_id()
        seal: Seal = {
            names.SCHEMA_VERSION: 1,
            names.STAGE: "seal",
            names.EVENT_ID: seal_id,
            names.COMPONENT: self._component,
            names.TIME: now,
            names.RUN_ID: run_id,
            names.SEAL_EVENTS: ",".join(sorted(chain.events)),
            names.SEAL_STATE: state,
        }
        if chain.previous:
            seal[names.SEAL_PREVIOUS] = chain.previous
        self._due.append(seal)
        chain.previous, chain.events, chain.list_bytes = seal_id, set(), 0
        return seal_id
