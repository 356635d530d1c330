"""The same spans in every form. Protobuf's own JSON printer and the SDK write what they can."""

import gzip
import json

import zstandard
from google.protobuf.json_format import MessageToDict
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import SpanContext

from otel_evidence.sources.writing import to_json_line
from tests.protobuf import to_request


def lines(spans):
    return b"".join(to_json_line([span]) for span in spans)


def document(spans):
    return json.loads(to_json_line(spans))


def dump(value, **options):
    return json.dumps(value, **options).encode()


def message(spans):
    return to_request(spans).SerializeToString()


def framed(messages):
    return b"".join(len(one).to_bytes(4) + one for one in messages)


def messages(spans):
    return [message([span]) for span in spans]


def tempo(spans):
    """Base64 ids, as protobuf prints them."""
    return {"batches": MessageToDict(to_request(spans))["resourceSpans"]}


def grafana(spans):
    groups = document(spans)["resourceSpans"]
    for group in groups:
        group["instrumentationLibrarySpans"] = group.pop("scopeSpans")
        for span in group["instrumentationLibrarySpans"][0]["spans"]:
            span["traceId"] = span["traceId"].lstrip("0")
            span.setdefault("parentSpanId", "0" * 16)
            span["startTimeUnixNano"] = int(span["startTimeUnixNano"])
    return {"batches": groups}


def console(spans):
    def context(span, span_id):
        return SpanContext(int(span.trace_id, 16), int(span_id, 16), False) if span_id else None

    return [
        ReadableSpan(
            span.name,
            context(span, span.span_id),
            context(span, span.parent_span_id),
            Resource({"service.name": span.service}),
            span.attributes,
            [Event(name, attributes, span.start_ns) for name, attributes in span.events],
            start_time=span.start_ns,
            end_time=span.end_ns,
        ).to_json()
        for span in spans
    ]


def jaeger_download(spans):
    def tags(attributes):
        kinds = {str: "string", int: "int64", bool: "bool", float: "float64"}
        flat = {k: v if type(v) in kinds else json.dumps(v) for k, v in attributes.items()}
        return [{"key": k, "type": kinds[type(v)], "value": v} for k, v in flat.items()]

    traces = {}
    for span in spans:
        trace = traces.setdefault(span.trace_id, {"spans": [], "processes": {}})
        parent = {"refType": "CHILD_OF", "traceID": span.trace_id, "spanID": span.parent_span_id}
        trace["processes"][f"p{span.service}"] = {"serviceName": span.service}
        trace["spans"].append(
            {
                "traceID": span.trace_id,
                "spanID": span.span_id,
                "operationName": span.name,
                "references": [parent] if span.parent_span_id else [],
                "startTime": span.start_ns // 1000,
                "duration": (span.end_ns - span.start_ns) // 1000,
                "tags": tags(span.attributes),
                "logs": [{"fields": tags({"event": name, **rest})} for name, rest in span.events],
                "processID": f"p{span.service}",
            }
        )
    return {"data": list(traces.values()), "total": 0, "errors": None}


# These keep every type of value.
OTLP_FORMS = {
    "lines": lines,
    "one document": lambda spans: dump(document(spans)),
    "indented": lambda spans: dump(document(spans), indent=2),
    "not indented": lambda spans: dump(document(spans), indent=0),
    "array": lambda spans: dump([document([span]) for span in spans], indent=1),
    "run together": lambda spans: lines(spans).replace(b"\n", b""),
    "snake case": lambda s: dump(MessageToDict(to_request(s), preserving_proto_field_name=True)),
    "protobuf": message,
    "protobuf in a row": lambda spans: b"".join(messages(spans)),
    "framed protobuf": lambda spans: framed(messages(spans)),
    "framed zstd protobuf": lambda spans: framed(map(zstandard.compress, messages(spans))),
    "framed zstd json": lambda spans: framed(map(zstandard.compress, lines(spans).splitlines())),
    "zstd around frames": lambda spans: zstandard.compress(framed(messages(spans))),
    "zstd": lambda spans: b"".join(map(zstandard.compress, lines(spans).splitlines(True))),
    "gzip": lambda spans: b"".join(map(gzip.compress, lines(spans).splitlines(True))),
    "gzip protobuf": lambda spans: gzip.compress(message(spans)),
    "jaeger v3": lambda spans: dump({"result": document(spans)}),
    "tempo": lambda spans: dump(tempo(spans)),
    "tempo v2": lambda spans: dump({"trace": MessageToDict(to_request(spans)), "metrics": {}}),
    "grafana": lambda spans: dump(grafana(spans)),
    "marks in joined files": lambda s: b"".join(b"\xef\xbb\xbf" + lines([span]) for span in s),
    "crlf and blank lines": lambda spans: b"\n" + lines(spans).replace(b"\n", b"\r\n \r\n"),
    "powershell": lambda spans: lines(spans).decode().replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda spans: lines(spans).decode().encode("utf-16-be"),
}
FORMS = OTLP_FORMS | {
    "console": lambda spans: "\n".join(console(spans)).encode(),
    "console array": lambda spans: f"[{','.join(console(spans))}]".encode(),
    "jaeger download": lambda spans: dump(jaeger_download(spans), indent=2),
}
