"""An OTLP receiver, over HTTP and gRPC. A request is acknowledged only after its callback.

Both take gzip and deflate, and HTTP also zstd. Spans that cannot be read give a partial success.
docs/ci.md has the other answers.
"""

from otel_evidence.otlp.receiver.intake import RetryLaterError, Tls
from otel_evidence.otlp.receiver.server import Receiver

__all__ = ["Receiver", "RetryLaterError", "Tls"]
