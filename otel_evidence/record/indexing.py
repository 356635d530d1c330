"""Turns a prompt's leaves into the words of its entry, field by field."""

from collections import defaultdict
from collections.abc import Sequence

import orjson

from otel_evidence.contract import trails
from otel_evidence.contract.patterns import matches
from otel_evidence.record.escapes import decodings_of, unescaped
from otel_evidence.record.field_names import shown_paths
from otel_evidence.record.groupings import compact, compact_in
from otel_evidence.record.prompt_index import Entry
from otel_evidence.record.tools import LINKS
from otel_evidence.record.words import BREAK, Words, addresses_in, cores_of, labelled_in, links_in

Leaves = Sequence[tuple[str, str]]

# A longer value is somebody's text, and no id or name.
_MAX_WORDS_OF_AN_ID = 6


def indexed(
    entry: Entry, found: Leaves, trusted: Sequence[str] | None, is_one_text: bool, words: Words
) -> Entry:
    """`trusted` is None for a source that the application has not classed."""
    decoded = {text: decodings_of(text) for text in {text for _, text in found}}
    vouched = [
        value
        for path, text in (found if trusted else ())
        for each in ((text, unescaped(text)) if decoded[text] else (text,))
        for value in _vouched(path, each, trusted or ())
    ]
    # A model may add a prefix to a trusted number, so its end must not convict.
    exempt = set(vouched)
    exact, loose, layout = bytearray(BREAK), bytearray(), []
    for (field, how), texts in _by_field(entry, found, trusted is None, is_one_text).items():
        readings = [*texts, *(each for text in texts for each in decoded[text])]
        also = [value for text in readings for value in labelled_in(text)]
        if entry.is_trusted:  # a host or a folder that the principal named explains what is in it
            also += [core for t in readings for word in addresses_in(t) for core in cores_of(word)]
            also += [number for text in readings for number in compact_in(text)]
        whole = _with_other_forms(list(texts)) if how == trails.UNCLASSED else texts
        exact += BREAK.join(map(words.exact, whole)) + BREAK
        loose += BREAK.join(map(words.loose, readings)) + BREAK
        layout.append((field, how, len(exact), len(loose)))
        ends = words.ends(text for text in readings if text not in exempt)
        if rest := [*map(words.exact, (*readings[len(texts) :], *also)), *filter(None, [ends])]:
            exact += BREAK.join(rest) + BREAK
            layout.append((field, trails.TEXT, len(exact), len(loose)))
    return entry._replace(
        exact=bytes(exact),
        loose=bytes(loose),
        vouched=BREAK + BREAK.join(map(words.exact, _with_other_forms(vouched))) + BREAK,
        layout=orjson.dumps(layout) if entry.can_convict else b"",
    )


def _by_field(
    entry: Entry, found: Leaves, is_unclassed: bool, is_one_text: bool
) -> dict[tuple[str, str], dict[str, None]]:
    """The texts of each field, by how a value that is the whole of one is traced."""
    if not entry.can_convict:
        return {("", trails.TEXT): dict.fromkeys(text for _, text in found)}
    is_looked_up = entry.origin in ("tool_output", "retrieved") and not entry.memory_owner
    # A text that stands alone is a field only as the answer of a tool.
    has_fields = not is_one_text or entry.source.startswith("tool:")
    whole = trails.UNCLASSED if is_unclassed and is_looked_up and has_fields else trails.FIELD
    most, fields = (
        1 if is_one_text else _MAX_WORDS_OF_AN_ID,
        defaultdict[tuple[str, str], dict[str, None]](dict),
    )
    for field, (_, text) in zip(shown_paths(found), found, strict=True):
        is_short = len(text.split(maxsplit=most)) <= most
        fields[field, whole if is_short else trails.TEXT][text] = None
    return fields


def _with_other_forms(values: list[str]) -> dict[str, None]:
    """With each number in one piece, and the host or the folder of each address."""
    values = [*values, *map(compact, values)]
    addresses = (v for v in values if ("." in v or "/" in v) and len(v.split()) == 1)
    return dict.fromkeys([*values, *(core for address in addresses for core in cores_of(address))])


def _vouched(path: str, text: str, trusted_fields: Sequence[str]) -> list[str]:
    vouched = []
    for field in trusted_fields:
        if matches(field.removesuffix(LINKS), path):
            vouched += links_in(text) if field.endswith(LINKS) else [text]
    return vouched
