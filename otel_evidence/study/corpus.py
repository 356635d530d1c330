"""Plays the templates through the real recorder, in one process, with seeded ids and times.

Each producer sends a tally after each family. No event names its template: the nearest thing to a
case id is the contract's random `run.id`, which P0 to P2 lack.
"""

import asyncio
import contextvars
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple, TypeVar
from unittest import mock

from opentelemetry.sdk.resources import SERVICE_NAME, Resource

from otel_evidence.contract import ids, names, seals, tallies
from otel_evidence.contract.digests import KeyRing
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.contract.signatures import SigningKey
from otel_evidence.contract.span import Span
from otel_evidence.contract.tallies import TallyBook
from otel_evidence.demo.bank import Bank, Payment
from otel_evidence.record.bindings import Binder
from otel_evidence.record.context import current_token
from otel_evidence.record.producer import Place, Producer
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.recorder import BaseRecorder
from otel_evidence.record.run import Outcome, Run
from otel_evidence.record.tools import Arguments
from otel_evidence.record.values import Attributes
from otel_evidence.sdk.event_spans import event_span
from otel_evidence.study import bank
from otel_evidence.study.chains import Cause, Chain
from otel_evidence.study.ledger import Entry
from otel_evidence.study.scene import Scene
from otel_evidence.study.signing import secret
from otel_evidence.study.templates import TEMPLATES, Template

REPETITIONS = 3
_START = 1_767_225_600_000_000  # 2026-01-01, in microseconds
_BETWEEN_FAMILIES = 3_600_000_000
_START_JITTER = 10_000
_STEP = (1_000, 5_000)

Value = TypeVar("Value")


class Corpus(NamedTuple):
    spans: list[Span]
    ledger: list[Entry]


def record_corpus(signed: bool = False, templates: Sequence[Template] = TEMPLATES) -> Corpus:
    # In a context of its own, so that no span or run of the caller's is current.
    return contextvars.Context().run(asyncio.run, _record(signed, templates))


