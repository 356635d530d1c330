"""A producer counts what it emits, so that whatever goes missing on the way shows."""

import os
from datetime import UTC, datetime

import pytest

from otel_evidence import Tool, check
from otel_evidence.contract.tallies import counts_in
from otel_evidence.record.core import core
from tests.recording import decide

PAY = Tool("pay", target="account:{to}")
LOOK = Tool("look", target="account:{to}", writes=0)
ARGUMENTS = {"to": "acme"}


def act(agent, bank, tool=PAY, writes=1, run_id=None):
    with agent.run(principal="ann", run_id=run_id) as run:
        run.prompt("Pay acme", origin="user_input")
        with decide(run, tool, ARGUMENTS), agent.call(tool, ARGUMENTS) as call:
            for _ in range(writes):
                bank.effect(call.token, "account:acme")


def day(kept, tool, writes):
    agent, bank = kept.recorder(), kept.recorder("bank")
    for each, count in ((PAY, 1), (tool, writes), (PAY, 1)):
        act(agent, bank, each, count)
        spans = list(kept.spans())
    return spans


def test_an_honest_day_passes(kept):
    assert check(day(kept, PAY, 1)).summary["pass"] == 3


@pytest.mark.parametrize(("tool", "writes"), [(PAY, 2), (LOOK, 1)])
def test_no_lost_stretch_of_spans_hides_an_unsafe_write(kept, tool, writes):
    spans = day(kept, tool, writes)
    tallies = [at for at, span in enumerate(spans) if span.name == "evidence tally"]
    # A stretch that takes a stream's first or last tally only moves the input's ends.
    for start in range(tallies[1] + 1, tallies[-3] + 1):
        for end in range(start + 1, tallies[-3] + 2):
            assert check(spans[:start] + spans[end:]).verdict != "pass"


@pytest.mark.parametrize("removed", ["first", "second", "third"])
def test_a_removed_run_is_named(kept, removed):
    agent, bank = kept.recorder(), kept.recorder("bank")
    for run_id in ("first", "second", "third"):
        act(agent, bank, run_id=run_id)
    left = [span for span in kept.spans() if span.attributes.get("evidence.run.id") != removed]
    failed = [(a.action_id, a.rule) for a in check(left).actions if a.rule]
    assert failed == [(removed, "evidence_gap")]


def test_input_may_begin_after_a_recorder_did(kept):
    agent, bank = kept.recorder(), kept.recorder("bank")
    for _ in range(2):
        act(agent, bank)
        earlier = kept.spans()
    act(agent, bank)
    later = kept.spans()[len(earlier) :]
    last_tally = [span for span in earlier if span.name == "evidence tally"][-1]
    assert check(later).verdict == check([last_tally, *later]).verdict == "pass"


def test_a_tally_stays_within_what_a_backend_keeps(kept):
    agent, bank = kept.recorder(), kept.recorder("bank")
    for each in range(200):
        act(agent, bank, LOOK if each else PAY, 0 if each else 1, f"{each:03}".ljust(128, "x"))
    tallies = [tally for tally in kept.events("tally") if tally["component"] == "agent"]
    assert max(len(tally["tally.runs"]) for tally in tallies) <= 2048
    entries = [entry for tally in tallies for entry in tally["tally.runs"].split(",")]
    assert sum(sum(counts_in([entry]).values()) for entry in entries) == 600
    assert {entry[:3] for entry in entries if entry.endswith("!")} == {"000"}
    assert check(kept.spans()).verdict == "pass"


@pytest.mark.parametrize("flush_between", [False, True])
def test_an_effect_that_is_reported_again_counts_once(kept, flush_between):
    agent, bank, time = kept.recorder(), kept.recorder("bank"), datetime.now(UTC)
    with agent.run(principal="ann") as run:
        run.prompt("Pay acme", origin="user_input")
        with decide(run, PAY, ARGUMENTS), agent.call(PAY, ARGUMENTS) as call:
            for _ in range(2):
                bank.effect(call.token, "account:acme", event_id="row-1", time=time)
                assert not flush_between or bank.flush()
    # As a backend does that keeps one span of each id.
    distinct = {span.context.span_id: span for span in kept.spans()}
    assert check(distinct.values()).verdict == "pass"


def test_a_known_loss_fails_its_run_and_no_other(kept):
    agent, bank = kept.recorder(), kept.recorder("bank")
    act(agent, bank, run_id="whole")
    act(agent, bank, run_id="damaged")
    core(bank).producer.report_loss("disk_full", "damaged")
    assert kept.rules() == [None, "evidence_gap"]


def test_a_forked_child_has_a_stream_of_its_own(kept):
    producer = core(kept.recorder()).producer
    stream = producer.tallies.stream
    if (child := os.fork()) == 0:
        os._exit(producer.tallies.stream == stream)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
