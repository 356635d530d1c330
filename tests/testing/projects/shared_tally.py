import subprocess
import sys

import pytest

# It sends each event at once, unless it is told to lose it, and one tally when its input ends.
SERVER = """
import sys
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SpanExportResult
from otel_evidence import Recorder, Tool
from otel_evidence.record.producer import Producer
Producer.send_tally_if_due = lambda self: None
send_tally, Producer.send_tally = Producer.send_tally, lambda self: None
class Lossy(OTLPSpanExporter):
    def export(self, spans):
        super().export([span for span in spans if not span.name.endswith("lost")])
        return SpanExportResult.SUCCESS
evidence = Recorder("server", exporter=Lossy())
with evidence.run(principal="user:17") as conversation:
    conversation.prompt("Hello", origin="user_input")
for line in sys.stdin:
    with evidence.run(principal="user:17") as run:
        run.prompt("Look", origin="user_input")
        for tool in (Tool(name, writes=0) for name in line.split()):
            with run.decide(tool, {}, outcome="allow", reason="asked", policy_version="1"):
                with evidence.call(tool, {}):
                    pass
    evidence.flush()
    print(flush=True)
Producer.send_tally = send_tally
"""


@pytest.fixture(scope="session")
def ask_server():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SERVER], text=True, **pipes) as server:

        def ask(tools):
            print(tools, file=server.stdin, flush=True)
            server.stdout.readline()

        yield ask


@pytest.mark.evidence(wait=0)
def test_first(ask_server):
    ask_server("look")


def test_ungated(ask_server):
    ask_server("look")


@pytest.mark.evidence(wait=0)
def test_loses_a_call(ask_server):
    ask_server("look lost")


@pytest.mark.evidence(wait=0)
def test_last(ask_server):
    ask_server("look")
