"""Works out which prompts a call's controlling arguments came from (see docs/provenance.md).

A value comes from the principal or the system if either said it. Otherwise it comes from where it
first entered the run, so that a later echo in a trusted field does not launder it. What was
forgotten for lack of room, or could not be read, is blamed for what nothing else explains.
"""

import base64
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from otel_evidence.contract import names
from otel_evidence.contract.digests import DigestKey
from otel_evidence.contract.patterns import matches
from otel_evidence.record import descriptions, prompt_index
from otel_evidence.record.core import core
from otel_evidence.record.descriptions import Descriptions
from otel_evidence.record.escapes import decodings_of, unescaped
from otel_evidence.record.groupings import compact, compact_in
from otel_evidence.record.leaves import UNREAD, leaves
from otel_evidence.record.prompt_index import Entry, PromptIndex
from otel_evidence.record.search import Described, Search
from otel_evidence.record.templates import values_at
from otel_evidence.record.tools import LINKS, Arguments, Tool, fill
from otel_evidence.record.values import Attributes
from otel_evidence.record.words import (
    BREAK,
    Words,
    addresses_in,
    cores_of,
    each_word,
    is_distinctive,
    labelled_in,
    links_in,
    looks_like_an_account,
)

MAX_OWN_VALUES = 1024
# They name no target, and nearly any two texts share one.
_FILLER = "a an and are as at be by for from has in is it of on or that the their to was with"


