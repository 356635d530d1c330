"""The HTTP client for a server."""

from collections.abc import Mapping
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx

_CONNECT_SECONDS = 30.0


def new_client(headers: Mapping[str, str]) -> httpx.AsyncClient:
    """A call may last any time, and each holds a connection. No host gets another's cookies."""
    return httpx.AsyncClient(
        headers=headers,
        timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
        limits=httpx.Limits(max_connections=None),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )
