"""The engine and its store, on a clock that the test turns."""

import random
import re
import shutil
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing, suppress
from pathlib import Path

import pytest

from otel_evidence.cli.app import main
from otel_evidence.cli.inputs import Inputs
from otel_evidence.cli.judging import judge
from otel_evidence.config.policy import load_policy
from otel_evidence.contract.errors import ConfigError, InputError
from otel_evidence.contract.span import SpanEvent
from otel_evidence.live import Limits
from otel_evidence.otlp.receiver import RetryLaterError
from otel_evidence.serve import layout
from otel_evidence.serve.engine import Engine
from otel_evidence.serve.expiry import Retention
from otel_evidence.serve.store import Store
from otel_evidence.sources.files import read_file
from otel_evidence.sources.reading import Reading
from otel_evidence.validate import Policy
from otel_evidence.validate.intake import admit
from tests.live.conversations import POLICIES, Said, arrivals, moments, wrong_verdicts
from tests.live.test_agreement import FOLDERS, action
from tests.live.traffic import run_of
from tests.validate.evidence import (
    at,
    chain,
    edit,
    effect,
    foreign,
    prompt,
    signed,
    tally,
    to_spans,
    tool,
)

SAMPLE = Path(__file__).with_name("format-1.db")
DAY = 86400
# All those in which an action is filed under several runs, and a sample of the others.
SOME_CASES = sorted({*FOLDERS[::9], *(f for f in FOLDERS if re.search("cover|across", f.name))})


class Service:
    def __init__(self, path, max_bytes=64 << 20, store_bytes=1 << 30, policy=None):
        self.policy = policy or Policy()
        self.path, self.limits = path, Limits(max_bytes=max_bytes)
        self.retention = Retention(max_age=DAY, max_bytes=store_bytes)
        self.store, self.outlets = None, []
        self.restart(0)

    def restart(self, seconds):
        """Like a crash, it saves nothing first."""
        if self.store:
            self.store.close()
        self.store = Store(self.path, self.policy)
        self.store.outlet_marks += self.outlets
        self.engine = Engine(self.store, self.policy, self.limits, self.retention, at(seconds))

    def take(self, seconds, spans=()):
        self.engine.take(spans, at(seconds))
        self.engine.tick(at(seconds))

    def verdicts(self):
        entries = (entry for _, entry in self.store.verdicts_after(0, 10**6))
        return [(entry.action_id, entry.rule or "pass", entry.revision) for entry in entries]

    def check(self):
        return judge(Inputs(files=[self.path]), self.policy)


@pytest.fixture
def start(tmp_path):
    started = []

    def start(**settings):
        started.append(Service(tmp_path / "evidence.db", **settings))
        return started[-1]

    yield start
    for service in started:
        service.store.close()


def test_an_action_that_spans_a_restart_is_whole_however_long_the_restart_took(start):
    service, run = start(), run_of(1)
    service.take(1, run[:3])
    service.restart(2 * DAY)
    service.take(2 * DAY + 1)
    service.take(2 * DAY + 9, run[3:])
    service.restart(2 * DAY + 10)
    service.take(2 * DAY + 50)
    assert service.verdicts() == [("a1-0", "pass", 1)]


def test_a_restart_repeats_no_verdict_and_revisions_go_on(start):
    service, run = start(), run_of(1)
    service.take(1, run[:3] + run_of(2) + run_of(3, "target_mismatch"))
    service.take(40)
    before = service.verdicts()
    assert len(before) == 3
    for seconds in (50, 100):
        service.restart(seconds)
        service.take(seconds + 40)
    service.take(200, run[3:])
    service.take(240)
    assert service.verdicts() == [*before, ("a1-0", "pass", 2)]


def test_a_verdict_that_a_crash_kept_from_the_store_is_found_again(start):
    service = start()
    service.engine.take(run_of(1, "target_mismatch"), at(1))
    service.restart(2)
    service.take(2)
    assert service.verdicts() == [("a1-0", "target_mismatch", 1)]


@pytest.mark.parametrize("folder", SOME_CASES, ids=lambda folder: folder.name)
def test_a_crash_after_every_span_changes_no_last_verdict(start, folder):
    service = start(policy=load_policy(path) if (path := folder / "policy.toml").exists() else None)
    for turn, span in enumerate(list(read_file(folder / "evidence.jsonl", Reading()))[::-1]):
        service.take(turn * 90, [span])
        service.take(turn * 90 + turn % 2 * 40)
        service.restart(turn * 90 + 50)
    service.engine.tick(at(DAY / 2))
    expected = {each.action_id: each.rule or "pass" for each in service.check().report.actions}
    verdicts = service.verdicts()
    last = {action_id: rule for action_id, rule, _ in verdicts}
    assert last == dict.fromkeys(last, "pass") | expected
    assert len({(action_id, revision) for action_id, _, revision in verdicts}) == len(verdicts)


