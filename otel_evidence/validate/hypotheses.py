"""Each rule as a threat hypothesis, with what to do when it fires."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Hypothesis(NamedTuple):
    # The trust boundary that is crossed.
    boundary: str = ""
    # What must be so for the threat to arise.
    precondition: str = ""
    # What must stay true.
    invariant: str = ""
    # The fields that show it.
    evidence: str = ""
    # The test that decides.
    oracle: str = ""
    maestro: str = ""
    stride: str = ""
    # The id in the OWASP Top 10 for Agentic Applications.
    asi: str = ""
    next_step: str = ""


@functools.cache
def built_in_hypotheses() -> Mapping[str, Hypothesis]:
    """By rule. `make generate` writes the file from semconv/verdict.yaml."""
    stored = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return {rule: Hypothesis(**parts) for rule, parts in stored.items()}
