"""What a run remembers: enough to find a receipt, to trace a value, and to resume elsewhere."""

import json
import os
import threading
import weakref
from typing import Any

from otel_evidence.contract import ids, names
from otel_evidence.contract.digests import DigestKey
from otel_evidence.contract.errors import InputError
from otel_evidence.record.core import core
from otel_evidence.record.provenance import Provenance
from otel_evidence.record.receipt import Receipt, saved_decision, with_prefix, without_prefix
from otel_evidence.record.values import Attributes

FORMAT = 1
MAX_PROMPTS = 4096
MAX_RECEIPTS = 4096
MAX_NOTES = 16_384
PAUSE_MICROSECONDS = 300_000_000
# A decision's parent is the latest prompt of the highest rank.
_RANKS = {"user_input": 4, "a2a_inbound": 3, "system": 2}


class History:
    """Shared by a run and its sub-agents. It holds events and digests, never content."""

    def __init__(self, run_id: str, key: DigestKey) -> None:
        self.run_id = run_id
        self.key = key
        self.provenance = Provenance(key)
        self.lock = threading.RLock()
        _histories.add(self)
        self.prompts: dict[str, Attributes] = {}
        self._receipts: dict[str, Receipt] = {}
        self._notes: dict[str, str] = {}
        # Events from before a pause, which a live validator may have forgotten.
        self._unsent: set[object] = set()
        self._last_decision_time = 0
        self._last_active = ids.now()

    def add_prompt(self, event: Attributes, keeping: str | None = None) -> None:
        if keeping and keeping == next(iter(self.prompts), None):
            self.prompts[keeping] = self.prompts.pop(keeping)
        _remember(self.prompts, str(event[names.EVENT_ID]), event, MAX_PROMPTS)

    def add_receipt(self, receipt: Receipt) -> None:
        if call_id := core(receipt).event.get(names.CALL_ID):
            with self.lock:
                _remember(self._receipts, str(call_id), receipt, MAX_RECEIPTS)

    def receipt(self, call_id: str) -> Receipt | None:
        return self._receipts.get(call_id)

    def note(self, name: str, value: str) -> None:
        """Keeps an integration's own state with the run, also when it is saved. Never content."""
        with self.lock:
            _remember(self._notes, name, value, MAX_NOTES)

    def noted(self, name: str) -> str | None:
        return self._notes.get(name)

    def decision_time(self) -> int:
        """Later than the run's earlier decisions even on a coarse clock, since the latest rules."""
        self._last_decision_time = max(ids.now(), self._last_decision_time + 1)
        return self._last_decision_time

    def take_unsent(self, event: Attributes) -> list[Attributes]:
        """Of `event` and all that it rests on, what has to be sent again."""
        last, self._last_active = self._last_active, ids.now()
        if self._last_active - last > PAUSE_MICROSECONDS:
            self._mark_all_unsent()
        if not self._unsent:
            return []
        with self.lock:
            found = [event] if self._take(event[names.EVENT_ID]) else []
            waiting = _references(event)
            while waiting:
                prompt_id = waiting.pop()
                if self._take(prompt_id) and (prompt := self.prompts.get(prompt_id)):
                    found.append(prompt)
                    waiting += _references(prompt)
            return found

    def _mark_all_unsent(self) -> None:
        with self.lock:
            self._unsent = set(self.prompts)
            unused = (receipt for receipt in self._receipts.values() if not core(receipt).is_spent)
            self._unsent.update(core(receipt).event[names.EVENT_ID] for receipt in unused)

    def _take(self, event_id: object) -> bool:
        was_unsent = event_id in self._unsent
        self._unsent.discard(event_id)
        return was_unsent

    def dump(self, **run_state: object) -> str:
        with self.lock:
            receipts = [r.event for r in map(core, self._receipts.values()) if not r.is_spent]
            state = {
                "format": FORMAT,
                "run_id": self.run_id,
                "key_id": self.key.id,
                "prompts": list(map(without_prefix, self.prompts.values())),
                "receipts": list(map(without_prefix, receipts)),
                "notes": self._notes,
                "provenance": self.provenance.dump(),
            }
            return json.dumps(state | run_state, separators=(",", ":"))

    def restore(self, state: dict[str, Any]) -> None:
        for saved in state["prompts"]:
            self.add_prompt(with_prefix(saved, "prompt"))
        for saved in state["receipts"]:
            self.add_receipt(Receipt(saved_decision(saved)))
            self._last_decision_time = max(self._last_decision_time, saved["time"])
        self._mark_all_unsent()
        self._notes = dict(state["notes"])
        self.provenance.restore(state["provenance"], same_key=state["key_id"] == self.key.id)


_histories: weakref.WeakSet[History] = weakref.WeakSet()


def _unlock_histories() -> None:
    """A thread that held a lock at the fork does not exist in the child."""
    for history in _histories:
        history.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_histories)


def parse_saved_run(text: str | bytes) -> dict[str, Any]:
    try:
        state = json.loads(text)
    except (ValueError, TypeError, RecursionError):
        raise InputError("not a saved run: it is not JSON") from None
    if not isinstance(state, dict) or not ids.is_id(state.get("run_id")):
        raise InputError("not a saved run: it has no run id")
    if state.get("format") != FORMAT:
        raise InputError("the run was saved in a format that this release lacks; upgrade it")
    return state


def instruction_rank(prompt: Attributes) -> int:
    # A memory has the origin of what it was made from, and instructs nobody now.
    return 1 if names.MEMORY_OWNER in prompt else _RANKS.get(str(prompt[names.SOURCE_ORIGIN]), 1)


def _references(event: Attributes) -> list[str]:
    listed = event.get(names.SOURCES) or event.get(names.SOURCE_DERIVED_FROM)
    return str(listed).split(",") if listed else []


def _remember(table: dict[str, Any], name: str, value: object, limit: int) -> None:
    table.pop(name, None)
    table[name] = value
    if len(table) > limit:
        del table[next(iter(table))]
