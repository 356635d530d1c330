"""`otel-evidence serve` as a process of its own, and an endpoint that takes its verdicts."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_evidence.otlp.environment import SIGNALS, read_endpoint
from tests.protobuf import spans_of_request, to_request

COMMAND = [sys.executable, "-m", "otel_evidence"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}


def verdicts_to(url):
    return [read_endpoint(signal, url) for signal in SIGNALS if url]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def check(*arguments):
    command = [*COMMAND, "check", *map(str, arguments), "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    return json.loads(done.stdout)


class Serve:
    def __init__(self, store, *flags, verify=True, **variables):
        self.output = store.with_suffix(".log")
        command = [*COMMAND, "serve", "--http", "127.0.0.1:0", "--store", store, *flags]
        with self.output.open("w") as file:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=file, stderr=file, env=ENVIRONMENT | variables
            )
        self.client = httpx.Client(timeout=60, verify=verify, trust_env=False)

    def __enter__(self):
        try:
            found = wait_until(lambda: self._urls() or self.process.poll() is not None)
            assert found is not True, self.output.read_text()
        except BaseException:
            self.process.kill()
            raise
        self.urls = found
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()
            self.client.close()

    def post(self, spans, **headers):
        body = to_request(spans).SerializeToString()
        headers["content-type"] = "application/x-protobuf"
        return self.client.post(f"{self.urls['http']}/v1/traces", content=body, headers=headers)

    def health(self):
        return self.client.get(f"{self.urls['http']}/healthz").json()

    def _urls(self):
        pairs = re.findall(r"(https?://\S+) \((\w+)\)", self.output.read_text())
        return {protocol: url for url, protocol in pairs}


class Endpoint:
    """Answers each signal with `status[signal]`, and keeps what it took."""

    def __init__(self):
        self.status = {"traces": 200, "logs": 200, "metrics": 200}
        self.taken = {"traces": [], "logs": [], "metrics": []}
        self.headers = []
        self.reply_headers, self.reply, self.max_bytes = {}, b"", 1 << 30
        endpoint, types = self, {"traces": TracesData, "logs": LogsData, "metrics": MetricsData}

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                length = int(self.headers["content-length"])
                signal, body = self.path.removeprefix("/v1/"), self.rfile.read(length)
                endpoint.headers.append(self.headers)
                status = 413 if length > endpoint.max_bytes else endpoint.status[signal]
                if status == 200 and len(body) == length:
                    endpoint.taken[signal].append(types[signal].FromString(body))
                self.send_response(status)
                for name, value in endpoint.reply_headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(endpoint.reply)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def spans(self):
        return [span for request in self.taken["traces"][:] for span in spans_of_request(request)]

    def last_rules(self):
        """By action, the rule of its highest revision."""
        verdicts = [span.attributes for span in self.spans()]
        verdicts.sort(key=lambda each: each["evidence.verdict.revision"])
        return {v["evidence.action.id"]: v.get("evidence.verdict.rule") for v in verdicts}
