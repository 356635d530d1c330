"""The time that a backend is asked about."""

import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from otel_evidence.contract.durations import SECOND, parse_duration
from otel_evidence.contract.errors import ConfigError

EPOCH = datetime.fromtimestamp(0, UTC)


class TimeRange(NamedTuple):
    since_ns: int
    until_ns: int
    # The range with its margins.
    search_start_ns: int
    search_end_ns: int
    # The end that was asked for. A range that ends now is judged a margin further.
    asked_until_ns: int


def parse_range(since: str, until: str, margin: str, now_ns: int | None = None) -> TimeRange:
    now_ns = now_ns or time.time_ns()
    since_ns, until_ns = _moment("--since", since, now_ns), _moment("--until", until, now_ns)
    if since_ns >= until_ns:
        raise ConfigError(f"--since ({stamp(since_ns)}) is not before --until ({stamp(until_ns)})")
    if (margin_ns := parse_duration(margin, bare_seconds=True)) is None:
        raise ConfigError(f"--margin: {margin!r} is not a duration, such as 10m or 1h30m")
    # A span from a clock that runs ahead would otherwise be found, and then left out.
    judged_until_ns = until_ns + margin_ns if until_ns == now_ns else until_ns
    search_start_ns = max(since_ns - margin_ns, SECOND)
    return TimeRange(since_ns, judged_until_ns, search_start_ns, until_ns + margin_ns, until_ns)


def stamp(time_ns: int) -> str:
    moment = EPOCH + timedelta(microseconds=time_ns // 1000)
    return moment.isoformat().replace("+00:00", "Z")


def since_epoch(moment: datetime) -> int:
    """In nanoseconds."""
    return (moment - EPOCH) // timedelta(microseconds=1) * 1000


def _moment(flag: str, text: str, now_ns: int) -> int:
    text = text.strip().removeprefix("now-")
    if (ago := 0 if text == "now" else parse_duration(text)) is not None:
        return max(now_ns - ago, SECOND)
    try:
        moment = datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        raise ConfigError(
            f"{flag}: {text!r} is neither a duration, such as 15m or 2h, "
            "nor a time, such as 2026-03-01T09:00:00Z"
        ) from None
    if moment.year > 2200:
        raise ConfigError(f"{flag}: {text!r} is too far in the future")
    return max(since_epoch(moment), SECOND)
