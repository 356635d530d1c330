"""Puts the application's own values into forms that survive any backend."""

import hashlib
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import orjson

from otel_evidence.contract import names
from otel_evidence.contract.ids import is_id

Attributes = dict[str, str | int]
Fields = Mapping[str, str | int]

MAX_TEXT_BYTES = 256
MAX_VALUE_BYTES = 2048  # where Tempo cuts
_FIELD_NAME = re.compile(r"[a-z][a-z0-9_.]{0,63}")

logger = logging.getLogger("otel_evidence")


def text(value: object) -> str:
    """Too long a text ends in its hash, so that two texts that differ late still differ."""
    if type(value) is str and len(value) <= MAX_TEXT_BYTES and value.isascii():
        return value
    encoded = str(getattr(value, "value", value)).encode(errors="backslashreplace")
    if len(encoded) > MAX_TEXT_BYTES:
        return f"{encoded[:200].decode(errors='ignore')}#{_hash(encoded)}"
    return encoded.decode()


def one_of(choices: tuple[str, ...], value: object, what: str) -> str:
    """Another value is recorded all the same, so that its action does not pass."""
    spelled = text(value)
    if spelled not in choices:
        logger.error("%s must be one of: %s", what, ", ".join(choices))
    return spelled


def as_id(value: object) -> str:
    spelled = str(value)
    return spelled if is_id(spelled) else _hash(spelled.encode(errors="backslashreplace"))


def add_custom_fields(event: Attributes, fields: Fields) -> bool:
    """False if any was left out."""
    is_whole = True
    for name, value in fields.items():
        if isinstance(name, str) and _FIELD_NAME.fullmatch(name):
            is_integer = type(value) is int and abs(value) <= 2**53
            event[f"{names.PREFIX}custom.{name}"] = value if is_integer else text(value)
        else:
            logger.error("left out a custom field whose name is not of the form [a-z][a-z0-9_.]*")
            is_whole = False
    return is_whole


def flat_json(event: Attributes) -> bytes:
    """An event is flat and its names are ASCII, so sorting them makes it canonical."""
    return orjson.dumps(event, option=orjson.OPT_SORT_KEYS)


def log_failure(what: str, error: BaseException) -> None:
    # Only the type: an exception's message may quote content.
    logger.error("could not record %s (%s)", what, type(error).__name__)


@contextmanager
def never_raising(what: str) -> Iterator[None]:
    """Only where no verdict depends on it, or the event shows it. See `Producer.recording`."""
    try:
        yield
    except Exception as error:
        log_failure(what, error)


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
