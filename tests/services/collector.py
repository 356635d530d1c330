"""The real Collector, as `make collector` builds it, and its engine as a command."""

import contextlib
import fcntl
import json
import os
import subprocess
from pathlib import Path

import httpx
import orjson
import pytest

from tests.protobuf import to_request
from tests.services.tools import CACHE, ROOT, free_port, is_listening, require_tool, wait_for

FOLDER = ROOT / "collector"


def make(target):
    """Makes a target of collector/Makefile. Go's own cache makes a second time quick."""
    go = Path(require_tool("go", "/usr/local/go/bin"))
    environment = os.environ | {"PATH": f"{go.parent}{os.pathsep}{os.environ['PATH']}"}
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "collector.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        made = subprocess.run(
            ["make", "-C", FOLDER, target], env=environment, capture_output=True, text=True
        )
    assert made.returncode == 0, made.stdout + made.stderr


@pytest.fixture(scope="session")
def collector_binary():
    make("build")
    return FOLDER / "build" / "otelcol-evidence"


@pytest.fixture(scope="session")
def judge_binary():
    make("judge")
    return FOLDER / "build" / "judge"


@pytest.fixture
def go_judge(judge_binary):
    """Takes a script, and gives its result. collector/internal/cmd/judge has the form of both."""
    with running_judge(judge_binary) as judge:
        yield judge


@contextlib.contextmanager
def running_judge(binary):
    with subprocess.Popen([binary], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def judge(script):
            process.stdin.write(orjson.dumps(script, option=orjson.OPT_APPEND_NEWLINE))
            process.stdin.flush()
            return orjson.loads(process.stdout.readline())

        yield judge


class Collector:
    """One configuration, which can be started again after it was stopped or killed.

    It gets an OTLP receiver `otlp` on free ports, and serves its own metrics on another.
    """

    def __init__(self, binary, folder, configuration):
        self.http_port, self.grpc_port, self.metrics_port = (free_port() for _ in range(3))
        self.http_url = f"http://127.0.0.1:{self.http_port}"
        protocols = {
            "http": {"endpoint": f"127.0.0.1:{self.http_port}"},
            "grpc": {"endpoint": f"127.0.0.1:{self.grpc_port}"},
        }
        pull = {"exporter": {"prometheus": {"host": "127.0.0.1", "port": self.metrics_port}}}
        ours = {
            "receivers": {"otlp": {"protocols": protocols}},
            "service": {"telemetry": {"metrics": {"readers": [{"pull": pull}]}}},
        }
        folder.mkdir(exist_ok=True)
        self._binary, self._log = binary, folder / "collector.log"
        self._arguments = []
        for name, part in (("given", configuration), ("ports", ours)):
            (folder / f"{name}.yaml").write_text(json.dumps(part, default=str))
            self._arguments += ["--config", folder / f"{name}.yaml"]
        self._process = None

    @property
    def log(self):
        return self._log.read_text()

    def validate(self):
        """Why the binary refuses the configuration, or None."""
        command = [self._binary, "validate", *self._arguments]
        checked = subprocess.run(command, capture_output=True, text=True)
        return checked.stderr if checked.returncode else None

    def start(self):
        with self._log.open("w") as output:
            command = [self._binary, *self._arguments]
            process = self._process = subprocess.Popen(command, stdout=output, stderr=output)
        wait_for(
            lambda: process.poll() is not None or "Everything is ready" in self.log, "the Collector"
        )
        assert process.poll() is None, self.log
        return self

    def stop(self):
        self._process.terminate()
        assert self._process.wait(timeout=120) == 0, self.log

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def send(self, spans):
        body = to_request(spans).SerializeToString()
        headers = {"content-type": "application/x-protobuf"}
        url = f"{self.http_url}/v1/traces"
        httpx.post(url, content=body, headers=headers, timeout=120, verify=False).raise_for_status()

    def own_metrics(self):
        """In Prometheus's text format."""
        wait_for(lambda: is_listening(self.metrics_port), "the Collector's own metrics")
        return httpx.get(f"http://127.0.0.1:{self.metrics_port}/metrics", verify=False).text


@pytest.fixture
def new_collector(collector_binary, tmp_path):
    """Makes a `Collector` of a configuration's dict. Each is killed when the test ends."""
    made = []

    def new(configuration):
        made.append(Collector(collector_binary, tmp_path / f"collector-{len(made)}", configuration))
        return made[-1]

    yield new
    for collector in made:
        collector.kill()
