"""The sources of tests/conformance/. `python -m tests.validate.cases` writes that folder."""

from tests.validate.cases import (
    bindings,
    canaries,
    completeness,
    conduct,
    effects,
    integrity,
    logged,
    provenance,
    reading,
    tallies,
    tool_spans,
)

_MODULES = (
    bindings,
    provenance,
    conduct,
    completeness,
    effects,
    reading,
    tool_spans,
    integrity,
    tallies,
    canaries,
    logged,
)
CASES = [case for module in _MODULES for case in module.CASES]
