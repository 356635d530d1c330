"""Log records as events, in each encoding and through each door."""

import json

import grpc
import httpx
import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2_grpc import LogsServiceStub

from otel_evidence.otlp.receiver import Receiver
from otel_evidence.sources.files import read_file
from otel_evidence.sources.reading import Reading
from otel_evidence.validate import validate

SECRET = "s3cret text"


def record(second, attributes, **fields):
    def value(item):
        return {"boolValue" if isinstance(item, bool) else "stringValue": item}

    pairs = [{"key": key, "value": value(item)} for key, item in attributes.items()]
    return {"observedTimeUnixNano": f"17900000{second:02}000000000", "attributes": pairs, **fields}


def claude(second, event, call_id, **attributes):
    call = {"session.id": "s1", "tool_name": "Bash", "tool_use_id": call_id, "tool_input": SECRET}
    return record(second, call | attributes, body={"stringValue": f"claude_code.tool_{event}"})


def codex(second, event, call_id, session="s1", **attributes):
    call = {"conversation.id": session, "tool_name": "shell", "call_id": call_id, "output": SECRET}
    return record(second, {"event.name": f"codex.tool_{event}"} | call | attributes)


def proposed(outcome):
    call = {"gen_ai.tool.name": "pay", "gen_ai.tool.call.id": outcome}
    decided = {"gen_ai.tool.call.decision.outcome": outcome}
    return record(1, call | decided, eventName="gen_ai.tool.call.decision")


def request(records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def message(records):
    return ParseDict(request(records), ExportLogsServiceRequest())


def framed(records):
    body = message(records).SerializeToString()
    return len(body).to_bytes(4) + body


ORDINARY = record(0, {"prompt": SECRET}, body={"stringValue": SECRET})
RECORDS = [
    ORDINARY,
    claude(1, "decision", "ran-refused", decision="reject", source=SECRET),
    claude(2, "result", "ran-refused", success=True),
    claude(3, "decision", "new-word", decision="perhaps"),
    claude(4, "result", "", success="true"),
    codex(1, "decision", "refused", decision="abort"),
    codex(2, "result", "refused", success="false"),
    codex(1, "decision", "reused", decision="approved_for_session"),
    codex(2, "result", "reused", "s2", success="true"),
    proposed("allow"),
    proposed("deny"),
]
RULES = {
    ("ran-refused", "denied_action"),
    ("new-word", "malformed_evidence"),
    (None, "missing_decision"),
    ("refused", None),
    ("reused", "unverifiable_binding"),
    ("reused", "missing_decision"),
    ("allow", "unverifiable_binding"),
    ("deny", None),
}
ENCODINGS = {
    "json": lambda records: json.dumps(request(records)).encode(),
    "protobuf": lambda records: message(records).SerializeToString(),
    "framed": framed,
}


def rules_of(spans):
    assert SECRET not in repr(spans)
    return {(action.events[0].call_id, action.rule) for action in validate(spans).actions}


def read(path, data):
    path.write_bytes(data)
    return list(read_file(path, reading := Reading())), reading.damage


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_a_file_of_logs_gives_each_call_its_verdict(tmp_path, encode):
    spans, damage = read(tmp_path / "logs", encode([ORDINARY]) + encode(RECORDS))
    assert (rules_of(spans), damage) == (RULES, [])


def test_a_document_too_large_to_parse_at_once_is_walked(tmp_path):
    long = record(0, {}, body={"stringValue": "x" * 100_000})
    spans, damage = read(tmp_path / "logs", ENCODINGS["json"]([long] * 60 + RECORDS))
    assert (rules_of(spans), damage) == (RULES, [])


def test_a_decision_that_cannot_be_read_is_damage_and_loses_no_other(tmp_path):
    bad = proposed("deny") | {"timeUnixNano": "soon"}
    spans, damage = read(tmp_path / "logs", ENCODINGS["json"]([bad, *RECORDS]))
    assert (rules_of(spans), len(damage)) == (RULES, 1)


@pytest.mark.parametrize("kind", ["json", "protobuf", "grpc"])
def test_the_receiver_takes_logs(kind):
    spans = []
    with Receiver(spans.extend) as receiver:
        if kind == "grpc":
            with grpc.insecure_channel(receiver.http_url.removeprefix("http://")) as channel:
                LogsServiceStub(channel).Export(message(RECORDS), timeout=60)
        else:
            headers = {"content-type": f"application/{kind.replace('proto', 'x-proto')}"}
            url, body = f"{receiver.http_url}/v1/logs", ENCODINGS[kind](RECORDS)
            httpx.post(url, content=body, headers=headers, trust_env=False).raise_for_status()
    assert (rules_of(spans), receiver.damage) == (RULES, [])
