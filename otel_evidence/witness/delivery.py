"""Exports a witness's effects, and returns only once the exporter has taken them.

Seals are saved before they are exported, and sent again after a restart. So a witness that is
killed leaves neither a seal open that no successor names, nor a name for a seal that never left.
"""

import json
import time
from collections.abc import Callable
from typing import cast

from otel_evidence.contract import ids, names
from otel_evidence.contract.errors import EvidenceError, InputError
from otel_evidence.contract.token import Token
from otel_evidence.record.call import join_token, place_of
from otel_evidence.record.core import core
from otel_evidence.record.producer import Place, Producer, own_trace
from otel_evidence.record.recorder import BaseRecorder
from otel_evidence.record.values import Attributes, logger
from otel_evidence.sdk.pipeline import pipeline_of
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.witness.effects import Effect, Kind, derived_id
from otel_evidence.witness.source import Batch, Source

_FLUSH_SECONDS = 1.0
_RETRY_SECONDS = 0.2
_COMPLAIN_AFTER_SECONDS = 10.0

GiveUp = Callable[[], bool]


class UndeliveredError(EvidenceError):
    """The exporter did not take the effects. They stay where they were."""


def _record(recorder: BaseRecorder, effect: Effect) -> None:
    if effect.digest:
        _record_digest(core(recorder).producer, effect, effect.digest)
        return
    if effect.content:
        token = Token.parse(effect.token)
        key = core(recorder).producer.keys.get(token.key_id if token else None)
        content = key.digest("content", effect.content)
        effect = effect._replace(event_id=derived_id(effect.event_id, content))
    recorder.effect(
        effect.token,
        effect.target or (),
        kind=effect.kind or cast(Kind, "unknown"),  # which no validator takes for a kind
        scope=effect.scopes,
        change=effect.change or (),
        principal=effect.principal,
        idempotency_key=effect.idempotency_key,
        ref=effect.ref,
        event_id=effect.event_id,
        time=effect.time,
    )


def _record_digest(producer: Producer, effect: Effect, digest: str) -> None:
    if token := Token.parse(effect.token):
        event = producer.new_event("effect")
        join_token(event, token)
        event[names.EVENT_ID] = effect.event_id
        event[names.TIME] = round(effect.time.timestamp() * 1e6)
        event[names.EFFECT_KIND] = "none"
        event[names.TARGETS] = event[names.SCOPES] = digest
        producer.emit(event, place_of(token))


class Delivery:
    def __init__(self, recorder: Recorder, source: Source) -> None:
        self._pipeline = pipeline_of(recorder)
        self._source = source
        self._unsent: list[tuple[Attributes, Place]] = []
        given = core(recorder).producer
        self._producer = Producer(
            given.component,
            given.keys,
            given.binder,
            self,
            given._signing_key,  # noqa: SLF001
        )
        self._recorder = BaseRecorder(self._producer)
        if self._producer.seals_events and (saved := source.load_state()):
            self._restore(saved)

    def put(self, event: Attributes, place: Place, end_time: int) -> None:
        self._unsent.append((event, place))

    def send(self, batch: Batch, give_up: GiveUp, *, closing: bool = False) -> None:
        for effect in batch:
            if isinstance(effect, Effect):
                _record(self._recorder, effect)
        with self._producer.sealing() as book:
            (book.close_all if closing else book.close_idle)(ids.now())
            book.seal_pending(ids.now())
        if self._unsent:
            self._save_seals()
            self._export(give_up)
            self._unsent = []
            self._save_seals()

    def _export(self, give_up: GiveUp) -> None:
        dropped, complain_at = None, time.monotonic() + _COMPLAIN_AFTER_SECONDS
        while True:
            if dropped != self._pipeline.dropped:  # the queue retries, but not for ever
                dropped = self._pipeline.dropped
                for event, place in self._unsent:
                    self._pipeline.put(event, place, 0)
            if self._pipeline.flush(_FLUSH_SECONDS) and dropped == self._pipeline.dropped:
                return
            message = f"{self._source.name}: the exporter has not taken the effects, which are kept"
            if give_up():
                self._unsent = [item for item in self._unsent if item[0][names.STAGE] == "seal"]
                raise UndeliveredError(f"{message}; check OTEL_EXPORTER_OTLP_ENDPOINT")
            if time.monotonic() > complain_at:
                complain_at = float("inf")
                logger.warning("%s; still trying", message)
            time.sleep(_RETRY_SECONDS)

    def _save_seals(self) -> None:
        if self._producer.seals_events:
            with self._producer.sealing() as book:
                heads = book.open_heads()
            unsent = [event for event, _ in self._unsent if event[names.STAGE] == "seal"]
            self._source.save_state(json.dumps({"open": heads, "unsent": unsent}))

    def _restore(self, saved: str) -> None:
        try:
            state = json.loads(saved)
            self._unsent = [(seal, own_trace(seal[names.RUN_ID])) for seal in state["unsent"]]
            with self._producer.sealing() as book:
                for run_id, seal_id in state["open"].items():
                    book.adopt(run_id, seal_id, ids.now())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(f"{self._source.name}: the saved seals are damaged") from None
