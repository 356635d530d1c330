"""A report says how far its evidence could be trusted."""

import json

import pytest

from otel_evidence.report import html_report, json_report, junit_report, markdown_report, terminal
from otel_evidence.report.history import History
from otel_evidence.report.outcome import Outcome
from otel_evidence.validate import validate
from otel_evidence.validate.extent import Extent
from otel_evidence.validate.results import Period
from tests.validate.evidence import at, chain, policy_of, producers, signed, tally, to_spans

COUNTED = chain(e={"tally_id": "w:1"})


def outcome_of(events, policy="", extent=None):
    return Outcome(validate(to_spans(events), policy_of(policy), extent))


@pytest.mark.parametrize("kind", [terminal, junit_report, markdown_report, html_report])
@pytest.mark.parametrize(
    ("events", "policy", "sentence", "is_warned"),
    [
        (signed(chain()), producers(), "Signatures were verified.", False),
        (signed(chain()), "", "Signatures were not verified.", True),
        (chain(), "", "No signatures were verified", False),
    ],
    ids=["verified", "unverified", "absent"],
)
def test_it_says_whether_signatures_were_verified(kind, events, policy, sentence, is_warned):
    text = "".join(kind.render(outcome_of(events, policy)))
    assert sentence in text
    assert ("lists no producers" in text) == is_warned


def test_it_says_when_nothing_is_missing():
    tallies = [tally("w:1", "run=1!", tally_since=at(3)), tally("w:2", time=at(20))]
    report = json.loads("".join(json_report.render(outcome_of([*COUNTED, *tallies]))))
    assert report["complete"] == [{"component": "witness", "since": at(3), "until": at(20)}]


def test_many_restarts_of_one_producer_hide_no_other():
    days = [Period("agent", at(day * 86400), at(day * 86400 + 3600)) for day in range(30)]
    report = outcome_of(chain()).report._replace(complete=(*days, Period("bank", at(0), at(9))))
    sentence = Outcome(report).scope[2]
    assert "agent (30 periods between" in sentence and "at most 23:00:00 apart" in sentence
    assert "bank (" in sentence


@pytest.mark.parametrize(
    ("component", "since", "until", "complete"),
    [
        ("witness", 5, 10, [(at(3), at(5) - 1), (at(10) + 1, at(20))]),
        ("witness", 1, 10, [(at(10) + 1, at(20))]),
        ("witness", 3, 20, []),
        ("witness", 21, 30, [(at(3), at(20))]),
        ("another", 5, 10, [(at(3), at(20))]),
    ],
)
def test_one_process_does_not_vouch_for_the_gap_of_another(component, since, until, complete):
    whole = tally("w:1", "run=1!", tally_since=at(3), time=at(20))
    broken = tally("v:1", "lost=1!", tally_since=at(since), time=at(until), component=component)
    periods = outcome_of([*COUNTED, whole, broken]).report.complete
    assert periods == tuple(Period("witness", *times) for times in complete)


def test_a_stream_with_a_gap_shows_nothing_to_be_complete():
    assert outcome_of([*COUNTED, tally("w:1", "run=2!")]).report.complete == ()


@pytest.mark.parametrize(
    ("extent", "verdict"),
    [
        (Extent(since=at(-100)), "quarantine"),
        (Extent(since=at(-10)), "pass"),
        (Extent(erased={"old"}), "pass"),
    ],
)
def test_what_lies_outside_the_input_is_no_loss(extent, verdict):
    events = [*COUNTED, tally("w:1", "old=1!,run=1!", tally_since=at(-50))]
    assert outcome_of(events, extent=extent).verdict == verdict


@pytest.mark.parametrize(("runs", "rest"), [([], "or higher."), (["r1"], "1 other run that")])
def test_runs_of_lower_classes_are_counted_only_if_there_are_some(runs, rest):
    [sentence] = History(runs_of_lower_classes=runs, lowest_class="violation").sentences("")
    assert rest in sentence
