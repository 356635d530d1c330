"""A bounded table of numbers by key, which knows how far back it still reaches."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from otel_evidence.live.settings import NEVER

_TOMBSTONE_BYTES = 110


@dataclass(slots=True)
class _Generation:
    values: dict[int, int] = field(default_factory=dict)
    last_arrived: int = -NEVER
    last_happened: int = -NEVER


class Tombstones:
    """It holds only the hashes of keys. When it is full, the older half goes."""

    def __init__(self, max_bytes: int, horizon: int, skew: int) -> None:
        self._skew = skew
        # What left no trace arrived, and by its own account happened, before these times.
        self.arrived_before = self.happened_before = horizon
        self._capacity = max(max_bytes // _TOMBSTONE_BYTES // 2, 1)
        self._young, self._old = _Generation(), _Generation()

    def get(self, key: Hashable) -> int | None:
        code = hash(key)
        return self._young.values.get(code, self._old.values.get(code))

    def add(self, key: Hashable, value: int, arrived: int, happened: int | None = None) -> None:
        """Of two values for one key, the larger stays."""
        young, known = self._young, self.get(key)
        young.values[hash(key)] = value if known is None else max(value, known)
        young.last_arrived = max(young.last_arrived, arrived)
        if happened is not None:
            # A clock that is far ahead must not put all that follows beyond the horizon.
            young.last_happened = max(young.last_happened, min(happened, arrived + self._skew) + 1)
        if len(young.values) >= self._capacity:
            self.arrived_before = max(self.arrived_before, self._old.last_arrived)
            self.happened_before = max(self.happened_before, self._old.last_happened)
            self._old, self._young = young, _Generation()
