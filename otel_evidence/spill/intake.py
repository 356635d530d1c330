"""Takes the spans of an input: into memory while they are few, and then through workers to disk."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any, Generic, NamedTuple, TypeVar

from otel_evidence.contract import names
from otel_evidence.contract.span import Span
from otel_evidence.spill.cores import usable_cores
from otel_evidence.spill.judging import judge_stored
from otel_evidence.spill.piles import Effort
from otel_evidence.spill.stored import Stored, StoredChunk
from otel_evidence.spill.workers import Workers
from otel_evidence.validate.extent import Extent
from otel_evidence.validate.intake import Item, admit_all
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Report
from otel_evidence.validate.validator import Validator

Notes = TypeVar("Notes")
# Gives the spans in a block of text, with what the reader wants to know of it, or else None.
ReadBlock = Callable[[bytes], tuple[list[Span], Any] | None]

# To verify a signature takes about as long as to judge this many spans.
_SIGNATURE_COST = 3


def default_effort() -> Effort:
    return Effort(usable_cores())


class _Taken(NamedTuple):
    spans: int
    saw_a_signature: bool
    notes: Any
    chunk: StoredChunk
    about_block: Any


class BoundedValidator(Generic[Notes]):
    """Gives the report that `Validator` would, in memory that hardly grows with the input.

    `look_at` sees each span once, perhaps in a worker. `on_notes` gets its results, in order.
    """

    def __init__(
        self,
        policy: Policy,
        look_at: Callable[[list[Span]], Notes],
        on_notes: Callable[[Notes], None],
        read_block: ReadBlock = lambda block: None,
        may_fork: bool = True,
    ) -> None:
        self._policy = policy
        self._look_at, self._on_notes, self._read_block = look_at, on_notes, read_block
        self._effort = default_effort() if may_fork else default_effort()._replace(cores=1)
        self._spans = 0
        self._saw_a_signature = False
        self._batch: list[Span] = []
        self._items: list[Item] = []
        self._stored: Stored | None = None
        self._workers = Workers(self._work, self._effort.cores)
        self._tickets: deque[int] = deque()
        self._numbers = count()

    @property
    def block_bytes(self) -> int:
        return self._effort.block_bytes

    @property
    def is_on_disk(self) -> bool:
        return self._stored is not None

    def add(self, spans: Iterable[Span]) -> None:
        for span in spans:
            self._batch.append(span)
            if len(self._batch) >= self._effort.batch_spans:
                self._send()

    def share(self, blocks: Iterator[bytes]) -> Iterator[tuple[bytes, Any]]:
        """Has workers read the blocks. One that comes back with None is the caller's to `add`."""
        while not (self._stored and self._effort.cores > 1):
            if (block := next(blocks, None)) is None:
                return
            yield block, None
        self.flush()
        for (_, block), taken in self._workers.map(zip(self._numbers, blocks, strict=False)):
            if taken:
                self._note(taken)
            yield block, taken and taken.about_block
            self.flush()

    def flush(self) -> None:
        """After this, `on_notes` has heard of every span."""
        self._send()
        self._collect(0)

    def report(self, extent: Extent) -> Report:
        """It can be made only once."""
        self.flush()
        self.close()
        if stored := self._stored:
            self._stored = None
            return judge_stored(stored, self._spans, self._saw_a_signature, extent)
        validator = Validator(self._policy, extent)
        while self._items:
            validator.take(self._items.pop())
        validator.count(self._spans, self._saw_a_signature)
        return validator.report(is_last=True)

    def close(self) -> None:
        self._workers.close()

    def _send(self) -> None:
        batch, self._batch = self._batch, []
        if not batch:
            return
        if self._stored:
            self._tickets.append(self._workers.submit((next(self._numbers), batch)))
            self._collect(self._effort.cores)
            return
        self._spans += len(batch)
        self._saw_a_signature |= _has_a_signature(batch)
        self._on_notes(self._look_at(batch))
        self._items += admit_all(batch, self._policy)
        cost = self._spans + _SIGNATURE_COST * len(self._items) * bool(self._policy.producers)
        if cost > self._effort.spans_in_memory:
            self._stored = Stored(self._policy, self._effort)
            while self._items:
                self._stored.add(self._stored.write(next(self._numbers), self._items[: len(batch)]))
                del self._items[: len(batch)]

    def _collect(self, left: int) -> None:
        while len(self._tickets) > left:
            if taken := self._workers.result(self._tickets.popleft()):
                self._note(taken)

    def _note(self, taken: _Taken) -> None:
        assert self._stored
        self._spans += taken.spans
        self._saw_a_signature |= taken.saw_a_signature
        self._on_notes(taken.notes)
        self._stored.add(taken.chunk)

    def _work(self, task: tuple[int, Any]) -> _Taken | None:
        assert self._stored
        number, given = task
        read = self._read_block(given) if isinstance(given, bytes) else (given, None)
        if read is None:
            return None
        spans, about = read
        chunk = self._stored.write(number, admit_all(spans, self._policy))
        return _Taken(len(spans), _has_a_signature(spans), self._look_at(spans), chunk, about)


def _has_a_signature(spans: Iterable[Span]) -> bool:
    return any(names.SIGNATURE in span.attributes for span in spans)
