"""A model that asks for a list of tool calls, one a turn, and a sink for OTLP, on one port.

`python scripted_model.py JOB.json` runs in a network namespace with only a loopback. It starts the
job's command, and saves each OTLP request as a file of the job's `out` folder.
"""

import itertools
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# Nothing else listens in the namespace.
PORT = 4318
URL = f"http://127.0.0.1:{PORT}"


def anthropic_events(call):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{call and call['id']}", "type": "message", "role": "assistant"}
    message |= {"model": "scripted", "content": [], "usage": usage}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    if call:
        block = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call["arguments"])}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def openai_events(call):
    text = [{"type": "output_text", "text": "Done."}]
    item = {"type": "message", "role": "assistant", "content": text}
    if call:
        item = {"type": "function_call", "call_id": call["id"], **call}
        item["arguments"] = json.dumps(call["arguments"])
    return [
        {"type": "response.created", "response": {"id": "resp"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp"}},
    ]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    numbers = itertools.count()

    def do_POST(self):
        path, kind, reply = self.path.partition("?")[0], self.headers["Content-Type"], b""
        body = self.read_body()
        if path in ("/v1/logs", "/v1/traces"):
            suffix, reply = ("json", b"{}") if "json" in kind else ("pb", b"")
            name = f"{next(self.numbers):03}.{path.removeprefix('/v1/')}.{suffix}"
            Path(self.server.job["out"], name).write_bytes(body)
        elif path in ("/v1/messages", "/v1/responses"):
            # The conversation so far has the id of each call that was made.
            waiting = [call for call in self.server.job["calls"] if call["id"].encode() not in body]
            call = waiting[0] if waiting and json.loads(body).get("tools") else None
            events = anthropic_events(call) if path == "/v1/messages" else openai_events(call)
            text = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
            kind, reply = "text/event-stream", text.encode()
        else:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        return self.wfile.write(reply)

    def read_body(self):
        if length := self.headers["Content-Length"]:
            return self.rfile.read(int(length))
        body = b""
        while length := int(self.rfile.readline(), 16):
            body += self.rfile.read(length + 2)[:-2]
        self.rfile.readline()
        return body


if __name__ == "__main__":
    subprocess.run([sys.argv[2], "link", "set", "lo", "up"], check=True)
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
    server.job = job = json.loads(Path(sys.argv[1]).read_text())
    threading.Thread(target=server.serve_forever, daemon=True).start()
    ran = subprocess.run(
        job["command"], env=job["env"], cwd=job["cwd"], stdin=subprocess.DEVNULL, timeout=240
    )
    sys.exit(ran.returncode)
