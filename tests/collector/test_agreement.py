"""The Collector's engine and the Python validator judge alike."""

import json
import multiprocessing
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from random import Random

import pytest

from otel_evidence.contract import names
from otel_evidence.contract.span import Span
from tests.collector.mutations import mutant
from tests.collector.scripts import (
    SECOND,
    all_at_once,
    bit_by_bit,
    checked,
    conformance_cases,
    judged,
    read_spans,
    script,
    step,
)
from tests.live.timelines import FOLDER as TIMELINES
from tests.services.collector import running_judge
from tests.validate.cases.logged import said
from tests.validate.evidence import at, decision, foreign, producers, prompt, sealed, to_spans

pytestmark = pytest.mark.service

MUTANTS = 100_000


def test_every_conformance_case_gets_the_same_findings(go_judge):
    assert len(conformance_cases()) > 200
    for name, (spans, policy) in conformance_cases().items():
        assert judged(go_judge(all_at_once(spans, policy))) == checked(spans, policy), name


@pytest.mark.parametrize("folder", ["cases", "captures"])
def test_samples_from_other_code_get_the_same_findings(go_judge, outside_samples, folder):
    paths = sorted((outside_samples / folder).glob("*.jsonl"))
    assert paths
    for path in paths:
        spans = read_spans(path)
        assert judged(go_judge(all_at_once(spans, ""))) == checked(spans, ""), path.name


def test_a_logged_decision_covers_no_span_by_its_action_id(go_judge):
    spans = to_spans(
        [said("deny", operation="put"), foreign("put", 1, "c2") | {names.ACTION_ID: "a"}]
    )
    assert len(checked(spans, "")) == 2
    assert judged(go_judge(all_at_once(spans, ""))) == checked(spans, "")


def disagreements(binary, seeds):
    """The seeds on which the two differ, and how often each rule fired or an action passed."""
    differing, seen = [], Counter()
    with running_judge(binary) as judge:
        for seed in seeds:
            spans, policy = mutant(seed)
            # One in four is also stored, and resumed from its store between requests.
            live = judge(bit_by_bit(spans, policy, Random(seed), stored=seed % 4 == 0))
            expected = checked(spans, policy)
            for verdict, findings in expected.values():
                seen.update([verdict[0], *(found[0] for found in findings)])
            if judged(live) != expected:
                differing.append(seed)
    return differing, seen


def test_random_mutations_get_the_same_findings_in_any_order_of_arrival(judge_binary):
    workers = min(os.cpu_count() or 1, 8)
    shares = [range(first, MUTANTS, workers) for first in range(workers)]
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        results = list(pool.map(disagreements, [judge_binary] * workers, shares))

    assert sorted(seed for differing, _ in results for seed in differing) == []
    seen = sum((counts for _, counts in results), Counter())
    assert set(names.RULE_LEVELS) - set(seen) == {"state_lost"}
    assert seen["pass"] > MUTANTS // 20


@pytest.mark.parametrize("path", sorted(TIMELINES.glob("*.json")), ids=lambda path: path.stem)
def test_each_verdict_goes_out_at_its_time(go_judge, path):
    timeline = json.loads(path.read_text())
    settings, start = timeline["settings"], timeline["start"]
    steps = [
        step(start + each["at"] * SECOND, [Span(**s) for s in each["spans"]], each.get("do", ""))
        for each in timeline["steps"]
    ]
    result = go_judge(
        script(
            timeline.get("policy", ""),
            steps,
            wait=settings["wait"] * SECOND,
            retain=settings["retain"] * SECOND,
            horizon=start if settings["started_without_state"] else 0,
        )
    )

    for each, sent in zip(timeline["steps"], result["sent"], strict=True):
        keys = ("action_id", "result", "rule", "revision")
        verdicts = [dict(zip(keys, (*row[:3], row[4]), strict=True)) for row in sent]
        in_order = sorted(verdicts, key=lambda verdict: verdict["action_id"])
        assert in_order == each["expect"], f"at {each['at']} seconds"


def test_a_finding_on_a_run_is_taken_back_after_a_resume(go_judge):
    gap = sealed([prompt(), decision()])
    late = gap.pop(1)
    steps = [
        step(at(0), to_spans(gap)),
        step(at(31), do="resume"),
        step(at(32), to_spans([late])),
        step(at(63)),
    ]
    sent = go_judge(script(producers(host="always"), steps, stored=True))["sent"]
    assert [row[:3] for rows in sent for row in rows] == [
        ["run", "quarantine", "evidence_gap"],
        ["run", "pass", None],
    ]


def test_a_call_id_stays_reused_when_a_copy_displaces_one_of_its_decisions(go_judge):
    denied = {"call_id": "c1", "decision_outcome": "deny"}
    spans = to_spans(
        [
            prompt(),
            decision(**denied),
            decision("d-b", action_id="b", **denied),
            foreign("transfer", 1, "c1", trace=2),
            foreign("transfer", 1, "c1", trace=3),
            decision(**denied | {"call_id": "c0"}),
        ]
    )
    steps = [step(at(n), part) for n, part in enumerate((spans[:3], spans[3:5], spans[5:]))]
    expected = checked(spans, "")
    assert len(expected) == 4
    assert judged(go_judge(script("", [*steps, step(at(3), do="close")]))) == expected
