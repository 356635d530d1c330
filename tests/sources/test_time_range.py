import time

import pytest

from otel_evidence.contract.durations import SECOND
from otel_evidence.contract.errors import ConfigError
from otel_evidence.sources.time_range import parse_range, stamp
from tests.sources.checking import check
from tests.sources.fake_backends import jaeger_api, serving
from tests.sources.samples import START_NS, make_span
from tests.validate import evidence

NOW = 1_800_000_000 * SECOND
CLEAN = evidence.chain()
WRONG_TARGET = evidence.chain(e={"targets": evidence.digests("other")})


@pytest.mark.parametrize(
    ("text", "seconds_ago"),
    [
        ("90s", 90),
        ("1h30m", 5400),
        ("now-1.5d", 129_600),
        ("2027-01-15T07:00:00Z", 3600),
        ("2027-01-15 09:00+02:00", 3600),
    ],
)
def test_a_time_is_how_long_ago_or_iso_8601(text, seconds_ago):
    parsed = parse_range(text, "1s", "2m", NOW)
    assert (parsed.since_ns, parsed.until_ns) == (NOW - seconds_ago * SECOND, NOW - SECOND)
    assert parsed.search_start_ns == parsed.since_ns - 120 * SECOND


@pytest.mark.parametrize(
    ("since", "until", "margin", "cause"),
    [
        ("15", "now", "0", "--since: '15' is neither"),
        ("1h", "01/02/2026", "0", "--until: '01/02/2026' is neither"),
        ("1h", "9999-01-01", "0", "too far in the future"),
        ("1h", "2h", "0", "is not before --until"),
        ("1h", "now", "", "--margin"),
    ],
)
def test_a_bad_range_names_its_flag(since, until, margin, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_range(since, until, margin, NOW)


def judged(capsys, events, seconds, *options, start_ns=START_NS):
    """Each event is in a trace of its own, so many seconds after the start of a range of 100.

    Gives the exit status, and each action's rule with whether it is set apart.
    """
    spans = [
        make_span(number, start_ns=start_ns + second * SECOND)._replace(attributes=span.attributes)
        for number, (span, second) in enumerate(
            zip(evidence.to_spans(events), seconds, strict=True), 1
        )
    ]
    options = options or ("--since", stamp(START_NS), "--until", stamp(START_NS + 100 * SECOND))
    with serving(jaeger_api(spans)) as (url, _):
        status, report = check(capsys, "--jaeger", url, *options)
    return status, [(action["rule"], action["at_edge"]) for action in report["actions"]]


@pytest.mark.parametrize("seconds", [(-9, -5, 1, 2), (98, 99, 101, 300), (-500, 1, 2, 3)])
def test_the_margin_makes_an_action_across_the_edge_whole(seconds, capsys):
    assert judged(capsys, CLEAN, seconds) == (0, [(None, False)])


@pytest.mark.parametrize("seconds", [(-9, -8, -7, 0), (99, 100, 101, 102)])
def test_a_violation_across_the_edge_stands(seconds, capsys):
    assert judged(capsys, WRONG_TARGET, seconds) == (1, [("target_mismatch", False)])


def test_an_effect_that_names_no_action_still_brings_its_action_into_the_range(capsys):
    events = evidence.chain(
        e={"targets": evidence.digests("other"), "action_id": None, "run_id": None}
    )
    assert judged(capsys, events, (-9, -8, -7, 1)) == (1, [("target_mismatch", False)])


def test_an_action_that_the_margin_cuts_is_set_apart_and_is_no_pass(capsys):
    assert judged(capsys, CLEAN, (98, 99, 101, 9000)) == (3, [("missing_effect", True)])


def test_an_incomplete_action_in_the_middle_is_not_set_apart(capsys):
    assert judged(capsys, CLEAN[:3], (10, 11, 12)) == (3, [("missing_effect", False)])


def test_what_lies_only_in_the_margin_is_left_out(capsys):
    earlier = [evidence.tool("t0", action_id="b", run_id="other"), evidence.foreign("send", 9)]
    assert judged(capsys, earlier + CLEAN, (-9, -9, 1, 2, 3, 4)) == (0, [(None, False)])


def test_an_action_that_may_still_be_under_way_is_set_apart(capsys):
    events = evidence.chain(d={"time": START_NS // 1000})[:2]
    options = (
        "--since",
        stamp(START_NS - 9 * SECOND),
        "--until",
        stamp(START_NS + SECOND),
        "--margin",
        "0",
    )
    found = judged(capsys, events, (-1, 0), *options)
    assert found == (3, [("missing_tool", True)])


def test_a_seal_in_the_range_shows_a_loss_though_the_rest_of_its_run_is_outside(capsys, tmp_path):
    (policy := tmp_path / "policy.toml").write_text(evidence.producers(host="always"))
    events = evidence.signed([*CLEAN, evidence.seal("s", "host", "d,lost,p")])
    options = ("--policy", policy, "--since", stamp(START_NS), "--until", stamp(START_NS + SECOND))
    assert judged(capsys, events, (-9, -8, -7, -6, 0), *options) == (3, [("evidence_gap", True)])


def test_a_range_that_ends_now_takes_in_a_clock_that_runs_ahead(capsys):
    found = judged(
        capsys, WRONG_TARGET, (200, 201, 202, 203), "--since", "1h", start_ns=time.time_ns()
    )
    assert found == (1, [("target_mismatch", False)])
