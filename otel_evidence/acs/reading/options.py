"""What `check` is given to verify and to bind wire logs with."""

import os
from collections.abc import Sequence
from pathlib import Path

from otel_evidence.acs.keys import PEM_MARK, SECRET_VARIABLE, EnvelopeKey, MlDsaKeys, SharedSecret
from otel_evidence.acs.protocol import Json, Verdict
from otel_evidence.acs.receipts import approved_arguments
from otel_evidence.config import keys
from otel_evidence.config.files import read_text
from otel_evidence.config.tools import load_tools
from otel_evidence.contract import names
from otel_evidence.contract.digests import MIN_KEY_BYTES
from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.bindings import Binder
from otel_evidence.record.tools import Tool
from otel_evidence.record.values import Attributes


class LogKeys:
    """A secret serves both directions. A public key serves only the party that it belongs to."""

    def __init__(self, guardian: Sequence[Path] = (), agent: Sequence[Path] = ()) -> None:
        self.responses = [key for path in guardian for key in _keys_in(path)]
        if not guardian:
            self.responses = _secrets(None)
        shared = [key for key in self.responses if isinstance(key, SharedSecret)]
        self.requests = [key for path in agent for key in _keys_in(path)] or shared


class Declarations:
    """The tools' declarations and the digest key, which turn arguments into bindings."""

    def __init__(self, path: Path) -> None:
        self.tools: dict[str, Tool] = {tool.name: tool for tool in load_tools(path)}
        self._key = keys.load_key_ring().current
        self._binder = Binder(None, label_targets=False, pseudonymize=False)

    def bind(self, tool: Tool, payload: Json, verdict: Verdict) -> Attributes:
        event: Attributes = {names.STAGE: "decision", names.WRITES_MAX: tool.writes}
        if (arguments := approved_arguments(payload, verdict)) is not None:
            event[names.KEY_ID] = self._key.id
            self._binder.bind_decision(event, self._key, tool, arguments)
        return event


def _keys_in(path: Path) -> list[EnvelopeKey]:
    if keys.looks_like_a_key(str(path)):
        raise ConfigError(f"give the path of a key, never the key itself; or set {SECRET_VARIABLE}")
    return [MlDsaKeys(None, path, key_id="")] if PEM_MARK in read_text(path) else _secrets(path)


def _secrets(path: Path | None) -> list[EnvelopeKey]:
    """The standard's Python client takes the text itself for the secret, so both may verify."""
    file = path or os.environ.get(f"{SECRET_VARIABLE}_FILE")
    try:
        secrets = keys.find_keys(path, SECRET_VARIABLE) or []
    except ConfigError:
        if not path or path.stat().st_size < MIN_KEY_BYTES:
            raise
        secrets = []
    text = (read_text(file) if file else os.environ.get(SECRET_VARIABLE, "")).rstrip()
    return [SharedSecret(each, key_id="") for each in (*secrets, text.encode()) if each]
