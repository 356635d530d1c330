"""What a client sends along with a statement or a request. It is looked up anew each time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.token import Token
from otel_evidence.record.context import current_frame
from otel_evidence.record.core import core

_AIM = re.compile(r"([^:]*):([0-9a-f]{32})")
_KIND = re.compile(r"([A-Za-z][A-Za-z0-9_.-]{0,31})(?::|$)")
# With the call that it was given in, since a call that starts later has a token of its own.
_given: ContextVar[tuple[str | None, object] | None] = ContextVar("evidence_token", default=None)


class Aim(NamedTuple):
    """The digest of a call's only target, or of a scope if it has none, and that target's kind.

    A statement that finds no row shows the database no target. The witness observes that it
    committed and changed nothing, and reports that of the aim. A write is never reported so.
    """

    kind: str
    digest: str

    @classmethod
    def parse(cls, text: object) -> "Aim | None":
        found = _AIM.fullmatch(text) if isinstance(text, str) else None
        return cls(*found.groups()) if found else None


@contextmanager
def using_token(token: str | None) -> Iterator[None]:
    """Sends a token that came from elsewhere, such as a queue's message, inside the block."""
    parsed = Token.parse(token)
    reset = _given.set((str(parsed) if parsed else None, current_frame().call))
    try:
        yield
    finally:
        _given.reset(reset)


def token_to_send() -> str | None:
    call, given = current_frame().call, _given.get()
    if given and given[1] is call:
        return given[0]
    return call.token if call else None


def aim_to_send() -> str | None:
    call, given = current_frame().call, _given.get()
    if call is None or (given and given[1] is call):
        return None
    if targets := str(call.event.get(names.TARGETS, "")):
        label = _KIND.match(str(call.event.get(names.TARGET_LABEL, "")))
        kind = label[1] if label else ""
        # Of several targets, one that was not found would excuse another that was rolled back.
        return None if "," in targets else f"{kind}:{targets}"
    scopes = str(core(call.receipt).event.get(names.SCOPES, "")) if call.receipt else ""
    return f":{scopes.partition(',')[0]}" if scopes else None
