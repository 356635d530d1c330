"""`otel-evidence serve`"""

import gc
import logging
import os
import re
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import typer

from otel_evidence.cli.durations import seconds_of
from otel_evidence.cli.reporting import PolicyOption, read_policy
from otel_evidence.config.files import read_text
from otel_evidence.contract.errors import ConfigError
from otel_evidence.otlp.loopback import is_loopback

if TYPE_CHECKING:
    from otel_evidence.otlp.environment import Endpoint
    from otel_evidence.serve.server import Address, Settings

TOKEN_VARIABLE = "OTEL_EVIDENCE_SERVE_TOKEN"

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?(?:([kmgt])(i?))?b?", re.IGNORECASE)
_THIS_HOST = ("localhost", "127.0.0.1", "0.0.0.0")
_log = logging.getLogger("otel_evidence.serve")


def _option(panel: str, metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


def command(
    store: Annotated[Path, _option("Store", "FILE", "The SQLite store. It is made if absent.")],
    http: Annotated[
        str,
        _option(
            "Network",
            "[HOST:]PORT",
            "Take OTLP/HTTP here, and answer /healthz with no token. A port alone means loopback.",
        ),
    ] = "127.0.0.1:4319",
    grpc: Annotated[str | None, _option("Network", "[HOST:]PORT", "Take OTLP/gRPC here.")] = None,
    verdicts: Annotated[
        str | None,
        _option("Network", "URL", "Send verdicts here. Default: OTEL_EXPORTER_OTLP_ENDPOINT."),
    ] = None,
    tls_cert: Annotated[
        Path | None, _option("Network", "FILE", "A PEM certificate, for TLS on both ports.")
    ] = None,
    tls_key: Annotated[Path | None, _option("Network", "FILE", "Its PEM key.")] = None,
    tls_client_ca: Annotated[
        Path | None, _option("Network", "FILE", "Require a certificate that this one signed.")
    ] = None,
    token_file: Annotated[
        Path | None,
        _option("Network", "FILE", f"Require this bearer token. Default: {TOKEN_VARIABLE}."),
    ] = None,
    policy: PolicyOption = None,
    wait: Annotated[
        str, _option("Window", "DURATION", "How long to wait for what is late.")
    ] = "30s",
    retain: Annotated[
        str, _option("Window", "DURATION", "How long to hold an idle run in memory.")
    ] = "1h",
    max_bytes: Annotated[str, _option("Window", "SIZE", "The memory for all runs.")] = "1GiB",
    max_run_bytes: Annotated[
        str | None, _option("Window", "SIZE", "The memory for one run. Default: a sixteenth.")
    ] = None,
    store_max_age: Annotated[
        str | None,
        _option(
            "Store",
            "DURATION",
            "Delete a run with no violation when idle this long, unless the policy states its "
            "lifetime. Default: 7d.",
        ),
    ] = None,
    store_max_bytes: Annotated[
        str,
        _option(
            "Store",
            "SIZE",
            "Past this size, delete runs, violations last. The -wal file takes 16 MiB more.",
        ),
    ] = "2GiB",
) -> None:
    """Judge live OTLP traffic beside a stock Collector.

    It stores evidence, and the names and ids of frameworks' tool spans, and discards the rest.
    Verdicts are sent as the OTEL_EXPORTER_OTLP_* variables say, with OTEL_SERVICE_NAME,
    OTEL_RESOURCE_ATTRIBUTES, and the `service.namespace` of their run.

    /healthz gives `status` (ok, full or failing), `window_bytes`, `store_bytes`, `unsent`, and
    these counts since the start: `spans`, `verdicts`, `evictions`, `pushed_back` and `refused`.
    """
    from otel_evidence.live import Limits
    from otel_evidence.otlp.receiver import Tls
    from otel_evidence.serve.expiry import Retention
    from otel_evidence.serve.server import Settings

    if bool(tls_cert) != bool(tls_key) or (tls_client_ca and not tls_cert):
        raise ConfigError("TLS needs both --tls-cert and --tls-key")
    over_http = _address("--http", http)
    over_grpc = None if grpc is None else _address("--grpc", grpc)
    settings = Settings(
        store=store,
        http=over_http,
        grpc=over_grpc,
        policy=read_policy(policy),
        limits=Limits(
            wait=_seconds("--wait", wait),
            retain=_seconds("--retain", retain),
            max_bytes=_bytes("--max-bytes", max_bytes),
            max_run_bytes=_bytes("--max-run-bytes", max_run_bytes) if max_run_bytes else None,
        ),
        retention=Retention(
            max_age=_seconds("--store-max-age", store_max_age or "7d"),
            max_bytes=_bytes("--store-max-bytes", store_max_bytes),
        ),
        tls=Tls(tls_cert, tls_key, tls_client_ca) if tls_cert and tls_key else None,
        token=_token(token_file),
        verdicts=_verdict_endpoints(verdicts, list(filter(None, (over_http, over_grpc)))),
    )
    if store_max_age and settings.policy.retention.keys() >= {"routine", "privileged"}:
        raise ConfigError("--store-max-age has no effect: the policy's [retention] sets both ages")
    _serve(settings)


def _serve(settings: "Settings") -> None:
    from otel_evidence.serve.server import Server

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    _log.setLevel(logging.INFO)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    for address in filter(None, (settings.http, settings.grpc)):
        is_guarded = settings.tls and (settings.token or settings.tls.client_ca)
        if not is_guarded and not is_loopback(address.host):
            _log.warning("%s is open to the network: give it TLS and a token", address.host)
    # Each full collection walks the whole window. Young garbage holds requests, and must go soon.
    gc.set_threshold(2000, 10, 100)
    is_stopping = threading.Event()
    with Server(settings) as server:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: is_stopping.set())
        _log.info("listening on %s", ", ".join(f"{url} ({p})" for p, url in server.urls.items()))
        for host in {endpoint.host for endpoint in settings.verdicts}:
            _log.info("verdicts go to %s", host)
        if not settings.verdicts:
            _log.info("findings are only printed here; --verdicts sends every verdict over OTLP")
        while not is_stopping.wait(1):
            pass


