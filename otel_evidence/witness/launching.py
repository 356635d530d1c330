"""Starts the witnesses that the one file names, for as long as a command runs."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from opentelemetry.sdk.trace.export import SpanExporter

from otel_evidence.config.keys import KEY_VARIABLE, SIGNING_KEY_VARIABLE
from otel_evidence.config.section import Section
from otel_evidence.config.settings import beside, expanded, without_place, witness_sections
from otel_evidence.contract.errors import EvidenceError
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.witness.http.routes import read_routes
from otel_evidence.witness.runner import Witness

_START_SECONDS = 60
_STOP_SECONDS = 40


class Witnesses:
    """A service gets `environment`. The witness of a database or a log runs in this process."""

    def __init__(self, environment: Mapping[str, str], exporter: SpanExporter) -> None:
        self._environment = environment
        self._exporter = exporter
        self._services, self._own = contextlib.ExitStack(), contextlib.ExitStack()
        # Why effects may be missing, once it is closed.
        self.failures: list[str] = []

    def start(self, settings: Path) -> None:
        sections = witness_sections(settings)
        for name, section in sections.items():
            if not section.values.keys() & {"routes", "preset"}:
                self._own.enter_context(self._witness(settings, name, section))
        for section in sections.values():
            if "routes" in section.values and "command" in section.values:
                self._services.enter_context(_service(section, self._environment))

    def stop_services(self) -> None:
        self._services.close()

    def close(self) -> None:
        """Drains each witness."""
        with self._own:
            self.stop_services()

    @contextlib.contextmanager
    def _witness(self, settings: Path, name: str, section: Section) -> Iterator[None]:
        component, key = section.require("component", str), self._environment[KEY_VARIABLE]
        signing_key = _signing_key(section)
        with Recorder(component, exporter=self._exporter, key=key, signing_key=signing_key) as own:
            running = contextlib.ExitStack()
            running.enter_context(Witness(settings, name=name, recorder=own))
            try:
                yield
            finally:
                try:
                    running.close()
                except EvidenceError as error:
                    self.failures.append(f"the witness {name} failed: {error}")


def _signing_key(section: Section) -> Path | None:
    path = section.get("signing_key_file", str)
    return beside(section, expanded(section, "signing_key_file", path)) if path else None


@contextlib.contextmanager
def _service(section: Section, environment: Mapping[str, str]) -> Iterator[None]:
    read_routes(without_place(section))
    section.require("command", list)
    arguments = [expanded(section, "command", text) for text in section.texts("command")]
    address = _address(section)
    if _answers(address):
        section.refuse("source", "answers already, and what runs there would not report here")
    environment = dict(environment)
    if key := _signing_key(section):
        environment.pop(SIGNING_KEY_VARIABLE, None)
        environment[f"{SIGNING_KEY_VARIABLE}_FILE"] = str(key.absolute())
    try:
        process = subprocess.Popen(
            arguments,
            cwd=beside(section, "."),
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=2,
            start_new_session=True,
        )
    except OSError as error:
        section.refuse("command", f"cannot be run: {error.strerror}")
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(address):
            if process.poll() is not None:
                section.refuse("command", f"ended with status {process.returncode} at its start")
            if time.monotonic() > deadline:
                section.refuse("source", f"did not answer within {_START_SECONDS} seconds")
            time.sleep(0.05)
        yield
    finally:
        _stop(process)


def _address(section: Section) -> tuple[str, int]:
    url = expanded(section, "source", section.require("source", str))
    try:
        host, port = (parts := urlsplit(url)).hostname, parts.port
    except ValueError:
        host = None
    if not host:
        section.refuse("source", "must be the URL at which the service will answer")
    return host, port or (443 if parts.scheme == "https" else 80)


def _answers(address: tuple[str, int]) -> bool:
    try:
        socket.create_connection(address, timeout=1).close()
    except OSError:
        return False
    return True


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Its witness delivers what is left as it shuts down. If it is killed, a tally is missed."""
    if sys.platform == "win32":
        process.terminate()
    else:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
