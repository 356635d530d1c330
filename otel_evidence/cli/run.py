"""`otel-evidence run`"""

import contextlib
import sys
import threading
import time
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from otel_evidence.acs.reading.converter import Converter, look_for_acs
from otel_evidence.cli import reporting
from otel_evidence.cli.collecting import STANDARD_ERROR, collect
from otel_evidence.cli.durations import duration_option
from otel_evidence.cli.opening import as_read
from otel_evidence.config.files import unwritable
from otel_evidence.config.keys import KEY_VARIABLE, new_key_text
from otel_evidence.contract import names
from otel_evidence.contract.content import without_content
from otel_evidence.contract.errors import EvidenceError
from otel_evidence.contract.span import Span
from otel_evidence.contract.tallies import tally_id
from otel_evidence.report.outcome import Checked, Outcome
from otel_evidence.sources.reading import Reading
from otel_evidence.sources.writing import open_private, to_json_line
from otel_evidence.spill.intake import BoundedValidator
from otel_evidence.validate import Policy, Report

# Whatever follows the command's name is the command's own, with or without `--`.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}
_NOTHING_SENT = (
    "the command sent no tool call here. It must record one, and export it to "
    "OTEL_EXPORTER_OTLP_ENDPOINT. A gated pytest test keeps its evidence, and needs no `run`"
)


def command(
    arguments: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", show_default=False)],
    policy: reporting.PolicyOption = None,
    printed: reporting.FormatOption = reporting.Format.TEXT,
    reports: reporting.ReportOption = None,
    everything: reporting.AllOption = False,
    trace_url: reporting.TraceUrlOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Keep the spans without content, as OTLP/JSON lines. "
            "Ordinary spans are kept too, and only you can read the file.",
        ),
    ] = None,
    wait: Annotated[
        float,
        duration_option(
            "--wait",
            "How long to wait for processes that outlive the command. "
            "Only Linux can see them; elsewhere the wait is a second.",
        ),
    ] = 10,
) -> None:
    """Collect the evidence of a command and its children, then judge it.

    The witnesses that the policy's file names run meanwhile.

    The command is run with no shell, so put `env` before a variable, and `sh -c` before a quoted
    line. Whatever follows its name is its own. SIGINT, SIGTERM, SIGHUP and SIGQUIT reach it, and
    what it had sent is still judged. With a format other than text, its output goes to standard
    error.

    Exits 1 on a violation, else with the command's status if it failed, else as `check` does.
    A command that a signal stopped gives 128 plus the signal.
    """
    reporting.refuse_to_overwrite(out, in_use=[policy])
    trace_url = reporting.checked_trace_url(trace_url)
    files = reporting.report_files(reports, in_use=[policy, out])
    in_force = reporting.read_policy(policy)
    with contextlib.closing(_Collection(in_force, out)) as collection:
        # A report for a program has standard output to itself.
        stdout = None if printed == reporting.Format.TEXT else STANDARD_ERROR
        key = {KEY_VARIABLE: new_key_text()}
        ending, lost = collect(
            arguments, collection.take, key, settings=policy, stdout=stdout, wait=wait
        )
        report = collection.report(reading := Reading())
    warnings = [*reading.warnings, *_misplaced_options(arguments)]
    if not report.actions and not ending.status:
        warnings.append(_NOTHING_SENT)
    damage = [*lost, *collection.damage, *reading.damage]
    if ending.left_running:
        damage.append(
            f"a process that the command started was still running {wait:g} seconds after it, "
            "and what it does from then on is not judged; stop it, or see --wait"
        )
    elif cut_off := collection.cut_off():
        damage.append(
            f"a process of {', '.join(cut_off)} ended before it had sent all its evidence; "
            "if it is killed, have it call flush() first"
        )
    checked = Checked(
        inputs=("the evidence of the command",), policy=str(policy) if policy else None
    )
    outcome = Outcome(
        report,
        in_force,
        damage,
        warnings,
        command_status=ending.status,
        checked=checked,
        trace_url=trace_url,
    )
    reporting.publish(outcome, printed, files, everything)


def _misplaced_options(arguments: list[str]) -> list[str]:
    """A policy that was meant for us, and is not applied, could let a fault pass."""
    if sys.argv[-len(arguments) - 1 :] == ["--", *arguments]:
        return []
    given = {argument.partition("=")[0] for argument in arguments}
    return [
        f"{option} went to the command; the options of `run` go first, and then `--`"
        for option in ("--policy", "--report")
        if option in given
    ]


class _Collection:
    """Takes spans from the receiver's threads, and keeps a copy in a file if one is named."""

    def __init__(self, policy: Policy, path: Path | None) -> None:
        self._acs = Converter()
        # The receiver's threads rule out copies of this process.
        self._validator = BoundedValidator(policy, look_for_acs, self._acs.add, may_fork=False)
        self._failure: EvidenceError | None = None
        self.damage: list[str] = []
        # By the id of a tally, the component whose events named it.
        self._awaited: dict[str, str] = {}
        self._tallies: set[str] = set()
        self._began = time.time_ns()
        self._lock = threading.Lock()
        self._path = path
        self._file: BinaryIO | None = None
        if path:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._file = open_private(path)
            except OSError as error:
                raise unwritable(path, error) from None

    def take(self, spans: list[Span]) -> None:
        with self._lock:
            try:
                self._validator.add(spans)
            except EvidenceError as error:
                self._failure = error
            for span in spans:
                self._note_tally(span)
            if self._file:
                try:
                    self._file.write(to_json_line(map(without_content, spans)))
                    self._file.flush()
                except OSError as error:
                    self.damage.append(str(unwritable(self._path, error)))
                    self.close()

    def cut_off(self) -> list[str]:
        """The components that owe a tally. Unlike a file, this input has no later part."""
        return sorted({who for tally, who in self._awaited.items() if tally not in self._tallies})

    def _note_tally(self, span: Span) -> None:
        get = span.attributes.get
        if get(names.STAGE) == "tally":
            self._tallies.add(tally_id(get(names.TALLY_STREAM), get(names.TALLY_NUMBER)))
        # A resumed run sends earlier events again, which name a tally of their own time.
        elif (named := get(names.TALLY_ID)) and span.start_ns >= self._began:
            self._awaited[str(named)] = str(get(names.COMPONENT))

    def report(self, reading: Reading) -> Report:
        with self._lock:
            if self._failure:
                raise self._failure
            self._validator.flush()
            self._validator.add(self._acs.events(reading))
            return as_read(self._validator.report(reading.extent), reading)

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with contextlib.suppress(OSError):  # all was flushed, or its failure is noted
                file.close()
