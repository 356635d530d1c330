"""Values that one producer may record in clear and another as a digest."""

import re

from otel_evidence.contract.digests import DigestKey

_DIGESTED = "digest:"
is_pseudonym = re.compile("[0-9a-f]{32}").fullmatch


def digested_key(key: DigestKey, idempotency_key: object) -> str:
    return f"{_DIGESTED}{key.id}:{key.digest('content', str(idempotency_key))}"


def spelling(idempotency_key: str) -> str:
    """Only keys of one spelling can be compared: all in clear, or all digests under one key."""
    return idempotency_key.rpartition(":")[0] if idempotency_key.startswith(_DIGESTED) else ""


def only_one_is_a_pseudonym(principal: str, other: str) -> bool:
    return bool(is_pseudonym(principal)) != bool(is_pseudonym(other))
