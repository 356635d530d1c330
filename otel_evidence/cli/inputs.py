"""The arguments that say where spans come from, shared by the commands that read them."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer

from otel_evidence.cli.durations import duration_option
from otel_evidence.contract.errors import ConfigError
from otel_evidence.sources.time_range import TimeRange, parse_range

HEADERS_VARIABLE = "OTEL_EVIDENCE_QUERY_HEADERS"

_PANEL = "Jaeger and Tempo"
_EARLIEST, _LATEST = "1970-01-02T00:00Z", "2200-01-01T00:00Z"


def _named_path(text: str) -> Path:
    # An unset shell variable would otherwise mean the whole current folder.
    if not text:
        raise ConfigError("a file's name is empty")
    if text.lower().startswith(("http://", "https://")):  # not quoted: it may hold a password
        raise ConfigError("a URL is no file; put --jaeger or --tempo before it")
    return Path(text)


def _option(flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=_PANEL)


def _acs_option(flag: str, text: str) -> Any:
    return typer.Option(flag, metavar="FILE", help=text, rich_help_panel="ACS wire logs")


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Backend:
    jaeger: Annotated[
        str | None, _option("--jaeger", "URL", "Query this Jaeger, at the address of its UI.")
    ] = None
    tempo: Annotated[
        str | None, _option("--tempo", "URL", "Query this Tempo, at the address of its query API.")
    ] = None
    margin: Annotated[
        str, _option("--margin", "DURATION", "Search this far past each end for an action's rest.")
    ] = "10m"
    services: Annotated[
        list[str] | None, _option("--service", "NAME", "Search only this service. Repeatable.")
    ] = None
    headers: Annotated[
        list[str] | None,
        _option(
            "--header",
            "'NAME: VALUE'",
            f"Sent with every request. Repeatable. For secrets, use {HEADERS_VARIABLE}. "
            "A user and a password in the URL work too. Redirects are not followed.",
        ),
    ] = None
    tenant: Annotated[
        str | None,
        _option("--tenant", "NAME", "Sent as x-tenant to Jaeger, and as X-Scope-OrgID to Tempo."),
    ] = None
    ca_cert: Annotated[
        Path | None, _option("--ca-cert", "FILE", "Trust this authority's certificate, in PEM.")
    ] = None
    client_cert: Annotated[
        Path | None, _option("--client-cert", "FILE", "Show this certificate, for mutual TLS.")
    ] = None
    client_key: Annotated[
        Path | None, _option("--client-key", "FILE", "The key of --client-cert.")
    ] = None
    insecure: Annotated[
        bool, _option("--insecure", None, "Do not verify the backend's certificate.")
    ] = False
    timeout: Annotated[float, duration_option("--timeout", "For each request.", _PANEL)] = 60
    retries: Annotated[
        int,
        _option(
            "--retries",
            "N",
            "After a lost connection, a timeout, or status 408, 429, 500, 502, 503 or 504. "
            "The pause doubles from half a second, or follows Retry-After, up to a minute.",
        ),
    ] = 3


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Inputs(Backend):
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE...",
            parser=_named_path,
            help="Trace files or folders, in any supported form. '-' is standard input.",
            show_default=False,
        ),
    ] = None
    since: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Only actions with an event from then on: how long ago, such as 1h30m, or an ISO "
            "8601 time, which is local unless it has an offset. For a backend, the default is 1h.",
        ),
    ] = None
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Only actions up to then.")] = (
        None
    )
    acs_keys: Annotated[
        list[Path] | None,
        _acs_option(
            "--acs-key",
            "The shared secret, in hex, in base64 or as the file's own text, or the Guardian's "
            "ML-DSA-65 public key in PEM. Default: OTEL_EVIDENCE_ACS_KEY or its _FILE. Repeatable.",
        ),
    ] = None
    acs_agent_keys: Annotated[
        list[Path] | None,
        _acs_option(
            "--acs-agent-key", "An agent's public key, which verifies its requests. Repeatable."
        ),
    ] = None
    acs_tools: Annotated[
        Path | None,
        _acs_option(
            "--acs-tools",
            "Tool declarations, which turn logged arguments into targets and changes. "
            "Needs the witnesses' digest key.",
        ),
    ] = None

    @property
    def has_backend(self) -> bool:
        return self.jaeger is not None or self.tempo is not None

    def time_range(self) -> TimeRange | None:
        """Files are read whole unless a time is given. A backend needs some range."""
        if self.has_backend:
            return parse_range(self.since or "1h", self.until or "now", self.margin)
        if self.since or self.until:
            return parse_range(self.since or _EARLIEST, self.until or _LATEST, self.margin)
        return None


def with_inputs(command: Callable[..., None], without: Collection[str] = ()) -> Callable[..., None]:
    """Shows Typer the fields of the command's parameter `inputs` in its place."""
    parameters = list(inspect.signature(command, eval_str=True).parameters.values())
    fields = [p for p in inspect.signature(Inputs).parameters.values() if p.name not in without]
    index = [p.name for p in parameters].index("inputs")
    parameters[index : index + 1] = fields

    @functools.wraps(command)
    def expanded(**arguments: Any) -> None:
        inputs = Inputs(**{field.name: arguments.pop(field.name) for field in fields})
        command(inputs=inputs, **arguments)

    keywords = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in parameters]
    expanded.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    expanded.__annotations__ = {p.name: p.annotation for p in parameters}
    return expanded
