"""How long a window waits, and how much it holds."""

import math
from dataclasses import dataclass
from functools import cached_property

from otel_evidence.contract.errors import ConfigError

NEVER = 1 << 80
MIN_BYTES = 64 * 1024


def microseconds(seconds: float) -> int:
    return round(seconds * 1_000_000)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """`wait` and `retain` are in seconds. A run may take a sixteenth of the bytes by default."""

    wait: float = 30
    retain: float = 3600
    max_bytes: int = 64 << 20
    max_run_bytes: int | None = None

    def __post_init__(self) -> None:
        for name in ("wait", "retain", "max_bytes"):
            if not isinstance(getattr(self, name), int | float):
                raise ConfigError(f"{name}: must be a number")
        if not 0 < self.wait < math.inf:
            raise ConfigError("wait: must be a time above 0")
        if not self.wait <= self.retain < math.inf:
            raise ConfigError("retain: must be at least as long as wait")
        if self.max_bytes < MIN_BYTES:
            raise ConfigError(f"max_bytes: must be at least {MIN_BYTES >> 10} KiB")
        if self.max_run_bytes is not None and not 0 < self.max_run_bytes <= self.max_bytes:
            raise ConfigError("max_run_bytes: must be above 0, and at most max_bytes")

    @cached_property
    def run_bytes(self) -> int:
        return self.max_run_bytes or max(self.max_bytes // 16, MIN_BYTES // 2)

    @property
    def tombstone_bytes(self) -> int:
        return self.max_bytes // 8
