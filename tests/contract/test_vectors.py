"""The published vectors, which the TypeScript example checks with code of its own."""

import json
from pathlib import Path

import pytest

from otel_evidence import Tool
from otel_evidence.contract.canonical import canonical_json
from otel_evidence.contract.digests import DigestKey
from otel_evidence.contract.signatures import PublicKey, Signature, SigningKey
from otel_evidence.record.targets import normalize_change, normalize_target
from tests.recording import decide

FOLDER = Path(__file__).parents[2] / "semconv" / "vectors"
DIGESTS, TARGETS, CHANGES, PAIRS, SIGNATURES = (
    json.loads((FOLDER / f"{name}.json").read_bytes())
    for name in ("digests", "targets", "changes", "pairs", "signatures")
)
KEY = DigestKey(bytes.fromhex(DIGESTS["key"]))


def test_key_id():
    assert KEY.id == DIGESTS["key_id"]


@pytest.mark.parametrize("vector", DIGESTS["vectors"] + DIGESTS["beyond_rfc_8785"])
def test_digest(vector):
    value = json.loads(vector["json"])
    assert canonical_json(value).decode() == vector["canonical"]
    assert KEY.digest(vector["kind"], value) == vector["digest"]


@pytest.mark.parametrize("vector", TARGETS["vectors"], ids=lambda vector: vector["target"])
def test_target(vector):
    assert normalize_target(vector["target"]) == vector["normalized"]
    assert normalize_target(vector["normalized"]) == vector["normalized"]
    assert KEY.digest("target", vector["normalized"]) == vector["digest"]


@pytest.mark.parametrize("vector", CHANGES["vectors"])
def test_change(vector):
    assert KEY.digest("change", normalize_change(vector["change"])) == vector["digest"]


@pytest.mark.parametrize("vector", PAIRS["vectors"])
def test_pairs(kept, vector):
    tool = Tool("pay", target="{writes.target}", change={"cents": "writes.change.cents"})
    with kept.recorder().run(principal="user:17") as run:
        decide(run, tool, {"writes": vector["writes"]})
    (decision,) = kept.events("decision")

    def spelled(fields):
        targets, changes = fields["targets"].split(","), fields["changes"].split(",")
        pairs = (pair.split(":") for pair in fields["pairs"].split(","))
        return {(targets[int(t)], changes[int(c)], *counts) for t, c, *counts in pairs}

    # The recorder approves the whole batch too, which shifts the places of the changes.
    assert spelled(decision) == spelled(vector)


@pytest.mark.parametrize("vector", SIGNATURES["vectors"])
def test_signature(vector):
    signer = SigningKey(bytes.fromhex(SIGNATURES["seed"]))
    assert str(signer.public_key) == SIGNATURES["public_key"]
    assert signer.sign(vector["attributes"]) == vector["signature"]
    public, signature = PublicKey(SIGNATURES["public_key"]), Signature.parse(vector["signature"])
    assert public.verifies(signature, vector["attributes"])
    assert not public.verifies(signature, vector["attributes"] | {"evidence.run.id": "r2"})
