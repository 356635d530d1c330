"""Reads the standard variables of OpenTelemetry. An empty one counts as unset.

No error quotes an endpoint or a header, since either may hold a password.
"""

import logging
import os
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from opentelemetry.sdk.resources import OTELResourceDetector
from opentelemetry.util.re import parse_env_headers

from otel_evidence.contract.errors import ConfigError

Signal = Literal["traces", "logs", "metrics"]
SIGNALS: tuple[Signal, ...] = ("traces", "logs", "metrics")

_OTLP = "OTEL_EXPORTER_OTLP_"
_TIMEOUT_SECONDS = 10.0

_log = logging.getLogger("otel_evidence")


@dataclass(frozen=True)
class Endpoint:
    """Where one signal goes, and how."""

    signal: Signal
    url: str = field(repr=False)
    # With its port. It is all that gRPC needs.
    host: str
    is_grpc: bool
    is_secure: bool
    headers: dict[str, str] = field(repr=False)
    timeout: float
    compression: str
    certificate: str
    client_certificate: str
    client_key: str
    credential_provider: str


def endpoint_url(signal: Signal) -> str:
    """The URL as the variables give it, or nothing."""
    return _setting(signal, "ENDPOINT")


def read_endpoint(signal: Signal, base_url: str | None = None) -> Endpoint:
    """A signal's own variables override the general ones, and `base_url` overrides both."""
    url = base_url or endpoint_url(signal)
    is_base = bool(base_url) or not _variable(f"{_OTLP}{signal.upper()}_ENDPOINT")
    name = f"{_OTLP}ENDPOINT" if is_base else f"{_OTLP}{signal.upper()}_ENDPOINT"
    # With no protocol the specification means HTTP, and Python's distribution gRPC. The port tells.
    by_port = "grpc" if url.rstrip("/").endswith(":4317") else "http/protobuf"
    protocol = _setting(signal, "PROTOCOL") or by_port
    if protocol not in ("grpc", "http/protobuf", "http/json"):  # One endpoint takes both of HTTP's.
        raise ConfigError(f"{_OTLP}PROTOCOL is {protocol!r}; use grpc or http/protobuf")
    is_grpc = protocol == "grpc"
    url = url or f"http://localhost:{4317 if is_grpc else 4318}"
    is_secure = url.lower().startswith("https://")
    if is_grpc and not base_url and not url.lower().startswith(("http://", "https://")):
        host, is_secure = url, _setting(signal, "INSECURE").lower() != "true"
    elif not (host := _host_of(url)):
        name = "--verdicts" if base_url else name
        raise ConfigError(f"{name}: must be a URL, and must start with http:// or https://")
    elif is_base:
        url = f"{url.rstrip('/').removesuffix('/v1/traces')}/v1/{signal}"
    python = f"OTEL_PYTHON_EXPORTER_OTLP_{'GRPC' if is_grpc else 'HTTP'}_"
    return Endpoint(
        signal,
        url,
        host,
        is_grpc,
        is_secure,
        dict(parse_env_headers(_setting(signal, "HEADERS"), liberal=True)),
        _timeout(_setting(signal, "TIMEOUT")),
        _setting(signal, "COMPRESSION").lower(),
        _setting(signal, "CERTIFICATE"),
        _setting(signal, "CLIENT_CERTIFICATE"),
        _setting(signal, "CLIENT_KEY"),
        _setting(signal, "CREDENTIAL_PROVIDER", python),
    )


def traces_endpoint() -> Endpoint:
    """For an application, whose own exporter would send its tool spans to a wrong path."""
    url = endpoint_url("traces")
    if url.rstrip("/").endswith("/v1/traces") and not _variable(f"{_OTLP}TRACES_ENDPOINT"):
        raise ConfigError(f"{_OTLP}ENDPOINT: leave /v1/traces out, since the exporter adds it")
    return read_endpoint("traces")


def resource_attributes() -> dict[str, str]:
    """What `OTEL_SERVICE_NAME` and `OTEL_RESOURCE_ATTRIBUTES` say."""
    found = OTELResourceDetector().detect().attributes
    return {name: str(value) for name, value in found.items() if str(value).strip()}


def is_sdk_disabled() -> bool:
    return _variable("OTEL_SDK_DISABLED").lower() == "true"


def _host_of(url: str) -> str:
    """The host with its port, or nothing if this is no URL."""
    try:
        parts = urlsplit(url)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return ""
    return parts.netloc.rpartition("@")[2] if is_url else ""


def _timeout(text: str) -> float:
    """The specification says milliseconds. Python's own exporter reads the variable as seconds."""
    try:
        number = float(text or 0)
    except ValueError:
        _log.warning("%sTIMEOUT is no number of milliseconds, and is ignored", _OTLP)
        number = 0
    if not 0 < number < 2**31:
        return _TIMEOUT_SECONDS
    return number if number < 100 else max(number / 1000, 1)


def _setting(signal: Signal, name: str, prefix: str = _OTLP) -> str:
    return _variable(f"{prefix}{signal.upper()}_{name}") or _variable(f"{prefix}{name}")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
