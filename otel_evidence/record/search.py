"""Finds the prompts that a value came from. The first of these that holds decides.

1. The agent used it before any prompt held it. A later echo taints neither it nor its folder.
2. The user or the system said it, word for word. A long number may be grouped differently.
3. It is in another prompt, word for word, or it is a number that ends in the same nine characters
   as one there, however that is grouped. The earliest such prompt is its source, unless there it
   is the whole value of a trusted field.
4. It is in other prompts once case, punctuation, spacing and invisible characters are set aside.
5. It is in an MCP server's descriptions.
6. Each address in it is traced by steps 2 to 5, and failing that its host, or its folder and last
   name.
7. A model's own text holds it, and passes on the lineage of that text.
8. It comes from the prompts that were forgotten or could not be read, if there are any.

Each prompt is also read with its escapes undone: those of JSON, Python, Markdown, URLs, HTML and
mail, and text in base64 or hex.
"""

import bisect
import codecs
from collections.abc import Callable, Container
from operator import itemgetter
from typing import Any

import orjson

from otel_evidence.contract import trails
from otel_evidence.record.blame import Blame
from otel_evidence.record.escapes import unescaped
from otel_evidence.record.groupings import compact
from otel_evidence.record.pile import Pile
from otel_evidence.record.prompt_index import Entry, PromptIndex
from otel_evidence.record.words import (
    BREAK,
    Words,
    addresses_in,
    cores_of,
    is_distinctive,
    links_in,
)

# Given a value that no prompt holds, and whether a plain word is beyond suspicion.
Described = Callable[[str, bool], list[Entry]]

_SHORTEST_DISGUISED = 8
# The columns of a layout that say where a stretch ends in each reading.
_EXACT, _LOOSE = 2, 3


