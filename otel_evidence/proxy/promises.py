"""Makes an evidence file show that its proxy was killed with calls unrecorded.

Evidence is written in batches, and the end of a stream can be cut off without a trace. So before a
call leaves, the file gets a hole in its tallies, which is filled once the calls' evidence is there.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from otel_evidence.contract.tallies import Tally
from otel_evidence.record.core import core
from otel_evidence.record.recorder import BaseRecorder
from otel_evidence.sdk.pipeline import pipeline_of
from otel_evidence.witness.files.witness import FileWitnessCore

# Calls that follow each other within this time share one hole.
_QUIET_SECONDS = 0.25


class Promises:
    def __init__(self, evidence: BaseRecorder, witness: FileWitnessCore | None) -> None:
        self._witness = witness
        self._evidence, self._producer = evidence, core(evidence).producer
        self._withheld: Tally | None = None
        self._in_flight = 0
        self._keeping: asyncio.TimerHandle | None = None

    @contextmanager
    def around_a_call(self) -> Iterator[None]:
        if self._keeping:
            self._keeping.cancel()
        if not self._withheld:
            self._withheld = self._producer.withhold_tally()
            pipeline_of(self._evidence).flush_briefly()
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._keeping = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self.keep)

    def keep(self) -> None:
        """Queues the withheld tally, behind all that the calls and their witness have to say."""
        if self._withheld:
            if self._witness:
                self._witness.report()
            self._producer.send_tally()
            self._producer.emit_tally(self._withheld)
            self._withheld = None
