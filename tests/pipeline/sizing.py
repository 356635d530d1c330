"""Measures what an action costs each part of collector-config/kafka/, for docs/performance.md.

It is no test. It is here because it needs the tests' broker: `python -m tests.pipeline.sizing`.
"""

import contextlib
import functools
import os
import tempfile
from pathlib import Path

import httpx

from benchmarks.collector import ACTIONS_PER_REQUEST, BYTES_MARK, TEXT_MARK, _evidence
from benchmarks.harness import Result, report
from otel_evidence.contract import names
from tests.pipeline.fleet import Fleet
from tests.pipeline.shipped import ShippedCollector
from tests.protobuf import to_request
from tests.services.collector import FOLDER, Collector, make
from tests.services.kafka import running_kafka
from tests.services.tools import wait_for

WARMING_REQUESTS, TIMED_REQUESTS = 100, 300
SINK = {
    "exporters": {"nop": {}},
    "service": {"pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["nop"]}}},
}


def measure():
    make("build")
    binary = FOLDER / "build/otelcol-evidence"
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker, address = stack.enter_context(running_kafka(folder))
        sink = Collector(binary, folder / "sink", SINK)
        stack.callback(sink.kill)
        shipped = functools.partial(ShippedCollector.running, stack, binary, folder)
        fleet = Fleet(shipped, address, sink.start().http_url)
        validator = fleet.add_validator("only", wait="5s")
        template = to_request(_with_tool_spans(_evidence())).SerializeToString()

        def totals_after(numbers):
            _load(fleet.first_tier.http_url, template, numbers)
            actions = numbers.stop * ACTIONS_PER_REQUEST
            passes = functools.partial(validator.own_total, "otelcol_evidence_verdicts", '"pass"')
            wait_for(lambda: passes() >= actions, "every action to pass", seconds=600)
            logs = folder.glob(f"data/{fleet.topic}-*/*.log")
            return {
                "first_tier_cpu_microseconds": _cpu_microseconds(fleet.first_tier.pid),
                "broker_cpu_microseconds": _cpu_microseconds(broker.pid),
                "validator_cpu_microseconds": _cpu_microseconds(validator.pid),
                "topic_bytes": sum(log.stat().st_size for log in logs),
                "state_bytes": validator.own_total("otelcol_evidence_state_size"),
                "validator_resident_bytes": validator.own_total("otelcol_process_memory_rss"),
            }

        early = totals_after(range(WARMING_REQUESTS))
        late = totals_after(range(WARMING_REQUESTS, WARMING_REQUESTS + TIMED_REQUESTS))
    actions = TIMED_REQUESTS * ACTIONS_PER_REQUEST
    return {f"{name}_per_action": Result((late[name] - early[name]) / actions) for name in late}


def _with_tool_spans(events):
    def beside(tool):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool.attributes[names.OPERATION],
            names.ACTION_ID: tool.attributes[names.ACTION_ID],
            names.RUN_ID: tool.attributes[names.RUN_ID],
        }
        return tool._replace(
            span_id=os.urandom(8).hex(), attributes=attributes, service="framework"
        )

    return events + [beside(span) for span in events if span.attributes[names.STAGE] == "tool"]


def _load(url, template, numbers):
    with httpx.Client(headers={"content-type": "application/x-protobuf"}, timeout=120) as client:
        for number in numbers:
            body = template.replace(TEXT_MARK.encode(), b"%08x" % number)
            body = body.replace(BYTES_MARK, (number + 1).to_bytes(4))
            client.post(f"{url}/v1/traces", content=body).raise_for_status()


def _cpu_microseconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) * 1e6 / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    report(measure())
