"""Real servers, stopped in the ways that they are. Every call is judged, or reported as lost."""

import asyncio
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from otel_evidence.otlp.loopback import pointed_at
from otel_evidence.otlp.receiver import Receiver
from otel_evidence.validate import validate
from tests.recording import KEY
from tests.services.tools import free_port, is_listening, wait_for

pytestmark = pytest.mark.service

TERM, INT, QUIT = signal.SIGTERM, signal.SIGINT, signal.SIGQUIT
UVICORN = "-m uvicorn service:asgi --host 127.0.0.1 --port {port} --timeout-graceful-shutdown 1"
GUNICORN = "-m gunicorn --bind 127.0.0.1:{port}"
SYNC, GEVENT = f"{GUNICORN} service:wsgi", f"{GUNICORN} service:wsgi --worker-class gevent"
NAMES = ["one", "two", "three"]


class Cell:
    def __init__(self, folder, url, spans):
        self.folder, self.spans, self.port = folder, spans, free_port()
        self.environment = pointed_at(url, os.environ) | {"OTEL_EVIDENCE_KEY": KEY.hex()}
        self.environment |= {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}
        shutil.copy(Path(__file__).with_name("service.py"), folder)

    @contextlib.contextmanager
    def serving(self, command, **variables):
        with subprocess.Popen(
            [sys.executable, *command.format(port=self.port).split(" ")],
            cwd=self.folder,
            env=self.environment | variables,
            start_new_session=True,
            # A shell that runs tests in the background has them ignore SIGINT.
            preexec_fn=lambda: signal.signal(INT, signal.SIG_DFL),
        ) as server:
            try:
                if "{port}" in command:
                    wait_for(lambda: is_listening(self.port), "the server to listen")
                yield server
                server.wait(120)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(server.pid, signal.SIGKILL)

    def calls(self):
        """The name of each call that began, by its run."""
        return {
            path.stem.split(".")[1]: path.stem.split(".")[0] for path in self.folder.glob("*.call")
        }

    def wait_for_calls(self, names):
        wait_for(lambda: set(names) <= set(self.calls().values()), "the calls to begin")

    def assert_accounted_for(self):
        verdicts = {action.run_id: action.verdict for action in validate(self.spans).actions}
        assert len(self.calls()) >= len(NAMES)
        assert verdicts == {
            run: "quarantine" if name == "slow" else "pass" for run, name in self.calls().items()
        }


@pytest.fixture
def cell(tmp_path):
    with Receiver((spans := []).extend, grpc_port=None) as receiver:
        yield Cell(tmp_path, receiver.http_url, spans)


WEB = {
    "uvicorn SIGTERM": (UVICORN, TERM, False),
    "uvicorn SIGINT": (UVICORN, INT, False),
    "uvicorn SIGTERM in a call": (UVICORN, TERM, True),
    "uvicorn workers SIGTERM": (f"{UVICORN} --workers 2", TERM, False),
    "uvicorn recycled": (f"{UVICORN} --limit-max-requests 3", None, False),
    "gunicorn SIGTERM": (SYNC, TERM, False),
    "gunicorn SIGQUIT in a call": (SYNC, QUIT, True),
    "gunicorn recycled": (f"{SYNC} --max-requests 2", TERM, False),
    "gunicorn preloaded SIGTERM": (f"{SYNC} --preload", TERM, False),
    "gunicorn preloaded recycled": (f"{SYNC} --preload --max-requests 2", TERM, False),
    "gunicorn gevent SIGTERM": (GEVENT, TERM, False),
    "gunicorn gevent SIGQUIT in a call": (GEVENT, QUIT, True),
    "gunicorn gevent preloaded recycled": (f"{GEVENT} --preload --max-requests 2", TERM, False),
}


@pytest.mark.parametrize("name", WEB)
def test_a_web_server(cell, name):
    command, stop, is_in_a_call = WEB[name]
    warm_up = "1" if "--preload" in command else ""
    with cell.serving(command, WARM_UP=warm_up) as server, socket.socket() as slow:
        for each in NAMES:
            url = f"http://127.0.0.1:{cell.port}/{each}"
            wait_for(lambda url=url: is_answered(url), "an answer")
        if is_in_a_call:
            slow.connect(("127.0.0.1", cell.port))
            slow.sendall(b"GET /slow HTTP/1.1\r\nHost: h\r\n\r\n")
            cell.wait_for_calls(["slow"])
        if stop:
            server.send_signal(stop)
            server.wait(120)
    cell.assert_accounted_for()


def is_answered(url):
    """A worker that is being recycled may hang up on a connection that it has accepted."""
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(url, timeout=120, trust_env=False).is_success


@pytest.mark.parametrize(
    ("options", "stop", "names"),
    [
        ("--pool prefork", TERM, NAMES),
        ("--max-tasks-per-child 1", TERM, NAMES),
        ("--pool prefork", QUIT, [*NAMES, "slow"]),
        ("--pool threads", TERM, NAMES),
    ],
    ids=["SIGTERM", "recycled", "SIGQUIT in a call", "threads SIGTERM"],
)
def test_celery(cell, options, stop, names):
    with cell.serving(f"service.py celery {','.join(names)} {options}") as server:
        cell.wait_for_calls(names)
        server.send_signal(stop)
    cell.assert_accounted_for()


async def call_jobs(transport):
    import fastmcp

    async with fastmcp.Client(transport, init_timeout=120) as client:
        for name in NAMES:
            await client.call_tool("job", {"name": name})


def test_fastmcp_over_http_and_sigterm(cell):
    with cell.serving("service.py fastmcp {port}") as server:
        asyncio.run(call_jobs(f"http://127.0.0.1:{cell.port}/mcp"))
        server.send_signal(TERM)
    cell.assert_accounted_for()


def test_fastmcp_over_stdio_as_its_client_stops_it(cell):
    from fastmcp.client.transports import StdioTransport

    arguments, folder = ["service.py", "fastmcp", ""], str(cell.folder)
    transport = StdioTransport(
        sys.executable, arguments, cell.environment, folder, False, cell.folder / "log"
    )
    asyncio.run(call_jobs(transport))
    wait_for(lambda: len(validate(cell.spans).actions) == len(NAMES), "the evidence")
    cell.assert_accounted_for()
