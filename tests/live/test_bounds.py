"""A window's memory and work stay bounded, and what that costs is never a wrong verdict."""

import gc
import random
import tomllib
import tracemalloc
from collections import Counter

import pytest

from otel_evidence.config.policy import load_policy, parse_policy
from otel_evidence.live import Limits, Window
from otel_evidence.sources.files import read_file
from otel_evidence.sources.reading import Reading
from otel_evidence.validate import Policy, validate
from otel_evidence.validate.groups import Group
from tests.live.conversations import POLICIES, arrivals, said_by, wrong_verdicts
from tests.live.test_agreement import FOLDERS, AtMostTwoCalls, action
from tests.live.traffic import run_of
from tests.validate.evidence import (
    at,
    chain,
    decision,
    digests,
    edit,
    effect,
    foreign,
    policy_of,
    producers,
    prompt,
    seal,
    signed,
    to_spans,
    tool,
)

SMALL = Limits(max_bytes=256 << 10)


def feed(window, batches, pause=1):
    verdicts = []
    for second, batch in enumerate(batches):
        verdicts += window.add(batch, at(second * pause)) + window.advance(at(second * pause))
    return verdicts


def tally(verdicts):
    return Counter({v.action.action_id: v.action.rule for v in verdicts}.values())


def test_more_open_actions_than_fit_are_counted_and_never_convicted():
    window = Window(limits=SMALL)
    runs = [run_of(number) for number in range(100)]
    verdicts = feed(window, [run[:2] for run in runs] + [run[2:] for run in runs[::-1]], pause=0)
    assert window.evictions > 0
    rules = tally(verdicts + window.close(at(1)))
    assert rules.keys() <= {None, "state_lost"}
    assert rules.total() == 100


def test_settled_runs_make_room_before_open_ones():
    window = Window(limits=SMALL)
    waiting = run_of(0)
    verdicts = feed(window, [waiting[:2], *map(run_of, range(1, 60)), waiting[2:]], pause=4)
    assert tally(verdicts + window.close(at(999))) == {None: 60}
    assert window.evictions == 0


def test_one_large_run_does_not_push_out_the_others():
    window = Window(limits=SMALL)
    waiting = run_of(0)
    flood = [to_spans([prompt(), *action(n, "p")]) for n in range(200)]
    verdicts = feed(window, [waiting[:2], *flood, waiting[2:]], pause=0) + window.close(at(1))
    assert [v.action.verdict for v in verdicts if v.action.action_id == "a0-0"] == ["pass"]


def test_a_conversation_longer_than_its_limit_keeps_the_prompt_that_it_rests_on():
    window = Window(limits=SMALL)
    turns = [to_spans([prompt()]), *(to_spans(turn_at(31 * n, name=n)) for n in range(1, 201))]
    assert tally(feed(window, turns, pause=31) + window.close(at(9999))) == {None: 200}


def outlasting_tombstones(seconds, *also):
    """Enough other runs to push out all that a small window remembers of what it forgot."""
    return [
        to_spans([prompt(f"other{n}", run_id=f"r{n}", time=at(seconds)), *also]) for n in range(900)
    ]


@pytest.mark.parametrize("clock", [0, 20], ids=["true clock", "ahead within the skew"])
def test_a_denial_that_is_sent_again_does_not_acquit_its_forgotten_call(clock):
    window = Window(limits=SMALL)
    denial = [prompt(time=at(clock)), decision(decision_outcome="deny", time=at(clock))]
    verdicts = window.add(to_spans([*denial, tool(time=at(clock))]), at(1))
    verdicts += window.evict_all(at(1))
    for batch in [*outlasting_tombstones(0), to_spans(denial)]:
        verdicts += window.add(batch, at(2))
    assert tally(verdicts + window.close(at(2))) == {"state_lost": 1}


def test_a_run_stays_in_doubt_of_a_contradicted_prompt_while_it_is_held():
    window = Window(limits=SMALL)
    window.add(to_spans([prompt(source_origin="retrieved")]), at(1))
    window.evict_all(at(1))
    for batch in outlasting_tombstones(1, prompt()):
        window.add(batch, at(2))
    later = [event | {"evidence.time": at(100)} for event in chain()[1:]]
    assert tally(window.add(to_spans(later), at(100)) + window.close(at(100))) == {"state_lost": 1}


