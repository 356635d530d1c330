"""What a witness saw, and why a record may give no such effect."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

Kind = Literal["write", "read", "none", "unknown"]
Values = Mapping[str, Any]


class UnmappableError(Exception):
    """A record lacks what its rule needs. The message names fields, never their values."""


# What mapping one record can raise. None of it may stop the records that follow.
MAPPING_ERRORS = (UnmappableError, ArithmeticError, RecursionError, TypeError, ValueError)


def cause_of(error: Exception) -> str:
    """Python's own messages may quote content."""
    is_ours = isinstance(error, UnmappableError)
    return str(error) if is_ours else "a value is too large, nested too deeply, or of a wrong type"


class Effect(NamedTuple):
    """Without a target it is malformed evidence, which quarantines the action that it names."""

    event_id: str
    time: datetime
    token: str | None
    # None stands for `unknown`, which convicts nobody of a write.
    kind: Kind | None = None
    target: str | None = None
    scopes: Sequence[str] = ()
    change: Values | None = None
    principal: str | None = None
    idempotency_key: str | None = None
    ref: str | None = None
    # In place of a target, for a statement that found no row: see `database.aims`.
    digest: str | None = None
    # Text that tells it from another effect with the same id. It enters the id under the key.
    content: str | None = None
    # For an item of a batch, the change of the whole batch.
    batch: Values | None = None
    # False if a field supplies the start of the target, which is then content and no label.
    has_kind: bool = True


def derived_id(*parts: object) -> str:
    """The same on every redelivery. It is not keyed, so no part may be guessable content."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def parse_json(text: str | bytes) -> Any:
    """Keeps a number's digits where a float would lose some. Raises `ValueError`."""
    try:
        return json.loads(text, parse_float=_exact, strict=False)
    except (RecursionError, ArithmeticError):
        raise ValueError("nested too deeply, or a number is too large") from None


def _exact(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)
