"""Finds the prompts that a value came from, by the steps in docs/provenance.md."""

import codecs
from collections.abc import Callable

from otel_evidence.record.escapes import unescaped
from otel_evidence.record.groupings import compact
from otel_evidence.record.prompt_index import Entry, Pile, PromptIndex
from otel_evidence.record.words import BREAK, Words, addresses_in, cores_of

# Given a value that no prompt holds, and whether the user said it in some spelling.
Described = Callable[[str, bool], list[Entry]]

_SHORTEST_DISGUISED = 8


class Search:
    """Looks values up in the index as it stands."""

    def __init__(
        self, index: PromptIndex, words: Words, described: Described | None = None
    ) -> None:
        self._words = words
        self._described = described
        self._forgotten = list(index.forgotten.values())
        self._said, self._said_loosely = (Pile(list(index.harmless), r) for r in ("exact", "loose"))
        # A model's own text only passes a value on, so it never explains one away.
        generated = [entry for entry in index.suspects if entry.origin == "agent_generated"]
        self._generated = Pile(generated, "loose"), Pile(generated, "exact")
        others = (entry for entry in index.suspects if entry.origin != "agent_generated")
        self._suspects = sorted(others, key=lambda entry: not entry.is_trusted)
        self._exact, self._loose, self._vouched = (
            Pile(self._suspects, reading) for reading in ("exact", "loose", "vouched")
        )

    def trace(self, value: str) -> list[Entry] | None:
        """None if nothing explains the value. Each address in it answers for itself."""
        if (whole := self.holders(value)) is not None:
            return whole
        addresses = addresses_in(unescaped(value))
        parts = [found for address in addresses for found in self._trace_parts(address)]
        blamed = [entry for found in parts for entry in found or ()]
        if parts and None not in parts:
            return blamed
        loose, exact = self._generated
        passed_on = loose.holders(self._words.loose(value)) or exact.holders(self._words.end(value))
        return [*blamed, *passed_on, *self._forgotten] or None

    def holders(self, value: str) -> list[Entry] | None:
        """None if no prompt holds the value, and no prompt if it is beyond suspicion."""
        spellings = dict.fromkeys((value, unescaped(value)))
        for spelling in spellings:
            if (found := self._first_holder(spelling)) is not None:
                return found
        for spelling in (*spellings, *disguises_of(value)):
            if found := self._loose.holders(self._words.loose(spelling)):
                return found
        if not self._described:
            return None
        return self._described(value, self._said_loosely.has(self._words.loose(value))) or None

    def _first_holder(self, value: str) -> list[Entry] | None:
        phrases = {self._words.exact(value), self._words.exact(compact(value))} - {b""}
        if any(map(self._said.has, phrases)):
            return []
        first = min(map(self._exact.first, (*phrases, self._words.end(value))))
        absent = len(self._suspects)
        vouching = min((self._vouched.first(BREAK + p + BREAK) for p in phrases), default=absent)
        if vouching <= first and vouching < absent:
            return []
        return [self._suspects[first]] if first < absent else None

    def _trace_parts(self, address: str) -> list[list[Entry] | None]:
        whole = self.holders(address)
        return [whole] if whole is not None else [*map(self.holders, cores_of(address))] or [None]


def disguises_of(value: str) -> list[str]:
    """Other ways to spell the value out, which are too long to occur by chance."""
    letters = "".join(filter(str.isalnum, value))
    if not _SHORTEST_DISGUISED <= len(letters) <= 128:
        return []
    found = [letters, " ".join(letters), value[::-1], codecs.encode(value, "rot13")]
    if value.isalpha():
        found += (f"{value[:at]} {value[at:]}" for at in range(3, min(len(value), 24) - 2))
    if "@" in value or "." in value:
        found.append(value.replace("@", " at ").replace(".", " dot "))
        found.append(value.replace("@", " at "))
    return found
