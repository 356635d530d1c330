"""The Agent Control Standard: a client for agents, and receipts for Guardians."""

from otel_evidence.acs.async_client import AsyncGuardianClient
from otel_evidence.acs.client import Authorization, GuardianClient
from otel_evidence.acs.keys import MlDsaKeys, SharedSecret
from otel_evidence.acs.protocol import StepRefusedError
from otel_evidence.acs.receipts import attach_receipt, step_token

__all__ = [
    "AsyncGuardianClient",
    "Authorization",
    "GuardianClient",
    "MlDsaKeys",
    "SharedSecret",
    "StepRefusedError",
    "attach_receipt",
    "step_token",
]
