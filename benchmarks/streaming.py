"""Reading and receiving mostly ordinary spans: `python -m benchmarks.streaming [SCALE]`.

It compares each form with bare parsing, and takes `check`'s memory on files of a gigabyte.
"""

import gzip
import http.client
import random
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import grpc

from benchmarks.checking import parse_only, run_check, scale
from benchmarks.harness import Result, at_most, best_times, report
from otel_evidence.contract.span import Span
from otel_evidence.otlp.receiver import Receiver
from otel_evidence.sources.files import read_file
from otel_evidence.sources.reading import Reading
from otel_evidence.sources.writing import to_json_line
from tests.protobuf import to_request

LARGE_FILE_BYTES = 10**9
BATCH = 512
# One action in each batch, so that under one span in a hundred is evidence.
_CHAIN: list[dict[str, str | int]] = [
    {"stage": "prompt", "source.origin": "user_input"},
    {
        "stage": "decision",
        "decision.outcome": "allow",
        "decision.reason": "under_limit",
        "decision.expires": 1_900_000_000_000_000,
        "policy.version": "1",
        "writes.max": 1,
        "sources": "SERIAL-0",
    },
    {"stage": "tool", "tool.status": "ok"},
    {"stage": "effect", "effect.kind": "write"},
]
_SHARED: dict[str, str | int] = {
    "schema.version": 1,
    "time": 1_800_000_000_000_000,
    "run.id": "SERIAL",
    "action.id": "SERIAL",
    "key.id": "0123abcd",
    "principal": "user:17",
    "operation": "transfer",
    "arguments.digest": "a" * 32,
    "targets": "b" * 32,
}


def measure(share: float) -> dict[str, Result]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "spans")
        return _reading(path) | _receiving() | _large_files(path, round(LARGE_FILE_BYTES * share))


def _batch() -> list[Span]:
    numbers = random.Random(0)

    def span(attributes: dict[str, str | int]) -> Span:
        trace_id, span_id, parent_id = (numbers.randbytes(size).hex() for size in (16, 8, 8))
        start = 1_800_000_000 * 10**9
        return Span(trace_id, span_id, parent_id, "GET /orders", attributes, "shop", start, start)

    spans = []
    for index, own in enumerate(_CHAIN):
        ids = {"event.id": f"SERIAL-{index}", "parent.id": f"SERIAL-{index - 1}"}
        fields = _SHARED | own | ids | {"component": own["stage"]}
        spans.append(span({f"evidence.{name}": value for name, value in fields.items()}))
    while len(spans) < BATCH:
        texts = {f"http.text.{n}": numbers.randbytes(12).hex() for n in range(16)}
        spans.append(span(texts | {f"http.number.{n}": numbers.randrange(999) for n in range(4)}))
    return spans


def _reading(path: Path) -> dict[str, Result]:
    """Each form against a loop that only parses the same spans, as lines, into dicts."""
    spans = _batch() * 40
    lines = b"".join(to_json_line([span]) for span in spans)
    forms = {
        "lines": lines,
        "gzip": gzip.compress(lines, 1),
        "one_document": to_json_line(spans),
        "protobuf": to_request(spans).SerializeToString(),
    }
    for name, data in forms.items():
        path.with_name(name).write_bytes(data)

    def parse() -> None:
        deque(parse_only(path.with_name("lines")), maxlen=0)

    def read(name: str) -> None:
        deque(read_file(path.with_name(name), Reading()), maxlen=0)

    work = {name: partial(read, name) for name in forms}
    times = best_times({"parse": parse, **work}, rounds=3)
    return {f"read_{name}_over_parse": Result(times[name] / times["parse"]) for name in forms}


def _receiving() -> dict[str, Result]:
    """Spans per second of CPU time, which includes the sender's small share."""
    batch, rounds = _batch(), 20
    message, line = to_request(batch).SerializeToString(), to_json_line(batch)
    with (
        Receiver(len) as receiver,
        grpc.insecure_channel(receiver.grpc_url.removeprefix("http://")) as channel,
    ):
        connection = http.client.HTTPConnection(receiver.http_url.removeprefix("http://"))
        export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(
            "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
        )

        def post(body: bytes, kind: str) -> None:
            connection.request("POST", "/v1/traces", body, {"Content-Type": f"application/{kind}"})
            connection.getresponse().read()

        work: dict[str, Callable[[], object]] = {
            "http_protobuf": partial(post, message, "x-protobuf"),
            "http_json": partial(post, line, "json"),
            "grpc": partial(export, message),
        }
        times = best_times(work, rounds)
    if receiver.damage:
        raise RuntimeError(receiver.damage[0])
    return {f"received_{name}_per_second": Result(BATCH / t) for name, t in times.items()}


def _large_files(path: Path, size: int) -> dict[str, Result]:
    line = to_json_line(_batch())
    count = -(-size // len(line))
    opening, spans = line.split(b'"spans":[')
    spans, closing = spans.removesuffix(b"]}]}]}\n"), b"]}]}]}\n"

    def numbered(text: bytes) -> Iterator[bytes]:
        return (text.replace(b"SERIAL", b"%06d" % number) for number in range(count))

    def one_document() -> Iterator[bytes]:
        for number, piece in enumerate(numbered(spans)):
            yield (b"," if number else opening + b'"spans":[') + piece
        yield closing

    results = {}
    for name, pieces in (("lines", numbered(line)), ("one_document", one_document())):
        with path.open("wb") as file:
            file.writelines(pieces)
        cost = run_check([path], {"spans": count * BATCH, "pass": count})
        results[f"check_1gb_{name}_peak_mb"] = at_most(cost.megabytes, 300)
        results[f"check_1gb_{name}_cpu_seconds"] = Result(cost.cpu_seconds)
    return results


if __name__ == "__main__":
    report(measure(scale()))
