"""Signs and verifies envelopes. The key chooses the algorithm; an envelope never does."""

import base64
import hmac
import importlib
import os
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from otel_evidence.acs.protocol import Json, at, object_at, text_at
from otel_evidence.config import keys
from otel_evidence.config.files import read_text
from otel_evidence.contract.canonical import UnencodableError, canonical_json
from otel_evidence.contract.digests import MIN_KEY_BYTES
from otel_evidence.contract.errors import ConfigError, MissingDependencyError

SECRET_VARIABLE = "OTEL_EVIDENCE_ACS_KEY"
PEM_MARK = "-----BEGIN"
_NO_ML_DSA = (
    "ML-DSA-65 needs a `cryptography` that has it, and the installed one does not: "
    "run `pip install --upgrade cryptography`"
)

# PEM as text or bytes, or the path of a file that holds it.
PemSource = bytes | str | os.PathLike[str]


class EnvelopeKey:
    algorithm: str
    key_id: str

    def sign(self, envelope: Json, session_id: str) -> Json:
        """Returns a signed copy of `envelope`, a request or a response in `session_id`.

        Raises:
            ConfigError: These are ML-DSA-65 keys with no private key.
        """
        value = base64.b64encode(self._sign(signing_input(envelope), session_id)).decode()
        signature = {"algorithm": self.algorithm, "value": value, "key_id": self.key_id}
        part = _signed_part(envelope)
        return envelope | {part: envelope[part] | {"signature": signature}}

    def verifies(self, envelope: Json, session_id: str) -> bool:
        """Returns whether the other party's signature on `envelope` is valid for `session_id`."""
        signature = signature_of(envelope)
        text = text_at(signature, "value")
        try:
            value = base64.b64decode(text, validate=True)
            return (
                at(signature, "algorithm") == self.algorithm
                and base64.b64encode(value).decode() == text
                and self._verifies(value, signing_input(envelope), session_id)
            )
        except (ValueError, UnencodableError):
            return False

    def _sign(self, data: bytes, session_id: str) -> bytes:
        raise NotImplementedError

    def _verifies(self, value: bytes, data: bytes, session_id: str) -> bool:
        raise NotImplementedError


class SharedSecret(EnvelopeKey):
    """Signs and verifies ACS envelopes with HMAC-SHA256, under each session's HKDF key.

    Args:
        secret: Bytes, which are used as they stand, or hex or base64 in text or in the file at a
            `Path`. The default is `OTEL_EVIDENCE_ACS_KEY` or its `_FILE`. The standard's Python
            Guardian uses its file's own text, so for it pass `path.read_bytes().strip()`.
        key_id: The name by which the other party knows the key.

    Raises:
        ConfigError: There is no secret, or it is shorter than 32 bytes.
    """

    algorithm = "HMAC-SHA256"

    def __init__(self, secret: keys.KeySource | None = None, *, key_id: str) -> None:
        found = [secret] if isinstance(secret, bytes) else keys.find_keys(secret, SECRET_VARIABLE)
        if not found:
            raise ConfigError(f"no ACS secret: set {SECRET_VARIABLE} or {SECRET_VARIABLE}_FILE")
        if len(found[0]) < MIN_KEY_BYTES:
            raise ConfigError(f"an ACS secret has at least {MIN_KEY_BYTES} random bytes")
        self._secret = found[0]
        self.key_id = key_id

    def _sign(self, data: bytes, session_id: str) -> bytes:
        return hmac.digest(session_key(self._secret, session_id), data, "sha256")

    def _verifies(self, value: bytes, data: bytes, session_id: str) -> bool:
        return hmac.compare_digest(value, self._sign(data, session_id))


class MlDsaKeys(EnvelopeKey):
    """Signs and verifies ACS envelopes with ML-DSA-65.

    Args:
        private_key: Your own unencrypted key, as PEM text or a `Path`. With `None` it only
            verifies.
        peer_key: The other party's public key, in the same form.
        key_id: The name by which the other party knows your key.

    Raises:
        ConfigError: One of them is no such key.
        MissingDependencyError: The installed `cryptography` has no ML-DSA.
    """

    algorithm = "ML-DSA-65"

    def __init__(self, private_key: PemSource | None, peer_key: PemSource, *, key_id: str) -> None:
        self._private = None if private_key is None else _load_pem(private_key, is_private=True)
        self._peer = _load_pem(peer_key, is_private=False)
        self.key_id = key_id

    def _sign(self, data: bytes, session_id: str) -> bytes:
        if self._private is None:
            raise ConfigError("these ML-DSA-65 keys only verify: they have no private key")
        return bytes(self._private.sign(data))

    def _verifies(self, value: bytes, data: bytes, session_id: str) -> bool:
        try:
            self._peer.verify(value, data)
        except InvalidSignature:
            return False
        return True


def session_key(secret: bytes, session_id: str) -> bytes:
    return HKDF(SHA256(), 32, salt=None, info=session_id.encode()).derive(secret)


def signing_input(envelope: Json) -> bytes:
    part = _signed_part(envelope)
    unsigned = {name: value for name, value in envelope[part].items() if name != "signature"}
    return canonical_json(envelope | {part: unsigned})


def signature_of(envelope: Json) -> Json:
    return object_at(envelope, _signed_part(envelope), "signature")


def _signed_part(envelope: Json) -> str:
    return next((part for part in ("params", "result") if part in envelope), "error")


def _load_pem(source: PemSource, *, is_private: bool) -> Any:
    from cryptography.hazmat.primitives import serialization

    try:
        mldsa = importlib.import_module("cryptography.hazmat.primitives.asymmetric.mldsa")
    except ImportError:
        raise MissingDependencyError(_NO_ML_DSA) from None
    is_path = isinstance(source, os.PathLike)
    where = str(source) if is_path else "the key that was passed in"
    text = read_text(source) if isinstance(source, os.PathLike) else source
    data = text if isinstance(text, bytes) else text.encode()
    key: object
    try:
        if is_private:
            key = serialization.load_pem_private_key(data, None)
        else:
            key = serialization.load_pem_public_key(data)
    except UnsupportedAlgorithm:
        raise MissingDependencyError(_NO_ML_DSA) from None
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, mldsa.MLDSA65PrivateKey if is_private else mldsa.MLDSA65PublicKey):
        kind = "an unencrypted private" if is_private else "a public"
        raise ConfigError(f"{where}: not {kind} key of ML-DSA-65 in PEM")
    return key
