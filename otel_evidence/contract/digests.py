"""Keyed digests, which stand in for content on spans."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Literal, get_args

from otel_evidence.contract.canonical import canonical_json
from otel_evidence.contract.errors import ConfigError

Kind = Literal["arguments", "target", "change", "content"]
MIN_KEY_BYTES = 32
_BLOCK_BYTES = 64


class DigestKey:
    """HMAC-SHA256 under one secret. Keeping the padded states halves the cost of a digest."""

    __slots__ = ("_inner", "_outer", "id")

    def __init__(self, secret: bytes) -> None:
        if not isinstance(secret, bytes):
            raise ConfigError(f"a key is bytes, not {type(secret).__name__}")
        if len(secret) < MIN_KEY_BYTES:
            raise ConfigError(
                f"the key has {len(secret)} bytes and needs at least {MIN_KEY_BYTES}; "
                "make one with `otel-evidence keygen`"
            )
        if len(secret) > _BLOCK_BYTES:
            secret = hashlib.sha256(secret).digest()
        block = secret.ljust(_BLOCK_BYTES, b"\0")
        inner_pad = bytes(byte ^ 0x36 for byte in block)
        self._outer = hashlib.sha256(bytes(byte ^ 0x5C for byte in block))
        self._inner = {
            kind: hashlib.sha256(inner_pad + kind.encode() + b"\0") for kind in get_args(Kind)
        }
        self._inner[""] = hashlib.sha256(inner_pad)
        self.id = self.digest_bytes("", b"key-id")[:8]

    def digest(self, kind: Kind, value: object) -> str:
        return self.digest_bytes(kind, canonical_json(value))

    def digest_bytes(self, kind: Kind | Literal[""], canonical: bytes) -> str:
        inner, outer = self._inner[kind].copy(), self._outer.copy()
        inner.update(canonical)
        outer.update(inner.digest())
        return outer.hexdigest()[:32]

    def __repr__(self) -> str:
        return f"DigestKey(id={self.id!r})"


class KeyRing:
    """The digest keys of a producer. The first makes new receipts; the others serve older ones."""

    def __init__(self, secrets: Iterable[bytes]) -> None:
        keys = [DigestKey(secret) for secret in secrets]
        if not keys:
            raise ConfigError("the key ring is empty; make a key with `otel-evidence keygen`")
        self.current = keys[0]
        self._by_id = {key.id: key for key in keys}

    def get(self, key_id: str | None) -> DigestKey:
        """The named key, or else the current one, which a validator then finds unverifiable."""
        return self._by_id.get(key_id or "", self.current)

    def __iter__(self) -> Iterator[DigestKey]:
        return iter(self._by_id.values())

    def __repr__(self) -> str:
        return f"KeyRing(ids={list(self._by_id)})"