def turn_at(seconds, rests_on="p", name="later"):
    decided, *rest = (edit(event, time=at(seconds)) for event in action(name, rests_on))
    return [edit(decided, decision_expires=at(seconds + 300)), *rest]


@pytest.mark.parametrize("crowd", ["clean", "unsigned"])
def test_a_run_with_a_rejected_prompt_stays_in_doubt_after_its_tombstone_is_gone(crowd):
    window = Window(policy_of(producers()), SMALL)
    window.add(to_spans([*signed([prompt()]), prompt("unsigned")]), at(1))
    window.evict_all(at(1))
    others = [prompt(f"other{n}", run_id=f"r{n}", time=at(2)) for n in range(900)]
    for other in signed(others) if crowd == "clean" else others:
        window.add(to_spans([other]), at(2))
    window.evict_all(at(2))
    later = to_spans(signed([prompt(), *turn_at(100)]))
    assert tally(window.add(later, at(100)) + window.close(at(100))) == {"state_lost": 1}


@pytest.mark.parametrize("resent", ["user_input", "system"])
def test_neither_of_two_forgotten_rivals_comes_back_as_the_only_prompt(resent):
    window = Window()
    window.add(to_spans([prompt(), prompt(source_origin="system")]), at(1))
    window.evict_all(at(1))
    later = to_spans([prompt(source_origin=resent), *turn_at(100)])
    assert tally(window.add(later, at(100)) + window.close(at(100))) == {"state_lost": 1}


def test_a_rejected_prompt_takes_a_pass_back_though_its_run_is_evicted_at_once():
    window = Window(policy_of(producers()))
    verdicts = feed(window, [to_spans(signed(chain())), []], pause=40)
    verdicts += window.add(to_spans([prompt("unsigned")]), at(41)) + window.evict_all(at(41))
    assert tally(verdicts) == {"unsigned_evidence": 1}


@pytest.mark.parametrize("is_held", [True, False], ids=["held meanwhile", "back afterwards"])
def test_a_users_rule_gets_no_partial_run_after_its_tombstone_is_gone(is_held):
    window = Window(Policy(rules={"budget": AtMostTwoCalls()}), SMALL)
    window.add(to_spans([prompt(), *action(1, "p"), *action(2, "p")]), at(5))
    window.evict_all(at(5))
    for batch in outlasting_tombstones(5, *[prompt()] * is_held):
        window.add(batch, at(6))
    later = to_spans([prompt(), *turn_at(100)])
    assert tally(window.add(later, at(100)) + window.close(at(100))) == {"state_lost": 1}


def test_an_action_does_not_pass_without_a_forgotten_write_that_named_only_its_tool():
    window = Window()
    window.add(to_spans([effect("stray", action_id=None, run_id=None)]), at(3))
    window.evict_all(at(3))
    assert tally(window.add(to_spans(chain()), at(4)) + window.close(at(4))) == {"state_lost": 1}


@pytest.mark.parametrize("seed", [4, 35, 60])
def test_a_tight_window_says_nothing_that_an_ample_one_does_not(seed):
    dice, kind = random.Random(seed), list(POLICIES)[seed % 3]
    limits = Limits(
        max_bytes=64 << 10 << dice.randrange(6), max_run_bytes=8 << 10 << dice.randrange(4)
    )
    window, arrived = Window(POLICIES[kind], limits), arrivals(seed, kind)
    assert wrong_verdicts(said_by(window, arrived), arrived, POLICIES[kind]) == []
    assert window.size == 0


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_loss_at_any_moment_gives_the_true_verdict_or_state_lost(folder):
    policy = load_policy(path) if (path := folder / "policy.toml").exists() else None
    spans = list(read_file(folder / "evidence.jsonl", Reading()))
    actions = validate(spans, policy).actions
    true = {each.action_id: each.verdict for each in actions}
    has_rival_copies = any(each.rule == "conflicting_evidence" for each in actions)
    for cut in range(min(len(spans), 12)):
        window = Window(policy)
        verdicts = window.add(spans[:cut], at(5)) + window.evict_all(at(5))
        verdicts += window.add(spans[cut:], at(6)) + window.close(at(6))
        for action_id, live in {v.action.action_id: v.action for v in verdicts}.items():
            # A firm finding rests on what is held, and only a rival copy can displace that.
            is_firm = live.rule and not live.findings[0].provisional
            is_lost = any(found.rule == "state_lost" for found in live.findings)
            if live.verdict == "quarantine" and (is_lost or is_firm):
                continue
            if not (is_firm and has_rival_copies):
                assert live.verdict == true.get(action_id), f"after {cut} spans"