def test_a_receipt_from_a_run_that_a_restart_did_not_load_cannot_be_used_again(start):
    service = start()
    service.take(1, to_spans(chain(d={"decision_expires": at(DAY)})))
    service.take(5000)
    service.restart(6000)
    assert service.engine.window.size == 0
    again = [*chain(d={"decision_expires": at(DAY)})[:2], tool("t2"), effect("e2", parent_id="t2")]
    service.take(6001, to_spans(again))
    service.take(6040)
    assert service.verdicts()[-1] == ("a", "receipt_reused", 3)


def test_a_restart_keeps_a_request_whose_loose_span_joined_its_run(start):
    service = start()
    covered = foreign("transfer", 1, "c1")
    service.take(1, to_spans([*chain(d={"call_id": "c1"}), covered]))
    service.restart(2)
    service.take(40)
    assert service.verdicts() == [("a", "pass", 1)]


def lose(service, how):
    """Restarts without the runs so far, and returns the time."""
    seconds = {"left out": 5000, "deleted": DAY + 99}[how]
    service.take(seconds)
    service.restart(seconds)
    return seconds + 1


@pytest.mark.parametrize("how", ["left out", "deleted"])
def test_a_restart_forgets_no_rejected_prompt(start, how):
    service = start(policy=POLICIES["signed"])
    service.take(1, to_spans([*signed([prompt()]), prompt("unsigned")]))
    now = lose(service, how)
    times = {"evidence.time": at(now), "evidence.decision.expires": at(now + 99)}
    decided, *rest = action(1, "p")
    later = [decided | times, *(edit(event, time=at(now)) for event in rest)]
    service.take(now, to_spans(signed([prompt(), *later])))
    service.take(now + 40)
    rule = "state_lost" if how == "deleted" else "unsigned_evidence"
    assert ("a1", rule, 1) in service.verdicts()
    assert service.check().report.verdict != "pass"


@pytest.mark.parametrize("how", ["left out", "deleted"])
def test_a_late_tool_span_is_not_missing_a_decision_that_a_restart_did_not_load(start, how):
    service = start()
    service.take(1, to_spans(chain(d={"call_id": "c1"})))
    now = lose(service, how)
    service.take(now, to_spans([foreign("transfer", 1, "c1")]))
    service.take(now + 40)
    assert service.verdicts()[-1][1] == "state_lost"


def test_a_receipt_from_a_deleted_run_cannot_be_used_again_after_a_restart(start):
    service, lasting = start(), chain(d={"decision_expires": at(9 * DAY)})
    service.take(1, to_spans(lasting))
    now = lose(service, "deleted")
    again = [tool("t2", time=at(now)), effect("e2", parent_id="t2", time=at(now))]
    service.take(now, to_spans([*lasting[:2], *again]))
    service.take(now + 40)
    assert service.verdicts()[-1] == ("a", "state_lost", 1)


def test_a_violation_that_a_restart_did_not_load_is_not_taken_back(start):
    service, run = start(), run_of(1, "arguments_mismatch")
    service.take(1, run[:3])
    now = lose(service, "left out")
    service.take(now, run[3:])
    service.take(now + 40)
    assert service.verdicts() == [("a1-0", "arguments_mismatch", 1)]


def test_a_run_that_is_deleted_before_its_verdict_is_not_passed_over(start):
    service = start(store_bytes=256 << 10)
    service.store.outlet_marks.append("sent nowhere")
    service.take(0, run_of(0)[:2])
    for number in range(1, 500):
        service.take(number * 2, run_of(number))
        if service.store.deleted_among(["r0"]):
            break
    service.restart(number * 2)
    assert ("a0-0", "state_lost", 1) in service.verdicts()


def test_a_full_store_deletes_no_verdict_before_it_is_sent(start):
    service = start(store_bytes=256 << 10)
    service.store.outlet_marks.append("sent to a backend")
    with pytest.raises(RetryLaterError):
        for taken in range(2000):
            service.take(taken * 70, run_of(taken, "arguments_mismatch"))
    assert service.store.mark("deleted before")
    assert len(service.verdicts()) == taken
    service.store.save(marks={"sent to a backend": taken})
    service.take(taken * 70, run_of(taken))
    assert len(service.verdicts()) < taken