class Search:
    """Looks values up in the index as it stands. `own` has the places that the agent chose."""

    def __init__(
        self,
        index: PromptIndex,
        words: Words,
        described: Described | None = None,
        own: Container[bytes] = (),
    ) -> None:
        self._index = index
        self._words = words
        self._described = described
        self._own = own
        self._forgotten = [Blame(entry, trails.UNREAD) for entry in index.forgotten.values()]
        self._said = Pile(entry.exact for entry in index.harmless)
        self._said_loosely = Pile(entry.loose for entry in index.harmless)
        # A model's own text only passes a value on, so it never explains one away.
        self._generated = [entry for entry in index.suspects if entry.origin == "agent_generated"]
        self._generated_exact = Pile(entry.exact for entry in self._generated)
        self._generated_loose = Pile(entry.loose for entry in self._generated)
        others = (entry for entry in index.suspects if entry.origin != "agent_generated")
        self._suspects = sorted(others, key=lambda entry: not entry.is_trusted)
        self._exact = Pile(entry.exact for entry in self._suspects)
        self._loose = Pile(entry.loose for entry in self._suspects)
        self._vouched = Pile(entry.vouched for entry in self._suspects)
        self._layouts: dict[int, list[list[Any]]] = {}

    def trace(self, value: str) -> list[Blame] | None:
        """None if nothing explains the value. Each address in it answers for itself."""
        if (whole := self.holders(value)) is not None:
            return whole
        addresses = addresses_in(unescaped(value))
        parts = [found for address in addresses for found in self._trace_parts(address)]
        blamed = [blame for found in parts for blame in found or ()]
        if parts and None not in parts:
            return blamed
        return [*blamed, *self._passing_on(value), *self._forgotten] or None

    def holders(self, value: str, is_part: bool = False) -> list[Blame] | None:
        """None if no prompt holds the value, and no prompt if it is beyond suspicion."""
        found = self._holders(value, is_part)
        if found and (excusing := self._index.excusing):
            phrases = *self._phrases(value), *self._words.endings(value)
            if any(map(excusing.may_hold, phrases)):
                return [blame._replace(how=trails.UNREAD) for blame in found]
        return found

    def is_address_of(self, value: str, name: str) -> bool:
        """Whether the value is a mail address that starts with a name which the user gave."""
        person, at, _ = value.partition("@")
        if not (at and "@" not in name and (words := self._words.loose(name))):
            return False
        return self._words.loose(person).startswith(words) and self._said.has(
            self._words.exact(name)
        )

    def _holders(self, value: str, is_part: bool) -> list[Blame] | None:
        spellings = dict.fromkeys((value, unescaped(value)))
        for spelling in spellings:
            if (found := self._first_holder(spelling)) is not None:
                return found
        for spelling in (*spellings, *disguises_of(value)) if self._suspects else ():
            if places := list(self._loose.places(self._words.loose(spelling))):
                return [
                    Blame(self._suspects[place], trails.TEXT, self._stretch(place, at, _LOOSE)[0])
                    for place, at in places
                ]
        if not self._described:
            return None
        # The last name of a path is often a plain word, which descriptions are full of.
        is_excused = is_part or self._said_loosely.has(self._words.loose(value))
        entries = self._described(value, is_excused)
        how = trails.TEXT if entries and is_distinctive(value) else trails.WORD
        return [Blame(e, how if e.loose else trails.UNREAD) for e in entries] or None

    def _phrases(self, value: str) -> set[bytes]:
        return set(map(self._words.exact, {value, compact(value)})) - {b""}

    def _first_holder(self, value: str) -> list[Blame] | None:
        phrases, absent = self._phrases(value), (len(self._suspects), 0)
        if any(map(self._said.has, phrases)):
            return []
        if not self._suspects:
            return None
        found = map(self._exact.first, (*phrases, *self._words.endings(value)))
        first = min(found, default=absent)
        vouching = min((self._vouched.first(BREAK + p + BREAK) for p in phrases), default=absent)
        if vouching[0] <= first[0] and vouching < absent:
            is_clear = not any(map(self._index.accusing.may_hold, phrases))
            return [] if is_clear else self._forgotten
        return [self._blame(value, phrases, *first)] if first < absent else None

    def _blame(self, value: str, phrases: set[bytes], place: int, at: int) -> Blame:
        entry = self._suspects[place]
        for phrase in sorted(phrases):
            for offset in self._exact.offsets(BREAK + phrase + BREAK, place):
                field, how = self._stretch(place, offset + len(BREAK), _EXACT)
                if how != trails.TEXT:
                    return Blame(entry, how, field)
        how = trails.LINK if links_in(value) == [value] else trails.TEXT
        return Blame(entry, how, self._stretch(place, at, _EXACT)[0])

    def _stretch(self, place: int, offset: int, reading: int) -> tuple[str, str]:
        """The field at an offset, and how its values are traced. An older run does not say."""
        if place not in self._layouts:
            self._layouts[place] = orjson.loads(self._suspects[place].layout or b"[]")
        layout = self._layouts[place]
        row = bisect.bisect_right(layout, offset, key=itemgetter(reading))
        return (layout[row][0], layout[row][1]) if row < len(layout) else ("", trails.TEXT)

    def _passing_on(self, value: str) -> list[Blame]:
        if not self._generated:
            return []
        places = list(self._generated_loose.places(self._words.loose(value))) or [
            at for end in self._words.endings(value) for at in self._generated_exact.places(end)
        ]
        return [Blame(self._generated[place]) for place, _ in places]

    def _trace_parts(self, address: str) -> list[list[Blame] | None]:
        if (whole := self.holders(address)) is not None:
            return [whole]
        return [
            None if own_place(self._words, core) in self._own else self.holders(core, is_part=True)
            for core in cores_of(address)
        ] or [None]


def own_place(words: Words, core: str) -> bytes:
    """It differs from the words of a value, since to work in a folder is not to choose it whole."""
    return BREAK + words.exact(core)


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
