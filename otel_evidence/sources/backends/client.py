"""HTTP GET with retries. No error shows a header's value, or a URL's password or query."""

import base64
import re
import ssl
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic, sleep
from typing import IO, Any

import httpx
import orjson

from otel_evidence.contract.errors import ConfigError, InputError
from otel_evidence.contract.span import Span
from otel_evidence.otlp.bad_records import BadRecordError, TooLargeError
from otel_evidence.otlp.client import retry_after
from otel_evidence.otlp.limits import MAX_RECORD_BYTES, MAX_REPLY_BYTES, MIB
from otel_evidence.otlp.streams import Stream, decompress
from otel_evidence.sources.files import read_stream
from otel_evidence.sources.reading import Reading

Parameters = Mapping[str, str | int]

_RETRIED = frozenset({408, 429, 500, 502, 503, 504})
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 60
_HEADER_NAME = re.compile(r"[0-9A-Za-z!#$%&'*+.^_`|~-]+")


@dataclass(frozen=True)
class Connection:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    ca_cert: Path | None = None
    client_cert: Path | None = None
    client_key: Path | None = None
    insecure: bool = False
    timeout: float = 60
    retries: int = 3


class RefusedError(InputError):
    """The backend gave a status that no retry would change. `detail` starts what it said."""

    def __init__(self, message: str, status: int, detail: str) -> None:
        super().__init__(message)
        self.status = status
        self.detail = detail


class WrongReplyError(InputError):
    """Something answered, and not as the query API does."""


class _TransientError(Exception):
    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause


