"""What a run remembers: enough to find a receipt, to trace a value, and to resume elsewhere."""

import json
import os
import threading
import weakref
from collections import defaultdict
from typing import Any

import orjson

from otel_evidence.contract import ids, names
from otel_evidence.contract.digests import DigestKey
from otel_evidence.contract.errors import InputError
from otel_evidence.record.core import core
from otel_evidence.record.provenance import Provenance
from otel_evidence.record.receipt import Receipt, saved_decision, with_prefix, without_prefix
from otel_evidence.record.shelf import Shelf
from otel_evidence.record.values import Attributes

# A run is saved in format 1 until it has enough to pack. Format 2 adds the packed part.
FORMATS = (1, 2)
MAX_PROMPTS = 4096
MAX_RECEIPTS = 4096
MAX_SAVED_DEAD_RECEIPTS = 32
MAX_NOTES = 16_384
# A note with this value is never forgotten.
LASTING = "lasting"
_OPEN = ("ask", "defer")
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
        self.prompts: Shelf[Attributes] = Shelf(rows_per_box=32)
        self._receipts: dict[str, Receipt] = {}
        self._notes: Shelf[str] = Shelf(rows_per_box=128)
        # What has been sent since the last pause, if there was one. A live validator may have
        # forgotten the rest.
        self._sent: set[object] | None = None
        self._last_decision_time = 0
        self._last_active = ids.now()

    def add_prompt(self, event: Attributes, keeping: str | None = None) -> None:
        self.prompts.put(str(event[names.EVENT_ID]), event)
        while len(self.prompts) > MAX_PROMPTS:
            prompt_id, oldest = self.prompts.pop_oldest()
            if prompt_id == keeping:
                self.prompts.put(prompt_id, oldest)
            elif self.is_labelled(prompt_id):
                self.note(f"ours:{prompt_id}", "")

    def mark_labelled(self, prompt_id: str) -> None:
        """Says that an integration recorded the prompt, for as long as the prompt is held."""
        self.note(f"ours:{prompt_id}", LASTING)

    def is_labelled(self, prompt_id: str) -> bool:
        return bool(self.noted(f"ours:{prompt_id}"))

    def add_receipt(self, receipt: Receipt) -> None:
        if call_id := core(receipt).event.get(names.CALL_ID):
            with self.lock:
                self._receipts.pop(str(call_id), None)
                self._receipts[str(call_id)] = receipt
                if len(self._receipts) > MAX_RECEIPTS:
                    # The answers to a question that was forgotten would each be a new approval.
                    settled = (n for n, r in self._receipts.items() if r.outcome not in _OPEN)
                    del self._receipts[next(settled, next(iter(self._receipts)))]

    def receipt(self, call_id: str) -> Receipt | None:
        return self._receipts.get(call_id)

    def note(self, name: str, value: str) -> None:
        """Keeps an integration's own state with the run, also when it is saved. Never content."""
        with self.lock:
            self._notes.put(name, value)
            for _ in range(min(len(self._notes) - MAX_NOTES, 2)):
                if (oldest := self._notes.pop_oldest())[1] == LASTING:
                    self._notes.put(*oldest)

    def noted(self, name: str) -> str | None:
        with self.lock:
            return self._notes.get(name)

    def decision_time(self) -> int:
        """Later than the run's earlier decisions even on a coarse clock, since the latest rules."""
        self._last_decision_time = max(ids.now(), self._last_decision_time + 1)
        return self._last_decision_time

    def take_unsent(self, event: Attributes) -> list[Attributes]:
        """Of `event` and all that it rests on, what has to be sent again."""
        last, self._last_active = self._last_active, ids.now()
        if self._last_active - last > PAUSE_MICROSECONDS:
            self._sent = set()
        if self._sent is None:
            return []
        with self.lock:
            if len(sent := self._sent) > 2 * (MAX_PROMPTS + MAX_RECEIPTS):
                sent.clear()
            event_id, waiting = event[names.EVENT_ID], _references(event)
            found = [event] if event_id not in sent and self._is_unused_receipt(event) else []
            sent.add(event_id)
            while waiting:
                if (prompt_id := waiting.pop()) not in sent:
                    sent.add(prompt_id)
                    if prompt := self.prompts.get(prompt_id):
                        found.append(prompt)
                        waiting += _references(prompt)
            return found

    def _is_unused_receipt(self, event: Attributes) -> bool:
        held = self._receipts.get(str(event.get(names.CALL_ID)))
        is_held = held and core(held).event[names.EVENT_ID] == event[names.EVENT_ID]
        return bool(held and is_held and not core(held).is_spent)

    def dump(self, **run_state: object) -> str:
        with self.lock:
            packed = {"prompts": self.prompts.pack(), "notes": self._notes.pack()}
            packed |= self.provenance.pack()
            state = {
                "format": 2 if any(packed.values()) else 1,
                "run_id": self.run_id,
                "key_id": self.key.id,
                "prompts": list(map(without_prefix, self.prompts.recent.values())),
                "receipts": list(map(without_prefix, self._receipts_to_save())),
                "notes": self._notes.recent,
                "provenance": self.provenance.dump(),
            }
            text = json.dumps(state | run_state, separators=(",", ":"))
        # The packed part is large, and orjson is quick, but it refuses some text of the rest.
        return f'{text[:-1]},"packed":{orjson.dumps(packed).decode()}}}'

    def _receipts_to_save(self) -> list[Attributes]:
        """Without old denials and expired permits. A call that finds no receipt does not pass."""
        unused = [each.event for each in map(core, self._receipts.values()) if not each.is_spent]
        now = ids.now()
        dead = [
            event[names.EVENT_ID]
            for event in unused
            if event.get(names.DECISION_OUTCOME) == "deny"
            or int(event.get(names.DECISION_EXPIRES, now)) < now
        ]
        dropped = set(dead[:-MAX_SAVED_DEAD_RECEIPTS])
        return [event for event in unused if event[names.EVENT_ID] not in dropped]

    def restore(self, state: dict[str, Any]) -> None:
        packed = state["packed"] if state["format"] == 2 else defaultdict(list)
        self.prompts.restore(packed["prompts"])
        for saved in state["prompts"]:
            self.add_prompt(with_prefix(saved, "prompt"))
        for saved in state["receipts"]:
            self.add_receipt(Receipt(saved_decision(saved)))
            self._last_decision_time = max(self._last_decision_time, saved["time"])
        self._sent = set()
        self._notes.restore(packed["notes"])
        self._notes.recent = dict(state["notes"])
        same_key = state["key_id"] == self.key.id
        self.provenance.restore(state["provenance"], packed, same_key=same_key)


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
    if state.get("format") not in FORMATS:
        raise InputError("the run was saved in a format that this release lacks; upgrade it")
    return state


def instruction_rank(prompt: Attributes) -> int:
    # A memory has the origin of what it was made from, and instructs nobody now.
    return 1 if names.MEMORY_OWNER in prompt else _RANKS.get(str(prompt[names.SOURCE_ORIGIN]), 1)


def _references(event: Attributes) -> list[str]:
    listed = event.get(names.SOURCES) or event.get(names.SOURCE_DERIVED_FROM)
    return str(listed).split(",") if listed else []
