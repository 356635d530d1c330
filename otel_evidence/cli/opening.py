"""Opens the files, stores and backends that a command's arguments name."""

import contextlib
import dataclasses
import gc
import itertools
import os
import re
import urllib.parse
from collections.abc import Iterator

from otel_evidence.acs.reading.converter import Converter, Seen, look_for_acs
from otel_evidence.acs.reading.options import Declarations, LogKeys
from otel_evidence.audit.excerpt import excerpt_reader, note_excerpts
from otel_evidence.cli import console
from otel_evidence.cli.inputs import HEADERS_VARIABLE, Backend, Inputs
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.span import Span
from otel_evidence.serve.reader import STORE
from otel_evidence.sources.documents import Dialect
from otel_evidence.sources.edges import note_surroundings, within_range
from otel_evidence.sources.files import read_paths
from otel_evidence.sources.notes import Notes
from otel_evidence.sources.reading import Reading, Wanted
from otel_evidence.sources.time_range import TimeRange
from otel_evidence.validate import Policy, Report

_BATCH_SIZE = 512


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
