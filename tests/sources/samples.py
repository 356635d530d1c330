"""Spans for the tests to write, send and read back."""

from otel_evidence.contract.span import Span, SpanEvent
from otel_evidence.otlp.streams import Stream
from otel_evidence.sources.files import read_stream
from otel_evidence.sources.reading import Reading

START_NS = 1_760_000_000_000_000_000


def make_span(number=1, service="shop", start_ns=START_NS, **attributes):
    ids = f"{number:032x}", f"{number:016x}", ""
    return Span(*ids, f"span {number}", attributes, service, start_ns, start_ns + 5000)


EVERY_TYPE = Span(
    "0af7651916cd43dd8448eb211c80319c",
    "00f067aa0ba902b7",
    "b7ad6b7169203331",
    "café ☕ 😀",
    {
        "text": 'a\n"b"',
        "empty": "",
        "yes": True,
        "no": False,
        "zero": 0,
        "none": None,
        "large": 2**53 + 1,
        "negative": -7,
        "fraction": 0.5,
        "infinite": float("inf"),
        "bytes": b"\xfb\xff\x00",
        "list": ["a", 1],
        "map": {"k": [{"j": ""}]},
        "nothing": [],
    },
    "shop",
    START_NS,
    START_NS + 1000,
    (SpanEvent("approved", {"by": "user:17"}),),
)


def read_bytes(data, **options):
    reading = Reading()
    return list(read_stream(Stream([data]), "FILE", reading, **options)), reading
