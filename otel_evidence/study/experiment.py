"""The study itself: every workflow under every profile and each of F0 to F6.

P0 to P3 are the article's 3,024 cells. docs/study.md sets the main figures beside the article's.
Of the rest, these differ:

- P0 has false positives of 85.7% there. They too come from wrongly merged chains.
- P1 does not reconstruct everything under F0, because it joins a tool to only one of a twin's two
  decisions. P1 and P2 convict the twin that pays two approved payees.
- Four templates only read. So F3 leaves them whole, and F4 is not exposed in them.
- P3's correct rule and first stage are 92.9% there. Here a replay with no receipt shows only as a
  duplicate effect.
- The article's sizes for P0, P2 and P3 are about 660, 1,245 and 2,340 bytes. They are derived, and
  its field names are unknown. Ours have a prefix and 32-digit ids, and P3 binds more fields.
"""

from typing import Any

from otel_evidence.faults import TITLES, inject
from otel_evidence.study.corpus import Corpus, record_corpus
from otel_evidence.study.cost import bytes_per_workflow
from otel_evidence.study.profiles import PROFILES, Profile
from otel_evidence.study.scoring import metrics, score
from otel_evidence.study.templates import TEMPLATES

FORMAT = 1


def run_study() -> dict[str, Any]:
    corpus, signed = record_corpus(), record_corpus(signed=True)
    return {
        "format": FORMAT,
        "templates": len(TEMPLATES),
        "workflows": len(corpus.ledger),
        "cells": len(corpus.ledger) * len(PROFILES) * len(TITLES),
        "profiles": {
            name: {
                **under_each_fault(profile, corpus),
                "bytes": bytes_per_workflow(profile.view(corpus.spans), corpus.ledger),
            }
            for name, profile in PROFILES.items()
        },
        "signed_bytes": bytes_per_workflow(signed.spans, signed.ledger),
    }


def under_each_fault(profile: Profile, corpus: Corpus) -> dict[str, Any]:
    """The metrics over all of F0 to F6, and under `faults` those of each."""
    cells = {f: score(corpus.ledger, profile.judge(inject(f, corpus.spans))) for f in TITLES}
    return {
        **metrics([cell for each in cells.values() for cell in each]),
        "faults": {fault: metrics(each) for fault, each in cells.items()},
    }
