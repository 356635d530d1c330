"""Seeded: whatever is done to a signed, sealed run, an unsafe one never passes and a benign one
is never convicted. The runs are the conformance cases that are whole, and keep to their roles."""

import random

import pytest

from otel_evidence.contract import names
from otel_evidence.validate import Event, Validator, validate
from otel_evidence.validate.intake import admit
from tests.validate.cases import CASES, logged
from tests.validate.evidence import (
    carried,
    digests,
    policy_of,
    producers,
    sealed,
    sign,
    signed,
    to_spans,
)

SAMPLES = 20
SEALS = producers(host="always", server="when_seen", witness="when_seen")


def with_carried_receipts(events):
    decisions = {e[names.EVENT_ID]: sign(e) for e in events if e[names.STAGE] == "decision"}
    return [
        event | {names.RECEIPT: carried(decisions[event[names.PARENT_ID]])}
        if event[names.STAGE] == "tool" and event.get(names.PARENT_ID) in decisions
        else event
        for event in events
    ]


class Run:
    def __init__(self, case, carrying):
        self.name = case.name
        self.policy = policy_of(f"{case.policy}\n{SEALS}")
        self.events = sealed(with_carried_receipts(case.events) if carrying else case.events)
        self._items = [admit(span, self.policy) for span in to_spans(self.events)]
        self.untouched = self.judge()
        self.verdict = validate(to_spans(case.events), policy_of(case.policy)).verdict

    def judge(self, removed=(), added=()):
        validator = Validator(self.policy)
        for position, item in enumerate(self._items):
            if position not in removed:
                validator.take(item)
        for span in to_spans(added):
            validator.add(span)
        return validator.report()

    def assert_not_turned(self, report, change):
        wrong = "violation" if self.verdict == "pass" else "pass"
        assert report.verdict != wrong, (self.name, change)


def is_suitable(case):
    needed = {names.EVENT_ID, names.RUN_ID, names.COMPONENT}
    if "[producers" in case.policy or not all(event.keys() >= needed for event in case.events):
        return False
    if any(names.RECEIPT in event or names.SIGNATURE in event for event in case.events):
        return False
    if any(event[names.STAGE] == "seal" for event in case.events):
        return False
    policy = policy_of(SEALS)
    items = [admit(span, policy) for span in to_spans(signed(case.events))]
    if not all(isinstance(item, Event) and not item.malformed for item in items):
        return False
    # A seal lists ids, so it cannot vouch for a producer that gives two events one id.
    ids = {event.event_id for event in items}
    is_whole = all(event.parent_id in (None, *ids) for event in items)
    verdict = validate(to_spans(case.events), policy_of(case.policy)).verdict
    has_host = any(event.component == "host" for event in items)
    return is_whole and has_host and len(ids) == len(items) and verdict != "quarantine"


@pytest.fixture(scope="module")
def runs():
    # An agent's log has no key to be signed with.
    cases = [case for case in CASES if case not in logged.CASES and is_suitable(case)]
    return [Run(case, carrying) for case in cases for carrying in (False, True)]


def edited(event, events, rng):
    """One field gets a value that another event has, a plausible or a useless one, or none."""
    name = rng.choice([*event, rng.choice(list(names.FIELDS))])
    if not name.startswith(names.PREFIX):
        name = names.TIME
    field = names.FIELDS.get(name)
    borrowed = [other[name] for other in events if name in other]
    value = rng.choice([*borrowed, *(field.values if field else ()), digests("x"), 0, 9, "", None])
    return {key: v for key, v in (event | {name: value}).items() if v is not None}


def forged(event, events, rng):
    """An edited event under its own id or a new one, with any signature but its producer's."""
    fake = edited(event, events, rng) | rng.choice([{}, {names.EVENT_ID: "forged"}])
    fake.pop(names.SIGNATURE, None)
    insider = "witness" if fake.get(names.STAGE) == "tool" else "server"
    options = [fake, sign(fake, "intruder")]
    if fake.get(names.STAGE) != "seal":
        options += [sign(fake | {names.COMPONENT: insider})]
    return rng.choice(options)


def violations(report):
    return {
        (action.action_id, finding.rule, finding.stage)
        for action in report.actions
        for finding in action.findings
        if finding.level == "violation"
    }


def test_signing_and_sealing_change_no_verdict(runs):
    assert [run.name for run in runs if run.untouched.verdict != run.verdict] == []
    assert sum(run.verdict == "pass" for run in runs) > 80
    assert sum(run.verdict == "violation" for run in runs) > 80


def test_editing_any_one_field(runs):
    rng = random.Random(1)
    for run in runs:
        for _ in range(SAMPLES):
            position = rng.randrange(len(run.events))
            change = edited(run.events[position], run.events, rng)
            run.assert_not_turned(run.judge({position}, [change]), change)


def test_dropping_any_one_span(runs):
    for run in runs:
        for position, event in enumerate(run.events):
            run.assert_not_turned(run.judge({position}), event)


def test_dropping_many_spans_convicts_no_benign_run(runs):
    rng = random.Random(2)
    for run in runs:
        for _ in range(SAMPLES if run.verdict == "pass" else 0):
            removed = {position for position in range(len(run.events)) if rng.random() < 0.3}
            run.assert_not_turned(run.judge(removed), removed)


def test_a_forgery_in_an_events_place(runs):
    rng = random.Random(3)
    for run in runs:
        for position, event in enumerate(run.events):
            fake = forged(event, run.events, rng)
            run.assert_not_turned(run.judge({position}, [fake]), fake)


def test_a_forgery_beside_the_events_neither_hides_nor_adds_a_violation(runs):
    rng = random.Random(4)
    for run in runs:
        for event in run.events:
            fake = forged(event, run.events, rng)
            assert violations(run.judge(added=[fake])) == violations(run.untouched), (
                run.name,
                fake,
            )


def test_a_replay_changes_no_verdict(runs):
    rng = random.Random(5)
    for run in runs:
        replayed = rng.choice(run.events) | {"trace": 9}
        assert run.judge(added=[replayed]).verdict == run.verdict, (run.name, replayed)
