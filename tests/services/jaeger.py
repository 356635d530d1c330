"""A real Jaeger on Badger storage, built from the Go module that jaeger/go.mod names."""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest

from tests.protobuf import to_request
from tests.services.tools import CACHE, free_port, is_listening, require_tool, wait_for

MODULE = Path(__file__).with_suffix("")
PACKAGE = "github.com/jaegertracing/jaeger/cmd/jaeger"
# Those of collector/Makefile, so that the two builds share Go's cache.
COMPILER_FLAGS = ("-buildvcs=false", "-trimpath", "-gcflags=all=-dwarf=false")


class Jaeger(NamedTuple):
    query_url: str
    otlp_http_url: str
    otlp_grpc_endpoint: str

    def store(self, spans):
        """With no queue in the pipeline, the spans can be found once this returns."""
        body = to_request(spans).SerializeToString()
        headers = {"content-type": "application/x-protobuf"}
        url = f"{self.otlp_http_url}/v1/traces"
        httpx.post(url, content=body, headers=headers, timeout=120, verify=False).raise_for_status()


@functools.cache
def jaeger_binary():
    inputs = b"".join((MODULE / name).read_bytes() for name in ("go.mod", "go.sum"))
    binary = CACHE / f"jaeger-{hashlib.sha256(inputs).hexdigest()[:12]}"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "jaeger.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not binary.exists():
            go = require_tool("go", "/usr/local/go/bin")
            unfinished = binary.with_suffix(".part")
            build = [go, "build", *COMPILER_FLAGS, "-ldflags=-s -w", "-o", unfinished, PACKAGE]
            subprocess.run(build, cwd=MODULE, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
            unfinished.rename(binary)
    return binary


@contextlib.contextmanager
def running_jaeger(folder):
    query, query_grpc, otlp_http, otlp_grpc = ports = [free_port() for _ in range(4)]
    directories = {"keys": str(folder / "badger"), "values": str(folder / "badger")}
    configuration = {
        "receivers": {"otlp": {"protocols": _endpoints(otlp_http, otlp_grpc)}},
        "exporters": {"jaeger_storage_exporter": {"trace_storage": "main"}},
        "extensions": {
            "jaeger_storage": {
                "backends": {"main": {"badger": {"ephemeral": False, "directories": directories}}}
            },
            "jaeger_query": {"storage": {"traces": "main"}, **_endpoints(query, query_grpc)},
        },
        "service": {
            "extensions": ["jaeger_storage", "jaeger_query"],
            "pipelines": {
                "traces": {"receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"]}
            },
            "telemetry": {"metrics": {"level": "none"}, "logs": {"level": "warn"}},
        },
    }
    (folder / "jaeger.yaml").write_text(json.dumps(configuration))
    log = folder / "jaeger.log"
    # Jaeger traces its own queries. It must send none of that to the default endpoint.
    environment = os.environ | {
        "OTEL_TRACES_SAMPLER": "always_off",
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{otlp_grpc}",
    }
    command = [jaeger_binary(), "--config", folder / "jaeger.yaml"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=environment) as process,
    ):
        try:
            wait_for(lambda: process.poll() is not None or all(map(is_listening, ports)), "Jaeger")
            assert process.poll() is None, log.read_text()
            yield Jaeger(
                f"http://127.0.0.1:{query}",
                f"http://127.0.0.1:{otlp_http}",
                f"127.0.0.1:{otlp_grpc}",
            )
        finally:
            process.kill()


def _endpoints(http, grpc):
    return {"http": {"endpoint": f"127.0.0.1:{http}"}, "grpc": {"endpoint": f"127.0.0.1:{grpc}"}}


@pytest.fixture
def jaeger(tmp_path_factory):
    """An empty Jaeger."""
    with running_jaeger(tmp_path_factory.mktemp("jaeger")) as running:
        yield running
