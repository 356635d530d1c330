"""What is judged on disk gets the report that it would get in memory."""

import os
from random import Random

import pytest

from otel_evidence import Breach, Policy
from otel_evidence.validate import lineage, validate
from otel_evidence.validate.batches import Batched
from otel_evidence.validate.extent import Extent
from tests.collector.mutations import mutant
from tests.simulation.scenarios import scenario
from tests.spill.forcing import APART, IN_THREES, WITH_WORKERS, assert_same_report
from tests.validate.cases import CASES
from tests.validate.evidence import (
    at,
    decision,
    edit,
    effect,
    foreign,
    policy_of,
    producers,
    prompt,
    sealed,
    signed,
    tally,
    to_spans,
    tool,
)

# Set it to 100 to try a hundred times as many seeds.
SEEDS = int(os.environ.get("SPILL_SEEDS", "1"))


def action(n, run="run", **fields):
    own = {"action_id": f"a{n}", "run_id": run, "trace": n + 1} | fields
    return [
        prompt(f"p{n}", run_id=run),
        decision(f"d{n}", parent_id=f"p{n}", sources=f"p{n}", **own),
        tool(f"t{n}", parent_id=f"d{n}", **own),
        effect(f"e{n}", parent_id=f"t{n}", action_id=f"a{n}", run_id=run),
    ]


def test_every_conformance_case():
    for case in CASES:
        assert_same_report(to_spans(case.events), policy_of(case.policy), APART, note=case.name)


def test_mutants():
    for seed in range(100 * SEEDS):
        spans, policy = mutant(seed)
        Random(seed).shuffle(spans)
        assert_same_report(spans, policy_of(policy), (APART, IN_THREES)[seed % 2], note=seed)


def test_the_simulations_workloads():
    for seed in range(20 * SEEDS):
        played = scenario(seed)
        assert_same_report(played.arrived(), policy_of(played.policy), IN_THREES, note=seed)


def test_cases_whose_ids_collide_with_workers():
    events = [event for case in CASES[::8] if not case.policy for event in case.events]
    report = assert_same_report(to_spans(events), Policy(), WITH_WORKERS)
    assert isinstance(report.actions, Batched)


def _chain_of_memories(depth):
    made = {"source_origin": "agent_generated"}
    events = [prompt("m0", source_origin="tool_output")]
    events += (prompt(f"m{n}", source_derived_from=f"m{n - 1}", **made) for n in range(1, depth))
    for n in range(0, depth, 7):
        rests_on = {"parent_id": f"m{n}", "sources": f"m{n}"}
        events += [decision(f"d{n}", action_id=f"a{n}", **rests_on), *action(n)[2:]]
    return events


def _calls(count, call_id):
    spans = (foreign("transfer", n + 1, call_id(n), trace=n + 1) for n in range(count + 2))
    return [*spans, *(e for n in range(count) for e in action(n, f"r{n}", call_id=call_id(n)))]


SHAPES = {
    "one run": [event for n in range(30) for event in action(n)],
    "no effects": [event for n in range(30) for event in action(n, f"r{n % 7}")[:3]],
    "one action": [*action(0)[:3], *(effect(f"e{n}", parent_id="t0") for n in range(60))],
    "copies": [event for n in range(20) for event in action(n % 10)],
    "a lineage": _chain_of_memories(60),
    "call ids": _calls(12, "call_{}".format),
    "one call id": _calls(12, lambda n: "call_0"),
    "lost runs": [
        *(tally(f"w:{n}", f"r{n}=1,r{n + 1}=1!") for n in range(1, 40) if n % 9),
        *(effect(f"e{n}", run_id=f"r{n}", tally_id=f"w:{n}") for n in range(1, 40, 2)),
        *action(4, "other", action_id="r4"),
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_shapes_in_order_and_shuffled(shape):
    spans = to_spans(SHAPES[shape])
    assert_same_report(spans, Policy(), WITH_WORKERS._replace(cores=1))
    Random(0).shuffle(spans)
    assert_same_report(spans, Policy(), IN_THREES)


@pytest.mark.parametrize("first", ["m0", "m59"], ids=["a chain", "a cycle"])
def test_a_lineage_that_is_walked_in_stretches(monkeypatch, first):
    events = _chain_of_memories(60)
    events[1] = edit(events[1], source_derived_from=f"{first},absent")
    spans = to_spans(events)
    at_once = validate(spans)
    monkeypatch.setattr(lineage, "_STRETCH", 4)
    assert tuple(assert_same_report(spans, Policy(), IN_THREES).actions) == at_once.actions


@pytest.mark.parametrize("seals", [None, "when_seen", "always"])
def test_a_long_sealed_run_that_lacks_some_events_and_seals(seals):
    events = sealed([event for n in range(8) for event in action(n)])
    events = [*events[:5], *events[7:-1], *signed([*action(8), *action(9, "unsealed")])]
    assert_same_report(to_spans(events), policy_of(producers(seals, seals, seals)), IN_THREES)


def test_a_store_of_one_class_and_runs_that_have_expired():
    spans = to_spans(SHAPES["lost runs"])
    assert_same_report(spans, Policy(), IN_THREES, lambda: Extent(lowest_class="privileged"))
    expired = {"routine": at(100), "privileged": at(100)}
    assert_same_report(spans, Policy(), IN_THREES, lambda: Extent(expired_before=expired))


class AfterTheSecond:
    def check(self, actions):
        return [Breach(action, f"one of {len(actions)}") for action in actions[2:]]


def test_users_own_rules_see_whole_runs_in_order():
    spans = to_spans([event for n in range(20) for event in action(n, f"r{n % 3}")])
    report = assert_same_report(spans, Policy(rules={"late": AfterTheSecond()}), WITH_WORKERS)
    assert report.summary["violation"] == 14
