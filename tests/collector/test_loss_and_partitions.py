"""What the Collector's engine says when it sees only a part of the evidence."""

from random import Random

import pytest

from tests.collector.scripts import (
    SECOND,
    bit_by_bit,
    checked,
    conformance_cases,
    judged,
    read_spans,
    script,
    step,
)
from tests.validate.evidence import at

pytestmark = pytest.mark.service

# What no key can keep together. The manual lists these limits.
SPLIT = {
    "covered-by-call-id": "only an effect is in the foreign span's trace",
    "edge-across-runs": "one action's events name two runs",
    "no-tool-another-run": "one action's events name two runs",
    "effect-with-only-a-parent": "an event has no run id",
    "required-run": "an event has no run id",
}


def last_verdicts(result):
    return {row[0]: (row[1], row[2]) for rows in result["sent"] for row in rows}


def wrong_after(go_judge, loss, spans, policy):
    """The cuts after which some verdict is neither the true one nor an honest quarantine."""
    true = checked(spans, policy)
    has_rivals = any(f[0] == "conflicting_evidence" for _, found in true.values() for f in found)
    for cut in range(1, min(len(spans), 12)):
        steps = [step(at(400), spans[:cut], loss), step(at(401), spans[cut:], "close")]
        result = go_judge(script(policy, steps, retain=3600 * SECOND))
        for action_id, (verdict, rule) in last_verdicts(result).items():
            is_true = action_id in true and verdict == true[action_id][0][0]
            is_alarm = verdict == "violation" and not has_rivals
            if not is_true and (is_alarm or verdict == "pass" or rule == "missing_decision"):
                yield cut, action_id, verdict, rule


@pytest.mark.parametrize("loss", ["evict", "restart"])
def test_a_loss_at_any_moment_never_gives_a_false_pass_or_conviction(go_judge, loss):
    wrong = {
        name: found
        for name, case in conformance_cases().items()
        if (found := list(wrong_after(go_judge, loss, *case)))
    }
    assert wrong == {}


def verdicts_of(actions):
    return {action_id: verdict for action_id, (verdict, _) in actions.items()}


def partitioned(go_judge, spans, policy, partitions):
    shared = bit_by_bit(spans, policy, Random(partitions), partitions=partitions)
    return verdicts_of(judged(go_judge(shared)))


@pytest.mark.parametrize("partitions", [1, 2, 7])
def test_partitions_give_the_verdicts_of_check(go_judge, partitions):
    for name, (spans, policy) in conformance_cases().items():
        if name.startswith("logged"):
            continue  # Agents' logs need one validator, as docs/proxy.md says.
        found = partitioned(go_judge, spans, policy, partitions)
        expected = verdicts_of(checked(spans, policy))
        if name in SPLIT and found != expected:
            assert {verdict[0] for verdict in found.values()} - {"pass"} == {"quarantine"}, name
        elif name == "tally-later-run-removed":
            # Its tally is within the skew of the first message, so it may count earlier events.
            assert found.items() <= expected.items()
        elif name.startswith("tally-hole"):
            # Only the stream's own validator sees the hole, which then marks just the runs there.
            differing = {found[key] for key in expected if found.get(key) != expected[key]}
            assert differing <= {("pass", None, None)}, name
            assert all(found[key] == expected[key] for key in expected if ":" in key), name
        else:
            assert found == expected, name


def test_partitions_find_each_call_in_a_frameworks_own_trace(go_judge, outside_samples):
    paths = sorted((outside_samples / "captures").glob("*.jsonl"))
    assert paths
    for path in paths:
        spans = read_spans(path)
        assert partitioned(go_judge, spans, "", 7) == verdicts_of(checked(spans, "")), path.name
