"""The ClientHello, and what the client takes from the ServerHello."""

from otel_evidence.acs import protocol
from otel_evidence.acs.keys import MlDsaKeys
from otel_evidence.acs.protocol import Json, at, listed, object_at
from otel_evidence.acs.transport import MAX_RESPONSE_BYTES, NoDecisionError, Transport

NO_HANDSHAKE = -32003
REFUSALS = {
    -32000: "session_refused",
    -32001: "unsupported_version",
    -32002: "provenance_required",
}


def client_hello(transport: Transport, on_decision_failure: str, on_handshake_failure: str) -> Json:
    crypto = ["acs-crypto"] if isinstance(transport.key, MlDsaKeys) else []
    return {
        "acs_versions_supported": [protocol.VERSION],
        "methods_implemented": list(protocol.SPAN_NAMES),
        "transports_supported": [transport.scheme],
        "max_payload_size_bytes": MAX_RESPONSE_BYTES,
        "provenance_producer": "deterministic",
        "profiles_supported": ["acs-core", "acs-trace", "acs-provenance", *crypto],
        "signature_algorithms_supported": [transport.key.algorithm],
        # Signed, so that a wire log shows what became of a step that got no answer.
        protocol.EXTENSION: {
            "on_decision_failure": on_decision_failure,
            "on_handshake_failure": on_handshake_failure,
        },
    }


def timeouts_in(hello: Json) -> dict[str, float]:
    """The milliseconds for each hook that the Guardian evaluates."""
    if hello.get("negotiated_version") != protocol.VERSION:
        raise NoDecisionError("guardian_error", blocks=True, code=-32001)
    default = at(hello, "timeout_config", "default_ms")
    stated = object_at(hello, "timeout_config", "per_method_ms")
    evaluated = listed(hello.get("methods_evaluated"))
    timeouts = {
        name: stated.get(name, default) for name in protocol.SPAN_NAMES if name in evaluated
    }
    is_timed = all(type(ms) in (int, float) and ms > 0 for ms in (default, *timeouts.values()))
    if not (is_timed and isinstance(hello.get("methods_evaluated"), list)):
        raise NoDecisionError("malformed_response", blocks=True)
    return timeouts
