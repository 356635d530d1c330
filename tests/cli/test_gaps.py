"""Neither a time range nor an earlier acknowledgement hides evidence that is missing."""

import pytest

from otel_evidence.sources.time_range import stamp
from tests.cli.commands import saved
from tests.sources.fake_backends import jaeger_api, serving
from tests.validate.evidence import at, chain, tally, to_spans

ACKS = ("--acks", "acks.toml")
EARLY = [*chain(e={"tally_id": "w:1"}), tally("w:1", "run=1!", tally_since=at(3))]


def counting(number, runs=None):
    """Tally 2 counts from second 200 to second 290, tally 3 from 300 to 390, and so on."""
    return tally(f"w:{number}", runs, tally_since=at(number * 100), time=at(number * 100 + 90))


def between(since, until):
    return "--since", stamp(at(since) * 1000), "--until", stamp(at(until) * 1000)


def gaps(ran):
    return [a["action_id"] for a in ran.json["actions"] if a["rule"] == "evidence_gap"]


@pytest.mark.parametrize("command", ["check", "find"])
@pytest.mark.parametrize(
    ("later", "name"),
    [(counting(2, "gone=4!"), "gone"), (counting(2, "run=4!"), "a"), (counting(3), "w:2")],
    ids=["a whole run", "the later part of a run", "a tally"],
)
def test_a_range_holds_what_is_missing_from_it_and_no_more(cli, command, later, name):
    path = saved(*to_spans([*EARLY, later]))
    assert name in gaps(cli(command, path, *between(210, 220), "--format", "json"))
    assert gaps(cli(command, path, *between(400, 500), "--format", "json")) == []


@pytest.mark.parametrize(("since", "expected"), [(210, ["a"]), (400, [])])
def test_so_does_the_range_of_a_backend(cli, since, expected):
    events = [*EARLY, counting(2, "run=4!")]
    spans = [
        span._replace(start_ns=span.attributes["evidence.time"] * 1000) for span in to_spans(events)
    ]
    with serving(jaeger_api(spans)) as (url, _):
        ran = cli("check", "--jaeger", url, *between(since, since + 10), "--format", "json")
    assert gaps(ran) == expected


@pytest.mark.parametrize(
    ("action", "before", "after", "status"),
    [
        ("a", [counting(2, "run=4!")], [counting(2, "run=4!"), counting(3)], 0),
        ("a", [counting(2, "run=4!")], [counting(2, "run=4!"), counting(3, "run=4!")], 3),
        ("w:3", [counting(2), counting(4)], [counting(2), counting(4), counting(5)], 0),
        ("w:3", [counting(2), counting(4), counting(5)], [counting(2), counting(5)], 3),
    ],
    ids=["the same gap", "a second gap", "the same hole", "a wider hole"],
)
def test_an_acknowledged_gap_fails_again_once_it_grows(cli, action, before, after, status):
    path = saved(*to_spans([*EARLY, *before]))
    assert cli("ack", action, path, *ACKS, "--by", "ann", "--reason", "An outage").status == 0
    assert cli("check", saved(*to_spans([*EARLY, *after])), *ACKS).status == status
