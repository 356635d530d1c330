"""What is read through the store's index gets the verdicts that a full `check` gives it."""

import pytest

from otel_evidence.audit.query import Query, runs_of
from otel_evidence.cli.inputs import Inputs
from otel_evidence.cli.judging import judge
from otel_evidence.config.policy import load_policy
from otel_evidence.serve import layout
from otel_evidence.serve.store import Store
from otel_evidence.sources.files import read_file
from otel_evidence.sources.reading import Reading, Wanted
from otel_evidence.validate import Policy
from tests.serve.days import SIGNING, counted, rules_of
from tests.serve.test_store import SOME_CASES
from tests.validate.cases import CASES
from tests.validate.evidence import tally, to_spans


def stored(path, spans, policy):
    runs = {}
    for span in filter(None, map(layout.without_content, spans)):
        runs.setdefault(layout.run_name(span), []).append(span)
    store = Store(path, policy)
    store.add(runs, 1)
    store.close()
    return Inputs(files=[path])


def questions(action):
    """Ways to ask for it, each with a test of whether an action is an answer."""
    yield Wanted(id_prefix=action.action_id), lambda each: each.action_id == action.action_id
    for run_id in runs_of(action):
        yield Wanted(runs={run_id}), Query(runs={run_id}).matches
    for event in action.events:
        people = {"principals": event.principal, "approvers": event.decision_approver}
        for member, value in (*people.items(), *(("targets", t) for t in event.targets or ())):
            if value:
                yield Wanted(**{member: {value}}), Query(**{member: {value}}).matches


def assert_same_answers(inputs, policy, note=""):
    whole, asked = judge(inputs, policy).report.actions, []
    for wanted, matches in (pair for action in whole for pair in questions(action)):
        if wanted not in asked:
            asked.append(wanted)
            some = judge(inputs, policy, wanted=wanted).report.actions
            assert list(filter(matches, some)) == list(filter(matches, whole)), (note, wanted)


def test_an_empty_batch_is_judged_with_the_watch_that_it_needs(tmp_path):
    (case,) = (case for case in CASES if case.name == "empty-batch")
    inputs = stored(tmp_path / "batch.db", to_spans(case.events), Policy())
    assert rules_of(judge(inputs, Policy(), wanted=Wanted(runs={"run"}))) == {"a": None}


def test_the_conformance_cases_get_the_same_answers(tmp_path):
    for folder in SOME_CASES:
        policy = load_policy(path) if (path := folder / "policy.toml").exists() else Policy()
        spans = read_file(folder / "evidence.jsonl", Reading())
        assert_same_answers(stored(tmp_path / "case.db", spans, policy), policy, folder.name)
        (tmp_path / "case.db").unlink()


@pytest.fixture
def day(tmp_path):
    """Run 4 is absent, and so is tally 9, whose place a forged one has taken."""
    runs = {number: counted(number, "privileged") for number in range(1, 16)}
    del runs[4][:4]
    runs[9][4:] = to_spans([tally("w:9", "r9=1!")])
    return stored(tmp_path / "day.db", (span for run in runs.values() for span in run), SIGNING)


def test_gaps_and_holes_are_the_same(day):
    rules = rules_of(judge(day, SIGNING))
    assert rules["r4"] == rules["a8-0"] == rules["a10-0"] == "evidence_gap"
    assert_same_answers(day, SIGNING)


@pytest.mark.parametrize("wanted", [Wanted(principals={"user13"}), Wanted(id_prefix="a13")])
def test_it_reads_one_run_with_three_tallies(day, wanted):
    outcome = judge(day, SIGNING, wanted=wanted)
    assert (rules_of(outcome), outcome.summary["spans"]) == ({"a13-0": None}, 7)
    assert outcome.report.complete == ()
