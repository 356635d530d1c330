"""`otel-evidence witness`"""

import logging
import signal
import threading
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from otel_evidence.cli.durations import duration_option
from otel_evidence.cli.help import Command, Group
from otel_evidence.witness import Witness
from otel_evidence.witness.relay import PATIENCE_SECONDS

UNMAPPED_ROWS = 3

app = typer.Typer(
    cls=Group, no_args_is_help=True, help="Install, run and remove an effect witness."
)

Mapping = Annotated[Path, typer.Argument(help="A witness's mapping, or the file of settings.")]
Database = Annotated[str | None, typer.Argument(help="A SQLite file, or a postgresql:// URL.")]
Name = Annotated[str | None, typer.Option(help="Which of the file's witnesses, if it has several.")]
OnlySql = Annotated[bool, typer.Option("--sql", help="Print the SQL, and change nothing.")]


@app.command(cls=Command)
def install(
    mapping: Mapping, database: Database = None, name: Name = None, sql: OnlySql = False
) -> None:
    """Create the outbox and the triggers, or bring them up to date with the mapping.

    Undelivered records stay. If the triggers are up to date, it changes nothing and takes no lock.
    """
    with closing(Witness(mapping, database, name=name)) as witness:
        if sql:
            typer.echo(witness.sql(), nl=False)
        else:
            witness.install()
            typer.echo("The witness is installed.")


@app.command(cls=Command)
def run(
    mapping: Mapping,
    source: Annotated[
        str | None, typer.Argument(help="A SQLite file, a postgresql:// URL or a log.")
    ] = None,
    name: Name = None,
    once: Annotated[bool, typer.Option("--once", help="Report what is there, and exit.")] = False,
    position: Annotated[
        Path | None, typer.Option(help="The file that keeps how far a log was delivered.")
    ] = None,
    timeout: Annotated[
        float, duration_option("--timeout", "How long to wait for the exporter before exiting.")
    ] = PATIENCE_SECONDS,
) -> None:
    """Export effects to OTEL_EXPORTER_OTLP_ENDPOINT, until stopped.

    It goes on through outages of the source and of the endpoint. It upgrades the outbox of an
    earlier release, and refuses that of a later one. If its triggers are absent or changed at the
    start, it reports evidence_gap and exits 2. After that it checks them every 10 seconds.

    With --once it exits 0, or 3 if a row could not be mapped, or 2 on an error. It takes a log as
    finished, and does not wait for the end of its last record.

    An event that the backend rejects holds up no other. Up to 1,000 are kept and tried again, and
    --once exits 2 when it adds one. A log needs --position to keep them. Without --position, each
    run reads the current log from the top, and sends the same event ids again.
    """
    logging.basicConfig(format="%(message)s")
    with closing(Witness(mapping, source, name=name, position=position)) as witness:
        if once:
            typer.echo(f"effects reported: {witness.drain(timeout)}")
            if witness.unmapped:
                typer.echo(f"rows that could not be mapped: {witness.unmapped}")
                raise typer.Exit(UNMAPPED_ROWS)
        else:
            witness.run(_stopped_by_signal(), timeout)


@app.command(cls=Command)
def remove(
    mapping: Mapping,
    database: Database = None,
    name: Name = None,
    sql: OnlySql = False,
    discard: Annotated[
        bool, typer.Option("--discard", help="Drop the outbox even if it is not empty.")
    ] = False,
) -> None:
    """Drop the triggers and the outbox. It refuses while records wait, unless given --discard."""
    with closing(Witness(mapping, database, name=name)) as witness:
        if sql:
            typer.echo(witness.sql(remove=True), nl=False)
        else:
            witness.remove(discard=discard)
            typer.echo("The witness is removed.")


def _stopped_by_signal() -> threading.Event:
    stop = threading.Event()

    def on_signal(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends it at once, and loses nothing
        # Not from this thread, which may be holding the event's lock.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    return stop
