"""The label that carries a memory's owner and origin from one run to another."""

import hmac

import orjson

from otel_evidence.contract.canonical import canonical_json
from otel_evidence.contract.digests import DigestKey, KeyRing
from otel_evidence.record.descriptions import Descriptions
from otel_evidence.record.history import History

FORMAT = 1
UNLABELLED = (None, "retrieved")


def label(
    history: History, described: Descriptions, owner: str, recorded_owner: str, content: object
) -> str:
    with history.lock:
        origin = history.provenance.origin_of(content, recorded_owner, described)
    key, owner = history.key, str(owner)
    claims = {"format": FORMAT, "owner": owner, "origin": origin, "key_id": key.id}
    return orjson.dumps(claims | {"mac": _mac(key, owner, origin, content)}).decode()


def read_label(keys: KeyRing, text: str | None, content: object) -> tuple[str | None, str]:
    """The owner and the origin. An edited memory keeps its owner, and is no longer trusted."""
    try:
        saved = orjson.loads(text or "")
        owner, origin = str(saved["owner"]), str(saved["origin"])
    except (ValueError, KeyError, TypeError):
        return UNLABELLED
    try:
        expected = _mac(keys.get(saved["key_id"]), owner, origin, content)
        is_intact = saved["format"] == FORMAT and hmac.compare_digest(saved["mac"], expected)
    except (KeyError, TypeError):
        is_intact = False
    return owner, origin if is_intact else UNLABELLED[1]


def _mac(key: DigestKey, owner: str, origin: str, content: object) -> str:
    return key.digest_bytes("", b"memory\0" + canonical_json([owner, origin, content]))
