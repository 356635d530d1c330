"""Counts the items of a protobuf request before it is decoded.

An empty span takes two bytes on the wire and hundreds in memory, so the size alone bounds nothing.
"""

from google.protobuf.message import DecodeError

from otel_evidence.otlp.bad_records import TooLargeError
from otel_evidence.otlp.limits import MAX_REQUEST_ITEMS, MAX_REQUEST_SPANS

# A message's layout: by field number, the kind of item that a field is, and its own layout.
_Layout = dict[int, tuple[str, "_Layout"]]

_SPANS, _ITEMS, _NO_ITEM = "spans", "attributes and other items", ""
_LIMITS = {_SPANS: MAX_REQUEST_SPANS, _ITEMS: MAX_REQUEST_ITEMS}
_FIXED_WIDTHS = {1: 8, 3: 0, 4: 0, 5: 4}  # By wire type.

_VALUE: _Layout = {}
_ATTRIBUTE = _ITEMS, {2: (_NO_ITEM, _VALUE)}
_VALUE |= {5: (_NO_ITEM, {1: (_ITEMS, _VALUE)}), 6: (_NO_ITEM, {1: _ATTRIBUTE})}
_ENTITY: _Layout = {3: (_ITEMS, {}), 4: (_ITEMS, {})}
_SPAN: _Layout = {9: _ATTRIBUTE, 11: (_ITEMS, {3: _ATTRIBUTE}), 13: (_ITEMS, {4: _ATTRIBUTE})}
_RESOURCE: _Layout = {1: _ATTRIBUTE, 3: (_ITEMS, _ENTITY)}
_SCOPE_SPANS: _Layout = {1: (_NO_ITEM, {3: _ATTRIBUTE}), 2: (_SPANS, _SPAN)}
_REQUEST: _Layout = {1: (_ITEMS, {1: (_NO_ITEM, _RESOURCE), 2: (_ITEMS, _SCOPE_SPANS)})}
_RECORD: _Layout = {5: (_NO_ITEM, _VALUE), 6: _ATTRIBUTE}
_SCOPE_LOGS: _Layout = {1: (_NO_ITEM, {3: _ATTRIBUTE}), 2: (_SPANS, _RECORD)}
_LOGS: _Layout = {1: (_ITEMS, {1: (_NO_ITEM, _RESOURCE), 2: (_ITEMS, _SCOPE_LOGS)})}
_SPANS_ALONE: _Layout = {1: (_ITEMS, {2: (_ITEMS, {2: (_SPANS, {})})})}

# Every item opens with one of these bytes. The high bit is set where a tag is padded.
_ITEM_TAGS = bytes(n << 3 | 2 | high for n in (1, 2, 3, 4, 6, 9, 11, 13) for high in (0, 0x80))
# A log record's times, severity and attributes. No span and no metric has a field with such a tag.
_RECORD_TAGS = frozenset({1 << 3 | 1, 11 << 3 | 1, 2 << 3, 6 << 3 | 2})


def check_item_limits(data: bytes, is_logs: bool = False) -> None:
    """Raises `TooLargeError`, or `DecodeError` if the items cannot be counted."""
    if len(data) <= 2 * min(_LIMITS.values()):
        return
    # Walking into every span takes as long as decoding it, and is seldom needed.
    at_most = len(data) - len(data.translate(None, _ITEM_TAGS))
    if at_most <= min(_LIMITS.values()):
        return
    layout = (_LOGS if is_logs else _REQUEST) if at_most > _LIMITS[_ITEMS] else _SPANS_ALONE
    try:
        _walk(data, 0, len(data), layout, dict(_LIMITS))
    except (LookupError, RecursionError):
        raise DecodeError from None


def holds_logs(data: bytes) -> bool:
    """A file does not say which signal it has, but the first item's fields do."""
    try:
        tags = _tags_of_first(data, 0, len(data), (1, 2, 2))
    except (LookupError, DecodeError):
        return False
    return not _RECORD_TAGS.isdisjoint(tags)


def _tags_of_first(data: bytes, at: int, end: int, path: tuple[int, ...]) -> set[int]:
    tags = set()
    while at < end:
        tag, at = _varint(data, at)
        if not path:
            tags.add(tag)
        if tag & 7 != 2:
            at = at + _FIXED_WIDTHS[tag & 7] if tag & 7 else _varint(data, at)[1]
            continue
        length, at = _varint(data, at)
        if (
            path
            and tag >> 3 == path[0]
            and (inner := _tags_of_first(data, at, at + length, path[1:]))
        ):
            return inner
        at += length
    return tags


def _walk(data: bytes, at: int, end: int, layout: _Layout, room: dict[str, int]) -> None:
    while at < end:
        tag = data[at]
        at += 1
        if tag > 0x7F:
            tag, at = _varint(data, at - 1)
        if tag & 7 != 2:
            at = at + _FIXED_WIDTHS[tag & 7] if tag & 7 else _varint(data, at)[1]
            continue
        length = data[at]
        at += 1
        if length > 0x7F:
            length, at = _varint(data, at - 1)
        if field := layout.get(tag >> 3):
            kind, inner = field
            if kind:
                room[kind] -= 1
                if room[kind] < 0:
                    raise TooLargeError(_LIMITS[kind], kind)
            if length and inner:
                _walk(data, at, at + length, inner, room)
        at += length
    if at > end:
        raise DecodeError


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The value, and the place after it."""
    value = 0
    for index in range(10):
        value |= (data[at + index] & 0x7F) << 7 * index
        if data[at + index] < 0x80:
            return value, at + index + 1
    raise DecodeError
