"""`check` on the wire logs and spans of deployments that do not use our client."""

import gzip
import json

import pytest

from otel_evidence.acs import attach_receipt, step_token
from otel_evidence.contract.content import without_content
from otel_evidence.contract.span import Span, SpanEvent
from tests.acs.deployment import ACME, TRANSFER, ForeignAgent, judged
from tests.acs.guardian import ASK, DENY, SECRET, TOOL_REQUEST, modify
from tests.cli.commands import saved
from tests.recording import KEY

MALLORY = ACME | {"to": "mallory"}


@pytest.fixture
def check(acs, cli, monkeypatch):
    """With the secret, the declarations, and a policy that does not ask for the arguments."""
    monkeypatch.setenv("OTEL_EVIDENCE_ACS_KEY", SECRET.hex())
    monkeypatch.setenv("OTEL_EVIDENCE_KEY", KEY.hex())
    (policy := acs.folder / "policy.toml").write_text("require_verified = []")
    (tools := acs.folder / "tools.toml").write_text(
        '[tools.transfer]\ntarget = "account:{to}"\nchange = ["cents"]'
    )

    def run(*files, declared=True):
        events = [acs.events_file()] if acs.paid else []
        flags = ["--acs-tools", tools] if declared else []
        return judged(cli, *files, *events, "--policy", policy, *flags)

    return run


def pay(acs, agent, written=ACME, **options):
    acs.witness(step_token(agent.session, agent.result(agent.ask(**options))), written)


def test_a_log_joins_with_effects_and_says_what_it_cannot_show(acs, check):
    pay(acs, agent := ForeignAgent(acs))
    status, rules, report = check(agent.end())
    assert (status, rules) == (0, [None])
    assert report["actions"][0]["compared"] == ["changes", "operation", "targets"]
    assert ["cannot show" in warning for warning in report["warnings"]] == [True]
    assert check(agent.path, agent.path)[:2] == (0, [None])
    assert check(agent.path, declared=False)[:2] == (3, ["unverifiable_binding"])


def test_the_default_policy_wants_the_arguments_that_acs_never_repeats(acs, cli, check):
    pay(acs, agent := ForeignAgent(acs))
    flags = ("--acs-tools", acs.folder / "tools.toml")
    assert judged(cli, agent.end(), acs.events_file(), *flags)[1] == ["unverifiable_binding"]


@pytest.mark.parametrize("declared", [True, False], ids=["declarations", "guardian's receipt"])
def test_a_write_is_compared_with_what_was_approved(acs, check, declared):
    if not declared:
        acs.guardian.amend = lambda *both: attach_receipt(acs.evidence, *both)
    pay(acs, agent := ForeignAgent(acs))
    pay(acs, agent, MALLORY)
    acs.guardian.verdicts[TOOL_REQUEST] = modify(parameter_overrides={"cents": 5})
    pay(acs, agent, ACME | {"cents": 5})
    pay(acs, agent)
    rules = check(agent.end(), declared=declared)[1]
    assert sorted(rules, key=str) == [None, None, "change_mismatch", "target_mismatch"]


def test_a_guardians_receipt_lets_a_server_verify_the_arguments(acs, cli, check):
    acs.guardian.verdicts[TOOL_REQUEST] = {"decision": "allow", "policy_data": {"theirs": 1}}
    acs.guardian.amend = lambda *both: attach_receipt(acs.evidence, *both)
    agent, server = ForeignAgent(acs), acs.kept.recorder("server")
    for sent in (ACME, ACME | {"memo": "added"}):
        request_id = agent.ask()
        data = acs.guardian.responses[-1]["result"]["policy_data"]
        assert data["theirs"] == 1
        assert "acme" not in json.dumps(data)
        with server.receive(TRANSFER, sent, token=data["otel_evidence"]["token"]) as call:
            acs.witness(call.token)
        agent.result(request_id)
    assert judged(cli, agent.end(), acs.events_file())[1] == [None, "arguments_mismatch"]


@pytest.mark.parametrize("seconds", [7, -7])
def test_a_guardians_expiry_binds_our_client(acs, seconds):
    acs.guardian.amend = lambda *both: attach_receipt(acs.evidence, *both, expires_in=seconds)
    acs.pay(client := acs.client(), acs.start(client))
    (decision,) = acs.kept.events("decision")
    assert decision["decision.expires"] - decision["time"] == seconds * 10**6


