"""What the standard's reference Guardians and client do, as read from their source."""

import json

import pytest

from otel_evidence import Tool
from otel_evidence.acs import SharedSecret, StepRefusedError
from tests.acs.deployment import ForeignAgent, judged
from tests.acs.guardian import DENY, SECRET, TOOL_REQUEST, error, signed

HELLO = "handshake/hello"


@pytest.mark.parametrize(
    ("command", "raw"), [("curl example.test", "curl example.test"), (7, None)]
)
def test_a_command_is_sent_where_the_egress_policy_looks(acs, command, raw):
    client = acs.client()
    client.authorize(acs.start(client), Tool("bash"), {"command": command})
    assert acs.guardian.sent(TOOL_REQUEST)[0]["payload"].get("raw_command") == raw


def test_a_run_goes_on_after_a_guardians_restart_and_its_log_is_whole(acs, cli):
    with (client := acs.client()).session(run := acs.start(client)):
        assert acs.pay(client, run).proceeds
        acs.guardian.restart()
        assert acs.pay(client, run).proceeds
        acs.guardian.restart()
        acs.guardian.verdicts[TOOL_REQUEST] = DENY
        assert not acs.pay(client, run).proceeds
    status, _, report = judged(cli, acs.log, acs.events_file(), "--acs-key", acs.secret)
    assert (status, report["damage"], len(acs.guardian.sent(HELLO))) == (0, [], 3)


def test_a_guardian_that_keeps_forgetting_is_asked_twice_and_denies(acs):
    run = acs.start(client := acs.client(on_decision_failure="proceed"))
    acs.guardian.faults[TOOL_REQUEST] = lambda request, _: error(request, -32003)
    assert not acs.pay(client, run).proceeds
    assert len(acs.guardian.sent(TOOL_REQUEST)) == 2


@pytest.mark.parametrize(("reason", "handshakes"), [("capacity", 2), ("policy", 1)])
def test_only_a_guardian_that_was_full_is_asked_again(acs, reason, handshakes):
    refusal = {"error": {"code": -32000, "message": "No.", "data": {"reason": reason}}}
    acs.guardian.faults[HELLO] = lambda request, _: error(request, -32000) | refusal
    client, run = acs.client(), acs.evidence.run(principal="ann")
    for _ in range(2):
        with pytest.raises(StepRefusedError):
            client.prompt(run, "Pay", origin="user_input")
    assert len(acs.guardian.sent(HELLO)) == handshakes


@pytest.mark.parametrize("text", [SECRET.hex(), "neither hex nor base64, and long enough"])
def test_a_secret_may_be_its_files_text(acs, cli, text):
    (agent := ForeignAgent(acs)).result(agent.ask())
    agent.end()
    for record in agent.records:
        record["envelope"] = signed(record["envelope"], agent.session, text.encode())
        assert SharedSecret(text.encode(), key_id="k1").verifies(record["envelope"], agent.session)
    acs.secret.write_text(text + "\n")
    assert judged(cli, agent.save(), "--acs-key", acs.secret)[2]["damage"] == []


def test_a_guardians_own_log_is_read(acs, cli):
    (agent := ForeignAgent(acs)).result(agent.ask())
    expected = judged(cli, agent.end(), "--acs-key", acs.secret)[:2]
    words = {"req": "request", "resp": "response"}
    records = [{"direction": words[r["dir"]], "envelope": r["envelope"]} for r in agent.records]
    acs.log.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert judged(cli, acs.log, "--acs-key", acs.secret)[:2] == expected
