"""The arguments that say where spans come from, shared by the commands that read them."""

import contextlib
import dataclasses
import functools
import gc
import inspect
import itertools
import os
import re
import urllib.parse
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from otel_evidence.acs.reading.converter import Converter, Seen, look_for_acs
from otel_evidence.acs.reading.options import Declarations, LogKeys
from otel_evidence.audit.excerpt import excerpt_reader, note_excerpts
from otel_evidence.cli import console
from otel_evidence.cli.durations import duration_option
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.span import Span
from otel_evidence.serve.reader import STORE
from otel_evidence.sources.documents import Dialect
from otel_evidence.sources.edges import note_surroundings, within_range
from otel_evidence.sources.files import read_paths
from otel_evidence.sources.notes import Notes
from otel_evidence.sources.reading import Reading, Wanted
from otel_evidence.sources.time_range import TimeRange, parse_range
from otel_evidence.validate import Policy, Report

HEADERS_VARIABLE = "OTEL_EVIDENCE_QUERY_HEADERS"

_BATCH_SIZE = 512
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


class Source:
    """The spans of the inputs, and what has to see each of them before the reading is complete."""

    def __init__(self, reading: Reading, acs: Converter) -> None:
        self.reading = reading
        self.spans: Iterator[Span] = iter(())
        self.dialects: list[Dialect] = [acs.wire_log.read, excerpt_reader(reading)]
        self._acs = acs
        self._notes = Notes()

    @staticmethod
    def look_at(spans: list[Span]) -> tuple[Notes, Seen]:
        """Any process can do this, and the result is for `add`."""
        notes = Notes()
        notes.look_at(spans)
        return notes, look_for_acs(spans)

    def add(self, notes: Notes, seen: Seen) -> None:
        self._notes.add(notes, self.reading)
        self._acs.add(seen)

    def complete(self) -> Iterator[Span]:
        """Call it after the last span. It gives the events that ACS evidence implies."""
        note_excerpts(self._notes.spans, self.reading)
        self._notes.complete(self.reading)
        return self._acs.events(self.reading)


@contextlib.contextmanager
def open_spans(
    inputs: Inputs, policy: Policy | None = None
) -> Iterator[tuple[Iterator[Span], Reading]]:
    """The spans, as a stream, and the reading that is complete once they have been taken."""

    def spans(source: Source) -> Iterator[Span]:
        for span in source.spans:
            batch.append(span)
            yield span
            if len(batch) == _BATCH_SIZE:
                source.add(*source.look_at(batch))
                batch.clear()
        source.add(*source.look_at(batch))
        yield from source.complete()

    batch: list[Span] = []
    with open_source(inputs, None, policy or Policy()) as source:
        yield spans(source), source.reading


@contextlib.contextmanager
def open_source(inputs: Inputs, wanted: Wanted | None, policy: Policy) -> Iterator[Source]:
    files = inputs.files or []
    reading = Reading(policy=policy)
    # The rest of a run may be in another source, so only a single one may leave runs out.
    if wanted and len(files) == 1 and files[0].is_file() and not inputs.has_backend:
        reading.wanted = wanted
    with contextlib.ExitStack() as stack:
        source = Source(reading, _acs_converter(inputs))
        source.spans = read_paths(files, reading, formats=[STORE], dialects=source.dialects)
        if inputs.has_backend and (time := inputs.time_range()):
            source.spans = itertools.chain(source.spans, _query(inputs, time, reading, stack))
        elif not files:
            raise ConfigError("nothing to read: give a file, a folder, '-', --jaeger or --tempo")
        elif any(getattr(inputs, f.name) != f.default for f in dataclasses.fields(Backend)):
            raise ConfigError("--service, --margin and the like need --jaeger or --tempo")
        stack.enter_context(console.progress_bar(reading))
        # A parsed batch is many objects and no cycles. Searching it for cycles is slow.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(max(gc.get_threshold()[0], 200_000))
        yield source


def as_read(report: Report, reading: Reading) -> Report:
    """Without the spans that were derived, and the actions that are outside a backend's range."""
    return within_range(report._replace(spans=report.spans - reading.derived_spans), reading)


def _acs_converter(inputs: Inputs) -> Converter:
    def load_keys() -> LogKeys:
        return LogKeys(inputs.acs_keys or (), inputs.acs_agent_keys or ())

    return Converter(load_keys, Declarations(inputs.acs_tools) if inputs.acs_tools else None)


def _query(
    backend: Backend, time: TimeRange, reading: Reading, stack: contextlib.ExitStack
) -> Iterator[Span]:
    from otel_evidence.sources.backends import jaeger, tempo
    from otel_evidence.sources.backends.client import Client, Connection

    if backend.jaeger is not None and backend.tempo is not None:
        raise ConfigError("give --jaeger or --tempo, not both: headers are meant for one of them")
    if backend.insecure and backend.ca_cert:
        raise ConfigError("give --insecure or --ca-cert, not both")
    if not 0 < backend.timeout <= 86400 or backend.retries < 0:
        raise ConfigError("--timeout must be above 0 and at most a day, and --retries 0 or more")
    is_jaeger = backend.jaeger is not None
    headers = _headers(backend)
    if backend.tenant is not None:
        headers[jaeger.TENANT_HEADER if is_jaeger else tempo.TENANT_HEADER] = backend.tenant
    connection = Connection(
        backend.jaeger or backend.tempo or "",
        headers,
        ca_cert=backend.ca_cert,
        client_cert=backend.client_cert,
        client_key=backend.client_key,
        insecure=backend.insecure,
        timeout=backend.timeout,
        retries=backend.retries,
    )
    client = Client("Jaeger" if is_jaeger else "Tempo", connection)
    stack.callback(client.close)
    search = jaeger.search if is_jaeger else tempo.search
    return note_surroundings(search(client, time, backend.services or (), reading), time, reading)


def _headers(backend: Backend) -> dict[str, str]:
    # The variable is spelled like OTEL_EXPORTER_OTLP_HEADERS. An error never quotes a header.
    headers = {}
    for pair in filter(str.strip, os.environ.get(HEADERS_VARIABLE, "").split(",")):
        name, equals, value = pair.partition("=")
        if not equals:
            raise ConfigError(f"{HEADERS_VARIABLE} must look like NAME=VALUE,NAME=VALUE")
        headers[name.strip()] = urllib.parse.unquote(value).strip()
    for header in backend.headers or ():
        if not (parts := re.fullmatch(r"([^:=]+)[:=](.*)", header, re.DOTALL)):
            raise ConfigError("--header must look like 'NAME: VALUE'")
        headers[parts[1].strip()] = parts[2].strip()
    return headers
