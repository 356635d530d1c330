"""Works out which prompts a call's controlling arguments came from (see docs/provenance.md).

A value comes from the principal or the system if either said it. Otherwise it comes from where it
first entered the run, so that a later echo in a trusted field does not launder it. What was
forgotten for lack of room, or could not be read, may be the source of what nothing else explains,
which neither convicts nor passes.
"""

import base64
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from otel_evidence.contract import names, trails
from otel_evidence.contract.digests import DigestKey
from otel_evidence.record import descriptions, prompt_index
from otel_evidence.record.blame import Blame
from otel_evidence.record.core import core
from otel_evidence.record.descriptions import Descriptions
from otel_evidence.record.escapes import decodings_of
from otel_evidence.record.groupings import MAX_SAID, compact_in
from otel_evidence.record.indexing import indexed
from otel_evidence.record.leaves import KEYS, UNREAD, leaves
from otel_evidence.record.prompt_index import Entry, PromptIndex
from otel_evidence.record.search import Described, Search, own_place
from otel_evidence.record.templates import values_at
from otel_evidence.record.tools import LINKS, SCALARS, Arguments, Tool, fill
from otel_evidence.record.values import Attributes
from otel_evidence.record.words import (
    BREAK,
    Words,
    addresses_in,
    cores_of,
    each_word,
    is_distinctive,
    links_in,
    looks_like_an_account,
)

MAX_OWN_VALUES = 4096
_MAX_EARLY_CALLS = 16
_MAX_NAMES = 8
# A text of this length spells fewer than MAX_SAID numbers.
_SURELY_LISTED = 300
# They name no target, and nearly any two texts share one.
_FILLER = "a an and are as at be by for from has in is it of on or that the their to was with"


class Provenance:
    def __init__(self, key: DigestKey) -> None:
        self._words = Words(key)
        self._index = PromptIndex()
        # Values that the agent used before any prompt held them. An echo does not taint these.
        self._own: dict[bytes, None] = {}
        # Calls that nothing could have tainted. Most runs end before these need to be read.
        self._early_calls: list[Callable[[], dict[str, str]]] = []

    def add(self, prompt: Attributes, content: object, trusted: Sequence[str] | None) -> None:
        """`trusted` has the trusted fields of its source, and is None if nobody classed that."""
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
            if sum(len(text) for _, text in found) > prompt_index.MAX_BYTES:
                self._index.lose(entry)
                return
            is_one_text = isinstance(content, str | bytes) and len(found) == 1
            trusted = () if entry.memory_owner else trusted
            self._index.keep(indexed(entry, found, trusted, is_one_text, self._words))
            if entry.is_trusted:
                self._note_unlisted_numbers(found)
            is_whole = UNREAD not in found
        except Exception:  # Unreadable content may still have been shown to the model.
            is_whole = False
        if not is_whole:
            self._index.forget(entry)

    def sources(self, tool: Tool, arguments: Arguments, described: Descriptions) -> list[Blame]:
        search = described.search(tool.name) if described else None
        if not (search or self._index.can_convict):
            self._early_calls.append(_values_for_later(tool, arguments))
            if len(self._early_calls) > _MAX_EARLY_CALLS:
                self._note_early_calls()
            return []
        found = self._sources(_controlling_values(tool, arguments), search)
        if renamed := _perhaps_renamed(tool, arguments):
            found += [b._replace(how=trails.UNDECLARED) for b in self._sources(renamed, search)]
        return found

    def holders(self, value: str) -> list[Entry] | None:
        """None if no prompt holds the value, and no prompt if it is beyond suspicion."""
        found = Search(self._index, self._words).holders(value)
        return None if found is None else [blame.entry for blame in found]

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
                if any(blame.entry.is_description for blame in search.trace(value) or ()):
                    return descriptions.ORIGIN
        filler = set(each_word(words.loose(_FILLER)))
        ends = set(each_word(words.ends(texts))) - {BREAK}
        exact = (set(each_word(words.exact(text))) | ends) - filler
        loose = set(each_word(words.loose(text))) - filler
        doubtful = []
        for entry in (*index.harmless, *self.suspects()):
            if entry.is_trusted and entry.memory_owner in ("", owner):
                exact.difference_update(each_word(entry.exact))
                loose.difference_update(each_word(entry.loose))
            else:
                doubtful.append(entry)
        if exact & ends:  # A long run of digits is held one by one, and may have had the number.
            exact |= words.spelled_digits()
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

    def _sources(self, values: dict[str, str], described: Described | None = None) -> list[Blame]:
        said_lately, search, sources = self._index.said_lately(), None, []
        for value, argument in values.items():
            exact = self._words.exact(value)
            if not exact or exact in self._own or said_lately.has(exact):
                continue
            search = search or Search(self._index, self._words, described, self._own)
            if (found := search.trace(value)) is None:
                self._keep_as_own(value, exact, search)
                continue
            others = (each for each in islice(values, _MAX_NAMES) if values[each] != argument)
            is_named = bool(found) and any(search.is_address_of(value, each) for each in others)
            for blame in found:
                is_looked_up = blame.how == trails.TEXT and blame.entry.origin == "tool_output"
                how = trails.NAMED if is_named and is_looked_up else blame.how
                sources.append(blame._replace(how=how, argument=argument))
        return sources

    def _keep_as_own(self, value: str, exact: bytes, search: Search) -> None:
        """An echo of a path must not taint the next one in its folder, or in a folder above."""
        self._own[exact] = None
        for address in addresses_in(value):
            folders = [address[:at] for at, each in enumerate(address[:256]) if each == "/" and at]
            cores = cores_of(address)  # No prompt holds these, or the value would have a source.
            for part in (*cores, *folders):
                if (place := own_place(self._words, part)) not in self._own and (
                    part in cores or not search.holders(part, is_part=True)
                ):
                    self._own[place] = None
        while len(self._own) > MAX_OWN_VALUES:
            del self._own[oldest := next(iter(self._own))]
            self._index.excusing.add(each_word(oldest))

    def _note_unlisted_numbers(self, found: list[tuple[str, str]]) -> None:
        """Only so many of the numbers that a text could spell are kept as said."""
        for _, text in found:
            if len(text) > _SURELY_LISTED and len(compact_in(text)) > MAX_SAID:
                self._index.excusing.add(each_word(self._words.ends([text])))

    def _note_early_calls(self) -> None:
        calls, self._early_calls = self._early_calls, []
        values: dict[str, str] = {}
        for values_of_call in calls:
            try:
                values |= values_of_call()
            except Exception:  # Its decision has logged what is wrong with it.
                continue
        if values:
            with suppress(Exception):  # A value that is not noted excuses nothing.
                self._sources(values)