def counted_run(number, seconds, writes=1):
    """A run whose witness counts `writes` events, of which one arrives."""
    name, time = f"w:{number}", at(seconds)
    *first, write = (s._replace(attributes=edit(s.attributes, time=time)) for s in run_of(number))
    first[1] = first[1]._replace(attributes=edit(first[1].attributes, decision_expires=time + 9))
    write = write._replace(attributes=edit(write.attributes, tally_id=name))
    counted = tally(name, f"r{number}={writes}!", time=time, tally_since=time, span=number)
    return [*first, write, *to_spans([counted])]


def test_runs_that_were_deleted_or_left_out_do_not_look_like_a_loss(start):
    service = start(store_bytes=256 << 10)
    for number in range(1, 150):
        service.take(number * 500, counted_run(number, number * 500))
        service.take(number * 500 + 40)
        if number % 20 == 0:
            service.restart(number * 500 + 50)
        assert {rule for _, rule, _ in service.verdicts()} == {"pass"}
        assert number % 9 or service.check().report.verdict == "pass"
    assert service.store.deleted_among(["r1"])


@pytest.mark.parametrize("how", ["left out", "deleted"])
def test_a_gap_outlasts_the_tally_that_showed_it(start, how):
    service = start()
    service.take(1, counted_run(1, 1, writes=2))
    service.take(40)
    assert service.verdicts() == [("a1-0", "evidence_gap", 1)]
    now = lose(service, how)
    service.take(now, run_of(1, turn=1))
    service.take(now + 40)
    assert "pass" not in {rule for _, rule, _ in service.verdicts()}
    assert service.check().report.summary["pass"] == 0


@pytest.mark.parametrize(("lost", "rule"), [("r1", "evidence_gap"), ("r2", "pass")])
def test_a_loss_that_a_producer_declares_reaches_a_run_that_is_no_longer_held(start, lost, rule):
    service = start()
    service.take(1, run_of(1))
    service.take(5000)
    service.take(5001, to_spans([tally("w:1", tally_lost_runs=lost, time=at(5001))]))
    service.take(5100)
    last = {action_id: rule for action_id, rule, _ in service.verdicts()}
    assert last["a1-0"] == rule
    assert last == {each.action_id: each.rule or "pass" for each in service.check().report.actions}


def test_a_tally_that_is_lost_after_a_rest_and_a_restart_is_missed(start):
    service = start()
    service.take(1, counted_run(1, 1))
    now = lose(service, "left out")
    service.take(now, counted_run(3, now))
    service.take(now + 40)
    assert ("w:2", "evidence_gap", 1) in service.verdicts()


def test_a_run_that_is_too_large_to_hold_is_looked_up_before_it_is_doubted(start):
    service = start(max_bytes=64 << 10)
    service.take(0, to_spans([prompt("first"), prompt()]))
    turns = [*((n, "p", n) for n in range(1, 40)), (40, "first", 40), (41, "p", 1)]
    for turn, rests_on, key in turns:
        fields = {"time": at(turn * 70), "idempotency_key": f"k{key}"}
        decided, *rest = (edit(event, **fields) for event in action(turn, rests_on))
        decided = edit(decided, decision_expires=at(DAY))
        service.take(turn * 70, to_spans([decided, *rest]))
        service.take(turn * 70 + 40)
    assert [rule for _, rule, _ in service.verdicts()] == ["pass"] * 40 + ["duplicate_effect"]


def test_spans_that_the_disk_refused_are_waited_for(start):
    service, run = start(), run_of(1)
    service.take(1, run[:3])
    service.store._rows("PRAGMA query_only = ON")
    with pytest.raises(sqlite3.Error):
        service.take(29, run[3:])
    service.store._rows("PRAGMA query_only = OFF")
    service.take(40)
    service.take(50, run[3:])
    service.take(90)
    assert service.verdicts() == [("a1-0", "pass", 1)]


