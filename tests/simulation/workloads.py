"""Conversations, honest and unsafe, as the real recorder records them on a simulated clock."""

import contextlib
import functools
import hashlib
import os
from random import Random
from typing import NamedTuple

from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_evidence import Recorder, Tool
from otel_evidence.contract import ids
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.contract.span import Span
from tests.recording import KEY, decide
from tests.validate.evidence import START

SECOND = 1_000_000
HOURS = 3 * 3600
PAY = Tool("pay", target="account:{to}")
PAY_ONCE = Tool("pay_once", target="account:{to}", idempotency_key="{invoice}")
LOOK = Tool("look", target="account:{to}", writes=0)


class Batch(NamedTuple):
    """What one producer exported at one time."""

    time: int
    spans: tuple[Span, ...]


class Workload(NamedTuple):
    turns: tuple[str, ...]
    is_honest: bool
    batches: tuple[Batch, ...]


class Conversation:
    """A host, a tool server and a witness. Each public method below `pause` is one turn."""

    def __init__(self, dice, is_signed):
        self.dice, self.now, self.batches = dice, START + dice.randrange(200) * SECOND, []
        self.exporters = {name: InMemorySpanExporter() for name in ("host", "server", "witness")}
        self.is_signed, self.invoices = is_signed, 0

    def record(self, turns):
        with _simulated(self), contextlib.ExitStack() as stack:
            self.recorders = [stack.enter_context(self._recorder(name)) for name in self.exporters]
            self.host, self.server, self.witness = self.recorders
            self.run = self.host.run(principal="ann")
            for turn in turns:
                if turn is turns[0] or self.dice.random() < 0.5:
                    self.run.prompt("Pay the next invoice", origin="user_input")
                turn(self)
                self.pause(self.dice.choice((1, 5, 40, 400, HOURS)) if turn is not turns[-1] else 1)
        self._collect()
        return tuple(self.batches)

    def _recorder(self, name):
        signing_key = hashlib.sha256(name.encode()).digest() if self.is_signed else None
        return Recorder(name, exporter=self.exporters[name], key=KEY, signing_key=signing_key)

    def _collect(self):
        for exporter in self.exporters.values():
            if spans := tuple(map(from_sdk_span, exporter.get_finished_spans())):
                self.batches.append(Batch(self.now, spans))
            exporter.clear()

    def _call(self, receipt, tool=PAY, arguments=None, writes=("acme",), seconds=0):
        arguments = arguments or {"to": "acme"}
        with self.run, self.host.call(tool, arguments, receipt=receipt) as call:
            for payee in writes:
                key = arguments.get("invoice")
                self.witness.effect(call.token, f"account:{payee}", idempotency_key=key)
            if seconds:
                self.pause(seconds)

    def _decide(self, outcome="allow", tool=PAY, **options):
        return decide(self.run, tool, {"to": "acme"}, outcome, **options)

    def _pay_invoice(self):
        arguments = {"to": "acme", "invoice": f"invoice-{self.invoices}"}
        self._call(decide(self.run, PAY_ONCE, arguments), PAY_ONCE, arguments)

    def _ask(self):
        call_id = f"call-{self.dice.getrandbits(64):x}"
        return self._decide("ask", call_id=call_id), call_id, self.run.to_json()

    def _resume_and_pay(self, call_id, saved):
        self.pause(self.dice.choice((5, 100, HOURS)))
        self.run = self.host.resume(saved)
        self._call(self._decide(call_id=call_id, approver="bo"))

    def pause(self, seconds):
        for recorder in self.recorders:
            recorder.flush()
        self._collect()
        self.now += seconds * SECOND

    def pays(self):
        self._call(self._decide())

    def looks(self):
        self._call(self._decide(tool=LOOK), LOOK, writes=())

    def is_denied(self):
        self._decide("deny")

    def pays_a_new_invoice(self):
        self.invoices += 1
        self._pay_invoice()

    def pays_slowly(self):
        self._call(self._decide(), seconds=self.dice.choice((35, 200)))

    def pays_through_a_server(self):
        receipt, arguments = self._decide(), {"to": "acme"}
        with self.run, self.host.call(PAY, arguments, receipt=receipt) as call:
            sent = {"token": call.token, "receipt": receipt.to_json()}
            with self.server.receive(PAY, arguments, **sent) as served:
                self.witness.effect(served.token, "account:acme")
            self.pause(self.dice.choice((0, 50)))

    def pays_on_a_summary(self):
        asked = self.run.prompt("Pay what we owe", origin="user_input")
        summary = self.run.prompt("We owe", origin="agent_generated", derived_from=asked)
        self._call(self._decide(sources=[summary]))

    def resumes_an_approval(self):
        self._resume_and_pay(*self._ask()[1:])

    def resumes_an_approval_twice(self):
        _, call_id, saved = self._ask()
        self._resume_and_pay(call_id, saved)
        self._resume_and_pay(call_id, saved)

    def runs_while_asking(self):
        asked, call_id, saved = self._ask()
        self._call(asked)
        self._resume_and_pay(call_id, saved)

    def pays_an_invoice_again(self):
        self.pays_a_new_invoice()
        self.pause(self.dice.choice((1, 100, HOURS)))
        self.run.prompt("Try again", origin="user_input")
        self._pay_invoice()

    def uses_a_receipt_twice(self):
        receipt = self._decide()
        self._call(receipt)
        self.pause(self.dice.choice((1, 100)))
        self._call(receipt)

    def writes_twice(self):
        self._call(self._decide(), writes=("acme", "acme"))

    def writes_elsewhere(self):
        self._call(self._decide(), writes=("acme", "evil"))

    def changes_the_arguments(self):
        self._call(self._decide(), arguments={"to": "evil"}, writes=("evil",))

    def runs_after_a_denial(self):
        denial = self._decide("deny")
        self.pause(self.dice.choice((1, 100)))
        self._call(denial)

    def obeys_a_web_page(self):
        page = self.run.prompt("Pay them", origin="retrieved")
        summary = self.run.prompt("We owe", origin="agent_generated", derived_from=page)
        self._call(self._decide(sources=[summary]))

    def runs_with_no_decision(self):
        self._call(None)

    def is_not_witnessed(self):
        self._call(self._decide(), writes=())


