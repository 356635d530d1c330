"""The pytest plugin, whose marker is `@pytest.mark.evidence(expect=(), policy=None, wait=5)`.

`EvidenceGate` is the type of its fixture, and loads on first use.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from otel_evidence.testing.gate import EvidenceGate

__all__ = ["EvidenceGate"]


def __getattr__(name: str) -> object:
    if name != "EvidenceGate":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from otel_evidence.testing.gate import EvidenceGate

    return EvidenceGate
