import os
import pty
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from otel_evidence.otlp.loopback import pointed_at
from otel_evidence.otlp.receiver import Receiver
from tests.cli.commands import saved
from tests.examples.running import run_judged
from tests.report.samples import tampered
from tests.services.tools import ROOT, require_tool, wait_for

AGENT = [sys.executable, str(Path(__file__).with_name("agent.py"))]
RUN = [sys.executable, "-m", "otel_evidence", "run"]
IN_SHELL = shlex.join(AGENT)
FOREIGN_TOOL_CALL = """
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
attributes = {"gen_ai.operation.name": "execute_tool"}
provider.get_tracer("app").start_span("execute_tool wipe", attributes=attributes).end()
"""


@pytest.mark.parametrize(("last_step", "status"), [("evidence.flush()", 0), ("None", 3)])
def test_a_process_that_is_killed_before_its_last_tally_is_damage(last_step, status):
    program = f"""
import os
from otel_evidence import Recorder
from otel_evidence.record import producer
from tests.cli.agent import act
producer.TALLY_SECONDS = 600
act(evidence := Recorder("agent"))
evidence.flush()
act(evidence)
evidence._pipeline._processes[os.getpid()].backlog.flush(60)
{last_step}
os.kill(os.getpid(), 9)
"""
    command = shlex.join(["env", f"PYTHONPATH={ROOT}", sys.executable, "-c", program])
    judged = run_judged("sh", "-c", f"{command}; true")
    assert (judged.status, len(judged.report["damage"])) == (status, bool(status))


def test_the_kept_evidence_never_overwrites_the_policy(cli):
    Path("policy.toml").write_text("clock_skew_seconds = 5")
    ran = cli("run", "--policy", "policy.toml", "--out", "./policy.toml", "true")
    assert ran.status == 2 and Path("policy.toml").read_text() == "clock_skew_seconds = 5"


def test_a_sound_command_passes_and_its_evidence_can_be_kept(cli):
    done = subprocess.run([*RUN, "--out", "kept/e.jsonl", *AGENT], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("the agent is done\n")
    assert "\nPASS  1 action in " in done.stdout
    assert cli("check", "kept/e.jsonl").out.splitlines()[1:] == done.stdout.splitlines()[2:]


def test_the_kept_file_has_no_content_and_is_its_owners_alone(cli):
    program = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export
provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter()))
attributes = {"mlflow.spanType": "TOOL", "mlflow.spanInputs": "SECRET"}
provider.get_tracer("app").start_span("pay", attributes=attributes).end()
"""
    (kept := Path("e.jsonl")).touch(0o644)
    subprocess.run([*RUN, "--out", kept, "--", sys.executable, "-c", program], capture_output=True)
    assert ("SECRET" in kept.read_text(), kept.stat().st_mode & 0o777) == (False, 0o600)
    assert "missing_decision" in cli("check", kept).out


@pytest.mark.parametrize(
    ("script", "status", "command_status"),
    [
        (f"{IN_SHELL}; exit 7", 7, 7),
        (f"{IN_SHELL} evil; exit 3", 1, 3),
        ("kill -9 $$", 137, 137),
        ("true", 3, 0),
    ],
    ids=["failure", "failure and violation", "killed", "no evidence"],
)
def test_neither_a_failure_nor_a_violation_is_hidden(script, status, command_status):
    judged = run_judged("sh", "-c", script)
    assert (judged.status, judged.report["command_status"]) == (status, command_status)


def test_a_command_that_cannot_start_is_named():
    done = subprocess.run([*RUN, "--", "./no-such-program"], capture_output=True, text=True)
    assert done.returncode == 2 and "./no-such-program: cannot be run" in done.stderr


def test_inherited_settings_neither_divert_nor_silence_evidence():
    diverted = []
    with Receiver(diverted.extend, grpc_port=None) as elsewhere:
        inherited = {
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{elsewhere.http_url}/v1/traces",
            "OTEL_EXPORTER_OTLP_CERTIFICATE": "absent.pem",
            "OTEL_SDK_DISABLED": "true",
            "OTEL_TRACES_SAMPLER": "always_off",
            "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "4",
            "OTEL_EVIDENCE_KEY_FILE": "absent.key",
            "http_proxy": elsewhere.http_url,
            "no_proxy": "",
            "NO_PROXY": "",
        }
        script = f'{IN_SHELL} && "$0" -c "$1"'
        judged = run_judged(
            "sh", "-c", script, sys.executable, FOREIGN_TOOL_CALL, env=os.environ | inherited
        )
    verdicts = {action["operation"]: action["rule"] for action in judged.report["actions"]}
    assert verdicts == {"look": None, "wipe": "missing_decision"}, judged.output
    assert diverted == []


def test_what_does_not_touch_traces_is_inherited():
    kept = {"OTEL_SERVICE_NAME": "a", "OTEL_EXPORTER_OTLP_LOGS_HEADERS": "b", "HOME": "c"}
    environment = pointed_at(
        "url",
        kept
        | {
            "OTEL_EXPORTER_OTLP_HEADERS": "authorization=secret",
            "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "grpc",
            "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "redis, otel_evidence",
            "NO_PROXY": "intranet",
        },
    )
    assert environment.items() >= kept.items()
    assert "secret" not in str(environment)
    assert environment["OTEL_EXPORTER_OTLP_PROTOCOL"] == "grpc"
    assert environment["OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"] == "redis"
    assert environment["no_proxy"] == environment["NO_PROXY"] == "intranet,127.0.0.1"


def test_the_key_is_a_throwaway_and_input_reaches_the_command():
    environment = os.environ | {"OTEL_EVIDENCE_KEY": "ab" * 32}
    judged = run_judged("sh", "-c", 'cat; echo " $OTEL_EVIDENCE_KEY"', env=environment, input="in")
    echoed, key = judged.output.split()
    assert echoed == "in" and len(key) == 64 and key != "ab" * 32


def test_a_request_that_the_receiver_refuses_is_damage():
    send_rubbish = """
