"""Points other processes at a receiver of ours, whatever settings they would have inherited."""

import ipaddress
from collections.abc import Mapping

_OTLP = "OTEL_EXPORTER_OTLP_"
# These send spans elsewhere, or drop or cut them. A header may also hold a vendor's secret.
_REMOVED = (
    _OTLP,
    "OTEL_ATTRIBUTE_",
    "OTEL_BSP_",
    "OTEL_CONFIG_FILE",
    "OTEL_EXPERIMENTAL_CONFIG_FILE",
    "OTEL_PYTHON_EXPORTER_OTLP_",
    "OTEL_SPAN_ATTRIBUTE_",
    "OTEL_TRACES_SAMPLER_ARG",
)
_KEPT = (f"{_OTLP}METRICS_", f"{_OTLP}LOGS_")
_DISABLED = "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"
_LOOPBACK = "127.0.0.1"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def pointed_at(url: str, inherited: Mapping[str, str]) -> dict[str, str]:
    """The environment in which every SDK sends all its spans to `url`, whole and soon."""
    environment = {
        name: value
        for name, value in inherited.items()
        if name.startswith(_KEPT) or not name.startswith(_REMOVED)
    }
    # The port takes both protocols, and a program may have the exporter for only one.
    protocol = inherited.get(f"{_OTLP}TRACES_PROTOCOL") or inherited.get(f"{_OTLP}PROTOCOL")
    environment.update(
        OTEL_EXPORTER_OTLP_ENDPOINT=url,
        OTEL_EXPORTER_OTLP_PROTOCOL="grpc" if protocol == "grpc" else "http/protobuf",
        OTEL_EXPORTER_OTLP_INSECURE="true",
        OTEL_SDK_DISABLED="false",
        OTEL_TRACES_EXPORTER="otlp",
        OTEL_TRACES_SAMPLER="always_on",
        OTEL_BSP_SCHEDULE_DELAY="200",
        OTEL_BSP_MAX_QUEUE_SIZE="65536",
    )
    if _DISABLED in inherited:
        disabled = (name.strip() for name in inherited[_DISABLED].split(","))
        environment[_DISABLED] = ",".join(n for n in disabled if n not in ("*", "otel_evidence"))
    either_case = inherited.get("no_proxy") or inherited.get("NO_PROXY") or ""
    for name in ("no_proxy", "NO_PROXY", *({"no_grpc_proxy"} & inherited.keys())):
        hosts = inherited.get(name) or either_case
        environment[name] = hosts if hosts == "*" else f"{hosts},{_LOOPBACK}".lstrip(",")
    return environment