@pytest.mark.parametrize(
    ("verdict", "act", "rules"),
    [
        (DENY, lambda agent: agent.ask(), [None]),
        (DENY, lambda agent: agent.result(agent.ask(), "blocked"), [None]),
        (DENY, lambda agent: agent.result(agent.ask()), ["denied_action"]),
        (DENY, lambda agent: (agent.ask(), agent.result(None)), [None, "missing_decision"]),
        (ASK, lambda agent: agent.result(agent.ask()), ["missing_decision"]),
        ({}, lambda agent: agent.ask(), ["missing_tool"]),
        ({}, lambda agent: agent.result(agent.ask(), "failure"), ["outcome_unknown"]),
        ({}, lambda agent: (agent.ask(), agent.result(None, "failure")), ["outcome_unknown"]),
        ({}, lambda agent: agent.result(agent.ask(), tool="delete"), ["operation_mismatch"]),
        ({}, lambda agent: agent.result(agent.result(agent.ask())), ["receipt_reused"]),
        ({}, lambda agent: agent.result("never-asked"), ["missing_decision"]),
        ({}, lambda agent: agent.ask(is_lost=True), ["missing_decision"]),
        ({}, lambda agent: agent.result(agent.ask(is_lost=True), "blocked"), []),
    ],
)
def test_each_course_of_a_call_gets_its_rule(acs, check, verdict, act, rules):
    acs.guardian.verdicts[TOOL_REQUEST] = verdict or {"decision": "allow"}
    act(agent := ForeignAgent(acs))
    _, found, report = check(agent.end())
    assert (found, report["damage"]) == (rules, [])


def test_an_answer_to_a_hook_that_is_not_evaluated_is_no_decision(acs, check):
    acs.guardian.hello["methods_evaluated"] = ["steps/toolCallResult"]
    pay(acs, agent := ForeignAgent(acs))
    assert check(agent.end())[1] == ["missing_decision"]


def test_an_untrusted_source_convicts_only_where_it_chose_the_target(acs, check):
    page = {"provenance_id": "p1", "origin": "retrieved"}
    made = {"provenance_id": "p2", "origin": "agent_generated", "derived_from": ["p1"]}
    agent = ForeignAgent(acs)
    agent.send("steps/knowledgeRetrieval", {"results": [{"value": "", "provenance": page}]})
    pay(acs, agent, labels={"cents": made})
    pay(acs, agent, labels={"to": made})
    assert sorted(check(agent.end())[1], key=str) == [None, "untrusted_authority"]


def test_a_principal_that_acs_does_not_state_convicts_nobody(acs, check):
    agent = ForeignAgent(acs, user=None)
    acs.witness(step_token(agent.session, agent.result(agent.ask())), principal="ann")
    assert check(agent.end())[:2] == (3, ["malformed_evidence"])


def test_an_unverified_log_convicts_and_never_acquits(acs, check, monkeypatch):
    monkeypatch.delenv("OTEL_EVIDENCE_ACS_KEY")
    pay(acs, agent := ForeignAgent(acs))
    status, rules, report = check(agent.end())
    assert (status, rules) == (3, ["missing_decision"])
    assert "--acs-key" in report["damage"][0]
    acs.witness(step_token(agent.session, report["actions"][0]["action_id"]), MALLORY)
    assert check(agent.path)[:2] == (1, ["target_mismatch"])


def test_no_edit_to_a_log_passes_or_convicts(acs, check):
    pay(acs, agent := ForeignAgent(acs))
    acs.guardian.verdicts[TOOL_REQUEST] = DENY
    agent.result(agent.ask(), "blocked")
    lines = agent.end().read_text().splitlines(keepends=True)
    assert check(agent.path)[0] == 0
    versions = [lines[:place] + lines[place + 2 :] for place in range(0, len(lines), 2)]
    versions += [lines[:place] + lines[place + 1 :] for place in range(len(lines))]
    swaps = [
        ('"deny"', '"allow"'),
        ('"allow"', '"deny"'),
        ("acme", "x"),
        ('"blocked"', '"success"'),
    ]
    for place, line in enumerate(lines):
        edited = [line.replace(*swap) for swap in [*swaps, ('"signature"', '"other"')]]
        versions += [[*lines[:place], new, *lines[place + 1 :]] for new in edited if new != line]
    for version in versions:
        agent.path.write_text("".join(version))
        status, _, report = check(agent.path)
        assert status == 3
        assert report["damage"]


def test_a_chain_of_unknown_entries_is_unverifiable_and_not_tampered(acs, check):
    acs.guardian.has_private_entries = True
    pay(acs, agent := ForeignAgent(acs))
    status, _, report = check(agent.end())
    assert status == 0
    assert "unverifiable" in report["warnings"][0]


