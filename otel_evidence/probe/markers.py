"""Plants made-up content wherever OTLP can carry it, and notices it in what was stored."""

import re
import secrets
import time
from collections.abc import Mapping
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from otel_evidence.contract import names
from otel_evidence.probe.canaries import CLASS_MARK, ORDINARY, Flock
from otel_evidence.probe.draft import OPERATION, PROBE

# What carries the markers.
TOOL, MODEL, LOG = "tool span", "model span", "log record"

# A sampler that keeps a tenth lets some through in 999 probes of 1,000.
_COPIES = 66
_MESSAGES = "gen_ai.input.messages"
_OF_A_TOOL = ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result", "input.value")
_OF_A_MODEL = (_MESSAGES, "llm.input_messages.0.message.content", "gen_ai.a_name_on_no_list")


class Markers:
    """Each place has a marker of its own, which no earlier probe has used."""

    def __init__(self, flock: Flock) -> None:
        self._flock = flock
        self._prefix = f"marker{secrets.token_hex(6)}x"
        self._pattern = re.compile(rf"{self._prefix}(\d\d)".encode())
        self._places: list[str] = []
        self._seen: set[str] = set()
        # For each carrier that was sent, what shows that one was stored, content or no content.
        self._signs: dict[str, re.Pattern[bytes]] = {}
        self._arrived: set[str] = set()

    @property
    def stored(self) -> list[str]:
        """The places whose content was found."""
        return [place for place in self._places if place in self._seen]

    @property
    def absent(self) -> list[str]:
        """The carriers of which nothing was found."""
        return [carrier for carrier in self._signs if carrier not in self._arrived]

    def look_in(self, data: bytes) -> None:
        self._seen.update(self._places[int(number)] for number in self._pattern.findall(data))
        self._arrived.update(each for each in self.absent if self._signs[each].search(data))

    def traces(self) -> bytes:
        request = ExportTraceServiceRequest()
        resource = request.resource_spans.add()
        scope = resource.scope_spans.add()
        self._surround(resource.resource, scope.scope, "span")
        tool: dict[str, Any] = {"gen_ai.operation.name": "execute_tool"}
        tool["gen_ai.tool.name"] = OPERATION
        if self._flock.store_class not in (None, ORDINARY):
            tool[CLASS_MARK] = self._flock.store_class
        # Tempo is searched for tool spans, so each model's span shares a trace with one.
        traces = [secrets.token_bytes(16) for _ in range(_COPIES)]
        for carrier, plain, content in (
            (TOOL, tool, _OF_A_TOOL),
            (MODEL, {"gen_ai.operation.name": "chat"}, _OF_A_MODEL),
        ):
            planted = {name: self._marker(f"{carrier}: {name}") for name in content}
            spans = [self._span(carrier, trace_id, plain | planted) for trace_id in traces]
            self._expect(carrier, [span.span_id for span in spans])
            scope.spans.extend(spans)
        return request.SerializeToString()

    def logs(self) -> bytes:
        request = ExportLogsServiceRequest()
        resource = request.resource_logs.add()
        scope = resource.scope_logs.add()
        self._surround(resource.resource, scope.scope, "log")
        for _ in range(_COPIES):
            scope.log_records.add(
                time_unix_nano=time.time_ns(),
                trace_id=secrets.token_bytes(16),
                event_name="gen_ai.client.inference.operation.details",
                body=AnyValue(string_value=f"Say {self._marker(f'{LOG}: body')}"),
                attributes=self._messages(f"{LOG}: {_MESSAGES}"),
            )
        self._expect(LOG, [record.trace_id for record in scope.log_records])
        return request.SerializeToString()

    def _surround(self, resource: Any, scope: Any, signal: str) -> None:
        resource.attributes.extend(_pairs(self._flock.resource.attributes))
        resource.attributes.extend(self._messages(f"{signal}'s resource"))
        scope.name = PROBE
        scope.attributes.extend(self._messages(f"{signal}'s scope"))

    def _span(self, carrier: str, trace_id: bytes, attributes: Mapping[str, Any]) -> Span:
        span_id, now = secrets.token_bytes(8), time.time_ns()
        failure = {"exception.message": self._marker(f"{carrier}: exception")}
        return Span(
            trace_id=trace_id,
            span_id=span_id,
            name=f"read file:///{self._marker(f'{carrier}: name')}",
            start_time_unix_nano=now,
            end_time_unix_nano=now,
            attributes=_pairs({**attributes, names.CANARY: span_id.hex()}),
            status=Status(
                code=Status.STATUS_CODE_ERROR, message=self._marker(f"{carrier}: status message")
            ),
            events=[
                Span.Event(name="exception", time_unix_nano=now, attributes=_pairs(failure)),
                Span.Event(
                    name="gen_ai.user.message",
                    time_unix_nano=now,
                    attributes=_pairs({"content": self._marker(f"{carrier}: event")}),
                ),
            ],
            links=[
                Span.Link(
                    trace_id=trace_id,
                    span_id=secrets.token_bytes(8),
                    attributes=self._messages(f"{carrier}: link"),
                )
            ],
        )

    def _expect(self, carrier: str, ids: list[bytes]) -> None:
        """An id outlives any stripping. Protobuf has its bytes, and JSON their hex."""
        spellings = (spelled for each in ids for spelled in (each, each.hex().encode()))
        self._signs[carrier] = re.compile(b"|".join(map(re.escape, spellings)))

    def _messages(self, place: str) -> list[KeyValue]:
        return _pairs({_MESSAGES: self._marker(place)})

    def _marker(self, place: str) -> str:
        if place not in self._places:
            self._places.append(place)
        return f"{self._prefix}{self._places.index(place):02}"


def _pairs(attributes: Mapping[str, Any]) -> list[KeyValue]:
    return [KeyValue(key=k, value=AnyValue(string_value=str(v))) for k, v in attributes.items()]
