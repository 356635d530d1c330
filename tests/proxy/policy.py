"""A policy that does what the content of a write tells it to."""

import time
from pathlib import Path

from otel_evidence import Decision


def decide(request):
    print("a policy may print")
    content = request.arguments.get("content")
    if content == "raise":
        raise ValueError("PRIVATE")
    while content == "wait" and not Path("go").exists():
        time.sleep(0.01)
    if content == "modify":
        changed = {**request.arguments, "content": "modified"}
        return Decision("modify", reason="test", policy_version="1", arguments=changed)
    outcome = content if content in ("deny", "ask") else "allow"
    return Decision(outcome, reason="test", policy_version="1")
