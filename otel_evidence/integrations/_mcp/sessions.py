"""Puts a `ClientHook` where each release of the SDK hands a request to its transport.

Client middleware would not do: only 2.4 has it, and FastMCP's client ignores it.
"""

import functools
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from importlib import metadata
from typing import Any

from otel_evidence.integrations._libraries import require_members
from otel_evidence.integrations._mcp import listings, wire
from otel_evidence.integrations._mcp.attempts import Flight
from otel_evidence.integrations._mcp.client import ClientHook
from otel_evidence.integrations._mcp.marks import HOOK, claim
from otel_evidence.integrations._mcp.wire import Json, Send

_METHODS = (
    *("tools/call", "resources/read", "prompts/get", "subscriptions/listen", *listings.DESCRIBING),
    *("tasks/get", "tasks/result", "tasks/update", "tasks/cancel"),
)
_HEARS = "_evidence_hears_answers"
_FIRST_PROTOCOL_WITH_ROUNDS = "2026-07-28"
_labelled_by_client: ContextVar[bool] = ContextVar("otel_evidence_mcp_read", default=False)


def attach_to_session(session: Any, hook: ClientHook) -> None:
    _require_session_members()
    claim(session, hook)
    flights: set[Flight] = set()

    async def exchange(method: str, params: Json, send: Send) -> Json:
        hook: ClientHook = getattr(session, HOOK)
        if not (method in listings.DESCRIBING or _has_rounds(session) or hasattr(session, _HEARS)):
            _wrap_elicitation(session, flights)
        if method == "tools/call":
            return await hook.call_tool(params, send, flights)
        if method in listings.DESCRIBING:
            hook.describe(result := await send(params))
            return result
        if method == "subscriptions/listen":
            listings.label_unseen_results(params)
            return await send(params)
        try:
            is_of_task = method.startswith("tasks/")
            result = await (hook.follow_task(method, params, send) if is_of_task else send(params))
        except Exception as error:  # its message may reach the model too
            await _label(hook, method, params, wire.as_result(str(error)))
            raise
        if method == "tasks/get":  # it has the task's result or error from 2026-07-28 on
            failure = wire.as_json(result.get("error")).get("message")
            finished = wire.as_json(result.get("result")) or wire.as_result(failure)
            await _label(hook, method, params, finished)
        elif not (method == "resources/read" and _labelled_by_client.get()):
            await _label(hook, method, params, result)
        return result

    (_wrap_send_request if _is_sdk_1() else _wrap_dispatcher)(session, exchange)
    _wrap_sampling(session, flights)
    hook.describe({"instructions": getattr(session, "instructions", None)})


def attach_to_client(client: Any, hook: ClientHook, *, caches_reads: bool) -> None:
    """A client makes a session each time it connects, and is copied, so its class has the hook."""
    _require_session_members()
    claim(client, hook)
    base: Any = type(client)

    def session(self: Any) -> Any:
        current = base.session.fget(self)
        if not hasattr(current, HOOK):
            attach_to_session(current, hook)
        setattr(current, HOOK, hook)  # a FastMCP transport may hand one session to a later client
        return current

    async def read_resource(self: Any, uri: str, *args: Any, **options: Any) -> Any:
        # A read that the cache serves never reaches the session.
        before = _labelled_by_client.set(True)
        try:
            result = await base.read_resource(self, uri, *args, **options)
        finally:
            _labelled_by_client.reset(before)
        await hook.label(wire.as_json(result), "retrieved", f"resource:{_scheme(uri)}")
        return result

    async def list_tools(self: Any, *args: Any, **options: Any) -> Any:
        hook.describe(wire.as_json(result := await base.list_tools(self, *args, **options)))
        return result

    members: dict[str, object] = {"session": property(session), "__module__": base.__module__}
    if caches_reads:
        members |= {"read_resource": read_resource, "list_tools": list_tools}
    client.__class__ = type(base)(base.__name__, (base,), members)


Exchange = Callable[[str, Json, Send], Awaitable[Json]]


@functools.cache
def _is_sdk_1() -> bool:
    return metadata.version("mcp").startswith("1.")


