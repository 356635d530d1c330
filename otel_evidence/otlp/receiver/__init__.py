"""An OTLP receiver, over HTTP and gRPC. A request is acknowledged only after its callback."""

from otel_evidence.otlp.receiver.intake import RetryLaterError, Tls
from otel_evidence.otlp.receiver.server import Receiver

__all__ = ["Receiver", "RetryLaterError", "Tls"]
