"""Puts a decision point's `ask` to the person, through the host's elicitation."""

import json
from collections import OrderedDict

from otel_evidence.contract import ids
from otel_evidence.integrations._mcp.attempts import MAX_REMEMBERED, Attempt
from otel_evidence.integrations._mcp.questions import Confirmation
from otel_evidence.integrations._mcp.wire import Json
from otel_evidence.proxy.messages import Message, compose, object_at

# It begins the ids and the states that are the proxy's own, which the server never sees.
_OURS = "otel-evidence:"
_FIELD = "approve"
# A host may accept a form that has no field without showing it to anybody.
_FORM = {
    "type": "object",
    "properties": {_FIELD: {"type": "boolean", "title": "Allow this call"}},
    "required": [_FIELD],
}


def can_ask(capabilities: Json) -> bool:
    modes = capabilities.get("elicitation")
    return isinstance(modes, dict) and (not modes or "form" in modes)


def new_name() -> str:
    return _OURS + ids.new_id()


def is_ours(name: object) -> bool:
    return isinstance(name, str) and name.startswith(_OURS)


def question(attempt: Attempt) -> Json:
    """It shows every argument whole, since a yes approves them all."""
    arguments = json.dumps(attempt.arguments, indent=2, ensure_ascii=False)
    words = f"Allow this call to {attempt.tool.name}?\n{arguments}"
    params = {"message": words.encode(errors="replace").decode(), "requestedSchema": _FORM}
    return {"method": "elicitation/create", "params": params}


def answer_in(response: Json) -> bool | None:
    """None if nobody answered, as when the host failed to ask."""
    replies = [({"requestedSchema": _FORM}, response)] if "action" in response else []
    return Confirmation(_FIELD).answer(replies)


class Questions:
    """From 2026-07-28 on, a question is a call's result, and the call comes again, answered."""

    def __init__(self) -> None:
        self._open: OrderedDict[str, tuple[str, Attempt]] = OrderedDict()

    def ask(self, request: Message, attempt: Attempt) -> str:
        self._open[state := new_name()] = _asked_about(request), attempt
        if len(self._open) > MAX_REMEMBERED:
            self._open.popitem(last=False)
        asked = {"inputRequests": {_FIELD: question(attempt)}, "requestState": state}
        return compose(id=request.body.get("id"), result={"resultType": "input_required", **asked})

    def answered_by(self, request: Message) -> tuple[Attempt, bool | None] | None:
        """An answer counts once, and only for the very call that was shown."""
        about, attempt = self._open.pop(request.params["requestState"], ("", None))
        if not attempt or about != _asked_about(request):
            return None
        return attempt, answer_in(object_at(request.params, "inputResponses", _FIELD))


def _asked_about(request: Message) -> str:
    return json.dumps([request.params["name"], request.params.get("arguments")], sort_keys=True)