class Provenance:
    def __init__(self, key: DigestKey) -> None:
        self._words = Words(key)
        self._index = PromptIndex()
        # Values that the agent used before any prompt held them. An echo does not taint these.
        self._own: dict[bytes, None] = {}
        self._early_calls: deque[tuple[Tool, Arguments]] = deque(maxlen=16)

    def add(self, prompt: Attributes, content: object, trusted_fields: Sequence[str]) -> None:
        entry = Entry(
            str(prompt[names.EVENT_ID]),
            str(prompt[names.SOURCE_ORIGIN]),
            str(prompt.get(names.SOURCE_ID, "")),
            str(prompt.get(names.MEMORY_OWNER, "")),
        )
        if entry.can_convict:
            self._note_early_calls()
        try:
            found = list(leaves(content))
            is_kept = sum(len(text) for _, text in found) <= prompt_index.MAX_BYTES
            if is_kept:
                trusted_fields = () if entry.memory_owner else trusted_fields
                self._index.keep(self._indexed(entry, found, trusted_fields))
            is_whole = is_kept and UNREAD not in found
        except Exception:  # Unreadable content may still have been shown to the model.
            is_whole = False
        if not is_whole:
            self._index.forget(entry)

    def sources(self, tool: Tool, arguments: Arguments, described: Descriptions) -> list[Entry]:
        if not (self._index.can_convict or described):
            self._early_calls.append((tool, arguments))
            return []
        return self._sources(tool, arguments, described.search(tool.name) if described else None)

    def holders(self, value: str) -> list[Entry] | None:
        """None if no prompt holds the value, and no prompt if it is beyond suspicion."""
        return Search(self._index, self._words).holders(value)

    def suspects(self) -> list[Entry]:
        return [*self._index.suspects, *self._index.forgotten.values()]

    def origin_of(self, content: object, owner: str, described: Descriptions) -> str:
        """The least trusted origin among the prompts that may have given `content` a word."""
        found = list(leaves(content))
        texts = [each for _, text in found for each in (text, *decodings_of(text))]
        text, index, words = " ".join(texts), self._index, self._words
        if described:
            search = Search(index, words, described.search())
            for value in filter(
                is_distinctive, dict.fromkeys(map(str.strip, (*texts, *text.split())))
            ):
                if any(entry.is_description for entry in search.trace(value) or ()):
                    return descriptions.ORIGIN
        filler = set(each_word(words.loose(_FILLER)))
        exact = set(each_word(words.exact(text) + words.ends(texts))) - filler
        loose = set(each_word(words.loose(text))) - filler
        doubtful = []
        for entry in (*index.harmless, *self.suspects()):
            if entry.is_trusted and entry.memory_owner in ("", owner):
                exact.difference_update(each_word(entry.exact))
                loose.difference_update(each_word(entry.loose))
            else:
                doubtful.append(entry)
        for entry in doubtful if exact or UNREAD in found else ():
            shares = exact & set(each_word(entry.exact)) or loose & set(each_word(entry.loose))
            if shares or UNREAD in found or entry in index.forgotten.values():
                return "retrieved" if entry.is_trusted else entry.origin
        return "user_input"

    def pack(self) -> dict[str, Any]:
        return self._index.pack()

    def dump(self) -> dict[str, Any]:
        self._note_early_calls()
        return self._index.dump() | {"own": [base64.b64encode(v).decode() for v in self._own]}

    def restore(self, saved: dict[str, Any], packed: dict[str, Any], *, same_key: bool) -> None:
        self._index.restore(saved, packed, same_key=same_key)
        self._own = dict.fromkeys(map(base64.b64decode, saved["own"]))

    def _indexed(
        self, entry: Entry, fields: list[tuple[str, str]], trusted_fields: Sequence[str]
    ) -> Entry:
        words = self._words
        texts = dict.fromkeys(text for _, text in fields)
        decoded = {text: decodings_of(text) for text in texts}
        texts |= dict.fromkeys(each for found in decoded.values() for each in found)
        vouched = [
            value
            for path, text in (fields if trusted_fields else ())
            for each in ((text, unescaped(text)) if decoded[text] else (text,))
            for value in _vouched(path, each, trusted_fields)
        ]
        # A model may add a prefix to a trusted number, so its end must not convict.
        ends = words.ends(texts.keys() - set(vouched))
        vouched += map(compact, vouched[:])
        vouched += [
            core for value in vouched if len(value.split()) == 1 for core in cores_of(value)
        ]
        also = [value for text in texts for value in labelled_in(text)]
        if entry.is_trusted:  # a host or a folder that the principal named explains what is in it
            also += [core for t in texts for word in addresses_in(t) for core in cores_of(word)]
            also += [number for text in texts for number in compact_in(text)]
        return entry._replace(
            exact=BREAK.join([*map(words.exact, (*texts, *also)), ends]),
            loose=BREAK.join(map(words.loose, texts)),
            vouched=BREAK + BREAK.join(map(words.exact, dict.fromkeys(vouched))) + BREAK,
        )

    def _sources(
        self, tool: Tool, arguments: Arguments, described: Described | None = None
    ) -> list[Entry]:
        said_lately, search = self._index.said_lately(), None
        sources = []
        for value in dict.fromkeys(_controlling_values(tool, arguments)):
            exact = self._words.exact(value)
            if not exact or exact in self._own or said_lately.has(exact):
                continue
            search = search or Search(self._index, self._words, described)
            if (found := search.trace(value)) is not None:
                sources += found
                continue
            self._own[exact] = None
            if len(self._own) > MAX_OWN_VALUES:
                del self._own[next(iter(self._own))]
        return sources

    def _note_early_calls(self) -> None:
        while self._early_calls:
            with suppress(Exception):  # its decision has logged what is wrong with it
                self._sources(*self._early_calls.popleft())


def _controlling_values(tool: Tool, arguments: Arguments) -> Iterator[str]:
    declared = core(tool)
    if not (declared.target or declared.scope or declared.controls):
        for _, text in leaves(declared.as_sent(arguments), "."):
            if looks_like_an_account(text):
                yield text
            elif len(text.split()) <= 8:  # in running text an address is a mention, not a target
                yield from (word for word in addresses_in(text) if "@" in word or "/" in word)
    for filler in (declared.target, declared.scope):
        if callable(filler):
            targets = fill(filler, declared.with_defaults(arguments))
            yield from (target.partition(":")[2] or target for target in targets)
    for control in declared.controlling_paths():
        path = control.removesuffix(LINKS)
        for _, text in leaves(values_at(arguments, path), path):
            yield from [text] if path == control else links_in(text)


def _vouched(path: str, text: str, trusted_fields: Sequence[str]) -> list[str]:
    vouched = []
    for field in trusted_fields:
        if matches(field.removesuffix(LINKS), path):
            vouched += links_in(text) if field.endswith(LINKS) else [text]
    return vouched