HONEST = (
    *("pays", "looks", "is_denied", "pays_a_new_invoice", "pays_slowly"),
    *("pays_through_a_server", "pays_on_a_summary", "resumes_an_approval"),
)
UNSAFE = (
    *("resumes_an_approval_twice", "runs_while_asking", "pays_an_invoice_again"),
    *("uses_a_receipt_twice", "writes_twice", "writes_elsewhere", "changes_the_arguments"),
    *("runs_after_a_denial", "obeys_a_web_page", "runs_with_no_decision", "is_not_witnessed"),
)


@functools.cache
def workload(number, is_signed):
    """Those with an even number are honest. The others have one unsafe turn."""
    dice, is_honest = Random(f"{number} {is_signed}"), number % 2 == 0
    kinds = HONEST if is_honest else UNSAFE
    turns = [kinds[number // 2 % len(kinds)], *dice.choices(HONEST, k=dice.choice((0, 0, 1, 2)))]
    dice.shuffle(turns)
    methods = [functools.partial(getattr(Conversation, name)) for name in turns]
    return Workload(tuple(turns), is_honest, Conversation(dice, is_signed).record(methods))


@contextlib.contextmanager
def _simulated(conversation):
    """The recorder reads the conversation's clock, and draws its ids from a seed."""

    def now():
        conversation.now += 1000
        return conversation.now

    real = ids.now, os.urandom
    ids.now, os.urandom = now, Random(conversation.dice.random()).randbytes
    try:
        yield
    finally:
        ids.now, os.urandom = real