def _address(flag: str, text: str) -> "Address":
    from otel_evidence.serve.server import Address

    host, _, port = text.rpartition(":")
    if not re.fullmatch("[0-9]{1,5}", port) or int(port) > 65535 or "/" in host:
        raise ConfigError(f"{flag}: {text!r} is not an address, such as 127.0.0.1:4319")
    return Address(host.strip("[]") or "127.0.0.1", int(port))


def _verdict_endpoints(given: str | None, own: "list[Address]") -> "list[Endpoint]":
    """A verdict that is sent to `serve` itself is taken, and thrown away."""
    from otel_evidence.otlp.environment import SIGNALS, endpoint_url, read_endpoint

    if given and any(_reaches(given, address) for address in own):
        raise ConfigError("--verdicts is serve's own address; name a Collector or a backend")
    # A variable that names `serve` is set for the agents in this shell.
    return [
        read_endpoint(each, given)
        for each in SIGNALS
        if (url := given or endpoint_url(each)) and not any(_reaches(url, a) for a in own)
    ]


def _reaches(url: str, address: "Address") -> bool:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:  # Reading the endpoint says what is wrong with it.
        return False
    is_local = host in _THIS_HOST and address.host in _THIS_HOST
    return port == address.port and (host == address.host or is_local)


def _seconds(flag: str, text: str) -> float:
    if not (seconds := seconds_of(flag, text)):
        raise ConfigError(f"{flag}: must be above 0")
    return seconds


def _bytes(flag: str, text: str) -> int:
    if not (match := _SIZE.fullmatch(text)):
        raise ConfigError(f"{flag}: {text!r} is not a size, such as 512MiB or 2GB")
    number, prefix, is_binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(float(number) * (1024 if is_binary else 1000) ** power)


def _token(path: Path | None) -> str | None:
    token = read_text(path) if path else os.environ.get(TOKEN_VARIABLE)
    if token is not None and not re.fullmatch("[!-~]+", token.strip()):
        raise ConfigError(f"{path or TOKEN_VARIABLE}: must hold a token: one word of ASCII")
    return token and token.strip()
