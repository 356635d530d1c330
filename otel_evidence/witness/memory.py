"""A source that saves nothing, for when an outbox cannot be used, as on a full disk."""

import threading
from collections import deque
from collections.abc import Iterator
from itertools import islice

from otel_evidence.witness.effects import Effect
from otel_evidence.witness.source import BATCH_SIZE, Batch, Loss

MAX_EFFECTS = 10_000


class Memory:
    unmapped = 0

    def __init__(self, name: str) -> None:
        self.name = name
        self._entries: deque[Effect | Loss] = deque()
        self._lock = threading.Lock()

    @property
    def is_empty(self) -> bool:
        return not self._entries

    def add(self, entries: Batch) -> bool:
        """False if it is full. It then keeps whose effects were lost, or only that some were."""
        with self._lock:
            for entry in entries:
                if len(self._entries) < MAX_EFFECTS:
                    self._entries.append(entry)
                elif len(self._entries) < 2 * MAX_EFFECTS:
                    self._entries.append(Loss("witness_full", entry.token))
                elif self._entries[-1] != Loss("witness_full"):
                    self._entries.append(Loss("witness_full"))
            return len(self._entries) <= MAX_EFFECTS

    def batches(self, is_finished: bool) -> Iterator[Batch]:
        while self._entries:
            with self._lock:
                batch = list(islice(self._entries, BATCH_SIZE))
            yield batch
            with self._lock:
                for _ in batch:
                    self._entries.popleft()

    def check(self) -> None: ...

    def watch(self) -> None: ...

    def load_state(self) -> None: ...

    def save_state(self, state: str) -> None: ...

    def close(self) -> None: ...
