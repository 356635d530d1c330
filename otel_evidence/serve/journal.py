"""Verdicts on their way into the store, and their comparison with it after a restart."""

import random
from collections.abc import Iterator
from typing import NamedTuple

import orjson

from otel_evidence.contract import names
from otel_evidence.live import LiveVerdict
from otel_evidence.sdk.verdict_spans import verdict_attributes

# Seeded by the system once, so that a span id costs no system call.
_IDS = random.Random()


class Entry(NamedTuple):
    """A verdict as it is stored and sent. Its span id is fixed, so that a retry is one span."""

    time: int
    trace_id: str
    span_id: str
    parent_span_id: str
    attributes: dict[str, str | int]

    @classmethod
    def of(cls, verdict: LiveVerdict, now: int) -> "Entry":
        action = verdict.action
        trace_id = action.trace_id or _IDS.randbytes(16).hex()
        span_id = _IDS.randbytes(8).hex()
        return cls(now, trace_id, span_id, action.span_id, verdict_attributes(verdict))

    @classmethod
    def decode(cls, body: bytes) -> "Entry":
        return cls(**orjson.loads(body))

    def row(self) -> tuple[str | None, int, bytes]:
        run_id = self.attributes.get(names.RUN_ID)
        return str(run_id) if run_id else None, self.time, orjson.dumps(self._asdict())

    @property
    def action_id(self) -> str:
        return str(self.attributes.get(names.ACTION_ID, ""))

    @property
    def result(self) -> str:
        return str(self.attributes[names.VERDICT_RESULT])

    @property
    def rule(self) -> str:
        return str(self.attributes.get(names.VERDICT_RULE, ""))

    @property
    def revision(self) -> int:
        return int(self.attributes[names.VERDICT_REVISION])

    def says_the_same_as(self, other: "Entry") -> bool:
        outcome = (names.VERDICT_RESULT, names.VERDICT_RULE, names.VERDICT_STAGE)
        return all(self.attributes.get(name) == other.attributes.get(name) for name in outcome)


class Comparison:
    """Matches the verdicts of a replay with those that went out, and keeps only the differences.

    So a restart sends nothing twice, and an action's revisions go on rising.
    """

    def __init__(self) -> None:
        self._replayed: dict[str, Entry] = {}
        self._sent: dict[str, Entry] = {}
        self._stored: Iterator[tuple[int, bytes]] = iter(())
        self._upcoming: tuple[int, bytes] | None = None
        self._last_time = 0

    def begin(self, stored: Iterator[tuple[int, bytes]]) -> None:
        self._stored, self._upcoming = stored, next(stored, None)

    def read_sent(self, before: int) -> int:
        """Reads on in the stored verdicts, and returns the time of the last one read."""
        while self._upcoming and self._upcoming[0] < before:
            entry = Entry.decode(self._upcoming[1])
            self._sent[entry.action_id], self._last_time = entry, entry.time
            self._match(entry.action_id)
            self._upcoming = next(self._stored, None)
        return self._last_time

    def note(self, replayed: list[LiveVerdict], time: int) -> None:
        for entry in (Entry.of(verdict, time) for verdict in replayed):
            self._replayed[entry.action_id] = entry
            self._match(entry.action_id)

    def take_news(self, now: int) -> list[Entry]:
        unmatched, self._replayed = self._replayed.values(), {}
        entries = (entry._replace(time=now) for entry in unmatched if not self._stays_lost(entry))
        return list(filter(None, map(self.as_news, entries)))

    def as_news(self, entry: Entry) -> Entry | None:
        """None if it only repeats what went out before the restart."""
        sent = self._sent.get(entry.action_id)
        if sent is None:
            return entry
        # The replay may lack what the verdict rested on, and a loss takes no violation back.
        if entry.says_the_same_as(sent) or (sent.result, entry.rule) == ("violation", "state_lost"):
            return None
        entry.attributes[names.VERDICT_REVISION] = max(entry.revision, sent.revision + 1)
        self._sent[entry.action_id] = entry
        return entry

    def _stays_lost(self, replayed: Entry) -> bool:
        """A replay forgets other things than the first time, which is no reason to end a doubt."""
        sent = self._sent.get(replayed.action_id)
        is_old = replayed.time <= self._last_time and replayed.result != "violation"
        return is_old and sent is not None and sent.rule == "state_lost"

    def _match(self, action_id: str) -> None:
        replayed, sent = self._replayed.get(action_id), self._sent.get(action_id)
        if replayed is None or sent is None:
            return
        if replayed.revision == sent.revision and replayed.says_the_same_as(sent):
            del self._replayed[action_id]
            if sent.rule != "state_lost":  # which the rest of the replay may yet contradict
                del self._sent[action_id]
