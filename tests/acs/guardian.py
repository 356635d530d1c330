"""A small Guardian over real HTTP. It can stall, lie and disappear.

It signs and chains with code of its own, so that it does not share a mistake with the client.
"""

import base64
import hashlib
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import rfc8785

SECRET = bytes(range(100, 132))
TOOL_REQUEST = "steps/toolCallRequest"
ALLOW = {"decision": "allow"}
DENY = {"decision": "deny", "reasoning": "Not to PRIVATE people.", "reason_codes": ["blocked"]}
ASK = {
    "decision": "ask",
    "reasoning": "Large.",
    "ask_details": {
        "approver": {"type": "human", "id": "bo"},
        "question": "Pay?",
        "timeout_seconds": 60,
    },
}
DEFER = {
    "decision": "defer",
    "reasoning": "Later.",
    "defer_details": {
        "reason": "low_confidence",
        "resolution_method": "timeout",
        "resolution_timeout_ms": 5,
    },
}


def modify(**modifications):
    return {"decision": "modify", "reasoning": "Changed.", "modifications": modifications}


def signed(envelope, session_id, secret=SECRET):
    part = "params" if "params" in envelope else "result"
    bare = {name: value for name, value in envelope[part].items() if name != "signature"}
    extracted = hmac.digest(bytes(32), secret, "sha256")
    key = hmac.digest(extracted, session_id.encode() + b"\x01", "sha256")
    value = base64.b64encode(hmac.digest(key, rfc8785.dumps(envelope | {part: bare}), "sha256"))
    signature = {"algorithm": "HMAC-SHA256", "value": value.decode(), "key_id": "k1"}
    return envelope | {part: bare | {"signature": signature}}


def session_of(request):
    return request["params"]["metadata"]["session_id"]


def error(request, code):
    return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": "No."}}


class Guardian:
    """`verdicts` and `faults` go by method. A fault turns a request and its honest response into
    the body to send, or a status and a body, or None to hang up."""

    def __init__(self):
        self.requests, self.responses = [], []
        self.verdicts, self.faults, self.hello = {}, {}, {}
        self.ml_dsa = None
        self.amend = lambda request, result: result
        self.has_private_entries = self.is_deaf = False
        self._heads, self._seen = {}, set()
        self._lock, self._released = threading.Lock(), threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.guardian = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/acs"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stall(self, method):
        """Only this method gets a short timeout, so that a slow machine fails no other."""
        self.hello["timeout_config"] = {"default_ms": 30_000, "per_method_ms": {method: 50}}
        self.faults[method] = lambda request, response: self._released.wait(60) and None

    def disappear(self):
        self._released.set()
        self._server.shutdown()
        self._server.server_close()

    def restart(self):
        self._heads.clear()

    def sent(self, method):
        return [each["params"] for each in self.requests if each["method"] == method]

    def answer(self, request):
        if self.is_deaf:
            return None
        with self._lock:
            self.requests.append(request)
            self.responses.append(response := self._respond(request))
        return self.faults.get(request["method"], lambda *both: response)(request, response)

    def _respond(self, request):
        params, session = request["params"], session_of(request)
        if self.ml_dsa:
            is_signed = self.ml_dsa.verifies(request, session)
        else:
            is_signed = signed(request, session) == request
        if not is_signed:
            return error(request, -32004)
        if not self._seen.isdisjoint(fresh := {params["request_id"], params.get("nonce")} - {None}):
            return error(request, -32005)
        self._seen |= fresh
        stated = params["metadata"].get("session_state", {}).get("chain_hash")
        if request["method"] == "handshake/hello":
            self._heads.setdefault(session, "")
            result = {
                "negotiated_version": "0.1.0",
                "methods_evaluated": params["payload"]["methods_implemented"],
                "selected_transport": "http",
                "timeout_config": {"default_ms": 30_000},
            } | self.hello
        elif session not in self._heads:
            return error(request, -32003)
        elif stated not in (None, self._heads[session]):
            return error(request, -32007)
        else:
            result = self.amend(request, self._decide(request, session))
        response = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        return (self.ml_dsa.sign if self.ml_dsa else signed)(response, session)

    def _decide(self, request, session):
        params = request["params"]
        entry = {
            "entry_id": str(len(self._seen)) if self.has_private_entries else params["request_id"],
            "step_id": params["request_id"],
            "step_type": request["method"],
            "request_hash": hashlib.sha256(rfc8785.dumps(params)).hexdigest(),
            "timestamp": params["timestamp"],
        }
        linked = rfc8785.dumps(entry) + bytes.fromhex(self._heads[session])
        self._heads[session] = hashlib.sha256(linked).hexdigest()
        verdict = self.verdicts.get(request["method"], ALLOW)
        return {
            "type": "final",
            "acs_version": "0.1.0",
            "request_id": params["request_id"],
            "chain_hash": self._heads[session],
            "policy_references": [{"policy_id": "payments", "policy_version": "7"}],
        } | (verdict(params["payload"]) if callable(verdict) else verdict)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if (answer := self.server.guardian.answer(request)) is None:
            return
        status, body = answer if isinstance(answer, tuple) else (200, answer)
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
