"""Finds the commands. Each is a module of this package, and only the one that runs is imported."""

import importlib
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from otel_evidence.cli.help import Command, Group
from otel_evidence.contract.errors import EvidenceError

# A module has a function named `command`, or a Typer named `app` if it has subcommands.
COMMANDS = (
    *("demo", "keygen", "digest", "init", "check", "find", "explain", "ack", "erase", "run"),
    *("rules", "study", "faults", "witness", "serve", "probe", "proxy"),
)
UNUSABLE_INPUT = 2


def build_app(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        cls=Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    app.callback()(_root)
    for name in commands:
        module = importlib.import_module(f"{__package__}.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            settings = getattr(module, "CONTEXT_SETTINGS", None)
            kind = getattr(module, "CommandClass", Command)
            app.command(name, cls=kind, context_settings=settings)(module.command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    # A stream that was closed, as by `>&-`, changes no verdict.
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    chosen = [name for name in arguments[:1] if name in COMMANDS]
    try:
        build_app(chosen or COMMANDS)(arguments, prog_name="otel-evidence")
        return
    except EvidenceError as error:
        from otel_evidence.report.text import plain

        # A message may quote a file's text, which must not steer the terminal.
        text = "\n".join(map(plain, str(error).split("\n")))
    except MemoryError:
        text = "out of memory; judge less at a time, or allow more memory"
    except Exception:  # Python would exit 1, which means a violation.
        traceback.print_exc()
        text = "otel-evidence itself failed, so there is no verdict"
    # By now the command's memory is free again.
    print(f"error: {text}", file=sys.stderr)
    sys.exit(UNUSABLE_INPUT)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("otel-evidence"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Show that an AI agent did what was approved."""
