"""Reads and edits MCP messages as JSON, which is all that the SDK's releases have in common.

These members of a request's `_meta` are ours:

- `otel-evidence/context` is the context token. Without it, the header `Evidence-Context` is read.
- `otel-evidence/receipt` is the receipt, and is sent only with `own_server`.
- `otel-evidence/decided-behind` says that the client decided on the tool behind `call_tool`.
- `otel-evidence/other-questions` has the keys of the answers that are not the confirmation.
"""

import base64
import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from otel_evidence.record.call import Status

Json = Mapping[str, Any]
# Sends a request with these parameters, and gives its result.
Send = Callable[[Json], Awaitable[Json]]
Model = TypeVar("Model")


def as_json(message: Any) -> Json:
    if hasattr(message, "model_dump"):
        message = message.model_dump(by_alias=True, mode="json", exclude_none=True)
    return message if isinstance(message, Mapping) else {}


def with_params(request: Model, params: Json) -> Model:
    model: Any = type(request)
    changed: Model = model.model_validate({**as_json(request), "params": params})
    return changed


def meta_of(params: Json) -> Json:
    return as_json(params.get("_meta"))


def with_meta(params: Json, entries: Mapping[str, str | None]) -> Json:
    """An entry of None is removed."""
    kept = {name: value for name, value in meta_of(params).items() if name not in entries}
    return {**params, "_meta": kept | {name: value for name, value in entries.items() if value}}


def objects_in(message: Json, *names: str) -> list[Json]:
    return [as_json(item) for name in names for item in _listed(message.get(name))]


def related_task(params: Json) -> str:
    """Before 2026-07-28, the task that a server's own request is about."""
    return task_id_of(as_json(meta_of(params).get("io.modelcontextprotocol/related-task")))


def awaits_input(result: Json) -> bool:
    return result.get("resultType") == "input_required"


def task_id_of(result: Json) -> str:
    """Empty unless the call became a background task. Before 2026-07-28 its id is under `task`."""
    return str(as_json(result.get("task", result)).get("taskId") or "")


def status_of(result: Json) -> Status:
    if awaits_input(result):
        return "pending"
    return "error" if result.get("isError") else "ok"


def as_result(text: object) -> Json:
    return {"content": [{"type": "text", "text": text}]}


def content_of(result: Json) -> object:
    """All that a model could read in the result of a tool, a resource or a prompt. None if nothing.

    Structured content is kept structured, so that its fields can be trusted by name.
    """
    blocks = [
        *_listed(result.get("content")),
        *_listed(result.get("contents")),
        *(block for m in objects_in(result, "messages") for block in _blocks(m.get("content"))),
    ]
    parts = [text for block in blocks if (text := _text_of(as_json(block)))]
    if (structured := result.get("structuredContent")) is not None:
        if isinstance(structured, Mapping) and structured.keys() == {"result"}:
            structured = structured["result"]  # how servers wrap a value that is no object
        parts = [structured, *([] if _spell_out(parts, structured) else parts)]
    return parts[0] if len(parts) == 1 else parts or None


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _blocks(content: object) -> list[Any]:
    return content if isinstance(content, list) else [content]


def _text_of(block: Json) -> object:
    if block.get("type") == "resource_link":
        return block
    held = as_json(block.get("resource", block))
    kind = str(held.get("mimeType")).partition(";")[0]
    if "blob" in held and (kind.startswith("text/") or kind.endswith(("json", "xml", "yaml"))):
        with suppress(TypeError, ValueError):  # the SDK passes on whatever the server sent
            return base64.b64decode(held["blob"]).decode(errors="replace")
    if "blob" in held or "data" in held:
        # A prompt with such a block counts as unread.
        return {"type": "file", "data": held.get("blob") or held.get("data")}
    # A block of a kind that we do not know is read whole.
    return held.get("text", held)


def _spell_out(texts: list[Any], structured: object) -> bool:
    """Whether the text blocks only repeat the structured content, whole or item by item."""
    if texts in (structured, [structured]):
        return True
    try:
        parsed = [json.loads(text) for text in texts]
    except (TypeError, ValueError, RecursionError):
        return False
    return parsed in (structured, [structured])
