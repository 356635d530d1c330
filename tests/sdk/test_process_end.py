"""However a process ends, its evidence leaves first, and the process ends as it would have."""

import os
import signal
import socket
import subprocess
import sys

import pytest

from otel_evidence.otlp.loopback import pointed_at
from otel_evidence.otlp.receiver import Receiver
from otel_evidence.validate import validate
from tests.recording import KEY
from tests.services.tools import ROOT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and fork")

# Nothing leaves by the clock, so whatever arrives was sent because the process ended.
START = """
import atexit, os, signal, sys, threading, time
from otel_evidence import Recorder, instrument
from otel_evidence.sdk import backlog, lifetime
from tests.cli.agent import act
backlog.DELAY_SECONDS = lifetime.ABRUPT_SECONDS = 600
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
def terminated():
    os.system(f"kill {os.getpid()}")
    time.sleep(600)
"""
TERM = -signal.SIGTERM


def run(program, url, prefix="", **variables):
    environment = pointed_at(url, os.environ) | {"OTEL_EVIDENCE_KEY": KEY.hex()} | variables
    command = [sys.executable, "-c", prefix + START + program]
    return subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, timeout=120)


def outcome(program, prefix="", **variables):
    with Receiver((spans := []).extend) as receiver:
        done = run(program, receiver.http_url, prefix, **variables)
    assert done.stderr == b""
    return done.returncode, sorted(action.rule or "pass" for action in validate(spans).actions)


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("terminated()", TERM),
        ("os.system(f'kill -HUP {os.getpid()}'); time.sleep(600)", -1),
        ("os._exit(7)", 7),
        ("os.execlp('sh', 'sh', '-c', 'exit 5')", 5),
        ("os.execve('/bin/sh', ['sh', '-c', 'exit 6'], {})", 6),
        ("signal.signal(15, lambda *_: os._exit(8)); terminated()", 8),
        ("signal.signal(15, signal.SIG_DFL); signal.raise_signal(15)", TERM),
        ("signal.signal(15, signal.SIG_DFL); os.kill(os.getpid(), 15)", TERM),
    ],
)
def test_evidence_leaves_and_the_status_is_unchanged(ending, status):
    assert outcome(f"act(evidence := Recorder('agent'), 'evil')\n{ending}") == (
        status,
        ["target_mismatch"],
    )


def test_sigterm_under_gevent():
    patch = "from gevent import monkey; monkey.patch_all()"
    assert outcome("act(evidence := Recorder('agent')); terminated()", patch) == (TERM, ["pass"])


def test_a_handler_of_the_application_is_left_alone():
    program = """
signal.signal(15, mine := lambda *_: None)
act(evidence := Recorder("agent"))
assert signal.getsignal(15) is mine
signal.raise_signal(15)
act(evidence)
"""
    assert outcome(program) == (0, ["pass", "pass"])


def test_recording_goes_on_after_an_ignored_hangup_and_an_exec_that_fails():
    program = """
signal.signal(signal.SIGHUP, signal.SIG_IGN)
act(evidence := Recorder("agent"))
signal.raise_signal(signal.SIGHUP)
try:
    os.execv("absent", ["absent"])
except FileNotFoundError:
    act(evidence)
"""
    assert outcome(program) == (0, ["pass", "pass"])


def test_a_signal_that_the_application_blocks_waits_for_it():
    program = """
act(evidence := Recorder("agent"))
signal.signal(15, signal.SIG_DFL)
signal.pthread_sigmask(signal.SIG_BLOCK, {15})
os.system(f"kill {os.getpid()}")
assert signal.sigwait({15}) == 15
"""
    assert outcome(program) == (0, ["pass"])


def test_a_later_handler_that_calls_the_one_before_it_does_not_die_of_that():
    program = """
act(evidence := Recorder("agent"))
before = signal.signal(15, lambda *given: callable(before) and before(*given))
signal.raise_signal(15)
act(evidence)
"""
    assert outcome(program) == (0, ["pass", "pass"])


@pytest.mark.parametrize(("ending", "status"), [("terminated()", TERM), ("sys.exit()", 0)])
def test_a_call_that_is_cut_off_is_reported(ending, status):
    program = f"""
act(evidence := Recorder("agent"))
began = threading.Event()
def unapproved():
    with evidence.call("wipe", {{}}):
        began.set()
        time.sleep(600)
threading.Thread(target=unapproved, daemon=True).start()
began.wait()
{ending}
"""
    assert outcome(program) == (status, ["evidence_gap", "pass"])


def test_a_call_in_a_later_atexit_function_leaves():
    program = "atexit.register(lambda: act(evidence, 'evil')); act(evidence := Recorder('agent'))"
    assert outcome(program) == (0, ["pass", "target_mismatch"])


@pytest.mark.parametrize(
    ("prefix", "protocol"),
    [
        ("", "http/protobuf"),
        ("", "grpc"),
        ("from gevent import monkey; monkey.patch_all()", "http/protobuf"),
    ],
)
def test_forked_children_export_beside_their_parent(prefix, protocol):
    program = """
act(evidence := Recorder("agent"))
assert evidence.flush()
children = []
for _ in range(3):
    if not (child := os.fork()):
        for _ in range(3):
            act(evidence)
            assert evidence.flush()
        act(evidence)
        os._exit(0)
    children.append(child)
assert not any(os.waitpid(child, 0)[1] for child in children)
act(evidence)
"""
    assert outcome(program, prefix, OTEL_EXPORTER_OTLP_PROTOCOL=protocol) == (0, ["pass"] * 14)


@pytest.mark.parametrize(("ending", "status"), [("terminated()", TERM), ("sys.exit()", 0)])
def test_an_endpoint_that_hangs_does_not_hold_the_process(ending, status):
    program = f"""
lifetime.ABRUPT_SECONDS = lifetime.SHUTDOWN_SECONDS = 0.5
for evidence in (recorders := [instrument("agent"), Recorder("other")]):
    act(evidence)
{ending}
"""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        done = run(program, url, OTEL_EXPORTER_OTLP_TIMEOUT="600000")
    assert done.returncode == status and b"dropped 3 evidence events" in done.stderr
