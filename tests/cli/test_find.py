import json
import secrets
from pathlib import Path

import pytest

from otel_evidence import Tool
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.contract.signatures import SigningKey
from tests.cli.commands import saved
from tests.recording import KEY, OTHER_KEY, decide
from tests.report.samples import chain, tampered
from tests.validate.cases import CASES
from tests.validate.evidence import foreign, to_spans

PAY = Tool("pay", target="order:{order}")
LOOK = Tool("look", target="order:{order}", writes=0)
SECRETS = {name: secrets.token_bytes(32) for name in ("agent", "bank")}
POLICY = "".join(
    f'[producers.{name}]\nkeys = ["{SigningKey(SECRETS[name]).public_key}"]\nstages = {stages}\n'
    'seals = "when_seen"\n'
    for name, stages in (("agent", ["prompt", "decision", "tool"]), ("bank", ["effect"]))
)
# The run, its principal, and each call's tool, order, approver and number of writes.
DAY = [
    ("morning", "user:1", [(LOOK, 7, None, 0), (PAY, 7, "boss", 1)]),
    ("noon", "user:17", [(PAY, 8, None, 2)]),
    *((f"other-{n}", "user:2", [(PAY, 100 + n, None, 1)]) for n in range(5)),
    ("evening", "user:1", [(PAY, 70, None, 1)]),
]


def record_day(kept, **options):
    agent, bank = (kept.recorder(n, signing_key=key, **options) for n, key in SECRETS.items())
    for run_id, principal, calls in DAY:
        with agent.run(principal=principal, run_id=run_id) as run:
            run.prompt("Pay it", origin="user_input")
            for tool, order, approver, writes in calls:
                receipt = decide(run, tool, {"order": order}, approver=approver)
                with receipt, agent.call(tool, {"order": order}) as call:
                    for _ in range(writes):
                        bank.effect(call.token, f"order:{order}")
        kept.spans()
    kept.close()
    Path("policy.toml").write_text(POLICY)
    return list(map(from_sdk_span, kept.exporter.get_finished_spans()))


@pytest.fixture
def day(cli, kept, monkeypatch):
    monkeypatch.setenv("OTEL_EVIDENCE_KEY", f"{OTHER_KEY.hex()},{KEY.hex()}")
    return record_day(kept)


def found(cli, *arguments):
    actions = cli("find", "--format", "json", *arguments).json["actions"]
    return [f"{action['run_id']} {action['operation']}" for action in actions]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("--principal user:1", ["morning look", "morning pay", "evening pay"]),
        ("--principal user:1 --operation pay", ["morning pay", "evening pay"]),
        ("--approver boss", ["morning pay"]),
        ("--run noon --run evening", ["noon pay", "evening pay"]),
        ("--target order:7", ["morning look", "morning pay"]),
        ("--rule duplicate_effect", ["noon pay"]),
        ("--verdict violation --principal user:1", []),
        ("--principal user", []),
    ],
)
def test_filters_match_exactly_and_combine_in_time_order(cli, day, filters, expected):
    assert found(cli, saved(*reversed(day)), *filters.split()) == expected


def test_a_pseudonym_is_found_with_the_key_and_missed_aloud_without(cli, kept, monkeypatch):
    path = saved(*record_day(kept, pseudonymize=True))
    assert "OTEL_EVIDENCE_KEY gives the key" in cli("find", path, "--principal", "user:17").out
    monkeypatch.setenv("OTEL_EVIDENCE_KEY", OTHER_KEY.hex())
    assert "the ring lacks the key" in cli("find", path, "--principal", "user:17").out
    monkeypatch.setenv("OTEL_EVIDENCE_KEY", KEY.hex())
    assert found(cli, path, "--principal", "user:17") == ["noon pay"]


@pytest.mark.parametrize(("run_id", "status"), [("morning", 0), ("noon", 1), ("never", 3)])
def test_it_exits_as_check_would_on_what_it_lists(cli, day, run_id, status):
    assert cli("find", saved(*day), "--run", run_id).status == status


@pytest.mark.parametrize("slip", ["--rule duplicate", "--verdict fail", "--target order:7"])
def test_a_filter_that_could_never_match_is_refused(cli, slip):
    assert cli("find", saved(*chain("a")), *slip.split()).status == 2


@pytest.mark.parametrize("command", ["check", "find"])
def test_a_time_range_chooses_actions_and_cuts_no_run(cli, command):
    late = {"time": 1_790_000_100_000_000}
    second = chain("second", decision=late, tool=late, effect=late)
    path = saved(*tampered("first"), *second)
    ran = cli(command, path, "--since", "2026-09-21T14:14:00Z", "--format", "json")
    assert (ran.status, [action["action_id"] for action in ran.json["actions"]]) == (0, ["second"])
    assert ran.json["checked"]["since"] == 1_790_000_040_000_000
    assert cli(command, path, "--until", "2026-09-21T14:14:00Z").status == 1


@pytest.mark.parametrize("removed", ["morning", "noon", "evening"])
def test_a_run_that_was_removed_from_a_signed_day_is_named(cli, day, removed):
    path = saved(*(span for span in day if span.attributes.get("evidence.run.id") != removed))
    ran = cli("check", path, "--policy", "policy.toml", "--format", "json")
    gaps = [action["run_id"] for action in ran.json["actions"] if action["rule"] == "evidence_gap"]
    assert ran.status != 0 and gaps == [removed]