def _require_session_members() -> None:
    of_sdk_2 = () if _is_sdk_1() else ("_dispatcher", "_resolve_param_headers")
    require_members("mcp:ClientSession", "_elicitation_callback", "_sampling_callback", *of_sdk_2)


async def _label(hook: ClientHook, method: str, params: Json, result: Json) -> None:
    if method.startswith("tasks/"):
        await hook.label_task(params.get("taskId"), result)
    elif method == "prompts/get":
        await hook.label(result, "external", f"prompt:{params.get('name')}")
    else:
        await hook.label(result, "retrieved", f"resource:{_scheme(params.get('uri'))}")


def _wrap_dispatcher(session: Any, exchange: Exchange) -> None:
    """SDK 2: below the application's middleware, so that what is recorded is what is sent."""
    send_raw_request = session._dispatcher.send_raw_request  # noqa: SLF001

    async def hooked(method: str, params: Json | None, opts: Any = None, **rest: Any) -> Any:
        if method not in _METHODS or not (params or method in listings.DESCRIBING):
            return await send_raw_request(method, params, opts, **rest)
        given = params or {}

        async def send(final: Json) -> Json:
            same = final.get("arguments") == given.get("arguments")
            options = opts if same else _with_mirrored_arguments(session, opts, final)
            result: Json = await send_raw_request(method, final or params, options, **rest)
            return result

        return await exchange(method, given, send)

    session._dispatcher.send_raw_request = hooked  # noqa: SLF001


def _with_mirrored_arguments(session: Any, opts: Any, params: Json) -> Any:
    """Some arguments are repeated in headers, which have to follow a `modify`."""
    if not _has_rounds(session):
        return opts
    headers = (opts or {}).get("headers", {})
    kept = {name: v for name, v in headers.items() if not name.lower().startswith("mcp-param-")}
    mirrored = session._resolve_param_headers(params["name"], params.get("arguments") or {})  # noqa: SLF001
    return {**(opts or {}), "headers": kept | mirrored}


def _wrap_send_request(session: Any, exchange: Exchange) -> None:
    """SDK 1, whose requests and results are models."""
    send_request = session.send_request

    async def hooked(request: Any, *args: Any, **options: Any) -> Any:
        if getattr(getattr(request, "root", request), "method", None) not in _METHODS:
            return await send_request(request, *args, **options)
        message, result = wire.as_json(request), None
        params = message.get("params") or {}

        async def send(final: Json) -> Json:
            nonlocal result
            sent = request if final is params else wire.with_params(request, final)
            result = await send_request(sent, *args, **options)
            return wire.as_json(result)

        await exchange(message["method"], params, send)
        return result

    session.send_request = hooked


def _wrap_elicitation(session: Any, flights: set[Flight]) -> None:
    """Only once the session has told its server whether it can ask, which it tells by this hook.

    With rounds it is not needed: the call that asked is not in flight, and its next round answers.
    """
    callback = session._elicitation_callback  # noqa: SLF001
    setattr(session, _HEARS, True)

    async def hooked(context: Any, params: Any) -> Any:
        asking, response = set(flights), None
        try:
            response = await callback(context, params)
        finally:
            getattr(session, HOOK).elicited(wire.as_json(params), response, asking)
        return response

    session._elicitation_callback = hooked  # noqa: SLF001


def _wrap_sampling(session: Any, flights: set[Flight]) -> None:
    from mcp.client.session import _default_sampling_callback

    callback = session._sampling_callback  # noqa: SLF001

    async def hooked(context: Any, params: Any) -> Any:
        # The request does not say which call it is for. With rounds, a result holds it instead.
        for flight in () if _has_rounds(session) else list(flights):
            flight.context.run(listings.label_sampling, wire.as_json(params))
        return await callback(context, params)

    if callback is not _default_sampling_callback:
        session._sampling_callback = hooked  # noqa: SLF001


def _has_rounds(session: Any) -> bool:
    return (getattr(session, "protocol_version", None) or "") >= _FIRST_PROTOCOL_WITH_ROUNDS


def _scheme(uri: object) -> str:
    """The rest of a URI may be content, such as a file's name or a search."""
    scheme, colon, _ = str(uri).partition(":")
    return scheme.lower() if colon else "unknown"
