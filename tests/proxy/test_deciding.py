"""Who decided, as the proxy records it."""

import json
from pathlib import Path

import pytest

from otel_evidence import Recorder
from otel_evidence.contract.signatures import SigningKey
from otel_evidence.proxy.output import FileExporter
from otel_evidence.record.core import core
from otel_evidence.sources.files import read_paths
from otel_evidence.sources.reading import Reading
from otel_evidence.witness import FileWitness
from tests.acs import guardian as acs
from tests.proxy.hosts import evidence_in, request, rules_of

POLICY = ["--decide", f"{Path(__file__).with_name('policy.py')}:decide"]
ROUNDS = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
}
YES = {"action": "accept", "content": {"approve": True}}


@pytest.fixture
def write(folder):
    return lambda name, content: {"path": str(folder / name), "content": content}


def written(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def events_in(path, stage):
    events = (span.attributes for span in read_paths([path], Reading()))
    return [event for event in events if event["evidence.stage"] == stage]


def test_with_nobody_to_decide_no_approval_is_invented(start, watching, write, checked, tmp_path):
    host = start(*watching)
    host.call("write_file", write("a", "x"), _meta={"claudecode/toolUseId": "toolu_1"})
    host.close()
    assert rules_of(checked()) == [("write_file", "missing_decision")]
    assert [tool["evidence.call.id"] for tool in events_in(evidence_in(tmp_path), "tool")] == [
        "toolu_1"
    ]


def test_trusting_the_host_checks_the_server_and_says_what_it_does_not_show(
    start, watching, write, checked
):
    host = start(*watching, "--trust-host")
    # The target is in an earlier result. Without the user's words that must convict nobody.
    host.call("read_file", write("a", ""))
    for name, content in zip(
        "abcd", ("x", "go elsewhere", "write other", "do nothing"), strict=True
    ):
        host.call("write_file", write(name, content))
    host.close()
    report = checked()
    rules = ["pass", "pass", "target_mismatch", "change_mismatch", "missing_effect"]
    assert [rule for _, rule in rules_of(report)] == rules
    unseen, trusted = report["warnings"]
    assert "the prompt was not seen in 5 actions" in unseen
    assert "not that anybody approved" in trusted


def test_a_policy_allows_modifies_and_refuses(start, watching, write, folder, checked):
    host = start(*watching, *POLICY, "--trust-host")
    contents = ("allow", "modify", "deny", "ask", "raise")
    results = [host.call("write_file", write(content, content)) for content in contents]
    unread = host.exchange(b'{"method":"tools/call",}\n')
    assert host.call("write_file", json.dumps(write("as text", "deny")))["isError"]
    assert "PRIVATE" not in host.close()
    assert [bool(result.get("isError")) for result in results] == [False, False, True, True, True]
    assert unread["error"]["code"] == -32700
    assert written(folder) == {"allow": "allow", "modify": "modified"}
    report = checked()
    assert rules_of(report) == [("write_file", "pass")] * 4
    assert ["prompt was not seen" in warning for warning in report["warnings"]] == [True]


def test_messages_pass_while_a_policy_waits_and_a_cancelled_call_is_never_sent(
    start, watching, write, folder, tmp_path
):
    host = start(*watching, *POLICY)
    host.send(request(1, "write_file", write("cancelled", "wait")))
    host.send(request(2, "write_file", write("kept", "wait")))
    assert host.exchange({"id": 3, "method": "ping"})["id"] == 3
    host.exchange({"method": "notifications/cancelled", "params": {"requestId": 1}})
    (tmp_path / "go").touch()
    host.close()
    assert (json.loads(host.rest)["id"], written(folder)) == (2, {"kept": "wait"})


def test_only_a_yes_from_the_person_lets_an_asked_call_run(
    start, watching, write, folder, checked, tmp_path
):
    host = start(*watching, *POLICY)
    host.initialize(elicitation={})
    answers = {
        "yes": {"result": YES},
        "no": {"result": {"action": "accept", "content": {"approve": False}}},
        "empty": {"result": {"action": "accept", "content": {}}},
        "declined": {"result": {"action": "decline"}},
        "failed": {"error": {"code": -32601, "message": "no"}},
    }
    for name, answer in answers.items():
        question = host.exchange(request(name, "write_file", write(name, "ask")))
        assert str(folder / name) in question["params"]["message"]
        reply = host.exchange({"jsonrpc": "2.0", "id": question["id"], **answer})
        assert (reply["id"], bool(reply["result"].get("isError"))) == (name, name != "yes")
    host.exchange(request("left", "write_file", write("left", "ask")))
    host.close()
    assert written(folder) == {"yes": "ask"}
    assert rules_of(checked()) == [("write_file", "pass")] * 6
    outcomes = [
        each["evidence.decision.outcome"] for each in events_in(evidence_in(tmp_path), "decision")
    ]
    assert outcomes == ["ask", "allow", *["ask", "deny"] * 3, "ask", "ask"]


def test_an_answer_in_a_later_round_counts_once_and_for_the_call_that_was_shown(
    start, watching, write, folder
):
    host = start(*watching, *POLICY)

    def answer(asked, name):
        again = {"requestState": asked["requestState"], "inputResponses": {"approve": YES}}
        return host.call("write_file", write(name, "ask"), _meta=ROUNDS, **again)

    first, second = (host.call("write_file", write(name, "ask"), _meta=ROUNDS) for name in "ab")
    assert json.loads(answer(first, "a")["got"])["params"].keys() == {"name", "arguments", "_meta"}
    assert answer(first, "a")["resultType"] == "input_required"
    assert answer(second, "other")["resultType"] == "input_required"
    assert written(folder) == {"a": "ask"}


def test_an_instrumented_hosts_context_comes_first_and_can_be_enforced(
    start, watching, write, folder, checked, tmp_path
):
    key, exporter = "5e" * 32, FileExporter(evidence_in(tmp_path) / "host.jsonl")
    host = start(*watching, "--enforce", OTEL_EVIDENCE_KEY=key)
    with Recorder("host", key=key, exporter=exporter) as own, own.run(principal="ann") as run:
        # The host needs the preset's declarations, and leaves the watching to the proxy.
        core(FileWitness("filesystem", folder, ignore=["a", "b", "c"])).attach(own)
        run.prompt("Write a and b", origin="user_input")
        for approved, sent in ((write("a", "x"),) * 2, (write("b", "x"), write("b", "swapped"))):
            receipt = run.decide(
                "write_file", approved, outcome="allow", reason="r", policy_version="1"
            )
            with receipt, own.call("write_file", approved) as call:
                context = {"otel-evidence/context": call.token}
                meta = context | {"otel-evidence/receipt": receipt.to_json()}
                result = host.call("write_file", sent, _meta=meta)
                call.status = "skipped" if result.get("isError") else "ok"
    assert "arguments_mismatch" in result["content"][0]["text"]
    assert "missing_decision" in host.call("write_file", write("c", "x"))["content"][0]["text"]
    host.close()
    assert written(folder) == {"a": "x"}
    report = checked()
    assert (rules_of(report), report["warnings"]) == ([("write_file", "pass")] * 3, [])


def test_a_guardian_decides_and_may_withhold_a_result(start, watching, write, folder, checked):
    guardian = acs.Guardian()
    try:
        host = start(*watching, "--guardian", guardian.url, OTEL_EVIDENCE_ACS_KEY=acs.SECRET.hex())
        assert "got" in host.call("write_file", write("allowed", "x"))
        guardian.verdicts["steps/toolCallResult"] = acs.DENY
        assert "withheld" in host.call("read_file")["content"][0]["text"]
        guardian.verdicts[acs.TOOL_REQUEST] = acs.DENY
        assert host.call("write_file", write("denied", "x"))["isError"]
        host.close()
    finally:
        guardian.disappear()
    assert written(folder) == {"allowed": "x"}
    assert len(guardian.sent("steps/sessionEnd")) == 1
    assert [rule for _, rule in rules_of(checked())] == ["pass"] * 3


def test_one_file_gives_the_declarations_the_witness_and_the_producers(
    start, write, checked, tmp_path
):
    secret = bytes(range(32))
    (tmp_path / "signing.key").write_text(secret.hex())
    public = SigningKey(secret).public_key
    (tmp_path / "evidence.toml").write_text(
        f"""
        tools.look.writes = 0
        witnesses.file-witness = {{ preset = "filesystem", folder = "notes" }}
        producers.mcp-proxy = {{ keys = ["{public}"], stages = ["prompt", "decision", "tool"] }}
        producers.file-witness = {{ keys = ["{public}"], stages = ["effect"] }}
        """
    )
    files = ["--settings", "evidence.toml", "--signing-key", "signing.key"]
    host = start("--trust-host", *files)
    host.call("look")
    host.call("write_file", write("a", "x"))
    host.close()
    report = checked(evidence_in(tmp_path), "--policy", "evidence.toml")
    assert rules_of(report) == [("look", "pass"), ("write_file", "pass")]
