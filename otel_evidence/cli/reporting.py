"""The options that say how to judge and what to write, shared by the commands that judge."""

import enum
import importlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from otel_evidence.cli import console
from otel_evidence.config.files import unwritable
from otel_evidence.config.policy import load_policy
from otel_evidence.contract.errors import ConfigError
from otel_evidence.report import terminal
from otel_evidence.report.outcome import Outcome
from otel_evidence.sources.files import may_hold_traces
from otel_evidence.validate import Policy


class Format(enum.StrEnum):
    TEXT = "text"
    JSON = "json"
    JUNIT = "junit"
    MARKDOWN = "markdown"
    HTML = "html"


class PlainFormat(enum.StrEnum):
    TEXT = "text"
    JSON = "json"


_SUFFIXES = {
    ".txt": Format.TEXT,
    ".json": Format.JSON,
    ".xml": Format.JUNIT,
    ".md": Format.MARKDOWN,
    ".html": Format.HTML,
}

PolicyOption = Annotated[
    Path | None, typer.Option("--policy", metavar="FILE", help="The policy, in TOML.")
]
AcksOption = Annotated[
    Path | None,
    typer.Option("--acks", metavar="FILE", help="Findings that were dealt with, from `ack`."),
]
FormatOption = Annotated[Format, typer.Option("--format", help="What to print.")]
PlainFormatOption = Annotated[PlainFormat, typer.Option("--format", help="What to print.")]
ReportOption = Annotated[
    list[str] | None,
    typer.Option(
        "--report",
        metavar="FILE",
        help="Also write a report: a .html, .xml (JUnit), .md, .json or .txt file, "
        "or FORMAT:FILE. Repeat it for several. A file is replaced, but $GITHUB_STEP_SUMMARY is "
        "added to.",
    ),
]
AllOption = Annotated[bool, typer.Option("--all", help="List every action in the text report.")]
TraceUrlOption = Annotated[
    str | None,
    typer.Option(
        "--trace-url",
        metavar="URL",
        help="Link to traces at this address, with {trace_id} in it. --jaeger implies it. "
        "A password in it is left out of the report.",
    ),
]


class ReportFile(NamedTuple):
    format: Format
    path: Path


def read_policy(path: Path | None) -> Policy:
    return load_policy(path) if path else Policy()


def report_files(wanted: Sequence[str] | None, in_use: Sequence[Path | None]) -> list[ReportFile]:
    """Settled before the work starts, so that a slip of the pen costs neither time nor a file."""
    files: list[ReportFile] = []
    for text in wanted or ():
        name, _, rest = text.partition(":")
        if name in tuple(Format) and not rest:
            raise ConfigError(f"--report {text}: names a format, but no file, as in {name}:FILE")
        if name in tuple(Format):
            file = ReportFile(Format(name), Path(rest))
        elif by_suffix := _SUFFIXES.get(Path(text).suffix.lower()):
            file = ReportFile(by_suffix, Path(text))
        else:
            raise ConfigError(
                f"{text}: a report's name must end in {', '.join(_SUFFIXES)}, "
                f"or start with a format, as in markdown:{text}"
            )
        refuse_to_overwrite(file.path, [*in_use, *(other.path for other in files)])
        files.append(file)
    return files


def refuse_to_overwrite(output: Path | None, in_use: Iterable[Path | None]) -> None:
    if output is None:
        return
    real, used = Path(os.path.realpath(output)), {Path(os.path.realpath(p)) for p in in_use if p}
    # `samefile` also sees a hard link, and another letter case where that does not count.
    if real in used or any(real.exists() and p.exists() and real.samefile(p) for p in used):
        raise ConfigError(f"{output}: is named twice, and writing to it would overwrite it")
    if may_hold_traces(real) and not used.isdisjoint(real.parents):
        raise ConfigError(f"{output}: is in a folder that is read as evidence; write it elsewhere")


def checked_trace_url(url: str | None) -> str | None:
    if url and not (url.lower().startswith(("http://", "https://")) and "{trace_id}" in url):
        raise ConfigError("--trace-url must start with http:// or https://, and hold {trace_id}")
    return url and without_password(url)


def without_password(url: str) -> str:
    """A report is passed around, so it never holds the credentials in an address."""
    return re.sub(r"(?<=://)[^/?#]*@", "", url, count=1)


def publish(
    outcome: Outcome, printed: Format, files: Sequence[ReportFile], everything: bool
) -> None:
    """Writes every report, and exits with the outcome's status."""
    parts = _render(outcome, printed, everything, console.wants_colour())
    console.echo(parts, is_document=printed != Format.TEXT)
    for kind, path in files:
        try:
            _write(path, _render(outcome, kind, everything, colour=False))
        except OSError as error:
            raise unwritable(path, error) from None
    raise typer.Exit(outcome.exit_status)


def _write(path: Path, parts: Iterable[str]) -> None:
    """A report that breaks off is removed, since its start could be taken for the whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The command under `run`, or an earlier one, may have written to the step's summary.
    is_shared = str(path) == os.environ.get("GITHUB_STEP_SUMMARY")
    file = path.open("a" if is_shared else "w", encoding="utf-8", newline="\n")
    try:
        with file:
            file.writelines(parts)
    except BaseException:
        # A link, such as /dev/stdout, is not ours to remove.
        if path.is_file() and not (is_shared or path.is_symlink()):
            path.unlink()
        raise


def _render(outcome: Outcome, kind: Format, everything: bool, colour: bool) -> Iterator[str]:
    if kind == Format.TEXT:
        return terminal.render(outcome, everything, colour)
    # Each format loads its own libraries, which the others need not wait for.
    module = importlib.import_module(f"otel_evidence.report.{kind}_report")
    parts: Iterator[str] = module.render(outcome)
    return parts
