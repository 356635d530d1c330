"""Builds the OTLP exporter that the standard environment variables describe."""

import os
from http import HTTPStatus
from typing import TYPE_CHECKING

from opentelemetry import context
from opentelemetry.sdk.trace.export import SpanExporter

from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.values import logger

if TYPE_CHECKING:
    import requests

_OTLP = "OTEL_EXPORTER_OTLP_"
_PYTHON_HTTP = "OTEL_PYTHON_EXPORTER_OTLP_HTTP_"
_shared: list[SpanExporter] = []


def share(exporter: SpanExporter) -> None:
    """Makes this the default exporter of the process's later recorders."""
    _shared[:] = [exporter]


def exporter_from_environment() -> SpanExporter:
    if _shared:
        return _shared[0]
    # With no protocol the specification means HTTP, and Python's distribution gRPC. The port tells.
    on_grpc_port = _setting("ENDPOINT").rstrip("/").endswith(":4317")
    protocol = _setting("PROTOCOL") or ("grpc" if on_grpc_port else "http/protobuf")
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter()
    if protocol in ("http/protobuf", "http/json"):  # one endpoint takes both
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        _check_http_endpoint()
        return over_http.OTLPSpanExporter(session=_wary_session())
    raise ConfigError(f"OTEL_EXPORTER_OTLP_PROTOCOL is {protocol!r}; use grpc or http/protobuf")


def stop_tracing_this_thread() -> None:
    """For a thread that exports, whose own requests would otherwise make more spans."""
    context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))  # noqa: SLF001


def is_web_page(content_type: str, body: bytes) -> bool:
    """A backend's UI answers every path with its page, which is no delivery."""
    return content_type.lower().startswith("text/html") and body.lstrip().startswith(b"<")


def _check_http_endpoint() -> None:
    """The endpoint is never quoted, since it may hold a password."""
    endpoint, is_base = _setting("ENDPOINT"), not os.environ.get(f"{_OTLP}TRACES_ENDPOINT")
    name = f"{_OTLP}ENDPOINT" if is_base else f"{_OTLP}TRACES_ENDPOINT"
    if endpoint and not endpoint.lower().startswith(("http://", "https://")):
        raise ConfigError(f"{name} must start with http:// or https://, unless it is for gRPC")
    if is_base and endpoint.rstrip("/").endswith("/v1/traces"):
        raise ConfigError(f"{name}: leave /v1/traces out, since the exporter adds it")


def _wary_session() -> "requests.Session | None":
    """None where a credential provider makes the session."""
    import requests

    providers = (f"{_PYTHON_HTTP}{signal}CREDENTIAL_PROVIDER" for signal in ("", "TRACES_"))
    if any(map(os.environ.get, providers)):
        return None
    session = requests.Session()
    session.hooks["response"].append(_fail_unless_taken)
    return session


def _fail_unless_taken(reply: "requests.Response", **_: object) -> None:
    """The exporter takes any status below 400 for delivery, and a witness then deletes its copy.

    But Jaeger's UI answers every path with its page, and a login proxy with a redirect.
    """
    if 300 <= reply.status_code < 400:
        cause = f"a redirect; set {_OTLP}ENDPOINT to the final URL, with any login in its headers"
    elif reply.ok and is_web_page(reply.headers.get("Content-Type", ""), reply.content):
        cause = f"a web page; set {_OTLP}ENDPOINT to the port for OTLP, which is usually 4318"
    else:
        return
    logger.error("the OTLP endpoint answered %d with %s", reply.status_code, cause)
    reply.status_code, reply.reason = HTTPStatus.MISDIRECTED_REQUEST.value, "not an OTLP receiver"


def _setting(name: str) -> str:
    for_traces = os.environ.get(f"{_OTLP}TRACES_{name}")
    return (for_traces or os.environ.get(f"{_OTLP}{name}", "")).strip()
