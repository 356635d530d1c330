"""Sends one OTLP request, over HTTP or gRPC, and says what the answer means. It never retries."""

import contextlib
import email.utils
import functools
import gzip
import os
import re
import ssl
import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from otel_evidence.contract.errors import ConfigError, EvidenceError

if TYPE_CHECKING:
    from otel_evidence.otlp.environment import Endpoint, Signal

LONGEST_DELAY_SECONDS = 300

_SERVICES = {"traces": "trace.v1.Trace", "logs": "logs.v1.Logs", "metrics": "metrics.v1.Metrics"}
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": functools.partial(gzip.compress, compresslevel=6),
    "deflate": zlib.compress,
}
# What OTLP has a client retry, and refused credentials: an expired token must lose nothing.
_HTTP_RETRIED = (429, 502, 503, 504, 401, 403, 407)
_GRPC_RETRIED = (
    *("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS"),
    *("RESOURCE_EXHAUSTED", "UNAUTHENTICATED", "PERMISSION_DENIED"),
)


class NotDeliveredError(EvidenceError):
    """The message holds no secret, and nothing of what was sent.

    `is_final` if OTLP says not to send the request again, and `is_invalid` if what it holds is to
    blame. `delay` is the seconds that the endpoint asked for before the next attempt. `rejected`
    is the count of a partial success.
    """

    def __init__(
        self,
        cause: str,
        is_final: bool = False,
        *,
        is_too_large: bool = False,
        is_invalid: bool = False,
        delay: float = 0,
        rejected: int = 0,
    ) -> None:
        super().__init__(cause)
        self.is_final = is_final
        self.is_too_large = is_too_large
        self.is_invalid = is_invalid
        self.delay = delay
        self.rejected = rejected


class Client:
    def __init__(self, endpoints: Iterable["Endpoint"]) -> None:
        self.endpoints = {endpoint.signal: endpoint for endpoint in endpoints}
        self._connections: dict[tuple[int, Signal], _Http | _Grpc] = {}
        try:
            for signal in self.endpoints:
                self._connection(signal)
        except OSError as error:
            raise ConfigError(
                "OTEL_EXPORTER_OTLP_CERTIFICATE, _CLIENT_CERTIFICATE or _CLIENT_KEY names a file "
                f"that cannot be used: {error.strerror}"
            ) from None

    def send(self, signal: "Signal", request: bytes) -> None:
        """Raises `NotDeliveredError` unless the endpoint took all of it."""
        if count := self._connection(signal).send(request):
            cause = f"the endpoint rejected {count} of a request"
            raise NotDeliveredError(cause, is_final=True, rejected=count)

    def close(self) -> None:
        for signal in self.endpoints:
            if connection := self._connections.pop((os.getpid(), signal), None):
                connection.close()

    def _connection(self, signal: "Signal") -> "_Http | _Grpc":
        # A forked child that used its parent's socket would take the parent's answers.
        key, endpoint = (os.getpid(), signal), self.endpoints[signal]
        if key not in self._connections:
            self._connections[key] = _Grpc(endpoint) if endpoint.is_grpc else _Http(endpoint)
        return self._connections[key]