class Client:
    def __init__(self, product: str, connection: Connection) -> None:
        url = _parse_url(product, connection.url)
        self._base = str(url.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")
        self._parameters = dict(url.params)
        self._connection = connection
        self.name = f"{product} at {self._base}"
        # Grafana Cloud, among others, takes a user and a token in the URL.
        headers = httpx.Headers({"Accept": "application/json", "Accept-Encoding": "gzip"})
        if url.userinfo:
            pair = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            headers["Authorization"] = f"Basic {pair}"
        values = [url.password, headers.get("Authorization", ""), *self._parameters.values()]
        for name, value in connection.headers.items():
            if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
                raise ConfigError("a header has a character that HTTP does not allow")
            headers[name] = value.strip()
            values.append(value)
        self._secrets = sorted({word for v in values for word in v.split()}, key=len, reverse=True)
        self._http = httpx.Client(
            headers=headers, verify=_tls(connection, url), timeout=connection.timeout
        )

    def close(self) -> None:
        self._http.close()

    def spans(self, path: str, parameters: Parameters, reading: Reading) -> Iterator[Span]:
        """Passes damage on to `reading`. A reply with no spans deserves no warning."""
        own = Reading()
        with self._get(path, parameters) as body:
            stream = Stream(_shown(body, reading))
            yield from read_stream(stream, f"{self.name}: the reply to {path}", own)
        for message in own.damage:
            reading.add_damage(message)

    def json(self, path: str, parameters: Parameters) -> dict[str, Any]:
        with self._get(path, parameters) as body:
            try:
                reply = orjson.loads(body.read(MAX_RECORD_BYTES))
            except orjson.JSONDecodeError:
                reply = None
        if not isinstance(reply, dict):
            raise self.wrong_reply(path)
        return reply

    def wrong_reply(self, path: str) -> WrongReplyError:
        return WrongReplyError(
            f"{self.name}: the reply to {path} is not what that API gives; "
            "is this the URL of the query API, and not of a login page?"
        )

    def _get(self, path: str, parameters: Parameters) -> IO[bytes]:
        """The whole body, so that a retry never follows half a reply."""
        attempts = 0
        while True:
            body = tempfile.SpooledTemporaryFile(16 * MIB)  # noqa: SIM115 (the caller closes it)
            try:
                body.writelines(self._attempt(path, parameters))
            except _TransientError as error:
                body.close()
                if (attempts := attempts + 1) > self._connection.retries:
                    tries = f", after {attempts} attempts" if attempts > 1 else ""
                    raise InputError(f"{self.name}: {path}: {error}{tries}") from None
                pause = error.pause or _FIRST_PAUSE_SECONDS * 2 ** min(attempts - 1, 10)
                sleep(min(pause, _LONGEST_PAUSE_SECONDS))
            except BaseException:
                body.close()
                raise
            else:
                body.seek(0)
                return body

    def _attempt(self, path: str, parameters: Parameters) -> Iterator[bytes]:
        query = {**self._parameters, **parameters}
        deadline = monotonic() + self._connection.timeout
        try:
            with self._http.stream("GET", self._base + path, params=query) as reply:
                chunks = _body(reply, deadline)
                if reply.status_code != httpx.codes.OK:
                    raise self._failure(path, reply, Stream(chunks).read(4096))
                yield from chunks
        except BadRecordError as error:
            raise InputError(f"{self.name}: the reply to {path}: {error}") from None
        except httpx.TimeoutException:
            raise _TransientError(f"no whole reply in {self._connection.timeout:g} s") from None
        except httpx.TransportError as error:
            cause = self._hide_secrets(str(error)) or type(error).__name__
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                raise InputError(f"{self.name}: {cause}; --ca-cert names an authority") from None
            raise _TransientError(cause) from None

    def _failure(self, path: str, reply: httpx.Response, start: bytes) -> Exception:
        status = reply.status_code
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            detail = "access is refused; check --header and --tenant"
        elif reply.is_redirect:
            target = re.sub(r"(?<=//)[^/]*@|[?#].*", "", reply.headers.get("Location", ""))
            detail = f"a redirect to {target}, which is not followed; give the final URL"
        else:
            detail = " ".join(start.decode(errors="replace").split())
        cause = f"HTTP {status}: {self._hide_secrets(detail)[:300]}".removesuffix(": ")
        if status in _RETRIED:
            return _TransientError(cause, retry_after(reply.headers.get("Retry-After", "")))
        return RefusedError(f"{self.name}: {path}: {cause}", status, detail)

    def _hide_secrets(self, text: str) -> str:
        """A backend, or a proxy before it, may repeat what it was sent."""
        for secret in self._secrets:
            if len(secret) > 3:
                text = text.replace(secret, "***")
        return text


def _shown(body: IO[bytes], reading: Reading) -> Iterator[bytes]:
    while chunk := body.read(MIB):
        reading.on_bytes(chunk)
        yield chunk


def _body(reply: httpx.Response, deadline: float) -> Iterator[bytes]:
    chunks = reply.iter_raw()
    if reply.headers.get("Content-Encoding", "").lower() == "gzip":
        chunks = decompress(chunks, "gzip")
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > MAX_REPLY_BYTES:
            raise TooLargeError(MAX_REPLY_BYTES)
        if monotonic() > deadline:
            raise httpx.ReadTimeout("the reply is too slow")
        yield chunk


def _parse_url(product: str, text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        # httpx escapes what a host cannot hold. In an IPv6 address, `%` marks a zone.
        has_host = url.host and ("%" not in url.host or ":" in url.host)
        if url.scheme in ("http", "https") and has_host and (url.port or 0) < 1 << 16:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise ConfigError(f"the URL of {product} must look like http://HOST:PORT or https://HOST/PATH")


def _tls(connection: Connection, url: httpx.URL) -> ssl.SSLContext:
    if connection.client_key and not connection.client_cert:
        raise ConfigError("--client-key needs --client-cert")
    if url.scheme == "http":
        if connection.ca_cert or connection.client_cert:
            raise ConfigError("--ca-cert and --client-cert need a URL that starts with https://")
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Unused, and quick to make.
    files = str(connection.ca_cert or "the system's certificates")
    try:
        if connection.ca_cert:
            context = ssl.create_default_context(cafile=connection.ca_cert)
        else:
            context = httpx.create_ssl_context(verify=not connection.insecure)
        if connection.client_cert:
            files = " and ".join(
                str(f) for f in (connection.client_cert, connection.client_key) if f
            )
            context.load_cert_chain(connection.client_cert, connection.client_key, password=b"")
    except OSError as error:
        raise ConfigError(f"{files}: cannot be used for TLS: {error.strerror}") from None
    return context
