"""Puts the token on each request to a listed host, and takes it off any other.

Each hop of a redirect is judged by itself, since clients copy a request's headers to the next.
"""

import re
import weakref
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.names import HTTP_HEADER, RUN_ID
from otel_evidence.record.context import current_frame
from otel_evidence.record.targets import normalize_target
from otel_evidence.witness.tokens import token_to_send

_HOST = re.compile(r"(\*\.)?([\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?")
_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}
_attached: "weakref.WeakKeyDictionary[Any, _Hosts]" = weakref.WeakKeyDictionary()


class _Hosts:
    def __init__(self) -> None:
        self.listed: list[tuple[bool, str, int | None]] = []

    def mark(self, request: Any) -> None:
        headers, url = request.headers, str(request.url)
        headers.pop(HTTP_HEADER, None)
        if (token := token_to_send()) and self._has(url):
            headers[HTTP_HEADER] = token
            if (call := current_frame().call) and call.on_request:
                with call.producer.recording("a sample of a request", call.event[RUN_ID]):
                    call.on_request(request.method, url, _body_of(request))

    def _has(self, url: str) -> bool:
        try:
            parts = urlsplit(url)
            host = _normal(parts.hostname or "")
            port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
        except ValueError:
            return False
        # Parsers disagree on where a host with a backslash ends.
        return "\\" not in parts.netloc and any(
            (host.endswith(f".{name}") if is_domain else host == name) and only_port in (None, port)
            for is_domain, name, only_port in self.listed
        )


def attach_to_httpx(client: Any, hosts: Iterable[str]) -> None:
    if listed := _first_listing(client, hosts):
        client.event_hooks["request"].append(listed.mark)


def attach_to_async_httpx(client: Any, hosts: Iterable[str]) -> None:
    if listed := _first_listing(client, hosts):

        async def mark(request: Any) -> None:
            listed.mark(request)

        client.event_hooks["request"].append(mark)


def attach_to_requests(session: Any, hosts: Iterable[str]) -> None:
    if listed := _first_listing(session, hosts):
        send = session.send

        def mark_and_send(request: Any, **options: Any) -> Any:
            listed.mark(request)
            return send(request, **options)

        session.send = mark_and_send  # requests has no hook before a request


def _body_of(request: Any) -> object:
    """None for a stream, which reading would use up."""
    try:
        return request.body if hasattr(request, "body") else request.content
    except RuntimeError:
        return None


def _first_listing(client: object, hosts: Iterable[str]) -> _Hosts | None:
    """None for a client that has its hook already, and now lists these hosts too."""
    parsed = [_parse(host) for host in ([hosts] if isinstance(hosts, str) else hosts)]
    if not parsed and (base := getattr(client, "base_url", None)) and base.host:
        parsed = [(False, _normal(base.host), base.port or _DEFAULT_PORTS.get(base.scheme))]
    if not parsed:
        raise ConfigError(
            "an HTTP client with no base URL needs `hosts`, the only ones that get the token"
        )
    is_first = client not in _attached
    listed = _attached.setdefault(client, _Hosts())
    listed.listed += parsed
    return listed if is_first else None


def _parse(host: str) -> tuple[bool, str, int | None]:
    found = _HOST.fullmatch(host)
    if not found:
        raise ConfigError(
            "each of `hosts` is a name, name:port or *.domain, with no scheme or path"
        )
    return bool(found[1]), _normal(found[2].strip("[]")), int(found[3]) if found[3] else None


def _normal(host: str) -> str:
    return normalize_target(f"host:{host}").removeprefix("host:")
