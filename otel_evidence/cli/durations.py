"""Every flag that takes a length of time takes it alike: `90`, `90s` or `1h30m`."""

from typing import Any

import typer

from otel_evidence.contract.durations import SECOND, parse_duration
from otel_evidence.contract.errors import ConfigError


def duration_option(flag: str, text: str, panel: str | None = None) -> Any:
    """An option whose value reaches the command in seconds."""
    return typer.Option(
        flag,
        metavar="DURATION",
        parser=lambda given: seconds_of(flag, given),
        help=text,
        rich_help_panel=panel,
    )


def seconds_of(flag: str, given: object) -> float:
    if (nanoseconds := parse_duration(str(given), bare_seconds=True)) is None:
        raise ConfigError(f"{flag}: {given!r} is not a time, such as 30s or 1h30m")
    return nanoseconds / SECOND
