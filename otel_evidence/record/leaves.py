"""Takes structured content apart into its fields."""

import codecs
import dataclasses
import inspect
import json
import re
from collections.abc import AsyncIterable, Collection, Iterable, Iterator, Mapping, Set
from typing import Any

from otel_evidence.contract.canonical import UnencodableError, canonical_json
from otel_evidence.record.templates import as_text

KEYS = "#keys"
# The leaf that stands for a part that could not be read, and that a model may have been shown.
UNREAD = ("#unread", "")

# An iterator is unread.
_UNFETCHED: Iterator[object] = iter(())
_LISTS = (list, tuple, Set)
_MAX_OBJECTS = 100_000
_IMMUTABLE_TYPE = 1 << 8  # the flag of a type that is written in C
_MEDIA_BLOCKS = (
    *("image_url", "input_image", "input_audio", "input_file", "computer_screenshot"),
    *("image-url", "audio-url", "video-url", "document-url"),
)
_MEDIA = ("image", "audio", "video", "file", "document")
_MEDIA_FIELDS = ("data", "base64", "source", "file", "file_data", "file_id", "image_url")
_is_media_url = re.compile(r"data:(?!text/)[\w.+-]+/[\w.+-]+;base64,").match


def leaves(content: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Each scalar as text, with the dotted path of its field. Lists add nothing to a path."""
    if isinstance(content, bytes) and (text := _decoded(content)) is not None:
        content = text
    # Only at the top: JSON further in is its writer's text, and must not pose as fields.
    if not path and isinstance(content, str) and content.lstrip()[:1] in ("{", "["):
        content = _json(content) or content
    return _walk(content, path, {})


def _walk(content: Any, path: str, seen: dict[int, object]) -> Iterator[tuple[str, str]]:
    if isinstance(content, str):
        yield UNREAD if _is_media_url(content) else (path, content)
    elif isinstance(content, _LISTS):
        for item in content:
            yield from _walk(item, path, seen)
    elif isinstance(content, Mapping):
        if _is_media(content):
            yield UNREAD
            content = {name: value for name, value in content.items() if name not in _MEDIA_FIELDS}
        for name, value in content.items():
            yield path + KEYS, str(name)
            yield from _walk(value, f"{path}.{name}" if path else str(name) or ".", seen)
    elif isinstance(content, bytes | bytearray | memoryview):
        if (text := _decoded(bytes(content))) is None:
            yield UNREAD
        yield path, text or bytes(content).replace(b"\0", b"").decode(errors="replace")
    elif isinstance(content, int | float):
        yield path, as_text(content)
    elif content is not None and id(content) not in seen:
        yield from _walk_object(content, path, seen)


def _walk_object(content: Any, path: str, seen: dict[int, object]) -> Iterator[tuple[str, str]]:
    try:
        plain = _json(canonical_json(content))
    except UnencodableError:
        plain = None
    if plain is None:
        # The table holds the object, so that no other gets its id.
        seen[id(content)] = content
        plain = _parts_of(content) if len(seen) <= _MAX_OBJECTS else None
    elif hidden := list(_beside_fields(content, path, False, set())):
        shown = list(_walk(plain, path, seen))
        texts = {text for _, text in shown}
        # A copy of a field is trusted as far as the field is.
        yield from (*shown, *(leaf for leaf in hidden if leaf[1] not in texts))
        return
    if plain is None:
        yield UNREAD
    yield from _walk(plain, path, seen)


def _beside_fields(
    content: Any, path: str, is_hidden: bool, seen: set[int]
) -> Iterator[tuple[str, str]]:
    """The text that models and dataclasses hold outside their fields, and may print."""
    if isinstance(content, str | int | float | None):
        if is_hidden and isinstance(content, str):
            yield path, content
    elif id(content) not in seen:
        seen.add(id(content))
        for name, value, is_field in _members_of(content):
            inner = ".".join(filter(None, (path, name)))
            yield from _beside_fields(value, inner, is_hidden or not is_field, seen)


def _members_of(content: Any) -> list[tuple[str, object, bool]]:
    """Each with its name, and whether it is part of the canonical form."""
    if isinstance(content, _LISTS):
        return [("", item, True) for item in content]
    if isinstance(content, dict):
        return [(str(name), value, True) for name, value in content.items()]
    members, kind = getattr(content, "__dict__", {}), type(content)
    if hasattr(kind, "model_computed_fields"):
        fields = kind.model_fields
        members = members | (getattr(content, "__pydantic_private__", None) or {})
    elif dataclasses.is_dataclass(kind):
        fields = kind.__dataclass_fields__
        members = members or {name: getattr(content, name, None) for name in fields}
    else:
        return []
    return [(name, value, name in fields) for name, value in members.items()]


def _parts_of(content: Any) -> list[object] | None:
    """All that the model may have been shown of an object. None if it keeps that from us."""
    if inspect.isroutine(content) or inspect.isclass(content) or inspect.ismodule(content):
        return []
    if isinstance(content, Iterator):  # Reading it would use it up.
        return None
    text, members = str(content), object.__getstate__(content)
    if hasattr(type(content), "itertext"):  # an XML element
        return [
            *content.itertext(),
            "".join(content.itertext()),
            *(e.attrib for e in content.iter()),
        ]
    is_native = any(kind.__flags__ & _IMMUTABLE_TYPE for kind in type(content).__mro__[:-1])
    if is_native and isinstance(content, Collection) and len(content) <= _MAX_OBJECTS:
        names = content.keys() if hasattr(content, "keys") else None
        rows = (
            list(content)
            if names is None
            else [{n: v} for n, v in zip(names, content, strict=True)]
        )
        return [rows, members]
    is_telling = " at 0x" not in text and not isinstance(content, Collection)
    if not (is_telling or (members and not is_native)):
        return None
    return [text, members, _UNFETCHED] if _may_fetch_more(content) else [text, members]


def _may_fetch_more(content: Any) -> bool:
    """A query or a pager gets its items when it is iterated, which is not ours to do."""
    if hasattr(type(content), "get_deferred_fields"):  # Django fetches these when they are read.
        return bool(content.get_deferred_fields())
    is_model = hasattr(type(content), "model_fields")
    return isinstance(content, Iterable | AsyncIterable) and not (
        is_model or isinstance(content, Collection)
    )


def _is_media(block: Mapping[Any, Any]) -> bool:
    kind = block.get("type") or block.get("kind")
    if not isinstance(kind, str):
        return False
    return kind in _MEDIA_BLOCKS or (kind in _MEDIA and any(map(block.get, _MEDIA_FIELDS)))


def _decoded(data: bytes) -> str | None:
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        # Without its zero bytes, UTF-16 with no mark still gives its addresses.
        return data.decode("utf-16") if is_utf_16 else data.replace(b"\0", b"").decode("utf-8-sig")
    except UnicodeDecodeError:
        return None


def _json(text: str | bytes) -> Any:
    def keeping_repeats(members: list[tuple[str, Any]]) -> Any:
        merged = dict(members)
        return merged if len(merged) == len(members) else [{name: v} for name, v in members]

    try:
        return json.loads(text, object_pairs_hook=keeping_repeats)
    except (ValueError, RecursionError):
        return None
