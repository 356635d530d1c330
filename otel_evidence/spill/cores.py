"""How many processes are worth starting."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

# Each takes about 30 MB, and with more than these the command would need over 300.
MOST_WORKERS = 6


def usable_cores(root: Path = Path("/")) -> int:
    """Those that this process may run on, and that its container has the time for."""
    if not hasattr(os, "fork"):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_WORKERS, *_quotas(root))


def _quotas(root: Path) -> Iterator[int]:
    for folder in _control_groups(root):
        # These are the files of versions 2 and 1. Without a limit, they say `max` and -1.
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):
                words = " ".join((folder / name).read_text() for name in files).split()
                quota, period = map(int, words)
                if quota > 0:
                    yield math.ceil(quota / period)


def _control_groups(root: Path) -> Iterator[Path]:
    """Its own, and those above them, whose limits bind it too."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(name.lstrip("/"))
                for group in (own, *own.parents):
                    yield root / "sys/fs/cgroup" / controllers / group
