"""Puts a trail into words: where a value came from, and the setting that would accept it."""

import json
from collections.abc import Sequence

from otel_evidence.contract import trails
from otel_evidence.contract.events import Event
from otel_evidence.contract.trails import Trail, read_trail

_PLACES = {
    trails.UNCLASSED: "is the whole value of",
    trails.FIELD: "is the whole value of",
    trails.LINK: "is a link in",
}


def trails_by_prompt(event: Event) -> dict[str, list[Trail]]:
    found: dict[str, list[Trail]] = {}
    for trail in map(read_trail, event.sources_trail or ()):
        found.setdefault(trail.prompt_id, []).append(trail)
    return found


def is_unproven(found: Sequence[Trail]) -> bool:
    return bool(found) and all(trail.how in trails.UNPROVEN for trail in found)


def explain(found: Sequence[Trail], source: Event) -> tuple[str, tuple[tuple[str, str], ...]]:
    """Sentences for a message, and details. A source's id is personal, unless it names a tool."""
    name = source.source_id or ""
    is_public = name.startswith(("tool:", "description:"))
    shown = name if is_public else "its source"
    sentences = [_sentence(trail, shown) for trail in found if trail.argument]
    if not name:
        if any(trail.how in _PLACES for trail in found):
            sentences.append("Give that prompt a source, and trusted_fields can accept the value.")
        return " ".join(sentences), ()
    details = [("source", name)]
    if setting := _setting(found, source, name):
        details.append(("accepted by", setting))
        if is_public:
            sentences.append(f"If no outsider can write there, set {setting}.")
    return " ".join(sentences), tuple(details)


def _sentence(trail: Trail, source: str) -> str:
    subject = "A value" if trail.argument == "*" else f"The argument {trail.argument}"
    if trail.how == trails.UNREAD:
        return f"{subject} cannot be traced, since content was unreadable or is forgotten."
    place = f"the field {trail.field} of {source}" if trail.field else source
    if trail.how == trails.NAMED:
        return f"{subject} bears a name that the user gave, and is in the text of {place}."
    if trail.how == trails.UNDECLARED:
        return (
            f"{subject} may come from {place}, and the call lacks one of its controls. "
            "Correct that name, or list it in the tool's defaults if it is optional."
        )
    if trail.how == trails.WORD:
        return f"{subject} is a plain word, which may be in the text of {place} by chance."
    return f"{subject} {_PLACES.get(trail.how, 'is in the text of')} {place}."


def _setting(found: Sequence[Trail], source: Event, name: str) -> str:
    if any(trail.how in (trails.UNREAD, trails.UNDECLARED) for trail in found):
        return ""
    is_direct = all(t.prompt_id == source.event_id and t.how in _PLACES for t in found)
    if not (found and is_direct) or source.memory_owner is not None:
        return f"trusted_sources = {json.dumps([name])}"
    fields = sorted({t.field + ("#links" if t.how == trails.LINK else "") for t in found})
    return f"trusted_fields = {{ {json.dumps(name)} = {json.dumps(fields)} }}"
