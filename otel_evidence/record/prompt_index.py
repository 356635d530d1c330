"""The words of a run's prompts, searchable and bounded in bytes."""

import base64
import io
import json
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from otel_evidence.contract import trails
from otel_evidence.record.faded import Faded
from otel_evidence.record.pile import Pile
from otel_evidence.record.shelf import Shelf
from otel_evidence.record.words import each_word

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
    # JSON: for each stretch of the words, its field, how its values are traced, and its ends in
    # `exact` and in `loose`.
    layout: bytes = b""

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
        return _ENTRY_OVERHEAD + sum(map(len, self[4:]))

    def excusing_words(self) -> Iterator[bytes]:
        """The words of the values that it would keep from a conviction."""
        yield from each_word(self.exact if self.is_trusted else self.vouched)
        start = 0
        for _, how, end, _ in json.loads(self.layout or "[]"):
            yield from each_word(self.exact[start:end] if how == trails.UNCLASSED else b"")
            start = end


# No prompt has this id, so a call that rests on it has `missing_prompt`.
_UNKNOWN = Entry("forgotten", "external", "", "")


class PromptIndex:
    def __init__(self) -> None:
        self._harmless, self._suspects = (Shelf(_PER_BOX, _boxed, _unboxed) for _ in range(2))
        self.forgotten: dict[tuple[object, ...], Entry] = {}
        # The forgotten words that would have spoken for a value, and those against one.
        self.excusing, self.accusing = Faded(), Faded()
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

    def said_lately(self) -> Pile:
        """It explains most values, and needs no box of a resumed run opened."""
        return Pile(e.exact for e in islice(reversed(self._harmless.recent.values()), _PER_BOX))

    def keep(self, entry: Entry) -> None:
        (self._suspects if entry.can_convict else self._harmless).put(entry.prompt_id, entry)
        self.size += entry.size
        while self.size > MAX_BYTES:
            _, oldest = (self._suspects or self._harmless).pop_oldest()
            self.size -= oldest.size
            self.forget(oldest)
            self.excusing.add(set(oldest.excusing_words()))
            if not oldest.is_trusted:
                self.accusing.add(set(each_word(oldest.exact)) - set(each_word(oldest.vouched)))

    def lose(self, entry: Entry) -> None:
        """Forgets a prompt whose words are not known, and so could be any."""
        self.forget(entry)
        (self.excusing if entry.is_trusted else self.accusing).add_everything()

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
            "layouts": {e.prompt_id: e.layout.decode() for e in held if e.layout},
            "faded": [self.excusing.dump(), self.accusing.dump()],
            "packed_size": self.size - sum(entry.size for entry in held),
        }

    def restore(self, saved: dict[str, Any], packed: Mapping[str, Any], *, same_key: bool) -> None:
        for row in saved["forgotten"]:
            self.forget(_loaded(row))
        if same_key:
            self._harmless.restore(packed["harmless"])
            self._suspects.restore(packed["suspects"])
            self.size = int(saved.get("packed_size", 0))
            self.excusing, self.accusing = map(Faded, saved.get("faded", ("", "")))
            layouts = saved.get("layouts", {})
            for row in saved["held"]:
                self.keep(_loaded(row)._replace(layout=layouts.get(row[0], "").encode()))
        else:  # No word of it can be found under another key.
            lost = PromptIndex()
            lost.restore(saved, packed, same_key=True)
            for entry in (*lost.harmless, *lost.suspects):
                self.lose(entry)
            if lost.excusing:
                self.excusing.add_everything()
            if lost.accusing:
                self.accusing.add_everything()


def _saved(entry: Entry) -> list[object]:
    return [*entry[:4], *(base64.b64encode(words).decode() for words in entry[4:7])]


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
