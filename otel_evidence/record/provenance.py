"""Works out which prompts a call's controlling arguments came from (see docs/provenance.md).

A value comes from the principal or the system if either said it. Otherwise it comes from where it
first entered the run, so that a later echo in a trusted field does not launder it. What was
forgotten for lack of room is blamed for any value that nothing else explains.
"""

import base64
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from otel_evidence.contract import names
from otel_evidence.contract.digests import DigestKey
from otel_evidence.contract.patterns import matches
from otel_evidence.record import prompt_index
from otel_evidence.record.core import core
from otel_evidence.record.leaves import leaves
from otel_evidence.record.prompt_index import Entry, Pile, PromptIndex
from otel_evidence.record.templates import values_at
from otel_evidence.record.tools import LINKS, Arguments, Tool, fill
from otel_evidence.record.values import Attributes
from otel_evidence.record.words import (
    BREAK,
    Words,
    addresses_in,
    cores_of,
    each_word,
    links_in,
    respellings_of,
)

MAX_OWN_VALUES = 1024
_looks_like_an_account = re.compile(r"(?=\S*\d)(?=\S*[A-Za-z])\S{8,}").fullmatch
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
        except Exception:  # unreadable content may still have been shown to the model
            found = None
        if found is None or sum(len(text) for _, text in found) > prompt_index.MAX_BYTES:
            self._index.forget(entry)
        else:
            trusted_fields = () if entry.memory_owner else trusted_fields
            self._index.keep(self._indexed(entry, found, trusted_fields))

    def sources(self, tool: Tool, arguments: Arguments) -> list[str]:
        if not (self._index.suspects or self._index.forgotten):
            self._early_calls.append((tool, arguments))
            return []
        return self._sources(tool, arguments)

    def holders(self, value: str) -> list[Entry] | None:
        """None if no prompt holds the value, and no prompt if it is beyond suspicion."""
        return _Search(self._index, self._words).holders(value)

    def suspects(self) -> list[Entry]:
        return [*self._index.suspects, *self._index.forgotten.values()]

    def origin_of(self, content: object, owner: str) -> str:
        """The least trusted origin among the prompts that may have given `content` a word."""
        text = " ".join(text for _, text in leaves(content))
        index, filler = self._index, set(each_word(self._words.loose(_FILLER)))
        exact = set(each_word(self._words.exact(text))) - filler
        loose = set(each_word(self._words.loose(text))) - filler
        doubtful = []
        for entry in (*index.harmless, *self.suspects()):
            if entry.is_trusted and entry.memory_owner in ("", owner):
                exact.difference_update(each_word(entry.exact))
                loose.difference_update(each_word(entry.loose))
            else:
                doubtful.append(entry)
        for entry in doubtful if exact else ():
            shares = exact & set(each_word(entry.exact)) or loose & set(each_word(entry.loose))
            if shares or entry in index.forgotten.values():
                return "retrieved" if entry.is_trusted else entry.origin
        return "user_input"

    def dump(self) -> dict[str, Any]:
        self._note_early_calls()
        return self._index.dump() | {"own": [base64.b64encode(v).decode() for v in self._own]}

    def restore(self, saved: dict[str, Any], *, same_key: bool) -> None:
        self._index.restore(saved, same_key=same_key)
        self._own = dict.fromkeys(map(base64.b64decode, saved["own"]))

    def _indexed(
        self, entry: Entry, fields: list[tuple[str, str]], trusted_fields: Sequence[str]
    ) -> Entry:
        words = self._words
        texts = list(dict.fromkeys(text for _, text in fields))
        vouched = [value for path, text in fields for value in _vouched(path, text, trusted_fields)]
        vouched += [
            core for value in vouched if len(value.split()) == 1 for core in cores_of(value)
        ]
        also = [respelled for text in texts for respelled in respellings_of(text)]
        if entry.is_trusted:  # a host or a folder that the principal named explains what is in it
            also += [core for t in texts for word in addresses_in(t) for core in cores_of(word)]
        return entry._replace(
            exact=BREAK.join(map(words.exact, texts + also)),
            loose=BREAK.join(map(words.loose, texts)),
            vouched=BREAK + BREAK.join(map(words.exact, dict.fromkeys(vouched))) + BREAK,
        )

    def _sources(self, tool: Tool, arguments: Arguments) -> list[str]:
        search = _Search(self._index, self._words)
        sources = []
        for value in dict.fromkeys(_controlling_values(tool, arguments)):
            exact = self._words.exact(value)
            if not exact or exact in self._own:
                continue
            if (found := search.trace(value)) is not None:
                sources += found
                continue
            self._own[exact] = None
            if len(self._own) > MAX_OWN_VALUES:
                del self._own[next(iter(self._own))]
        return [entry.prompt_id for entry in sources]

    def _note_early_calls(self) -> None:
        while self._early_calls:
            with suppress(Exception):  # its decision has logged what is wrong with it
                self._sources(*self._early_calls.popleft())


class _Search:
    """Looks values up in the index as it stands."""

    def __init__(self, index: PromptIndex, words: Words) -> None:
        self._words = words
        self._forgotten = list(index.forgotten.values())
        self._said = Pile(list(index.harmless), "exact")
        # A model's own text only passes a value on, so it never explains one away.
        generated = [entry for entry in index.suspects if entry.origin == "agent_generated"]
        self._generated = Pile(generated, "loose")
        others = (entry for entry in index.suspects if entry.origin != "agent_generated")
        self._suspects = sorted(others, key=lambda entry: not entry.is_trusted)
        self._exact, self._loose, self._vouched = (
            Pile(self._suspects, reading) for reading in ("exact", "loose", "vouched")
        )

    def trace(self, value: str) -> list[Entry] | None:
        """None if nothing explains the value. Each address in it answers for itself."""
        if (whole := self.holders(value)) is not None:
            return whole
        parts = [found for address in addresses_in(value) for found in self._trace_parts(address)]
        blamed = [entry for found in parts for entry in found or ()]
        if parts and None not in parts:
            return blamed
        passed_on = self._generated.holders(self._words.loose(value))
        return [*blamed, *passed_on, *self._forgotten] or None

    def holders(self, value: str) -> list[Entry] | None:
        exact = self._words.exact(value)
        if next(self._said.places(exact), None) is not None:
            return []
        first = self._exact.first(exact)
        vouching = self._vouched.first(BREAK + exact + BREAK) if exact else first + 1
        if vouching <= first and vouching < len(self._suspects):
            return []
        if first < len(self._suspects):
            return [self._suspects[first]]
        return self._loose.holders(self._words.loose(value)) or None

    def _trace_parts(self, address: str) -> list[list[Entry] | None]:
        whole = self.holders(address)
        return [whole] if whole is not None else [*map(self.holders, cores_of(address))] or [None]


def _controlling_values(tool: Tool, arguments: Arguments) -> Iterator[str]:
    declared = core(tool)
    if not (declared.target or declared.scope or declared.controls):
        for _, text in leaves(declared.as_sent(arguments), "."):
            if _looks_like_an_account(text):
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