@pytest.mark.parametrize(
    "traffic",
    [
        run_of,
        lambda n: run_of(n)[:2],
        lambda n: run_of(n)[3:],
        lambda n: to_spans([foreign("delete", n + 1, f"call-{n}", trace=n + 1, parent_span=7)]),
        lambda n: to_spans([prompt(f"p{n}", run_id=f"r{n}")]),
    ],
    ids=["whole", "unused receipts", "stray writes", "foreign spans", "prompts"],
)
def test_real_memory_stays_near_the_limit(traffic):
    limit, window = SMALL.max_bytes, Window(limits=SMALL)
    batches = [traffic(n) for n in range(400)]
    tracemalloc.start()
    try:
        for second, batch in enumerate(batches):
            window.add(batch, at(second))
            window.advance(at(second))
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        del window
        gc.collect()
        assert held - tracemalloc.get_traced_memory()[0] < 1.1 * limit
    finally:
        tracemalloc.stop()


def conversation(turns):
    yield [prompt("p0")]
    for n in range(1, turns):
        derived = prompt(f"p{n}", source_origin="agent_generated", source_derived_from=f"p{n - 1}")
        yield [derived, *action(n, f"p{n}")]


def sealed_conversation(turns):
    yield signed([prompt(), seal("s0", "host", "p", seal_state="open")])
    for n in range(1, turns):
        sealing = seal(f"s{n}", "host", f"d{n}", seal_state="open", seal_previous=f"s{n - 1}")
        yield signed([*action(n, "p"), sealing])


def bulk_write(turns):
    yield chain(d={"scopes": digests("table")})[:3]
    for n in range(turns):
        yield [effect(f"e{n}", targets=digests(str(n)), scopes=digests("table"))]


def agent_loop(turns):
    yield [prompt()]
    for n in range(turns):
        inside = {"action_id": f"a{n}", "call_id": "call_0", "trace": n + 1}
        yield [
            decision(f"d{n}", parent_span=1, **inside),
            tool(f"t{n}", parent_id=f"d{n}", parent_span=1, **inside),
            foreign("transfer", 2, "call_0", parent_span=1, trace=n + 1),
        ]


@pytest.mark.parametrize("traffic", [conversation, sealed_conversation, bulk_write, agent_loop])
def test_four_times_the_run_takes_far_less_than_sixteen_times_the_work(traffic, monkeypatch):
    judged = Counter()
    policy = parse_policy(tomllib.loads(producers(host="always")))
    for turns in (100, 400):
        with monkeypatch.context() as patch:
            patch.setattr(Group, "take", _counting(Group.take, judged, turns))
            window = Window(policy if traffic is sealed_conversation else None)
            feed(window, map(to_spans, traffic(turns)), pause=0.2 if traffic is bulk_write else 7)
    assert 0 < judged[400] < 6 * judged[100]


def _counting(take, counts, key):
    def counted(validator, item):
        counts[key] += 1
        take(validator, item)

    return counted


def test_a_violation_in_a_large_action_is_not_kept_waiting_by_more_writes():
    batches = list(map(to_spans, bulk_write(1000)))
    batches[960] = to_spans([effect("stray", targets=digests("elsewhere"))])
    assert tally(feed(Window(), batches)) == {"target_mismatch": 1}
