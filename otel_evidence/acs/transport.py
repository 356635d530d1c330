"""One signed request, and the response that provably answers it."""

import contextlib
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import orjson

from otel_evidence.acs.keys import EnvelopeKey, SharedSecret, signature_of
from otel_evidence.acs.protocol import HELLO, Json, at
from otel_evidence.config.files import owner_only, unwritable
from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.values import logger

if TYPE_CHECKING:
    import httpx

MAX_RESPONSE_BYTES = 16 * 1024 * 1024
# ACS's refusals and failures of integrity, and JSON-RPC's refusals of what the request holds.
_BLOCKING_CODES = {*range(-32007, -31999), -32700, -32600, -32602}


class NoDecisionError(Exception):
    """`kind` is a failure class of acs-trace. One that `blocks` does so under any posture."""

    def __init__(
        self, kind: str, *, blocks: bool = False, code: int | None = None, may_pass: bool = False
    ) -> None:
        super().__init__(kind)
        self.kind = kind
        self.blocks = blocks
        self.code = code
        self.may_pass = may_pass  # The Guardian is full, and asks to be tried again.


class Transport:
    def __init__(
        self,
        url: str,
        key: EnvelopeKey,
        http_client: "httpx.Client | None",
        wire_log: str | os.PathLike[str] | None,
    ) -> None:
        import httpx

        try:
            self.scheme, host = urlsplit(url).scheme, httpx.URL(url).host
        except (ValueError, httpx.InvalidURL):
            self.scheme = host = ""
        if self.scheme not in ("http", "https") or not host:
            raise ConfigError("the Guardian's URL is of the form https://HOST/PATH")
        if not isinstance(key, EnvelopeKey):
            raise ConfigError("`key` is a SharedSecret or MlDsaKeys")
        self.key = key
        self._url = url
        self._wire_log = None if wire_log is None else Path(wire_log).absolute()
        try:
            self._append(b"")
        except OSError as error:
            raise unwritable(wire_log, error) from None
        self._owns_client = http_client is None
        self._client = http_client or httpx.Client()

    def exchange(self, unsigned: Json, seconds: float) -> Json:
        """The response's `result`. Raises `NoDecisionError`."""
        request = self.key.sign(unsigned, unsigned["params"]["metadata"]["session_id"])
        try:
            result = self._result(request, response := self._post(request, seconds))
        except NoDecisionError as failure:
            self._log(request, {"envelope": None, "cause": failure.kind})
            raise
        self._log(request, {"envelope": response})
        return result

    def close(self) -> None:
        if self._owns_client:
            self._client.close()

    def _post(self, request: Json, seconds: float) -> Any:
        import httpx

        deadline, body = time.monotonic() + seconds, bytearray()
        headers = {"content-type": "application/json", "accept-encoding": "identity"}
        try:
            with self._client.stream(
                "POST",
                self._url,
                content=orjson.dumps(request),
                headers=headers,
                timeout=seconds,
                follow_redirects=False,
            ) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_RESPONSE_BYTES:
                        raise NoDecisionError("malformed_response", blocks=True)
                    if time.monotonic() > deadline:
                        raise NoDecisionError("timeout")
        except httpx.TimeoutException:
            raise NoDecisionError("timeout") from None
        except httpx.HTTPError:
            raise NoDecisionError("unreachable") from None
        parsed = None
        with contextlib.suppress(orjson.JSONDecodeError):
            parsed = orjson.loads(body)
        if response.is_success or isinstance(at(parsed, "result"), dict):
            return parsed
        # Whoever steers the agent can bring about a 413 or a 429, so neither may open the gate.
        raise _guardian_error(parsed, blocks=response.is_client_error)

    def _result(self, request: Json, response: Any) -> Json:
        result, params = at(response, "result"), request["params"]
        if result is None and at(response, "error") is not None:
            raise _guardian_error(response, blocks=False)
        if not isinstance(result, dict):
            raise NoDecisionError("malformed_response")
        label = signature_of(response).get("key_id")
        is_labelled = label == self.key.key_id or not isinstance(self.key, SharedSecret)
        is_signed = self.key.verifies(response, params["metadata"]["session_id"])
        if not (is_labelled and is_signed and answers(response, request)):
            raise NoDecisionError("signature_invalid", blocks=True)
        return result

    def _log(self, request: Json, answer: Json) -> None:
        if self._wire_log:
            records = ({"dir": "req", "envelope": request}, {"dir": "resp", **answer})
            try:
                self._append(b"".join(orjson.dumps(record) + b"\n" for record in records))
            except (OSError, orjson.JSONEncodeError) as error:
                logger.error("could not write to the ACS wire log (%s)", type(error).__name__)

    def _append(self, data: bytes) -> None:
        if self._wire_log:
            # In one write, so that a pair stays together among threads and processes.
            with open(self._wire_log, "ab", buffering=0, opener=owner_only) as file:
                file.write(data)


def answers(response: Json, request: Json) -> bool:
    """A replayed response, or a reflected request, is signed too. It fails here."""
    request_id = request["params"]["request_id"]
    return (
        "params" not in response
        and response.get("id") == request["id"]
        and (request["method"] == HELLO or at(response, "result", "request_id") == request_id)
    )


def _guardian_error(response: object, *, blocks: bool) -> NoDecisionError:
    code = found if type(found := at(response, "error", "code")) is int else None
    blocks |= code in _BLOCKING_CODES
    is_full = at(response, "error", "data", "reason") == "capacity"
    return NoDecisionError("guardian_error", blocks=blocks, code=code, may_pass=is_full)
