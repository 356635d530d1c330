"""Recomputes a Guardian's audit chain, where its entries can be known.

Entries never travel. The one known recipe builds each from its request alone. A single link that
holds shows that the Guardian follows it, and then every other link must hold too.

Our client's requests also name the last head that they saw, which shows a removed step under any
Guardian. A step that never reached the Guardian is in no chain. Only the count of failures in
`sessionEnd` shows its removal, which is damage.
"""

import hashlib
from collections.abc import Sequence
from typing import Literal, NamedTuple

from otel_evidence.acs.protocol import Json
from otel_evidence.contract.canonical import canonical_json

# Steps that were sent together may be chained in another order.
NEIGHBOURS = 8
MAX_UNANSWERED = 6


class Link(NamedTuple):
    content: bytes
    # None if the step got no answer, and so may or may not have been chained.
    head: str | None


def request_hash(params: Json) -> str:
    return hashlib.sha256(canonical_json(params)).hexdigest()


def entry_hash(content: bytes, previous: str) -> str:
    return hashlib.sha256(content + bytes.fromhex(previous)).hexdigest()


def entry_of(request: Json) -> bytes:
    params = request["params"]
    entry = {
        "entry_id": params["request_id"],
        "step_id": params["request_id"],
        "step_type": request["method"],
        "request_hash": request_hash(params),
        "timestamp": params["timestamp"],
    }
    return canonical_json(entry)


def verify(links: Sequence[Link]) -> Literal["intact", "broken", "unverifiable"]:
    heads = ["", *(link.head for link in links if link.head)]
    unanswered: list[bytes] = []
    position = held = failed = unsure = 0
    for content, head in links:
        if head is None:
            unanswered.append(content)
            continue
        before = heads[max(position - NEIGHBOURS, 0) : position + NEIGHBOURS + 2]
        if any(entry_hash(content, each) == head for each in (heads[position], *before)):
            held += 1
        elif used := _chained(unanswered[-MAX_UNANSWERED:], heads[position], content, head):
            held += 1
            unanswered[-MAX_UNANSWERED:] = [
                each for each in unanswered[-MAX_UNANSWERED:] if each not in used
            ]
        elif len(unanswered) > MAX_UNANSWERED:
            unsure += 1
        else:
            failed += 1
        position += 1
    if held and failed:
        return "broken"
    return "intact" if held and not unsure else "unverifiable"


def _chained(unanswered: list[bytes], start: str, content: bytes, head: str) -> list[bytes]:
    """Those of the unanswered steps that lie between `start` and this link, if any do."""
    ways: list[tuple[str, list[bytes]]] = [(start, [])]
    for each in unanswered:
        ways += [(entry_hash(each, end), [*used, each]) for end, used in ways]
    return next((used for end, used in ways if entry_hash(content, end) == head), [])
