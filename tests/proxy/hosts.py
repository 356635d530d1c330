"""A host with no library, which starts the proxy with as few variables as real hosts give."""

import itertools
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

PROXY = [sys.executable, "-m", "otel_evidence", "proxy"]
PLAIN_SERVER = [sys.executable, "-S", str(Path(__file__).with_name("plain_server.py"))]


def bare_environment(home):
    return {"HOME": str(home), "PATH": os.environ["PATH"]}


def request(number, name, arguments, **params):
    params = {"name": name, "arguments": arguments, **params}
    return {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}


class Host:
    def __init__(self, home, flags, server, variables):
        self.home, self._numbers = home, itertools.count(1000)
        self.process = subprocess.Popen(
            [*PROXY, *map(str, flags), "--", *map(str, server)],
            env=bare_environment(home) | variables,
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        # A proxy that hangs fails its test, and does not hang the others.
        self._watchdog = threading.Timer(120, self.process.kill)
        self._watchdog.start()

    def send(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"
        self.process.stdin.write(line)
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self.process.stdout.readline() or pytest.fail(self.close()))

    def exchange(self, message):
        self.send(message)
        return self.receive()

    def call(self, name, arguments=None, **params):
        return self.exchange(request(next(self._numbers), name, arguments or {}, **params))[
            "result"
        ]

    def initialize(self, **capabilities):
        about = {"name": "host", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": about}
        self.exchange({"jsonrpc": "2.0", "id": "hello", "method": "initialize", "params": hello})

    def close(self):
        """Returns what was printed on standard error."""
        if not self.process.stdout.closed:
            self.rest, errors = self.process.communicate()
            self.errors = errors.decode()
            self._watchdog.cancel()
        return self.errors


def evidence_in(home):
    return home / ".local" / "state" / "otel-evidence" / "proxy"


def rules_of(report):
    """Each action's operation and its rule, or `pass`, in time order."""
    return [(action["operation"], action["rule"] or "pass") for action in report["actions"]]