def retry_after(header: str) -> float:
    """The seconds that a `Retry-After` header asks for. It holds seconds, or a date."""
    if header.isascii() and header.isdigit():
        return float(header)
    try:
        return max(email.utils.parsedate_to_datetime(header).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return 0


class _Http:
    def __init__(self, endpoint: "Endpoint") -> None:
        import requests

        self._endpoint = endpoint
        self._session: requests.Session = _provided(endpoint) or requests.Session()
        self._session.headers.update(endpoint.headers | {"content-type": "application/x-protobuf"})
        self._compress = _COMPRESSORS.get(endpoint.compression, bytes)
        if endpoint.compression in _COMPRESSORS:
            self._session.headers["content-encoding"] = endpoint.compression
        if self._session.verify is True:  # A company adds its own authority to the system's.
            self._session.verify = ssl.get_default_verify_paths().cafile or True
        if endpoint.client_certificate:
            key = endpoint.client_key or endpoint.client_certificate
            self._session.cert = endpoint.client_certificate, key
        _read_tls_files(endpoint)

    def send(self, request: bytes) -> int:
        try:
            reply = self._session.post(
                self._endpoint.url,
                self._compress(request),
                timeout=self._endpoint.timeout,
                verify=self._endpoint.certificate or None,
                allow_redirects=False,
            )
        except (OSError, ValueError) as error:
            raise NotDeliveredError(type(error).__name__) from None
        if (status := reply.status_code) >= 400:
            raise NotDeliveredError(
                f"HTTP {status}",
                is_final=status not in _HTTP_RETRIED,
                is_too_large=status == 413,
                is_invalid=status in (400, 413),
                delay=retry_after(reply.headers.get("retry-after", "")),
            )
        # A login proxy answers every request with a redirect, and a backend's UI with its page.
        if status >= 300:
            raise NotDeliveredError("a redirect answered; name the final URL, and log in by header")
        kind = reply.headers.get("content-type", "").lower()
        if kind.startswith("text/html") and reply.content.lstrip().startswith(b"<"):
            raise NotDeliveredError("a web page answered; name the port for OTLP, usually 4318")
        return (_rejected_in_json if "json" in kind else _rejected)(reply.content)

    def close(self) -> None:
        self._session.close()


class _Grpc:
    def __init__(self, endpoint: "Endpoint") -> None:
        import grpc

        self._endpoint = endpoint
        # A channel of its own pool shares no socket with one that was made before a fork.
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_reconnect_backoff_ms", 5000)]
        codecs = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
        codec = codecs.get(endpoint.compression)
        if endpoint.is_secure:
            files = _read_tls_files(endpoint)
            credentials = _provided(endpoint) or grpc.ssl_channel_credentials(*files)
            self._channel = grpc.secure_channel(endpoint.host, credentials, options, codec)
        else:
            self._channel = grpc.insecure_channel(endpoint.host, options, codec)

    def send(self, request: bytes) -> int:
        import grpc

        endpoint = self._endpoint
        method = f"/opentelemetry.proto.collector.{_SERVICES[endpoint.signal]}Service/Export"
        export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(method)
        try:
            return _rejected(export(request, endpoint.timeout, tuple(endpoint.headers.items())))
        except grpc.RpcError as error:
            code = error.code().name
            trailers: Any = error.trailing_metadata() or ()
            delay = _retry_delay(dict(trailers))
            raise NotDeliveredError(
                f"gRPC {code}",
                is_final=code not in _GRPC_RETRIED,
                # It may also be a rate limit that names no delay, so it is not final.
                is_too_large=code == "RESOURCE_EXHAUSTED" and delay is None,
                is_invalid=code == "INVALID_ARGUMENT",
                delay=delay or 0,
            ) from None

    def close(self) -> None:
        self._channel.close()


def _read_tls_files(endpoint: "Endpoint") -> list[bytes | None]:
    paths = endpoint.certificate, endpoint.client_key, endpoint.client_certificate
    return [Path(path).read_bytes() if path and endpoint.is_secure else None for path in paths]


def _provided(endpoint: "Endpoint") -> Any:
    """The session or the credentials that a vendor's plug-in makes, if one is named."""
    if not (name := endpoint.credential_provider):
        return None
    for entry in entry_points(group="opentelemetry_otlp_credential_provider", name=name):
        return entry.load()()
    raise ConfigError(f"the OTLP credential provider {name!r} is not installed")


def _rejected(reply: bytes) -> int:
    """The replies of all three signals have one layout. Not every receiver answers by the book."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    try:
        return ExportTraceServiceResponse.FromString(reply).partial_success.rejected_spans
    except DecodeError:
        return 0


def _rejected_in_json(reply: bytes) -> int:
    """Some receivers answer in JSON, whatever they were sent."""
    found = re.search(rb'"rejected\w+"\s*:\s*"?([0-9]{1,18})', reply)
    return int(found[1]) if found else 0


def _retry_delay(trailers: Mapping[str, bytes]) -> float | None:
    from google.protobuf.message import DecodeError
    from google.rpc import error_details_pb2, status_pb2

    retry = error_details_pb2.RetryInfo()
    with contextlib.suppress(DecodeError):
        status = status_pb2.Status.FromString(trailers.get("grpc-status-details-bin", b""))
        if any(detail.Unpack(retry) for detail in status.details):
            return float(retry.retry_delay.ToNanoseconds() / 1e9)
    return None
