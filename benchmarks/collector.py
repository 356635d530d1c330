"""The Collector with the `evidence` processor, beside the same binary without it.

Throughput is spans for each second of the Collector's CPU time. It takes OTLP/HTTP in requests of
512 spans, and exports OTLP/gRPC with the exporter's defaults to a second Collector. The evidence is
the recorder's, unsigned: one run and one trace to each action of four events, whose tool
carries its receipt, and their tallies. The time includes every verdict span, and the eviction of
settled runs once the state is full.

Memory is the live heap after a collection, or the peak resident size where the name says so.
It needs Go, and Linux for /proc.
"""

import contextlib
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import httpx
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.harness import ROOT, Result, at_least, at_most, report
from otel_evidence import Recorder, Tool, current_token
from otel_evidence.contract import names
from otel_evidence.contract.span import Span
from otel_evidence.otlp.otlp_proto import spans_of_message
from tests.protobuf import to_request

FOLDER = ROOT / "collector"
ACTIONS_PER_REQUEST = 128
SPANS_PER_REQUEST = 4 * ACTIONS_PER_REQUEST
REQUESTS = 400
ROUNDS = 4
DEADLINE_SECONDS = 300
# Every id in a request begins with one of these, which each copy replaces with its own number.
TEXT_MARK, BYTES_MARK = "5eed5eed", b"\xa5\xee\xd5\xed"

Processors = dict[str, dict[str, Any]]


def measure() -> dict[str, Result]:
    subprocess.run(["make", "--silent", "-C", FOLDER, "build"], check=True, capture_output=True)
    evidence, ordinary = _evidence(), _ordinary()
    ours = {"evidence": {"wait": "500ms", "max_bytes": 64 << 20}}
    with _collector({}, None) as sink:
        classed = {"evidence": ours["evidence"] | {"classes": True}}
        plain = _best_cpu_seconds({"without": {}, "with": classed}, ordinary, sink)
        logged = _best_cpu_seconds_on_logs({"without": {}, "with": ours}, sink)
        contenders = {"without": {}, "with": ours, "tail": _tail_sampling("500ms")}
        judged = _best_cpu_seconds(contenders, evidence, sink)
    held = _heap_per_action({"evidence": {"wait": "1h"}}, evidence)
    buffered = _heap_per_action(_tail_sampling("1h"), evidence)
    return {
        "collector_throughput_on_ordinary_spans": at_least(plain["without"] / plain["with"], 0.97),
        "collector_throughput_on_ordinary_logs": at_least(logged["without"] / logged["with"], 0.9),
        "collector_throughput_on_evidence": at_least(judged["without"] / judged["with"], 0.75),
        "collector_throughput_over_tail_sampling": at_least(judged["tail"] / judged["with"], 1),
        "collector_memory_over_tail_sampling": at_most(held / buffered, 1),
        "collector_bytes_per_open_action": at_most(held, 2048),
        "collector_resident_at_10x_state_limit_over_3x": at_most(_growth(evidence, held), 1.1),
        "collector_evidence_spans_per_cpu_second": Result(
            REQUESTS * len(evidence) / judged["with"]
        ),
    }


def _tail_sampling(wait: str) -> Processors:
    keep = {"key": names.STAGE, "values": ["prompt", "decision", "tool", "effect", "tally"]}
    policy = {"name": "evidence", "type": "string_attribute", "string_attribute": keep}
    traces = REQUESTS * ACTIONS_PER_REQUEST
    return {"tail_sampling": {"decision_wait": wait, "num_traces": traces, "policies": [policy]}}


