"""Makes the evidence show that its proxy was killed with calls unrecorded.

Evidence is written in batches, and the end of a stream can be cut off without a trace. So before a
call leaves, the tallies get a hole, which is filled once the calls' evidence has gone out.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from otel_evidence.contract.tallies import Tally
from otel_evidence.record.core import core
from otel_evidence.record.recorder import BaseRecorder
from otel_evidence.sdk.pipeline import BRIEF_FLUSH_SECONDS, pipeline_of
from otel_evidence.witness.files.witness import FileWitnessCore

# Calls that follow each other within this time share one hole.
_QUIET_SECONDS = 0.25
# A live validator takes a hole that outlasts its wait for a loss, so long work gets a new one.
_RENEW_SECONDS = 5.0
# A call waits no longer than this for an endpoint to take its hole.
_ENDPOINT_SECONDS = 1.0


class Promises:
    def __init__(
        self, evidence: BaseRecorder, witness: FileWitnessCore | None, is_local: bool
    ) -> None:
        self._patience = BRIEF_FLUSH_SECONDS if is_local else _ENDPOINT_SECONDS
        self._witness = witness
        self._evidence, self._producer = evidence, core(evidence).producer
        self._withheld: Tally | None = None
        self._in_flight = 0
        self._keeping: asyncio.TimerHandle | None = None
        self._renewing: asyncio.TimerHandle | None = None

    @contextmanager
    def around_a_call(self) -> Iterator[None]:
        if self._keeping:
            self._keeping.cancel()
        if not self._withheld:
            self._renew()
            pipeline_of(self._evidence).flush_briefly(self._patience)
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._keeping = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self.keep)

    def keep(self) -> None:
        """Queues the withheld tally, behind all that the calls and their witness have to say."""
        if self._renewing:
            self._renewing.cancel()
        if self._withheld:
            if self._witness:
                self._witness.report()
            self._producer.send_tally()
            self._producer.emit_tally(self._withheld)
            self._withheld = None

    def _renew(self) -> None:
        """Opens a hole, and only then fills the one before it."""
        earlier, self._withheld = self._withheld, self._producer.withhold_tally()
        if earlier:
            self._producer.emit_tally(earlier)
        self._renewing = asyncio.get_running_loop().call_later(_RENEW_SECONDS, self._renew)
