"""Once a window has closed over the evidence, its last verdicts are those of `check`."""

import random

import pytest

from otel_evidence.config.policy import load_policy
from otel_evidence.contract.names import ACTION_ID, EVENT_ID, RUN_ID, STAGE
from otel_evidence.live import Limits, Window
from otel_evidence.sources.files import read_file
from otel_evidence.sources.reading import Reading
from otel_evidence.validate import Breach, Policy, validate
from tests.collector.mutations import mutant
from tests.collector.scripts import policy_of
from tests.validate.cases.files import FOLDER
from tests.validate.cases.logged import said
from tests.validate.evidence import (
    at,
    carried,
    chain,
    decision,
    effect,
    foreign,
    producers,
    prompt,
    signed,
    tally,
    to_spans,
    tool,
)

FOLDERS = sorted(path.parent for path in FOLDER.glob("*/expected.json"))
PASS = "pass", None, None


def outcome(action):
    return action.verdict, action.rule, action.stage


def assert_agrees(spans, policy, pause, closes):
    window, verdicts = Window(policy, Limits(retain=100_000)), []
    for position, span in enumerate(spans):
        verdicts += window.add([span], at(position * pause)) + window.advance(at(position * pause))
    verdicts += window.close(at(len(spans) * pause)) if closes else window.advance(at(10**6))
    live = {verdict.action.action_id: outcome(verdict.action) for verdict in verdicts}
    expected = {action.action_id: outcome(action) for action in validate(spans, policy).actions}
    taken_back = dict.fromkeys(live.keys() - expected, ("pass", None, None))
    assert live == expected | taken_back
    assert window.size == 0


def assert_agrees_in_any_order(spans, policy=None):
    shuffler = random.Random(len(spans))
    assert_agrees(spans, policy, pause=0, closes=True)
    assert_agrees(spans[::-1], policy, pause=40, closes=False)
    for pause in (1, 20, 400):
        mixed = shuffler.sample(spans * 2, len(spans) * 2)
        assert_agrees(mixed, policy, pause, closes=pause == 20)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_on_a_conformance_case(folder):
    policy = load_policy(path) if (path := folder / "policy.toml").exists() else None
    assert_agrees_in_any_order(list(read_file(folder / "evidence.jsonl", Reading())), policy)


def test_on_a_call_id_that_only_a_carried_receipt_has():
    events = [prompt(), tool(receipt=carried(decision(call_id="c1"))), effect()]
    assert_agrees_in_any_order(to_spans([*events, foreign("transfer", 1, "c1")]))


def test_on_what_other_code_wrote(outside_samples):
    paths = [*outside_samples.glob("cases/*.jsonl"), *outside_samples.glob("captures/*.jsonl")]
    assert paths
    for path in paths:
        spans = list(read_file(path, Reading()))
        assert_agrees(spans, None, pause=0, closes=True)
        assert_agrees(spans[::-1], None, pause=1, closes=False)


def action(name, rests_on):
    return [
        decision(f"d{name}", action_id=f"a{name}", parent_id=rests_on, sources=rests_on),
        tool(f"t{name}", action_id=f"a{name}", parent_id=f"d{name}"),
        effect(f"e{name}", action_id=f"a{name}", parent_id=f"t{name}"),
    ]


@pytest.mark.parametrize("seed", range(25))
def test_on_a_long_and_tangled_lineage(seed):
    dice = random.Random(seed)
    events = [prompt("p0")]
    for n in range(1, 120):
        parents = {n - 1, dice.randrange(n), *([n + 1] if dice.random() < 0.003 else [])}
        fields = {
            "source_origin": "retrieved" if dice.random() < 0.01 else "agent_generated",
            "memory_owner": dice.choice(["ann", "ann", "bob"]) if dice.random() < 0.02 else None,
            "source_derived_from": ",".join(f"p{parent}" for parent in parents),
        }
        events += [prompt(f"p{n}", **fields)] * (dice.random() > 0.005)
        events += action(n, f"p{n}") * (n % 5 == 0)
    spans = to_spans(events)
    late = spans.pop(dice.randrange(len(spans) // 2))
    assert_agrees([*spans, late], None, pause=5, closes=False)


class AtMostTwoCalls:
    def check(self, actions):
        return [Breach(each, "The run made too many calls.") for each in actions[2:]]


def test_on_a_users_rule_that_weighs_the_whole_run():
    events = [prompt(), *(event for n in range(4) for event in action(n, "p"))]
    assert_agrees_in_any_order(to_spans(events), Policy(rules={"budget": AtMostTwoCalls()}))


def is_tangled(spans):
    """Whether one id serves in two runs, or names both a run and an action."""
    fields = [span.attributes for span in spans]
    pairs = {(str(each.get(EVENT_ID)), str(each.get(RUN_ID))) for each in fields if STAGE in each}
    runs, actions = (
        {str(each[name]) for each in fields if name in each} for name in (RUN_ID, ACTION_ID)
    )
    return len(pairs) > len(dict(pairs)) or not runs.isdisjoint(actions)


def mutant_faults(seed):
    (spans, text), dice = mutant(seed), random.Random(seed)
    policy, left = policy_of(text), dice.sample(spans, len(spans))
    window, verdicts, seconds = Window(policy, Limits(retain=10**6)), [], 0
    while left:
        count = dice.randint(1, len(left))
        verdicts += window.add(left[:count], at(seconds)) + window.advance(at(seconds))
        left, seconds = left[count:], seconds + dice.choice((0, 1, 31, 600))
        verdicts += window.advance(at(seconds)) if dice.random() < 0.5 else []
    live = {v.action.action_id: outcome(v.action) for v in verdicts + window.close(at(seconds))}
    checked = {each.action_id: outcome(each) for each in validate(spans, policy).actions}
    checked = dict.fromkeys(live, PASS) | checked
    # A window does not count redeliveries, and may find fault with a copy that `check` displaces.
    if "duplicate_delivery" in text:
        return []
    if is_tangled(spans):
        return [(seed, name) for name in checked if live.get(name, PASS) == PASS != checked[name]]
    return [(seed, name) for name in checked if live.get(name) != checked[name]]


def test_on_a_run_whose_only_event_is_displaced():
    events = [*chain(), tool(run_id="second"), tally("w:1", "second=1!")]
    assert_agrees_in_any_order(to_spans(events))


def test_on_a_carried_receipt_that_names_another_tally_than_its_decision():
    receipt = carried(decision(tally_id="h:1"))
    events = [*chain(t={"receipt": receipt}), tally("h:1", "run=1!", component="host")]
    assert_agrees_in_any_order(to_spans(events))


def test_on_an_action_that_an_agent_logged_under_another_run():
    other = decision("d-b", action_id="b", operation="bulk_transfer", decision_outcome="deny")
    inside = foreign("bulk_transfer", 1) | {ACTION_ID: "a"}
    assert_agrees_in_any_order(to_spans([other, inside, *chain(), said("allow", 0)]))


def test_on_mutants_in_any_order_of_arrival():
    assert [fault for seed in range(3000) for fault in mutant_faults(seed)] == []


def test_a_pass_does_not_overrule_the_verdict_on_a_run_of_the_same_id():
    window = Window(policy_of(producers()), Limits())
    verdicts = window.add(to_spans([prompt("unsigned", run_id="a")]), at(0))
    verdicts += window.advance(at(40)) + window.add(to_spans(signed(chain())), at(41))
    verdicts += window.advance(at(80))
    assert {verdict.action.rule for verdict in verdicts} == {"unsigned_evidence"}
