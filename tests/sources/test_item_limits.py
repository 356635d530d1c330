"""A small request of very many empty things is refused before it takes much memory."""

import httpx
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_evidence.contract.errors import InputError
from otel_evidence.otlp import otlp_proto, proto_items
from otel_evidence.otlp.bad_records import BadRecordError, TooLargeError
from otel_evidence.otlp.limits import MAX_REQUEST_ITEMS, MAX_REQUEST_SPANS
from otel_evidence.otlp.receiver import Receiver
from tests.sources import forms
from tests.sources.samples import EVERY_TYPE, read_bytes


def field(number, body=b""):
    length, prefix = len(body), bytearray([number << 3 | 2])
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length]) + body


def request(path, count):
    """The last field of the path, empty and `count` times, inside the others."""
    body = field(path[-1]) * count
    for number in reversed(path[:-1]):
        body = field(number, body)
    return body


def lists_of(descriptor, path=()):
    """The path to every repeated field of OTLP, with arrays and maps in each other once."""
    for one in descriptor.fields if len(path) < 9 else ():
        is_repeated = one.is_repeated if hasattr(one, "is_repeated") else one.label == 3
        if is_repeated:
            yield (*path, one.number)
        if one.message_type:
            yield from lists_of(one.message_type, (*path, one.number))


@pytest.fixture
def limit_of_50(monkeypatch):
    monkeypatch.setattr(proto_items, "_LIMITS", dict.fromkeys(proto_items._LIMITS, 50))


def test_every_list_of_otlp_is_counted(limit_of_50):
    paths = list(lists_of(TracesData.DESCRIPTOR))
    assert (1, 2, 2, 11, 3, 2, 5, 1) in paths  # An array in an event's attribute.
    for path in paths:
        otlp_proto.spans_of_message(request(path, 40), [])
        with pytest.raises(TooLargeError):
            otlp_proto.spans_of_message(request(path, 51), [])


def test_a_padded_tag_is_counted(limit_of_50):
    with pytest.raises(TooLargeError):
        otlp_proto.spans_of_message(field(1, field(2, field(2, b"\xca\x00\x00" * 51))), [])


def test_text_is_not_taken_for_items_and_a_cut_is_still_named(limit_of_50):
    span = EVERY_TYPE._replace(name='\n"JZj' * 100)
    message = forms.message([span])
    assert otlp_proto.spans_of_message(message, []) == [span]
    for length in range(101, len(message)):
        with pytest.raises(BadRecordError, match="not a valid OTLP protobuf"):
            otlp_proto.spans_of_message(message[:length], [])


@pytest.mark.parametrize(
    ("path", "count", "cause"),
    [
        ((1, 2, 2), MAX_REQUEST_SPANS, "250,000 spans"),
        ((1, 2, 2, 9), MAX_REQUEST_ITEMS, "2,000,000 attributes"),
    ],
)
def test_a_file_past_a_limit_is_not_decoded(path, count, cause, monkeypatch):
    monkeypatch.setattr(otlp_proto, "TracesData", None)
    with pytest.raises(InputError, match=f"larger than the limit of {cause}"):
        read_bytes(forms.framed([request(path, count + 1)]))


def test_the_receiver_refuses_them_in_either_encoding():
    spans = b'{"resourceSpans":[{"scopeSpans":[{"spans":[%s{}]}]}]}'
    bodies = [
        ("x-protobuf", request((1, 2, 2), MAX_REQUEST_SPANS + 1)),
        ("json", spans % (b"{}," * MAX_REQUEST_SPANS)),
        ("json", spans % (b'{"events":[%s{}]},' % (b"{}," * 999) * 4000)),
    ]
    received = []
    with Receiver(received.extend, grpc_port=None) as receiver:
        for kind, body in bodies:
            headers = {"content-type": f"application/{kind}"}
            url = f"{receiver.http_url}/v1/traces"
            assert httpx.post(url, content=body, headers=headers, timeout=120).status_code == 413
    assert receiver.refused == 3 and not received
