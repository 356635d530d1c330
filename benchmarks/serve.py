"""`serve` in a process of its own: its speed beside release 1.0.0, and its memory when full.

The traffic is nothing but unsigned evidence from the recorder: one run to each action of four
events, in requests of 512 events and their tallies. Each action's verdict goes out as a span and a
log record. The two versions take turns on the same requests, and the fastest round of each counts.
It reads the server's CPU time and memory from /proc, so it needs Linux.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import httpx
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.harness import RELEASE, Result, at_least, at_most, report
from otel_evidence import Recorder, Tool, current_token

ACTIONS_PER_REQUEST = 128
SPANS_PER_REQUEST = 4 * ACTIONS_PER_REQUEST
REQUESTS = 120
ROUNDS = 3
SENDERS = 2
DEADLINE_SECONDS = 600
OURS = Path(sys.executable)
RELEASED = RELEASE / "python"


class _Round(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    window_bytes: int
    store_bytes: int


def measure() -> dict[str, Result]:
    requests = _requests(REQUESTS)
    rounds = [(_round(OURS, requests), _round(RELEASED, requests)) for _ in range(ROUNDS)]
    ours, released = map(min, zip(*rounds, strict=True))
    cpu, wall, window_bytes, store_bytes = ours

    state_limit = round(window_bytes / 10)
    with _serve(OURS, "--wait", "0.2s", "--max-bytes", str(state_limit)) as server:
        server.load(requests[: REQUESTS * 3 // 10])
        early = server.peak_memory()
        server.load(requests[REQUESTS * 3 // 10 :])
        late = server.peak_memory()

    spans = REQUESTS * SPANS_PER_REQUEST
    return {
        "serve_spans_per_cpu_second": Result(spans / cpu),
        "serve_spans_per_cpu_second_over_release": at_least(released.cpu_seconds / cpu, 1.3),
        "serve_spans_acknowledged_per_second": Result(spans / wall),
        "serve_memory_at_10x_state_limit_over_3x": at_most(late / early, 1.1),
        "serve_window_bytes_per_action": Result(window_bytes / REQUESTS / ACTIONS_PER_REQUEST),
        "serve_store_bytes_per_span": Result(store_bytes / spans),
    }


def _round(python: Path, requests: list[bytes]) -> _Round:
    with _serve(python, "--wait", "2s") as server:
        cpu, start = server.cpu_seconds(), time.monotonic()
        server.load(requests)
        wall = time.monotonic() - start
        server.await_verdicts(REQUESTS * ACTIONS_PER_REQUEST)
        cpu, health = server.cpu_seconds() - cpu, server.health()
    return _Round(cpu, wall, health["window_bytes"], health["store_bytes"])


def _requests(count: int) -> list[bytes]:
    exporter, key = InMemorySpanExporter(), os.urandom(32)
    transfer = Tool("transfer", target="account:{to}", capabilities=["payments.write"])
    host = Recorder("agent", exporter=exporter, key=key, tools=[transfer])
    requests = []
    with host, Recorder("bank", exporter=exporter, key=key) as witness:
        for number in range(1, count * ACTIONS_PER_REQUEST + 1):
            arguments = {"to": f"acme-{number}", "cents": number, "currency": "EUR", "memo": "rent"}
            with host.run(principal=f"user:{number}") as run:
                run.prompt(f"Pay rent number {number}", origin="user_input")
                receipt = run.decide(
                    transfer, arguments, outcome="allow", reason="in_limit", policy_version="1"
                )
                with host.call(transfer, arguments, receipt=receipt):
                    witness.effect(current_token(), f"account:acme-{number}")
            if number % ACTIONS_PER_REQUEST == 0 and host.flush() and witness.flush():
                requests.append(encode_spans(exporter.get_finished_spans()).SerializeToString())
                exporter.clear()
    return requests


class _Server:
    def __init__(self, pid: int, client: httpx.Client) -> None:
        self._proc = Path(f"/proc/{pid}")
        self._client = client
        self._deadline = time.monotonic() + DEADLINE_SECONDS

    def load(self, requests: list[bytes]) -> None:
        def send(body: bytes) -> None:
            headers = {"content-type": "application/x-protobuf"}
            while (
                reply := self._client.post("/v1/traces", content=body, headers=headers)
            ).status_code == 429:
                self._pause()
            reply.raise_for_status()

        with ThreadPoolExecutor(SENDERS) as senders:
            list(senders.map(send, requests))

    def await_verdicts(self, count: int) -> None:
        while True:
            health = self._client.get("/healthz").json()
            if health["verdicts"] >= count and not any(health["unsent"].values()):
                return
            self._pause()

    def health(self) -> dict[str, int]:
        return dict(self._client.get("/healthz").json())

    def cpu_seconds(self) -> float:
        fields = (self._proc / "stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_memory(self) -> int:
        return int((self._proc / "status").read_text().partition("VmHWM:")[2].split()[0])

    def _pause(self) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError("the server did not keep up")
        time.sleep(0.2)


class _Discarding(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments: object) -> None:
        pass


@contextlib.contextmanager
def _serve(python: Path, *flags: str) -> Iterator[_Server]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sink = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Discarding))
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        stack.callback(sink.shutdown)
        # With -P, the release does not import the working tree from the current folder.
        command = [str(python), "-P", "-m", "otel_evidence", "serve", *flags]
        command += ["--http", "127.0.0.1:0"]
        command += ["--store", str(folder / "evidence.db")]
        command += ["--verdicts", f"http://127.0.0.1:{sink.server_port}"]
        output = stack.enter_context((folder / "findings").open("w+"))
        environment = {k: v for k, v in os.environ.items() if not k.startswith("OTEL_")}
        process = stack.enter_context(
            subprocess.Popen(
                command, stdout=output, stderr=subprocess.PIPE, text=True, env=environment
            )
        )
        stack.callback(process.terminate)
        line = process.stderr.readline() if process.stderr else ""
        if not (url := re.search(r"http://\S+", line)):
            raise RuntimeError(f"serve did not start: {line}")
        client = stack.enter_context(httpx.Client(base_url=url[0], timeout=120, trust_env=False))
        yield _Server(process.pid, client)
        if findings := (folder / "findings").read_text():
            raise RuntimeError(f"clean traffic drew a finding: {findings[:200]}")


if __name__ == "__main__":
    report(measure())