@pytest.mark.parametrize("removed", ["noon", None])
def test_it_warns_of_a_missing_run_that_might_have_matched(cli, day, removed):
    path = saved(*(span for span in day if span.attributes.get("evidence.run.id", "") != removed))
    ran = cli("find", path, "--principal", "user:1")
    assert ("evidence is missing from noon" in ran.out) == bool(removed)


@pytest.mark.parametrize("lost", [None, "evidence effect", "evidence tally"])
def test_an_excerpt_gets_the_same_verdicts_alone(cli, day, lost):
    if lost:
        day.remove([span for span in day if span.name == lost][-3 if "tally" in lost else -1])
    options = ("--policy", "policy.toml", "--format", "json")
    whole = cli("find", saved(*day), "--principal", "user:1", "--out", "part.jsonl", *options).json
    alone = cli("check", "part.jsonl", *options).json
    assert [action for action in alone["actions"] if action["run_id"]] == whole["actions"]
    assert alone["verdict"] == ("quarantine" if lost else "pass")
    assert alone["complete"] == []
    assert "user:17" not in Path("part.jsonl").read_text()
    assert Path("part.jsonl").stat().st_mode & 0o077 == 0


def test_an_excerpt_keeps_the_verdicts_of_every_conformance_case(cli):
    def verdicts(ran):
        return {a["action_id"]: (a["verdict"], a["rule"], a["stage"]) for a in ran.json["actions"]}

    for case in CASES:
        Path("policy.toml").write_text(case.policy)
        options = ("--policy", "policy.toml", "--format", "json")
        path = saved(*to_spans(case.events))
        whole = verdicts(cli("find", path, "--run", "run", "--out", "part.jsonl", *options))
        alone = verdicts(cli("check", "part.jsonl", *options))
        assert whole.items() <= alone.items(), case.name


def test_an_excerpt_keeps_a_tool_span_that_has_no_id(cli):
    calls = to_spans([foreign("pay", 1), foreign("look", 2)])
    path = saved(*(span._replace(span_id="") for span in calls))
    cli("find", path, "--operation", "pay", "--out", "part.jsonl")
    actions = cli("check", "part.jsonl", "--format", "json").json["actions"]
    assert [(each["operation"], each["rule"]) for each in actions] == [("pay", "missing_decision")]


def test_an_excerpt_excuses_no_run_that_is_missing_from_other_evidence(cli, day):
    whole = saved(*day)
    for run_id in ("morning", "evening"):
        cli("find", whole, "--run", run_id, "--out", f"{run_id}.jsonl")
    assert cli("check", "morning.jsonl", "evening.jsonl").status == 0
    rest = saved(*(span for span in day if span.attributes.get("evidence.run.id") != "noon"))
    assert cli("check", rest, "morning.jsonl").status == 3


@pytest.mark.parametrize(("action_id", "status"), [("a", 3), ("b", 0)])
def test_an_excerpt_keeps_the_stored_violations_of_its_actions(cli, action_id, status):
    said = {"result": "violation", "rule": "target_mismatch"}
    attributes = {f"evidence.verdict.{name}": value for name, value in said.items()}
    attributes |= {"evidence.action.id": action_id, "note": "some content"}
    verdict = chain("a")[0]._replace(span_id="f" * 16, attributes=attributes)
    path = saved(*chain("a"), *chain("b"), verdict)
    assert cli("find", path, "--run", "run-a", "--out", "part.jsonl").status == status
    assert cli("check", "part.jsonl").status == status
    assert "some content" not in Path("part.jsonl").read_text()


def test_an_excerpt_that_is_cut_between_two_runs_does_not_pass(cli):
    path = saved(*chain("a"), *tampered("b"))
    cli("find", path, "--out", "part.jsonl")
    assert cli("check", "part.jsonl", "--format", "json").json["damage"] == []
    lines = Path("part.jsonl").read_text().splitlines(keepends=True)
    Path("part.jsonl").write_text("".join(lines[: 1 + len(chain("a"))]))
    cut = cli("check", "part.jsonl")
    assert cut.status == 3 and "1 pass, 0 quarantine" in cut.out and "has only 4" in cut.out


def test_an_id_that_is_outside_the_range_is_not_said_to_be_absent(cli):
    ran = cli("explain", "a", saved(*chain("a")), "--since", "2199-01-01T00:00Z")
    assert ran.status == 2 and "from 2199-01-01T00:00:00.000Z; widen --since" in ran.err


def test_an_excerpt_of_damaged_input_does_not_pass(cli):
    path = Path(saved(*chain("a"), *chain("b")))
    path.write_bytes(path.read_bytes()[:-20])
    cli("find", path, "--run", "run-a", "--out", "part.jsonl")
    assert cli("check", "part.jsonl").status == 3


def test_explain_tells_a_run_in_order(cli, day):
    path = saved(*reversed(day))
    told = cli("explain", "morn", path, "--format", "json").json
    stages = "prompt decision tool decision tool effect"
    assert [moment["stage"] for moment in told["timeline"]] == stages.split()
    paid = told["actions"][1]
    assert (paid["principal"], paid["approver"]) == ("user:1", "boss")
    assert paid["first_time"] == paid["decided_at"] <= paid["ran_at"] <= paid["last_time"]
    ran = cli("explain", "noon", path)
    assert ran.status == 1 and "VIOLATION  duplicate_effect" in ran.out
    assert "5 runs" in cli("explain", "other", path).err


def test_a_password_in_the_trace_url_stays_out_of_the_page(cli):
    url = "https://me:secret@traces.invalid/trace/{trace_id}"
    page = cli("find", saved(*chain("a")), "--format", "html", "--trace-url", url).out
    assert "secret" not in page and json.dumps(url.replace("me:secret@", "")) in page
