"""collector-config/kafka/, on a real broker with two validators."""

import time

import pytest

from otel_evidence.config.policy import load_policy
from otel_evidence.contract import names
from otel_evidence.contract.span import SpanEvent
from tests.pipeline.fleet import Fleet, in_turns
from tests.pipeline.shipped import Backend, last_verdicts, verdicts_in
from tests.pipeline.traffic import (
    CONTENT,
    checked,
    ordinary_spans,
    real_actions,
    signed_actions,
    tallied_actions,
)
from tests.services.tools import wait_for

pytestmark = pytest.mark.service

PASS = ("pass", None)
NEVER = "30m"
# Only a validator that will leave for good has this. The others keep the shipped minute.
SOON_MISSED = {"KAFKA_SESSION_TIMEOUT": "8s"}
# Twice as long as the Kafka receiver takes, by default, to commit what it has read.
USUAL_COMMIT_SECONDS = 2


@pytest.fixture
def fleet(shipped, kafka, backend):
    return Fleet(shipped, kafka, backend.http_url)


def cut_before_effects(spans):
    def is_effect(span):
        return span.attributes.get(names.STAGE) == "effect"

    return [s for s in spans if not is_effect(s)], [s for s in spans if is_effect(s)]


def wait_for_verdicts(backend, expected):
    try:
        wait_for(lambda: last_verdicts(backend.spans) == expected, "the verdicts of check")
    finally:
        assert last_verdicts(backend.spans) == expected


def passing_so_far(*sendings):
    """The actions that `check` passes after some turn, as a denial does until its tool is seen."""
    sent, passing = [], set()
    for turn in (turn for spans in sendings for turn in in_turns(spans)):
        sent += turn
        passing |= {action_id for action_id, verdict in checked(sent).items() if verdict == PASS}
    return passing


def assert_never_wrong(spans, expected, *sendings):
    """No verdict at any time convicts a benign action, or passes one that is seen to be unsafe."""
    verdicts, passing = verdicts_in(spans), passing_so_far(*sendings)
    assert verdicts.keys() == expected.keys()
    for action_id, verdict in expected.items():
        results = [result for result, _ in verdicts[action_id]]
        assert verdict != PASS or "violation" not in results, action_id
        assert action_id in passing or "pass" not in results, action_id


def test_two_validators_give_the_verdicts_of_check(fleet, backend):
    validators = fleet.add_validator("a"), fleet.add_validator("b")
    spans = real_actions() + ordinary_spans(50)

    fleet.send(spans)

    wait_for_verdicts(backend, checked(spans))
    assert all(validator.own_total("otelcol_evidence_verdicts") for validator in validators)
    stored = [span for span in backend.spans if names.VERDICT_RESULT not in span.attributes]
    assert sorted(span[:2] for span in stored) == sorted(span[:2] for span in spans)
    assert {span[:2] for span in spans} >= {
        (span.trace_id, span.parent_span_id) for span in backend.spans if span.parent_span_id
    }


def test_signatures_and_seals_hold_across_the_tiers(fleet, backend, tmp_path):
    spans, policy_text = signed_actions()
    policy = tmp_path / "policy.toml"
    policy.write_text(policy_text)
    for name in "ab":
        fleet.add_validator(name, EVIDENCE_POLICY=str(policy))

    fleet.send(spans)

    expected = checked(spans, load_policy(policy))
    assert {result for result, _ in expected.values()} == {"pass", "quarantine", "violation"}
    wait_for_verdicts(backend, expected)


def test_a_lost_write_shows_and_a_watch_reaches_every_validator(fleet, backend):
    fleet.add_validator("a"), fleet.add_validator("b")
    spans = tallied_actions()

    fleet.send(spans)

    expected = checked(spans)
    assert set(expected.values()) == {PASS, ("quarantine", "evidence_gap")}
    wait_for_verdicts(backend, expected)


def test_no_content_goes_to_kafka(fleet, kafka, new_collector):
    with Backend() as topic:
        receiver = {
            "brokers": [kafka],
            "traces": {"topics": [fleet.topic]},
            "initial_offset": "earliest",
        }
        pipeline = {"receivers": ["kafka"], "exporters": ["otlp_http"]}
        new_collector(
            {
                "receivers": {"kafka": receiver},
                "exporters": {"otlp_http": {"endpoint": topic.http_url}},
                "service": {"pipelines": {"traces": pipeline}},
            }
        ).start()
        span = next(span for span in real_actions() if CONTENT in span.attributes)
        logged = SpanEvent("log", {"content": "a secret"})

        fleet.send([span._replace(events=(logged,)), *ordinary_spans(5)])

        (copy,) = wait_for(lambda: topic.spans, "the copy")
    assert "a secret" not in repr(copy)
    assert copy.attributes.keys() >= span.attributes.keys() - {CONTENT}


@pytest.mark.parametrize("comes_back", [False, True], ids=["for good", "and comes back"])
def test_the_verdicts_are_those_of_check_when_a_validator_is_killed(fleet, backend, comes_back):
    survivor = fleet.add_validator("a")
    victim = fleet.add_validator("b", wait=NEVER, **{} if comes_back else SOON_MISSED)
    unjudged, halved = real_actions(), real_actions()
    first_half, second_half = cut_before_effects(halved)
    fleet.send(unjudged + first_half)
    fleet.wait_until_read()
    wait_for(lambda: victim.own_total("otelcol_evidence_state_size"), "the victim's state")
    time.sleep(USUAL_COMMIT_SECONDS)

    victim.kill()
    later = real_actions()
    fleet.send(second_half + later)
    if comes_back:
        given_up = survivor.own_total("otelcol_kafka_receiver_partition_close")
        fleet.add_validator("b")
        assert survivor.own_total("otelcol_kafka_receiver_partition_close") == given_up

    expected = checked(unjudged + halved + later)
    wait_for_verdicts(backend, expected)
    assert_never_wrong(backend.spans, expected, unjudged + first_half, second_half + later)


@pytest.mark.parametrize("change", ["joins", "stops", "dies"])
def test_the_next_owner_judges_the_actions_that_a_rebalance_cuts(fleet, backend, change):
    leaves = SOON_MISSED if change == "joins" else {}
    first = fleet.add_validator("a", wait="2s" if change == "stops" else NEVER, **leaves)
    second = None if change == "joins" else fleet.add_validator("b", wait=NEVER, **SOON_MISSED)
    halved, later = real_actions(), real_actions()
    first_half, second_half = cut_before_effects(halved)
    fleet.send(first_half)
    fleet.wait_until_read()

    if change == "joins":
        fleet.add_validator("b")
        first.stop()
    elif change == "stops":
        second.stop()
    else:
        # The first gives up no partition, and the receiver commits its offsets all the same.
        fleet.kill_validator("b")
        fleet.wait_until_shared_out()
        first.kill()
        fleet.add_validator("a")
    fleet.send(second_half + later)

    expected = checked(halved + later)
    wait_for_verdicts(backend, expected)
    assert_never_wrong(backend.spans, expected, first_half, second_half + later)
