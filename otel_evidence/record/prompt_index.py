"""The words of a run's prompts, searchable and bounded in bytes."""

import base64
import bisect
import io
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, islice
from typing import Any, NamedTuple

from otel_evidence.record.shelf import Shelf
from otel_evidence.record.words import BREAK, positions

MAX_BYTES = 4 * 1024 * 1024
MAX_FORGOTTEN = 256
_ENTRY_OVERHEAD = 400
_PER_BOX = 16


class Entry(NamedTuple):
    prompt_id: str
    origin: str
    source: str
    memory_owner: str
    exact: bytes = b""
    loose: bytes = b""
    # The whole values of trusted fields, each between two breaks.
    vouched: bytes = b""

    @property
    def is_trusted(self) -> bool:
        return self.origin in ("user_input", "system")

    @property
    def is_description(self) -> bool:
        """Whether it is the recorder's and no prompt yet. No event's id has a space."""
        return " " in self.prompt_id

    @property
    def can_convict(self) -> bool:
        return bool(self.memory_owner) or not self.is_trusted

    @property
    def size(self) -> int:
        return _ENTRY_OVERHEAD + len(self.exact) + len(self.loose) + len(self.vouched)


# No prompt has this id, so a call that rests on it has `missing_prompt`.
_UNKNOWN = Entry("forgotten", "external", "", "")


class PromptIndex:
    def __init__(self) -> None:
        self._harmless, self._suspects = (Shelf(_PER_BOX, _boxed, _unboxed) for _ in range(2))
        self.forgotten: dict[tuple[object, ...], Entry] = {}
        self.size = 0

    @property
    def harmless(self) -> Collection[Entry]:
        return self._harmless.rows().values()

    @property
    def suspects(self) -> Collection[Entry]:
        return self._suspects.rows().values()

    @property
    def can_convict(self) -> bool:
        return bool(self._suspects or self.forgotten)

    def said_lately(self) -> "Pile":
        """It explains most values, and needs no box of a resumed run opened."""
        return Pile(list(islice(reversed(self._harmless.recent.values()), _PER_BOX)), "exact")

    def keep(self, entry: Entry) -> None:
        (self._suspects if entry.can_convict else self._harmless).put(entry.prompt_id, entry)
        self.size += entry.size
        while self.size > MAX_BYTES:
            _, oldest = (self._suspects or self._harmless).pop_oldest()
            self.size -= oldest.size
            self.forget(oldest)

    def forget(self, entry: Entry) -> None:
        if entry.can_convict:
            # One stands for all of its kind, since the rules treat them alike. A model's own text
            # is judged by its lineage, so each is a kind.
            lineage = entry.prompt_id if entry.origin == "agent_generated" else None
            kind = (entry.origin, entry.memory_owner, entry.source, lineage)
            if kind in self.forgotten or len(self.forgotten) < MAX_FORGOTTEN:
                self.forgotten[kind] = Entry(*entry[:4])
            else:
                self.forgotten[()] = _UNKNOWN

    def pack(self) -> dict[str, Any]:
        return {"harmless": self._harmless.pack(), "suspects": self._suspects.pack()}

    def dump(self) -> dict[str, Any]:
        """What `pack` has left."""
        held = [*self._harmless.recent.values(), *self._suspects.recent.values()]
        return {
            "held": list(map(_saved, held)),
            "forgotten": list(map(_saved, self.forgotten.values())),
            "packed_size": self.size - sum(entry.size for entry in held),
        }

    def restore(self, saved: dict[str, Any], packed: Mapping[str, Any], *, same_key: bool) -> None:
        for row in saved["forgotten"]:
            self.forget(_loaded(row))
        if same_key:
            self._harmless.restore(packed["harmless"])
            self._suspects.restore(packed["suspects"])
            self.size = int(saved.get("packed_size", 0))
            for row in saved["held"]:
                self.keep(_loaded(row))
        else:  # No word of it can be found under another key.
            lost = PromptIndex()
            lost.restore(saved, packed, same_key=True)
            for entry in lost.suspects:
                self.forget(entry)


class Pile:
    """One reading of many entries, end to end, so that a search is one scan however many."""

    def __init__(self, entries: Sequence[Entry], reading: str) -> None:
        self._entries = entries
        self._reading = reading

    def places(self, phrase: bytes) -> Iterator[int]:
        """The index of each entry that holds the phrase, in order."""
        if not phrase:
            return
        words, ends = self._joined
        start = 0
        while (at := next(positions(words, phrase, start), None)) is not None:
            yield (place := bisect.bisect_right(ends, at))
            start = ends[place]

    def has(self, phrase: bytes) -> bool:
        return self.first(phrase) < len(self._entries)

    def holders(self, phrase: bytes) -> list[Entry]:
        return [self._entries[place] for place in self.places(phrase)]

    def first(self, phrase: bytes) -> int:
        """Past the last entry if none holds it."""
        return next(self.places(phrase), len(self._entries))

    @cached_property
    def _joined(self) -> tuple[bytes, list[int]]:
        parts = [getattr(entry, self._reading) + BREAK for entry in self._entries]
        return b"".join(parts), list(accumulate(map(len, parts)))


def _saved(entry: Entry) -> list[object]:
    return [*entry[:4], *(base64.b64encode(words).decode() for words in entry[4:])]


def _loaded(row: list[Any]) -> Entry:
    prompt_id, origin, source, memory_owner, exact, loose, vouched = row
    readings = map(base64.b64decode, (exact, loose, vouched))
    return Entry(prompt_id, origin, source, memory_owner, *readings)


def _boxed(entries: dict[str, Entry]) -> bytes:
    """A line of JSON, and then the words as they are, which is smaller and quicker than base64."""
    heads = [[*entry[:4], *map(len, entry[4:])] for entry in entries.values()]
    words = (reading for entry in entries.values() for reading in entry[4:])
    return b"".join([json.dumps(heads).encode(), b"\n", *words])


def _unboxed(box: bytes) -> dict[str, Entry]:
    stream, entries = io.BytesIO(box), {}
    for prompt_id, origin, source, memory_owner, *lengths in json.loads(stream.readline()):
        readings = map(stream.read, lengths)
        entries[prompt_id] = Entry(prompt_id, origin, source, memory_owner, *readings)
    return entries
