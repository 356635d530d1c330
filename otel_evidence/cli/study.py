"""`otel-evidence study`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from otel_evidence.cli import console, reporting
from otel_evidence.config.files import unwritable
from otel_evidence.faults import TITLES
from otel_evidence.report.terminal import Line
from otel_evidence.study import heat_map, tables


def command(
    printed: reporting.PlainFormatOption = reporting.PlainFormat.TEXT,
    harder: Annotated[
        bool,
        typer.Option("--harder", help="Also inject the harder faults, unsigned and signed."),
    ] = False,
    live: Annotated[
        bool,
        typer.Option("--live", help="Also run the templates on a real MCP server and database."),
    ] = False,
    picture: Annotated[
        Path | None, typer.Option("--heat-map", metavar="FILE", help="Write the heat map as SVG.")
    ] = None,
) -> None:
    """Measure what five profiles of evidence still show when the pipeline damages it.

    `--live` needs the extra `mcp`.
    Exits 1 if a live workflow did not get the verdict that its template states.
    """
    from otel_evidence.study.experiment import run_study
    from otel_evidence.study.harder import run_harder

    results = run_study()
    if live:
        from otel_evidence.study.live import run_live  # needs the extra `mcp`

        results["live"] = run_live()
    if harder:
        results["harder"] = run_harder()
    if printed == reporting.PlainFormat.JSON:
        console.print_json(results)
    else:
        console.print_lines(_lines(results))
    if picture:
        try:
            picture.write_bytes("".join(heat_map.svg(results)).encode())
        except OSError as error:
            raise unwritable(picture, error) from None
    if live and results["live"]["as_expected"] < results["templates"]:
        raise typer.Exit(1)


def _lines(results: tables.Results) -> Iterator[Line]:
    from otel_evidence.study.profiles import PROFILES

    yield Line("{templates} templates, {workflows} workflows, {cells:,} cells".format(**results))
    yield Line("Recall, precision and false positives count violations, and no quarantine.")
    yield Line()
    yield from (Line(f"{fault}  {title}") for fault, title in TITLES.items())
    yield Line()
    for name, profile in results["profiles"].items():
        yield from tables.lines(tables.by_fault(f"{name}, {PROFILES[name].title}", profile))
    yield from tables.lines(tables.sizes(results))
    yield from heat_map.lines(results)
    yield from tables.lines(tables.summary(results))
    for evidence in results.get("harder", ()):
        yield from tables.lines(tables.harder(results, evidence))
    if live := results.get("live"):
        yield from tables.lines(tables.by_fault("P4, live", live["P4"]))
        yield from tables.lines(tables.live_workflows(results))
        yield Line(
            f"{live['as_expected']} of {results['templates']} live workflows are as expected. "
            f"The database gained {live['rows_written']} rows, "
            f"and the witness reported {live['effects']} effects."
        )