def _best_cpu_seconds(
    contenders: dict[str, Processors], spans: list[Span], sink: "_Collector"
) -> dict[str, float]:
    """They take turns. A round ends when the sink has every span and every verdict."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(ROUNDS):
        for name, processors in contenders.items():
            judges = "evidence" in processors and names.STAGE in spans[0].attributes
            actions = REQUESTS * ACTIONS_PER_REQUEST if judges else 0
            wanted = sink.received() + REQUESTS * len(spans) + actions
            with _collector(processors, sink) as collector:
                start = collector.cpu_seconds()
                collector.load(spans, range(REQUESTS))
                sink.await_count(wanted)
                best[name] = min(best[name], collector.cpu_seconds() - start)
                if collector.metric('otelcol_evidence_verdicts.*result="pass"') != actions:
                    raise RuntimeError("not every action passed, so other work was timed")
    return best


def _best_cpu_seconds_on_logs(
    contenders: dict[str, Processors], sink: "_Collector"
) -> dict[str, float]:
    best, body = dict.fromkeys(contenders, float("inf")), _ordinary_logs()
    for _ in range(ROUNDS):
        for name, processors in contenders.items():
            wanted = sink.received("log_records") + REQUESTS * SPANS_PER_REQUEST
            with _collector(processors, sink) as collector:
                start = collector.cpu_seconds()
                for _ in range(REQUESTS):
                    collector.post(body, "logs").raise_for_status()
                sink.await_count(wanted, "log_records")
                best[name] = min(best[name], collector.cpu_seconds() - start)
    return best


def _heap_per_action(processors: Processors, spans: list[Span]) -> float:
    """Between a quarter of the load and all of it, while no verdict is due."""
    with _collector(processors, None, GODEBUG="gctrace=1") as collector:
        # Once it has seen a framework's tool span, the processor keeps more for each action.
        collector.load([spans[0]._replace(attributes={"mcp.method.name": "tools/call"})], [0])
        collector.load(spans, range(REQUESTS // 4))
        early = collector.live_heap()
        collector.load(spans, range(REQUESTS // 4, REQUESTS))
        late = collector.live_heap()
    return (late - early) / (REQUESTS - REQUESTS // 4) / ACTIONS_PER_REQUEST


def _growth(spans: list[Span], bytes_per_action: float) -> float:
    limit = 16 << 20
    requests = round(limit / bytes_per_action / ACTIONS_PER_REQUEST)
    with _collector({"evidence": {"wait": "1h", "max_bytes": limit}}, None) as collector:
        collector.load(spans, range(3 * requests))
        early = collector.peak_resident()
        collector.load(spans, range(3 * requests, 10 * requests))
        return collector.peak_resident() / early


def _evidence() -> list[Span]:
    exporter, key = InMemorySpanExporter(), os.urandom(32)
    transfer = Tool("transfer", target="account:{to}", capabilities=["payments.write"])
    host = Recorder("agent", exporter=exporter, key=key, tools=[transfer])
    with host, Recorder("bank", exporter=exporter, key=key) as witness:
        for number in range(ACTIONS_PER_REQUEST):
            arguments = {"to": f"acme-{number}", "cents": number, "currency": "EUR", "memo": "rent"}
            with host.run(principal=f"user:{number}") as run:
                run.prompt(f"Pay rent number {number}", origin="user_input")
                receipt = run.decide(
                    transfer,
                    arguments,
                    outcome="allow",
                    reason="in_limit",
                    policy_version="1",
                    call_id=os.urandom(16).hex(),
                )
                with host.call(transfer, arguments, receipt=receipt):
                    witness.effect(current_token(), f"account:acme-{number}")
        host.flush()
        witness.flush()
        request = encode_spans(exporter.get_finished_spans())
        spans = spans_of_message(request.SerializeToString(), [])
    return [_reusable(span) for span in spans if span.attributes[names.STAGE] != "seal"]


def _reusable(span: Span) -> Span:
    """Marked, and dated a day ahead: what precedes a Collector's start is `state_lost`."""
    attributes = {
        name: re.sub(r"\b[0-9a-f]{8}(?=[0-9a-f]{24}\b)", TEXT_MARK, value)
        if isinstance(value, str)
        else value
        + 86_400_000_000 * (name in (names.TIME, names.DECISION_EXPIRES, names.TALLY_SINCE))
        for name, value in span.attributes.items()
    }
    trace_id = BYTES_MARK.hex() + attributes.get(names.RUN_ID, span.trace_id)[8:]
    return span._replace(trace_id=trace_id, parent_span_id=trace_id[16:], attributes=attributes)


def _ordinary() -> list[Span]:
    """Half are a web server's and half a model client's. None has content to strip."""
    spans = []
    for number in range(SPANS_PER_REQUEST):
        web = {
            "http.request.method": "GET",
            "http.route": "/orders/{id}",
            "http.response.status_code": 200,
            "url.path": f"/orders/{os.urandom(8).hex()}",
            "url.scheme": "https",
            "user_agent.original": "Mozilla/5.0 (X11; Linux x86_64)",
        }
        model = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "example",
            "gen_ai.request.model": "example-large",
            "gen_ai.response.id": os.urandom(12).hex(),
            "gen_ai.usage.input_tokens": 1000 + number,
            "gen_ai.usage.output_tokens": number,
        }
        shared = {"server.address": "example.com", "server.port": 443, "thread.id": number % 8}
        shared |= {"network.protocol.version": "1.1", "session.id": os.urandom(16).hex()}
        ids = BYTES_MARK.hex() + os.urandom(12).hex(), os.urandom(8).hex(), os.urandom(8).hex()
        attributes, now = {**(web if number % 2 else model), **shared}, time.time_ns()
        spans.append(Span(*ids, "request", attributes, "shop", now, now + number * 1000))
    return spans


