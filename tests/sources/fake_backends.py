"""Query APIs in memory, for what the real Jaeger will not do on demand, and for Tempo."""

import contextlib
import json
import random
import re
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

from otel_evidence.cli.inputs import Inputs
from otel_evidence.cli.opening import open_spans
from otel_evidence.contract.durations import SECOND
from otel_evidence.sources.backends import tempo
from otel_evidence.sources.time_range import stamp
from tests.sources import forms
from tests.sources.samples import START_NS


class Request(NamedTuple):
    path: str
    query: dict
    headers: dict


def query(**options):
    """Asks about the hour from START_NS."""
    options = {"since": stamp(START_NS), "until": stamp(START_NS + 3600 * SECOND)} | options
    with open_spans(Inputs(**options)) as (spans, reading):
        return sorted(spans, key=lambda span: span[:2]), reading


@contextlib.contextmanager
def serving(answer, tls=None, cutoff_ns=0):
    """`answer` takes a request, and gives a body, or a status, a body and headers.

    Unless `cutoff_ns` says otherwise, the client does not wait for new spans to show.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            requests.append(Request(url.path, dict(parse_qsl(url.query)), self.headers))
            reply = answer(requests[-1])
            status, body, headers = reply if isinstance(reply, tuple) else (200, reply, {})
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            with contextlib.suppress(OSError):
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with (
        mock.patch.object(tempo, "_NOT_SEARCHABLE_NS", cutoff_ns),
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def jaeger_api(spans, rows_per_trace=None, unreadable=()):
    """As on Cassandra, the ends do not count, and rows may be bounded or traces left out."""

    def answer(request):
        if request.path.endswith("/api/v3/services"):
            return {"services": list({span.service for span in spans})}
        start, end = (
            round(
                datetime.fromisoformat(request.query[f"query.start_time_{end}"]).timestamp() * 1e6
            )
            for end in ("min", "max")
        )
        service = request.query.get("query.service_name")
        limit = int(request.query["query.num_traces"])
        rows = [
            s for s in spans if service in (None, s.service) and start < s.start_ns // 1000 < end
        ]
        rows = sorted(rows, key=lambda s: -s.start_ns)[: rows_per_trace and rows_per_trace * limit]
        traces = list(dict.fromkeys(span.trace_id for span in rows))[:limit]
        traces = [trace for trace in traces if trace not in unreadable]
        if not traces:
            return 404, {"error": {"httpCode": 404, "message": "No traces found"}}, {}
        return {"result": forms.document([span for span in spans if span.trace_id in traces])}

    return answer


def tempo_api(spans, has_v2=True, delays=None, max_limit=10_000):
    """`delays` says how many seconds late a trace came."""
    order = random.Random(0)

    def matches(span, text, start, end):
        second = span.start_ns / SECOND
        own = re.findall(r"evidence.time [<>]= (\d+)", text)
        if own and not int(own[0]) <= span.start_ns // 1000 <= int(own[1]):
            return False
        return start <= second and second + (delays or {}).get(span.trace_id, 0) <= end

    def answer(request):
        if request.path == "/api/search":
            start, end, limit = (int(request.query[name]) for name in ("start", "end", "limit"))
            if not 0 < end - start <= 168 * 3600:
                return 400, b"invalid range", {}
            if limit > max_limit:
                return 400, f"limit {limit} exceeds max limit {max_limit}".encode(), {}
            text = request.query["q"]
            found = sorted({s.trace_id for s in spans if matches(s, text, start, end)})
            page = order.sample(found, min(limit, len(found)))
            jobs = {"totalJobs": 2, "completedJobs": 1 if len(page) == limit else 2}
            return {"traces": [{"traceID": one.lstrip("0")} for one in page], "metrics": jobs}
        trace = forms.tempo([span for span in spans if request.path.endswith(span.trace_id)])
        if "/v2/" not in request.path:
            return trace
        return {"trace": {"resourceSpans": trace["batches"]}} if has_v2 else (404, b"", {})

    return answer