def _values_for_later(tool: Tool, arguments: Arguments) -> Callable[[], dict[str, str]]:
    """The application may change its arguments afterwards, as to reuse them for the next call."""
    try:
        if SCALARS.issuperset(map(type, arguments.values())):
            return partial(_traced_values, tool, dict(arguments))
        return _traced_values(tool, arguments).copy
    except Exception:  # Its decision has logged what is wrong with it.
        return dict


def _traced_values(tool: Tool, arguments: Arguments) -> dict[str, str]:
    return _perhaps_renamed(tool, arguments) | _controlling_values(tool, arguments)


def _controlling_values(tool: Tool, arguments: Arguments) -> dict[str, str]:
    """Each with its argument, which is empty if a function gave the value."""
    declared = core(tool)
    found: dict[str, str] = {}
    if not (declared.target or declared.scope or declared.controls):
        for name, value in declared.as_sent(arguments).items():
            shown = name if str(name).isidentifier() else ""
            for _, text in leaves({name: value}, "."):
                found |= dict.fromkeys(_likely_targets(text), shown)
    for filler in (declared.target, declared.scope):
        if callable(filler):
            targets = fill(filler, declared.with_defaults(arguments))
            found |= {target.partition(":")[2] or target: "" for target in targets}
    for control in declared.controlling_paths:
        path = control.removesuffix(LINKS)
        for _, text in leaves(values_at(arguments, path), path):
            for each in [text] if path == control else links_in(text):
                found[each] = path
    return found


def _perhaps_renamed(tool: Tool, arguments: Arguments) -> dict[str, str]:
    """With no schema, a control that a call lacks may be there under a name that nobody gave."""
    declared = core(tool)
    if not declared.controls or declared.parameters is not None:
        return {}
    absent = [
        control
        for control in declared.controls
        if (path := control.removesuffix(LINKS)) not in arguments
        and path.partition(".")[0] not in declared.defaults
        and not values_at(arguments, path)
    ]
    if not absent:
        return {}
    sent = list(leaves(declared.as_sent(arguments)))
    keys = {f"{at.removesuffix(KEYS)}.{key}" for at, key in sent if at.endswith(KEYS)}
    readers = {
        links_in if control.endswith(LINKS) else _likely_targets
        for control in absent
        if control.removesuffix(LINKS) not in keys
    }
    named = tuple(f"{path}." for path in declared.named_paths())
    return {
        value: shown if (shown := at.partition(".")[0]).isidentifier() else ""
        for at, text in sent
        if not f"{at.removesuffix(KEYS)}.".startswith(named)
        for read in readers
        for value in read(text)
    }


def _likely_targets(text: str) -> list[str]:
    if looks_like_an_account(text):
        return [text]
    if len(text.split()) > 8:  # In running text an address is only a mention.
        return []
    return [word for word in addresses_in(text) if "@" in word or "/" in word]