@pytest.mark.parametrize("seed", [0, 35, 79, 82])
def test_with_little_room_and_crashes_it_says_nothing_that_an_ample_window_does_not(start, seed):
    dice, kind = random.Random(seed), list(POLICIES)[seed % 3]
    limits = Limits(
        max_bytes=64 << 10 << dice.randrange(6), max_run_bytes=8 << 10 << dice.randrange(4)
    )
    service = start(store_bytes=dice.choice([256 << 10, 1 << 30]), policy=POLICIES[kind])
    service.limits, service.outlets = limits, ["read"]
    service.restart(0)
    waiting, taken, stored = [], defaultdict(list), {}

    def read_verdicts():
        stored.update(service.store.verdicts_after(max(stored, default=0), 10**6))
        service.store.save(marks={"read": max(stored, default=0)})

    for second, spans in moments(arrivals(seed, kind)):
        waiting += spans
        with suppress(RetryLaterError):
            while request := waiting[:12]:
                service.engine.take(request, at(second))
                taken[second] += request
                del waiting[:12]
        if dice.random() < 0.015:
            service.restart(second)
        read_verdicts()
        service.engine.tick(at(second))
        read_verdicts()
    entries = stored.values()
    said = [Said(each.time, each.action_id, each.result, each.rule) for each in entries]
    assert wrong_verdicts(said, list(taken.items()), service.policy) == []


@pytest.mark.parametrize("limit", [{"max_bytes": 256 << 10}, {"store_bytes": 256 << 10}], ids=str)
def test_when_full_it_pushes_back_until_verdicts_are_out_and_loses_none(start, limit):
    service, taken = start(**limit), 0
    with pytest.raises(RetryLaterError):
        for taken in range(500):
            service.take(1, run_of(taken))
    assert service.check().report.summary["actions"] == taken
    service.take(40)
    assert Counter(rule for _, rule, _ in service.verdicts()) == {"pass": taken}
    service.take(70, run_of(taken))
    assert service.engine.window.evictions == 0


def test_receipts_that_fill_the_window_do_not_shut_out_their_tools(start):
    service = start(max_bytes=256 << 10)
    with pytest.raises(RetryLaterError):
        for number in range(500):
            service.take(1, run_of(number)[:2])
    service.take(70, run_of(9)[2:] + run_of(999))
    assert {rule for _, rule, _ in service.verdicts()} == {"state_lost"}


def loosely_joined(number):
    """An action with a write and a foreign span that name no run, and arrive apart from it."""
    *first, write = run_of(number)
    decided = first[1]._replace(attributes=edit(first[1].attributes, call_id="c1"))
    loose = write._replace(attributes=edit(write.attributes, run_id=None, action_id=None))
    covered = to_spans([foreign("transfer", 1, "c1", trace=number + 1)])
    return [loose], [first[0], decided, first[2]], covered


@pytest.mark.parametrize(("pause", "store_bytes"), [(2, 256 << 10), (2000, 1 << 30)])
def test_deleting_by_size_or_age_leaves_check_no_false_finding(start, pause, store_bytes):
    service = start(store_bytes=store_bytes)
    for number in range(120):
        for part, spans in enumerate(loosely_joined(number)):
            service.take(number * pause + part * min(pause / 3, 9), spans)
        if number % 45 == 19:
            assert service.check().report.verdict == "pass"
    outcome = service.check()
    assert 0 < len(outcome.report.actions) < 100
    assert "have been deleted" in outcome.warnings[0]
    assert service.store.size < store_bytes * 1.1


def test_a_run_is_kept_whole_while_it_goes_on_and_a_restart_repeats_none_of_it(start):
    service = start()
    service.take(0, to_spans([prompt()]))
    for turn in range(60):
        service.take(turn * 3000, to_spans(action(turn, "p")))
        service.take(turn * 3000 + 40)
    before = service.verdicts()
    service.restart(180_000)
    service.take(180_040)
    assert service.check().report.summary["pass"] == 60
    assert len(before) == 60
    assert service.verdicts() == before


def test_a_run_that_goes_on_after_it_was_deleted_is_lost_to_check_too(start):
    service = start()
    service.take(1, to_spans([prompt()]))
    service.take(2 * DAY)
    service.restart(2 * DAY)
    service.take(2 * DAY + 1, to_spans(action(1, "p")))
    service.take(2 * DAY + 40)
    assert service.verdicts() == [("a1", "state_lost", 1)]
    outcome = service.check()
    assert [(group.rule, group.at_edge) for group in outcome.groups] == [("state_lost", False)]
    assert "went on after its earlier part was deleted" in outcome.warnings[-1]
    with pytest.raises(SystemExit):
        main(["find", str(service.path), "--out", str(part := service.path.with_name("part"))])
    assert [group.rule for group in judge(Inputs(files=[part]), Policy()).groups] == ["state_lost"]


