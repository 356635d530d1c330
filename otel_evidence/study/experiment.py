"""The study itself: every workflow under every profile and each of F0 to F6."""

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
