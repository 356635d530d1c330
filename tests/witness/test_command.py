"""`otel-evidence witness`, as a process of its own that may be killed at any moment."""

import os
import signal
import socket
import subprocess
import sys
import threading

import httpx
import pytest

from otel_evidence.cli.app import main
from otel_evidence.config.policy import parse_policy
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.contract.signatures import SigningKey
from otel_evidence.otlp.loopback import pointed_at
from otel_evidence.otlp.receiver import Receiver
from otel_evidence.validate import validate
from tests.recording import KEY
from tests.services.tools import ROOT, wait_for
from tests.witness import test_audit_log as audit
from tests.witness.harness import CREDIT, commit, waiting

AGENT_KEY, WITNESS_KEY = b"a" * 32, b"w" * 32


class Collector:
    """Takes a witness's spans. While `stalls` is set it answers no request."""

    def __init__(self):
        self.spans, self.stalled = [], []
        self.stalls, self.released = False, threading.Event()
        self.processes = []

    def take(self, spans):
        if self.stalls:
            self.stalled += spans
            self.released.wait(120)
        else:
            self.spans += spans

    def start(self, *arguments):
        return self.spawn("-m", "otel_evidence", "witness", "run", *arguments)

    def spawn(self, *arguments, **options):
        keys = {"OTEL_EVIDENCE_KEY": KEY.hex(), "OTEL_EVIDENCE_SIGNING_KEY": WITNESS_KEY.hex()}
        command = [sys.executable, *map(str, arguments)]
        self.processes.append(subprocess.Popen(command, env=self.environment | keys, **options))
        return self.processes[-1]


@pytest.fixture
def collector():
    collector = Collector()
    with Receiver(collector.take, grpc_port=None) as receiver:
        collector.environment = pointed_at(receiver.http_url, os.environ)
        yield collector
        collector.released.set()
        for process in collector.processes:
            process.kill()
            process.wait()


def rules_when_sealed(scene, spans, witness):
    def producer(key, *stages):
        keys = [str(SigningKey(key).public_key)]
        return {"keys": keys, "stages": list(stages), "seals": "always"}

    producers = {
        "signer": producer(AGENT_KEY, "prompt", "decision", "tool"),
        witness: producer(WITNESS_KEY, "effect"),
    }
    policy = parse_policy({"producers": producers})
    report = validate([*map(from_sdk_span, scene.spans()), *spans], policy)
    return [action.rule for action in report.actions]


def assert_survives_kills(scene, collector, component, write, is_delivered, *arguments):
    """It is killed once with a seal open, and once in the middle of an export."""
    scene.agent = scene.recorder("signer", signing_key=AGENT_KEY)

    def act():
        with scene.action() as call:
            write(call.token)

    act()
    first = collector.start(*arguments)
    wait_for(lambda: collector.spans and is_delivered(), "the first effect")
    collector.stalls = True
    act()
    wait_for(lambda: "effect" in str(collector.stalled), "the second effect")
    first.kill()
    first.wait()
    collector.stalls = False
    act()

    second = collector.start(*arguments)
    wait_for(lambda: len(effect_ids(collector.spans)) == 3, "every effect")
    second.send_signal(signal.SIGTERM)
    assert second.wait(120) == 0
    for spans in (
        collector.spans,
        collector.spans + collector.stalled,
    ):  # lost, or arrived after all
        assert len(effect_ids(spans)) == 3
        assert rules_when_sealed(scene, spans, component) == [None] * 3
    unclosed = [s for s in collector.spans if s.attributes.get("evidence.seal.state") != "closed"]
    assert rules_when_sealed(scene, unclosed, component) == ["missing_seal"] * 3


def effect_ids(spans):
    events = [span.attributes for span in spans]
    return {event["evidence.event.id"] for event in events if event["evidence.stage"] == "effect"}


def test_killing_a_databases_witness_loses_no_effect_and_no_seal(bank, collector):
    def write(token):
        commit(bank.db, CREDIT(12, "acme"))

    arguments = (bank.file(bank.mapping), bank.source)
    assert_survives_kills(bank, collector, "database", write, lambda: not waiting(bank), *arguments)
    assert waiting(bank) == 0


def test_nor_does_killing_a_logs(scene, collector):
    log, position = scene.file("", "audit.log"), scene.folder / "position.json"

    def write(token):
        audit.append(log, audit.line(12, token, "acme"))

    def is_delivered():
        return "offset" in position.read_text()

    arguments = (scene.file(audit.MAPPING), log, "--position", position)
    assert_survives_kills(scene, collector, "gateway", write, is_delivered, *arguments)


def test_nor_does_killing_a_service_that_has_answered(scene, collector):
    scene.agent = scene.recorder("signer", signing_key=AGENT_KEY)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/accounts/acme/payments"
        program = (ROOT / "examples/http/service.py", listener.fileno(), scene.folder / "outbox.db")
        for is_killed in (True, False):
            collector.stalls = is_killed
            service = collector.spawn(*program, pass_fds=[listener.fileno()])
            with scene.action() as call:
                headers = {"Evidence-Context": call.token, "Idempotency-Key": call.action_id}
                httpx.post(url, json={"cents": 12}, headers=headers, timeout=120, trust_env=False)
            if is_killed:
                wait_for(lambda: collector.stalled, "the export")
            service.send_signal(signal.SIGKILL if is_killed else signal.SIGTERM)
            service.wait(120)
    for spans in (collector.spans, collector.spans + collector.stalled):
        assert rules_when_sealed(scene, spans, "payments-service") == [None, None]


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["witness", *map(str, arguments)])
    return stop.value.code


def test_install_and_remove_can_print_their_sql_first(lite, capsys):
    def triggers():
        return len(
            lite.admin.execute("SELECT 1 FROM sqlite_master WHERE type = 'trigger'").fetchall()
        )

    arguments = (lite.file(lite.mapping), lite.source)
    assert (command("remove", *arguments, "--sql"), triggers()) == (0, 15)
    assert "DROP TABLE IF EXISTS evidence_outbox;" in capsys.readouterr().out
    assert (command("remove", *arguments), triggers()) == (0, 0)
    assert (command("install", *arguments, "--sql"), triggers()) == (0, 0)
    assert 'AFTER INSERT ON "payments"' in capsys.readouterr().out
    assert command("run", *arguments) == 2
    assert "no witness is installed" in capsys.readouterr().err
    assert (command("install", *arguments), triggers()) == (0, 15)


def test_once_exits_3_if_a_row_could_not_be_mapped(lite, collector):
    commit(lite.stranger(), "INSERT INTO payments (cents) VALUES (12)")
    assert collector.start(lite.file(lite.mapping), lite.source, "--once").wait(120) == 3
    assert len(effect_ids(collector.spans)) == 1
