"""Witnesses, which report what a target itself observed."""

from otel_evidence.witness.clients import carry_token
from otel_evidence.witness.files.witness import FileWitness
from otel_evidence.witness.http.middleware import WitnessMiddleware
from otel_evidence.witness.runner import Witness
from otel_evidence.witness.sqlite.client import connect_sqlite
from otel_evidence.witness.tokens import using_token

__all__ = [
    "FileWitness",
    "Witness",
    "WitnessMiddleware",
    "carry_token",
    "connect_sqlite",
    "using_token",
]