import http.client, os
connection = http.client.HTTPConnection(os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"][7:])
connection.request("POST", "/v1/traces", b"{torn", {"Content-Type": "application/json"})
connection.getresponse()
"""
    judged = run_judged("sh", "-c", f'{IN_SHELL} && "$0" -c "$1"', sys.executable, send_rubbish)
    assert (judged.status, judged.report["summary"]["pass"]) == (3, 1)
    assert "are lost" in judged.report["damage"][0]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can wait for orphans")
class TestChildrenThatOutliveTheCommand:
    def test_their_evidence_counts(self):
        script = f"{IN_SHELL}; (sleep 0.3; {IN_SHELL} evil) &"
        judged = run_judged("sh", "-c", script, options=["--wait", "200"])
        assert (judged.status, judged.report["summary"]["actions"]) == (1, 2)
        assert judged.report["warnings"] == []

    def test_one_that_stays_is_reported(self):
        judged = run_judged("sh", "-c", "sleep 200 >&- 2>&- & echo $!", options=["--wait", "0"])
        os.kill(int(judged.output), signal.SIGKILL)
        assert "still running" in judged.report["damage"][0]


WAITS_FOR_A_SIGNAL = """
import pathlib, signal, sys, time
seen = []
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, frame: seen.append(number))
pathlib.Path(sys.argv[1]).touch()
deadline = time.monotonic() + 120
while not seen and time.monotonic() < deadline:
    time.sleep(0.01)
time.sleep(0.2)
pathlib.Path(sys.argv[1]).write_text(str(seen))
"""
# A shell that runs tests in the background has them ignore SIGINT.
HEEDING_SIGINT = [
    sys.executable,
    "-c",
    "import os, signal, sys; signal.signal(2, signal.SIG_DFL); os.setsid()\n"
    "if os.isatty(0): os.login_tty(0)\n"
    "os.execv(sys.argv[1], sys.argv[1:])",
]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, "Ctrl-C"])
def test_a_signal_reaches_the_command_once_and_the_run_never_passes(number, tmp_path):
    seen, report = tmp_path / "seen", tmp_path / "report.txt"
    script = f'{IN_SHELL}; exec "$0" -c "$1" "$2"'
    command = ["sh", "-c", script, sys.executable, WAITS_FOR_A_SIGNAL, seen]
    keyboard, terminal = pty.openpty()
    stdin = terminal if number == "Ctrl-C" else subprocess.DEVNULL
    with subprocess.Popen(
        [*HEEDING_SIGINT, *RUN, "--report", report, *command], stdin=stdin
    ) as run:
        wait_for(seen.exists, "the command to start")
        if number == "Ctrl-C":
            os.write(keyboard, b"\x03")
            number = signal.SIGINT
        else:
            run.send_signal(number)
    os.close(keyboard)
    os.close(terminal)
    assert run.returncode == 128 + number
    assert seen.read_text() == f"[{number}]"
    assert "1 pass" in report.read_text()


@pytest.mark.service
def test_a_program_in_another_language_is_judged(tmp_path):
    script = """
const lines = require("fs").readFileSync(process.argv[1], "utf8").trim().split("\\n");
const url = process.env.OTEL_EXPORTER_OTLP_ENDPOINT + "/v1/traces";
const headers = { "content-type": "application/json" };
for (const body of lines) fetch(url, { method: "POST", headers, body });
"""
    path = saved(*tampered("a"), name=tmp_path / "e.jsonl")
    judged = run_judged(require_tool("node"), "-e", script, path)
    assert (judged.status, judged.rules) == (1, {"arguments_mismatch"})
