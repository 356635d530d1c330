"""Marks the requests that a web framework serves, so their writes are not taken for a call's."""

import functools
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from otel_evidence.contract.names import HTTP_HEADER
from otel_evidence.record.activity import Request, current_request, working_for

_ASGI_HEADER = HTTP_HEADER.lower().encode()
_WSGI_HEADER = f"HTTP_{HTTP_HEADER.upper().replace('-', '_')}"


def request_for(fields: Mapping[str, Any]) -> Request | None:
    """From an ASGI scope or a WSGI environ. A request that has a token was sent by a call."""
    if _WSGI_HEADER in fields or any(name == _ASGI_HEADER for name, _ in fields.get("headers", ())):
        return None
    return Request()


@functools.cache
def follow_requests() -> None:
    """The frameworks are imported here, because the application may import its own only later."""
    with suppress(ImportError):
        from starlette.applications import Starlette

        Starlette.__call__ = marking_asgi(Starlette.__call__)  # type: ignore[method-assign]
    with suppress(ImportError):
        from flask import Flask

        Flask.__call__ = _marking_wsgi(Flask.__call__)  # type: ignore[method-assign]


def marking_asgi(serve: Any) -> Any:
    @functools.wraps(serve)
    async def marking(app: Any, scope: Any, receive: Any, send: Any) -> None:
        # A mounted application goes on with the request of the one around it.
        is_new = scope["type"] == "http" and not current_request()
        if not (is_new and (request := request_for(scope))):
            await serve(app, scope, receive, send)
            return
        with closing(request), working_for(request):
            await serve(app, scope, receive, send)

    return marking


def _marking_wsgi(serve: Any) -> Any:
    @functools.wraps(serve)
    def marking(app: Any, environ: Any, start_response: Any) -> Any:
        if current_request() or not (request := request_for(environ)):
            return serve(app, environ, start_response)
        with closing(request), working_for(request):
            return serve(app, environ, start_response)

    return marking