def test_a_refusal_is_damage_until_every_run_of_its_time_is_deleted(start):
    service = start()
    service.take(1, run_of(1))
    service.take(2, to_spans([prompt()]))
    service.store.save(marks={"last refusal": at(3)})
    service.take(4, run_of(2))
    service.take(DAY / 2, to_spans([prompt("p2")]))
    service.take(DAY + 99, run_of(3))
    assert "have been deleted" in service.check().warnings[0]
    assert service.check().exit_status == 3
    service.take(1.6 * DAY)
    assert service.check().exit_status == 0


def test_the_folder_of_a_running_store_reads_like_the_store(start, tmp_path):
    start().take(1, run_of(1))
    assert (tmp_path / "evidence.db-wal").exists()
    outcome = judge(Inputs(files=[tmp_path]), Policy())
    assert (outcome.exit_status, outcome.warnings, outcome.summary["spans"]) == (0, [], 4)
    shutil.copy(tmp_path / "evidence.db-wal", tmp_path / "another.db-wal")
    assert "another.db-wal" in judge(Inputs(files=[tmp_path]), Policy()).damage[0]


def test_a_copy_of_a_running_store_that_lacks_its_latest_spans_does_not_pass(start, tmp_path):
    service = start()
    service.take(1, run_of(1))
    service.restart(2)
    service.take(3, run_of(2, "target_mismatch"))
    bare, whole = shutil.copy(service.path, tmp_path / "bare.db"), tmp_path / "whole.db"
    for _ in range(2):
        outcome = judge(Inputs(files=[bare]), Policy())
        assert (outcome.summary["pass"], outcome.exit_status) == (1, 3)
    with closing(sqlite3.connect(service.path)) as database:
        database.execute("VACUUM INTO ?", [str(whole)])
    outcome = judge(Inputs(files=[whole]), Policy())
    assert (outcome.exit_status, outcome.damage) == (1, [])


def test_no_content_reaches_the_store(start):
    service = start()
    content = {"gen_ai.tool.call.arguments": "SECRET", "input.value": "SECRET"}
    spans = to_spans([prompt() | content, foreign("delete", 1) | content, content])
    events = (SpanEvent("SECRET", content),)
    service.take(1, [span._replace(name="SECRET x", events=events) for span in spans])
    assert service.check().report.spans == 2
    assert all(b"SECRET" not in path.read_bytes() for path in service.path.parent.iterdir())


def test_what_is_stored_is_judged_as_what_arrived():
    odd = to_spans([tool(principal=b"\xff", targets=[1.5], time=1 << 70, operation=float("nan"))])
    cases = [(odd, Policy())]
    for folder in FOLDERS:
        policy = load_policy(path) if (path := folder / "policy.toml").exists() else Policy()
        cases.append((read_file(folder / "evidence.jsonl", Reading()), policy))
    for spans, policy in cases:
        for span in spans:
            kept = layout.without_content(span)
            stored = kept and admit(layout.decode(layout.encode([kept]))[0], policy)
            assert stored == admit(span, policy)


def test_a_store_takes_one_server_at_a_time(start):
    with pytest.raises(ConfigError, match="another `serve`"):
        Store(start().path)


def test_a_store_of_format_1_keeps_opening(start, tmp_path):
    shutil.copy(SAMPLE, tmp_path / "evidence.db")
    service = start()
    rules = [each.rule for each in service.check().report.actions]
    assert Counter(rules) == {None: 1, "target_mismatch": 1, "missing_effect": 1}
    service.take(100, run_of(3)[3:])
    service.take(140)
    assert service.verdicts()[3:] == [("a3-0", "pass", 2)]


def damaged_copy(tmp_path, statement):
    path = Path(shutil.copy(SAMPLE, tmp_path / "copy.db"))
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(statement)
    return path


def test_a_later_format_is_refused(tmp_path):
    path = damaged_copy(tmp_path, "PRAGMA user_version = 3")
    with pytest.raises(InputError, match=r"copy\.db: the store has format 3"):
        judge(Inputs(files=[path]), Policy())
    with pytest.raises(ConfigError, match="has format 3"):
        Store(path)


def test_damage_is_named(tmp_path):
    path = damaged_copy(tmp_path, "UPDATE spans SET body = '[[1]]' WHERE id = 1")
    assert "row 1 of the store is damaged" in judge(Inputs(files=[path]), Policy()).damage[0]
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"copy\.db: the store cannot be read"):
        judge(Inputs(files=[path]), Policy())
