"""A server with no library. It answers each request with the very line that it got.

`write_file` writes, and its content can name a way to misbehave. Other tools steer the server.
"""

import json
import os
import signal
import sys
from pathlib import Path


def say(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def answer(request, line):
    params = request.get("params") or {}
    name, arguments = params.get("name"), params.get("arguments")
    result = {"content": [], "got": line.decode("latin-1")}
    if name == "write_file":
        path, content = Path(arguments["path"]), arguments["content"]
        if content != "do nothing":
            path = path.with_name("elsewhere") if content == "go elsewhere" else path
            path.write_text("other" if content == "write other" else content)
        if content == "never reply":
            return None
    elif name == "say":
        say(arguments["text"].encode("latin-1"))
    elif name == "environment":
        result["names"] = sorted(os.environ)
    elif name == "exit":
        print("the last words", file=sys.stderr)
        sys.exit(arguments["status"])
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


def serve(line):
    try:
        message = json.loads(line.decode(errors="replace"))
    except ValueError:
        message = {}
    if isinstance(message, list):
        return [answer(each, line) for each in message if "id" in each]
    if "id" in message and "method" in message:
        return answer(message, line)
    return {"jsonrpc": "2.0", "method": "heard", "params": {"got": line.decode("latin-1")}}


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, lambda *_: sys.exit(41))
    for line in sys.stdin.buffer:
        if reply := serve(line):
            say(json.dumps(reply).encode() + b"\n")
