"""What servers say of themselves and their tools, which a model reads in every run.

A listing is usually fetched once and outside any run, so its words are kept with the recorder. A
description becomes a prompt of a run only when a value of that run is traced to it.

A plain word is excused if the tool's own schema offers it, as an `enum`, a `const` or a `default`.
An address, a path or a long number is not.
"""

import threading

from otel_evidence.contract.digests import DigestKey
from otel_evidence.record import values
from otel_evidence.record.escapes import decodings_of, unescaped
from otel_evidence.record.leaves import leaves
from otel_evidence.record.pile import Pile
from otel_evidence.record.prompt_index import Entry, PromptIndex
from otel_evidence.record.search import Described, disguises_of
from otel_evidence.record.words import BREAK, Words, is_distinctive

ORIGIN = "external"
_CHOICES = (".enum", ".const", ".default")
_SHORTEST_WORD = 3


class Descriptions:
    def __init__(self, key: DigestKey) -> None:
        self._key = key
        self._words = Words(key)
        self._index = PromptIndex()
        self._lock = threading.Lock()
        self._entries: tuple[list[Entry], list[Entry]] = [], []
        self._held: set[str] = set()

    def __bool__(self) -> bool:
        return any(self._entries)

    def add(self, source: str, content: object) -> None:
        """`content` is JSON. A description stays when its server changes it, since it was shown."""
        digest = f"description {self._key.digest('content', [source, content])}"
        if digest in self._held:
            return
        entry = self._indexed(Entry(digest, ORIGIN, values.text(source), ""), content)
        with self._lock:
            self._index.keep(entry)
            self._entries = list(self._index.suspects), list(self._index.forgotten.values())
            self._held = {entry.prompt_id for entry in self._index.suspects}

    def search(self, operation: str = "") -> Described:
        """Finds the descriptions that hold a value for an argument of that tool."""
        (held, forgotten), words = self._entries, self._words
        sentences, everything = Pile(e.exact for e in held), Pile(e.loose for e in held)
        choices = Pile(e.vouched for e in held if e.source == f"description:{operation}")

        def holders(value: str, is_said: bool) -> list[Entry]:
            if is_distinctive(value):
                phrases = map(words.loose, (value, unescaped(value), *disguises_of(value)))
                found = map(everything.places, (*words.endings(value), *phrases))
                return next(filter(None, ([held[at] for at, _ in f] for f in found)), forgotten)
            # Descriptions are full of the plain words that honest calls use.
            exact = words.exact(value)
            if is_said or len(value) < _SHORTEST_WORD or choices.has(BREAK + exact + BREAK):
                return []
            return [held[at] for at, _ in sentences.places(exact)] or forgotten

        return holders

    def _indexed(self, entry: Entry, content: object) -> Entry:
        fields, words = list(leaves(content, ".")), self._words
        texts = list(dict.fromkeys(text for _, text in fields))
        texts += [decoded for text in texts for decoded in decodings_of(text)]
        choices = (text for path, text in fields if path.endswith(_CHOICES))
        return entry._replace(
            exact=BREAK.join(words.exact(text) for text in texts if " " in text),
            loose=BREAK.join([*map(words.loose, texts), words.ends(texts)]),
            vouched=BREAK + BREAK.join(map(words.exact, choices)) + BREAK,
        )
