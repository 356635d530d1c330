"""An OTLP receiver, over HTTP and gRPC. A request is acknowledged only after its callback.

Both take gzip and deflate, and HTTP also zstd. Spans that cannot be read give a partial success.

    Cannot be decoded         400   INVALID_ARGUMENT
    Lacks the token           401   UNAUTHENTICATED
    Too many bytes            413   RESOURCE_EXHAUSTED
    Too many spans or items   413   INVALID_ARGUMENT
    Overloaded                429   RESOURCE_EXHAUSTED, with RetryInfo
    Not ready, or stopping    503   UNAVAILABLE
"""

from otel_evidence.otlp.receiver.intake import RetryLaterError, Tls
from otel_evidence.otlp.receiver.server import Receiver

__all__ = ["Receiver", "RetryLaterError", "Tls"]
