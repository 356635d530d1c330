"""`serve` on actions that are partly in an agent's session, and partly in a proxy's run."""

import contextlib
import random

import pytest

from otel_evidence.contract.agent_logs import action_id_of
from otel_evidence.live import Limits
from otel_evidence.serve.engine import Engine
from otel_evidence.serve.expiry import Retention
from otel_evidence.serve.store import Store
from otel_evidence.validate import Policy, validate
from tests.validate.cases.logged import said
from tests.validate.evidence import at, decision, edit, effect, prompt, tally, to_spans, tool

POLICY = Policy(unbound_agents=["claude-code"])


def requests_of_call(number, seconds, kind, tally_id):
    """What the agent sends, and what the proxy sends."""
    call = {"action_id": action_id_of("claude-code", "", str(number)), "time": at(seconds)}
    logged = edit(said("deny" if kind == "refused" else "allow"), event_id=f"l{number}", **call)
    if kind == "own":
        return [[logged]]
    recorded = [
        decision(f"d{number}", decision_expires=at(seconds + 60), call_id="c", **call),
        tool(f"t{number}", parent_id=f"d{number}", call_id="c", **call),
        effect(f"e{number}", parent_id=f"t{number}", tally_id=tally_id, **call),
        tally(tally_id, "run=1!", time=at(seconds)),
    ]
    if kind == "astray":
        recorded[1] = edit(recorded[1], principal="bob")
    return [[logged], recorded]


@pytest.mark.parametrize("seed", range(20))
def test_no_rest_and_no_restart_changes_a_verdict(tmp_path, seed):
    dice, seconds, sent = random.Random(seed), 0, to_spans([prompt()])
    with contextlib.closing(Store(tmp_path / "evidence.db", POLICY)) as store:
        engine = Engine(store, POLICY, Limits(), Retention(), at(0))
        engine.take(sent, at(0))
        kinds = ["honest", *dice.choices(["own", "own", "honest", "astray", "refused"], k=7)]
        for number, kind in enumerate(kinds, 1):
            tally_id = f"w:{number - kinds[:number].count('own')}"
            requests = requests_of_call(number, seconds, kind, tally_id)
            for spans in map(to_spans, dice.sample(requests, len(requests))):
                engine.take(spans, at(seconds))
                sent += spans
            engine.tick(at(seconds + 100))
            engine.tick(at(seconds := seconds + dice.choice((200, 2000, 5000))))
            if dice.random() < 0.3:
                engine = Engine(store, POLICY, Limits(), Retention(), at(seconds))
        engine.tick(at(seconds + 10_000))
        verdicts = [(v.action_id, v.rule) for _, v in store.verdicts_after(0, 1000)]
    assert sorted(verdicts) == sorted(
        (a.action_id, a.rule or "") for a in validate(sent, POLICY).actions
    )
