"""The time for a window's callers. A step of the host's clock must neither rush nor stall it."""

import threading
import time

from otel_evidence.contract import ids


class SteadyClock:
    """It makes up a difference from the host's clock by running a tenth faster or slower."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._time, self._ticks = ids.now(), time.monotonic_ns() // 1000

    def now(self) -> int:
        with self._lock:
            elapsed = time.monotonic_ns() // 1000 - self._ticks
            self._ticks += elapsed
            behind = ids.now() - self._time - elapsed
            self._time += elapsed + max(-(elapsed // 10), min(behind, elapsed // 10))
            return self._time