def test_our_own_requests_show_a_removed_step_under_any_guardian(acs, check):
    acs.guardian.has_private_entries = True
    with (client := acs.client()).session(run := acs.start(client)):
        acs.pay(client, run)
    lines = acs.log.read_text().splitlines(keepends=True)
    acs.log.write_text("".join(lines[:6] + lines[10:]))
    assert "broken chain" in check(acs.log)[2]["damage"][0]


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: json.dumps([*map(json.loads, text.splitlines())], indent=2).encode(),
    ],
)
def test_a_log_reads_alike_however_it_was_saved(acs, check, encode):
    pay(acs, agent := ForeignAgent(acs))
    agent.path.write_bytes(encode(agent.end().read_text()))
    assert check(agent.path)[:2] == (0, [None])


@pytest.mark.parametrize("odd", [None, 7, "text", [], {"value": [{}]}])
def test_members_of_the_wrong_type_never_crash(acs, check, monkeypatch, odd):
    monkeypatch.delenv("OTEL_EVIDENCE_ACS_KEY")
    acs.guardian.amend = lambda *both: attach_receipt(acs.evidence, *both)
    (agent := ForeignAgent(acs)).result(agent.ask())
    agent.end()

    def spoiled(value):
        for name, member in value.items() if isinstance(value, dict) else ():
            yield from (value | {name: new} for new in (odd, *spoiled(member)))

    versions = []
    for place in (1, 4, 6, 7, 8):
        for record in spoiled(agent.records[place]):
            records = [*agent.records[:place], record, *agent.records[place + 1 :]]
            text = "".join(json.dumps(each) + "\n" for each in records)
            versions.append(text.replace(agent.session, str(len(versions))))
    agent.path.write_text("".join(versions))
    assert check(agent.path)[0] in (1, 3)


def test_a_wrong_key_names_the_line_and_a_secret_is_no_path(acs, cli):
    log = ForeignAgent(acs).end()
    acs.secret.write_text("00" * 32)
    ran = cli("check", log, "--acs-key", acs.secret)
    assert ran.status == 2
    assert "wire.jsonl: line 1: an ACS request does not verify" in ran.err
    ran = cli("check", log, "--acs-key", SECRET.hex())
    assert ran.status == 2
    assert SECRET.hex() not in ran.err


def traced(name, request_id, *events, **attributes):
    ids = {"acs.session.id": "s", "acs.request_id": request_id, "gen_ai.tool.name": "transfer"}
    named = {f"acs.{name}": value for name, value in attributes.items()}
    time = int(request_id) * 10**9
    return Span("1" * 32, "2" * 16, "", name, ids | named, "guardian", time, time, events)


def decided(outcome, head="a"):
    return SpanEvent("acs.decision", {"acs.decision": outcome, "acs.chain_hash": head * 64})


def failed(posture, by):
    said = {"acs.failure.posture": posture, "acs.failure.reported_by": by}
    return SpanEvent("acs.decision.failure", said)


@pytest.mark.parametrize(
    ("events", "status", "rules"),
    [
        ([decided("allow")], "failure", ["outcome_unknown"]),
        ([decided("allow"), decided("allow")], "failure", ["outcome_unknown"]),
        ([decided("allow"), decided("allow", "b")], "failure", ["missing_decision"]),
        ([decided("deny")], "success", ["denied_action"]),
        (
            [decided("allow"), failed("fail_closed", "observed_agent")],
            "success",
            ["missing_decision"],
        ),
        ([failed("fail_open", "guardian"), failed("fail_closed", "observed_agent")], None, []),
        ([SpanEvent("other", {})], None, ["missing_decision"]),
    ],
)
def test_both_parties_spans_are_one_step(check, events, status, rules):
    spans = [traced("acs.message.user", "1", decided("allow"))]
    spans += [traced("gen_ai.tool.call", "2", event) for event in events]
    if status:
        result = {"exit_status": status, "request_id_ref": "2"}
        spans.append(traced("gen_ai.tool.result", "3", decided("allow"), **result))
    assert check(saved(*spans))[1] == rules
    assert list(map(without_content, spans)) == spans


def test_spans_join_with_effects(acs, check):
    acs.witness(step_token("s", "2"))
    assert check(saved(traced("gen_ai.tool.call", "2", decided("allow"))))[1] == ["missing_prompt"]
    result = traced("gen_ai.tool.result", "3", exit_status="blocked", request_id_ref="2")
    status, rules, report = check(saved(traced("gen_ai.tool.call", "2", decided("deny")), result))
    assert (status, rules) == (1, ["denied_action"])
    assert any("unsigned" in warning for warning in report["warnings"])
