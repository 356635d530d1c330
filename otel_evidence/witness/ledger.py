"""Turns a witness's effects into events, and keeps its tallies and seals across `kill -9`.

All is saved before it is exported. A successor sends the same seals and tallies again, and gives
each effect that it reads again the tally id that it had. So no count is short, and none is doubled.
"""

import json
from collections import defaultdict
from collections.abc import Iterable

from otel_evidence.contract import ids, names
from otel_evidence.contract.errors import InputError
from otel_evidence.contract.tallies import TallyBook, Watch
from otel_evidence.contract.token import Token
from otel_evidence.record.call import join_token, place_of
from otel_evidence.record.producer import Place, Producer, own_trace
from otel_evidence.record.recorder import BaseRecorder
from otel_evidence.record.values import Attributes
from otel_evidence.sdk.sending import Item
from otel_evidence.witness.effects import Effect, derived_id
from otel_evidence.witness.source import Batch, Loss, Source


class _Tallies(TallyBook):
    def __init__(self, component: str, stream: str | None = None, number: int = 1) -> None:
        super().__init__(component, stream, number)
        # The tally id of each effect that has been counted, and that the source still holds.
        self.counted: dict[str, str] = {}

    def count(self, run_id: str, event_id: str, time: int, is_privileged: bool) -> str:
        if event_id not in self.counted:
            self.counted[event_id] = super().count(run_id, event_id, time, is_privileged)
        return self.counted[event_id]


class Ledger:
    def __init__(self, given: Producer, source: Source) -> None:
        self.unsent: list[Item] = []
        # What the backend rejected. It is saved whole, so that the source can move on.
        self.set_aside: list[Item] = []
        self._source = source
        self._producer = given.with_sink(self)
        self._recorder = BaseRecorder(self._producer)
        self._tallies = _Tallies(given.component)
        if saved := source.load_state():
            self._restore(saved)
        self._producer.tallies = self._tallies

    def put(self, event: Attributes, place: Place, end_time: int) -> None:
        self.unsent.append((event, place, end_time))

    def enter(self, batch: Batch, watch: Watch | None = None, *, closing: bool = False) -> set[str]:
        """Adds a batch to `unsent`, with its seals and its tally. Returns its effects' ids."""
        # The source gives an effect again until it has been delivered.
        self.unsent = [item for item in self.unsent if not _is_effect(item)]
        for entry in batch:
            if isinstance(entry, Loss):
                token = Token.parse(entry.token)
                self._producer.report_loss(entry.cause, token.run_id if token else None)
            else:
                self._record(entry)
        with self._producer.sealing() as book:
            (book.close_all if closing else book.close_idle)(ids.now())
            book.seal_pending(ids.now())
        self._producer.send_tally(watch)
        return {str(item[0][names.EVENT_ID]) for item in self.unsent if _is_effect(item)}

    def forget(self, event_ids: Iterable[str] | None = None) -> None:
        """These effects, or all, have left the source, and will not be read again."""
        for event_id in list(self._tallies.counted) if event_ids is None else event_ids:
            self._tallies.counted.pop(event_id, None)

    def save(self) -> None:
        with self._producer.sealing() as book:
            heads = book.open_heads()
        counted = defaultdict(list)
        for event_id, tally_id in self._tallies.counted.items():
            counted[tally_id].append(event_id)
        state = {
            "open": heads,
            "unsent": [item[0] for item in self.unsent if not _is_effect(item)],
            "set_aside": [(event, place) for event, place, _ in self.set_aside],
            "stream": self._tallies.stream,
            "number": self._tallies.number,
            "counted": counted,
        }
        self._source.save_state(json.dumps(state))

    def _restore(self, saved: str) -> None:
        try:
            state = json.loads(saved)
            self.unsent = [
                (event, own_trace(event.get(names.RUN_ID, event[names.EVENT_ID])), 0)
                for event in state["unsent"]
            ]
            self.set_aside = [(event, Place(*at), 0) for event, at in state.get("set_aside", ())]
            stream, number = state.get("stream"), int(state.get("number", 1))
            self._tallies = _Tallies(self._producer.component, stream, number)
            for tally_id, event_ids in state.get("counted", {}).items():
                self._tallies.counted |= dict.fromkeys(event_ids, tally_id)
            with self._producer.sealing() as book:
                for run_id, seal_id in state["open"].items():
                    book.adopt(run_id, seal_id, ids.now())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(f"{self._source.name}: the witness's saved state is damaged") from None

    def _record(self, effect: Effect) -> None:
        if effect.digest:
            self._record_digest(effect, effect.digest)
            return
        if effect.content:
            token = Token.parse(effect.token)
            key = self._producer.keys.get(token.key_id if token else None)
            content = key.digest("content", effect.content)
            effect = effect._replace(event_id=derived_id(effect.event_id, content))
        self._recorder.effect(
            effect.token,
            effect.target or (),
            kind=effect.kind or "unknown",
            scope=effect.scopes,
            change=() if effect.change is None else effect.change,
            batch=effect.batch,
            principal=effect.principal,
            idempotency_key=effect.idempotency_key,
            ref=effect.ref,
            event_id=effect.event_id,
            time=effect.time,
            has_kind=effect.has_kind,
        )

    def _record_digest(self, effect: Effect, digest: str) -> None:
        if token := Token.parse(effect.token):
            producer = self._producer
            event = producer.new_event("effect")
            join_token(event, token)
            event[names.EVENT_ID] = effect.event_id
            event[names.TIME] = round(effect.time.timestamp() * 1e6)
            event[names.EFFECT_KIND] = "none"
            event[names.TARGETS] = event[names.SCOPES] = digest
            if effect.change is not None:
                producer.binder.bind_changes(
                    event, producer.keys.get(token.key_id), [effect.change]
                )
            producer.emit(event, place_of(token))


def _is_effect(item: Item) -> bool:
    return item[0][names.STAGE] == "effect"