async def _record(signed: bool, templates: Sequence[Template]) -> Corpus:
    families = [list(family) for _, family in groupby(templates, lambda each: each.family)]
    corpus, chance = Corpus([], []), _Chance()
    with chance.in_charge():
        # Each producer is one process for the whole corpus, and sends a tally after each family.
        streams = {
            name: TallyBook(name, f"{secret(name).hex()[:12]}.0") for name in bank.COMPONENTS
        }
        for slot, family in enumerate(families * REPETITIONS):
            start, repetition = _START + slot * _BETWEEN_FAMILIES, slot // len(families)
            for template in family:
                chance.start_at(start, f"{repetition} {template.name}")
                scene = _SyntheticScene(Entry(template), signed, chance.tick, streams)
                await template.script(scene)
                scene.finish()
                corpus.spans.extend(scene.spans)
                corpus.ledger.append(scene.entry)
            chance.start_at(start + _BETWEEN_FAMILIES // 2, f"tallies {slot}")
            corpus.spans.extend(scene.send_tallies())
    # By time, so that the order of the spans does not tell the workflows apart.
    corpus.spans.sort(key=lambda span: (span.end_ns, span.span_id))
    return corpus


class _Chance:
    """Stands in for the recorder's clock and its source of ids, on this thread alone.

    Only the scene moves the clock, so no figure depends on how often the recorder reads it.
    """

    def __init__(self) -> None:
        self._ids, self._delays = random.Random(), random.Random()
        self._time = _START

    def start_at(self, time: int, seed: str) -> None:
        self._ids.seed(f"ids {seed}")
        self._delays.seed(f"delays {seed}")
        self._time = time + self._below(_START_JITTER)

    def tick(self) -> None:
        self._time += _STEP[0] + self._below(_STEP[1] - _STEP[0])

    @contextmanager
    def in_charge(self) -> Iterator[None]:
        thread = threading.get_ident()

        def here(ours: Callable[[], Value], real: Callable[[], Value]) -> Callable[[], Value]:
            return lambda: ours() if threading.get_ident() == thread else real()

        new_id, real_dated_id = here(self._new_id, ids.new_id), ids.dated_id

        def dated_id(time: int) -> str:
            return f"8{new_id()[:15]}{real_dated_id(time)[16:]}"

        with (
            mock.patch.multiple(
                ids, new_id=new_id, dated_id=dated_id, now=here(self._now, ids.now)
            ),
            mock.patch.multiple(seals, new_id=new_id),
        ):
            yield

    def _new_id(self) -> str:
        return f"{self._ids.getrandbits(128):032x}"

    def _now(self) -> int:
        return self._time

    def _below(self, limit: int) -> int:
        return int(self._delays.random() * limit)  # `randrange` may change between Pythons


class _SyntheticScene(Scene):
    """It writes the ledger from what it did itself, and never from an event's references."""

    def __init__(
        self, entry: Entry, signed: bool, tick: Callable[[], None], streams: dict[str, TallyBook]
    ) -> None:
        self._streams = streams
        self.entry = entry
        self._tick = tick
        self.spans: list[Span] = []
        self._signed = signed
        self._producers: list[Producer] = []
        self._server, self._database = self._recorder(bank.SERVER), self._recorder(bank.DATABASE)
        self._bank = Bank(self._commit)
        self._decided: dict[Receipt, tuple[str, str]] = {}
        self._effects: list[str] = []
        super().__init__(self._recorder(bank.AGENT))

    def put(self, event: Attributes, place: Place, end_time: int) -> None:
        resource = Resource({SERVICE_NAME: event[names.COMPONENT]})
        self.spans.append(from_sdk_span(event_span(resource, event, place, end_time)))
        self._tick()

    def decide(
        self, run: Run, tool: str, arguments: Arguments, outcome: Outcome = "allow", **options: Any
    ) -> Receipt:
        receipt = super().decide(run, tool, arguments, outcome, **options)
        prompt, decision = self._decided[receipt] = self.requests[run.id], self._just_emitted()
        self._link(receipt, decision, prompt)
        return receipt

    async def call(self, receipt: Receipt, tool: str, arguments: Arguments) -> bool:
        succeeded = True
        self._effects.clear()
        try:
            with self._server.call(bank.SERVED_TOOLS[tool], arguments, receipt=receipt):
                await getattr(self._bank, tool)(**arguments)
        except TimeoutError:
            succeeded = False
        prompt, decision = self._decided[receipt]
        call = self._just_emitted()
        self._link(receipt, call, decision)
        for effect in self._effects:
            self._link(receipt, effect, call).causes[effect] = Cause(prompt, decision, call)
        return succeeded

    def finish(self) -> None:
        for producer in self._producers if self._signed else ():
            with producer.sealing() as book:
                book.close_all(ids.now())
        self.entry.ids.update(self.requests, self.entry.chains)
        for span in self.spans:
            self.entry.ids.update((span.span_id, span.attributes[names.EVENT_ID]))

    def send_tallies(self) -> list[Span]:
        """They count the events of all scenes since the last ones."""
        self.spans = []
        with mock.patch.multiple(tallies, new_id=ids.new_id):
            for producer in self._producers:
                producer.send_tally()
        return self.spans

    def _commit(self, payment: Payment) -> None:
        self._tick()
        self._database.effect(
            current_token(),
            f"account:{payment.account}",
            change={"cents": payment.cents},
            idempotency_key=payment.invoice,
        )
        self._effects.append(self._just_emitted())

    def _just_emitted(self) -> str:
        return str(self.spans[-1].attributes[names.EVENT_ID])

    def _link(self, receipt: Receipt, child: str, parent: str) -> Chain:
        chain = self.entry.chains.setdefault(receipt.action_id, Chain())
        chain.events |= {child, parent}
        chain.edges = {*(chain.edges or ()), (child, parent)}
        return chain

    def _recorder(self, component: str) -> BaseRecorder:
        binder = Binder(bank.ALIASES, label_targets=False, pseudonymize=False)
        signing_key = SigningKey(secret(component)) if self._signed else None
        producer = Producer(component, KeyRing([secret("digests")]), binder, self, signing_key)
        producer.tallies = self._streams[component]
        self._producers.append(producer)
        return BaseRecorder(producer, bank.APPROVED_TOOLS)
