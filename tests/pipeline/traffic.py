"""Evidence to send: the probe's workflows as real actions, and what `check` makes of them."""

import contextlib
import secrets
import time

from otel_evidence import Tool
from otel_evidence.contract import names
from otel_evidence.contract.events import STAGES
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.contract.signatures import SigningKey
from otel_evidence.contract.span import Span
from otel_evidence.contract.tallies import Watch
from otel_evidence.probe.canaries import Flock
from otel_evidence.probe.draft import HOST, SERVER, WITNESS
from otel_evidence.record.core import core
from otel_evidence.validate import Policy, validate
from otel_evidence.validate.policy import Producer
from tests.recording import Evidence, decide

CONTENT = "gen_ai.tool.call.arguments"


def real_actions():
    """Most producers have a trace of their own. The frameworks' spans hold content."""
    spans = []
    for canary in Flock(Policy()).canaries:
        for span in map(from_sdk_span, canary.spans):
            attributes = {k: v for k, v in span.attributes.items() if k != names.CANARY}
            if attributes.get(names.STAGE) == "tool" and canary.rule != "arguments_mismatch":
                span = span._replace(trace_id=secrets.token_hex(16))
            if names.STAGE not in attributes:
                attributes[CONTENT] = "a secret"
            service = attributes.get(names.COMPONENT, "framework")
            spans.append(span._replace(attributes=attributes, service=service))
    return spans


def signed_actions():
    """With seals, and the text of a policy that lists their producers."""
    flock = Flock(Policy(producers={"any": Producer([SigningKey(bytes(32)).public_key], STAGES)}))
    # The mark is signed. With another span id, it means nothing.
    spans = [from_sdk_span(span)._replace(span_id=secrets.token_hex(8)) for span in flock.spans]
    settings = f'keys = ["{flock._key.public_key}"]\nstages = {list(STAGES)}\nseals = "when_seen"\n'
    return spans, "".join(f'[producers."{name}"]\n{settings}' for name in (HOST, SERVER, WITNESS))


def tallied_actions():
    """Twenty calls that fail while a witness watches, and two payments that each lose a write."""
    evidence, pay = Evidence(), Tool("pay", target="account:{to}")
    agent, bank, began = evidence.recorder(), evidence.recorder("bank"), time.time_ns() // 1000
    for number in range(22):
        with agent.run(principal="u") as run, contextlib.suppress(TimeoutError):
            run.prompt("Pay acme", origin="user_input")
            with decide(run, pay, {"to": "acme"}), agent.call(pay, {"to": "acme"}) as call:
                if number < 20:
                    raise TimeoutError
                bank.effect(call.token, "account:acme")
                bank.effect(call.token, "account:acme", ref="lost")
    hour = 3600 * 1_000_000
    core(bank).producer.send_tally(Watch(("account",), began - hour, began + hour))
    spans = [from_sdk_span(span) for span in evidence.spans()]
    evidence.close()
    return [span for span in spans if names.EFFECT_REF not in span.attributes]


def ordinary_spans(count):
    now = time.time_ns()
    return [
        Span(secrets.token_hex(16), secrets.token_hex(8), "", "GET /", {}, "shop", now, now)
        for _ in range(count)
    ]


def checked(spans, policy=None):
    return {
        action.action_id: (action.verdict, action.rule)
        for action in validate(spans, policy).actions
    }