def _ordinary_logs() -> bytes:
    """A request of as many records as the others have spans, as a logging library makes them."""
    request = ExportLogsServiceRequest()
    scope = request.resource_logs.add().scope_logs.add(scope={"name": "shop.orders"})
    for number in range(SPANS_PER_REQUEST):
        attributes = {
            "code.file.path": "/app/shop/orders.py",
            "code.function.name": "place_order",
            "thread.name": f"worker-{number % 8}",
            "order_id": os.urandom(8).hex(),
        }
        scope.log_records.add(
            time_unix_nano=time.time_ns(),
            severity_text="INFO",
            trace_id=os.urandom(16),
            span_id=os.urandom(8),
            body={"string_value": f"order {number} was placed in {number * 3} ms"},
            attributes=[{"key": k, "value": {"string_value": v}} for k, v in attributes.items()],
        )
    return request.SerializeToString()


class _Collector:
    def __init__(self, process: subprocess.Popen[bytes], ports: list[int], log: Path) -> None:
        self._proc, self._log = Path(f"/proc/{process.pid}"), log
        self.http_port, self.grpc_port, self._metrics_port = ports
        self.client = httpx.Client(timeout=DEADLINE_SECONDS, trust_env=False, verify=False)

    def load(self, spans: list[Span], numbers: Iterable[int]) -> None:
        template = to_request(spans).SerializeToString()
        for number in numbers:
            body = template.replace(TEXT_MARK.encode(), b"%08x" % number)
            body = body.replace(BYTES_MARK, (number + 1).to_bytes(4))
            self.post(body).raise_for_status()

    def post(self, body: bytes, signal: str = "traces") -> httpx.Response:
        url = f"http://127.0.0.1:{self.http_port}/v1/{signal}"
        return self.client.post(
            url, content=body, headers={"content-type": "application/x-protobuf"}
        )

    def metric(self, pattern: str) -> float:
        text = self.client.get(f"http://127.0.0.1:{self._metrics_port}/metrics").text
        return sum(map(float, re.findall(rf"^{pattern}.* (\S+)$", text, re.MULTILINE)))

    def received(self, kind: str = "spans") -> float:
        return self.metric(f"otelcol_receiver_accepted_{kind}")

    def await_count(self, count: float, kind: str = "spans") -> None:
        _wait(lambda: self.received(kind) >= count)

    def cpu_seconds(self) -> float:
        user, system = (self._proc / "stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak_resident(self) -> int:
        return int((self._proc / "status").read_text().partition("VmHWM:")[2].split()[0])

    def live_heap(self) -> int:
        """Makes garbage until two more collections have run, and reads the runtime's report."""

        def heaps() -> list[str]:
            return re.findall(r"->(\d+) MB, \d+ MB goal", self._log.read_text())

        wanted = len(heaps()) + 2
        # The receiver reads a request whole before it finds that it is not OTLP.
        # What is allocated during a collection counts as live, so the requests are small.
        garbage = b"\xff" * (1 << 15)
        _wait(lambda: self.post(garbage).is_error and len(heaps()) >= wanted, pause=0)
        return min(map(int, heaps()[wanted - 2 :])) << 20


@contextlib.contextmanager
def _collector(
    processors: Processors, sink: _Collector | None, **environment: str
) -> Iterator[_Collector]:
    http, grpc, metrics = ports = [_free_port() for _ in range(3)]
    exporters: Processors = {"nop": {}}
    if sink:
        settings = {"endpoint": f"127.0.0.1:{sink.grpc_port}", "tls": {"insecure": True}}
        exporters = {"otlp_grpc": settings | {"sending_queue": {"block_on_overflow": True}}}
    protocols = {
        "http": {"endpoint": f"127.0.0.1:{http}"},
        "grpc": {"endpoint": f"127.0.0.1:{grpc}"},
    }
    pipeline = {"receivers": ["otlp"], "processors": [*processors], "exporters": [*exporters]}
    # Tail sampling takes no logs.
    signals = ["traces"] if "tail_sampling" in processors else ["traces", "logs"]
    reader = {"pull": {"exporter": {"prometheus": {"host": "127.0.0.1", "port": metrics}}}}
    configuration = {
        "receivers": {"otlp": {"protocols": protocols}},
        "processors": processors,
        "exporters": exporters,
        "service": {
            "pipelines": dict.fromkeys(signals, pipeline),
            "telemetry": {"metrics": {"readers": [reader]}},
        },
    }
    command = [f"{FOLDER}/build/otelcol-evidence", f"--config=yaml:{json.dumps(configuration)}"]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stderr=log, env=os.environ | environment) as process,
    ):
        collector, path = _Collector(process, ports, Path(log.name)), Path(log.name)
        try:
            _wait(lambda: process.poll() is not None or "Everything is ready" in path.read_text())
            if process.poll() is not None:
                raise RuntimeError(path.read_text())
            yield collector
        finally:
            collector.client.close()
            process.kill()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _wait(condition: Callable[[], object], pause: float = 0.1) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the Collector did not get there in time")
        time.sleep(pause)


if __name__ == "__main__":
    report(measure())
