"""What `opentelemetry-instrument` loads. It does nothing until a variable below asks for it."""

import os
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from otel_evidence.config.keys import has_key, load_key_ring
from otel_evidence.contract.digests import MIN_KEY_BYTES, DigestKey
from otel_evidence.contract.errors import ConfigError
from otel_evidence.otlp.exporter import share
from otel_evidence.record.values import logger
from otel_evidence.sdk.content import Digester
from otel_evidence.sdk.instrumentation import instrument
from otel_evidence.sdk.pipeline import pipeline_of
from otel_evidence.sdk.validating import HOST_STAGES


class EvidenceInstrumentor:
    """It has the methods of `BaseInstrumentor` that the loader calls, without that dependency."""

    def instrumentation_dependencies(self) -> tuple[str, ...]:
        return ()

    def instrument(self, **_: Any) -> None:
        asked_to_judge = _switch("TOOL_EVENTS") or any(map(_setting, ("POLICY", "STAGES", "TOOLS")))
        judges = asked_to_judge or has_key(os.environ)
        digests = _switch("DIGEST_CONTENT") if _setting("DIGEST_CONTENT") else judges
        try:
            _set_up(digests=digests, judges=judges)
        except ConfigError as error:
            logger.error("otel-evidence is not set up: %s", error)
            if asked_to_judge:
                # The loader swallows exceptions, and the application would run on unjudged.
                os._exit(2)


def _set_up(*, digests: bool, judges: bool) -> None:
    provider = trace.get_tracer_provider()
    if not (digests or judges) or not isinstance(provider, TracerProvider):
        return
    key = None
    try:
        current = load_key_ring().current
    except ConfigError as error:
        # Content must not go out, and a call with no decision shows under any key.
        logger.error("%s; a throwaway key is used meanwhile", error)
        current = DigestKey(key := os.urandom(MIN_KEY_BYTES))
    if digests:
        also, keep = _words("DIGEST_ATTRIBUTES"), _words("KEEP_ATTRIBUTES")
        Digester(current, also, keep).cover(provider)
    if judges:
        _record_and_judge(provider, key)


def _record_and_judge(provider: TracerProvider, key: bytes | None) -> None:
    recorder = instrument(
        str(provider.resource.attributes["service.name"]),
        key=key,
        digest_content=False,  # It is set up already, or is not wanted.
        tool_events=_switch("TOOL_EVENTS"),
        policy=_setting("POLICY") or None,
        stages=_words("STAGES") or HOST_STAGES,
        tools=_setting("TOOLS") or (),
    )
    # The application makes its own recorders, and the validator must see their events too.
    share(pipeline_of(recorder).exporter)


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_EVIDENCE_{name}", "").strip()


def _words(name: str) -> list[str]:
    return _setting(name).replace(",", " ").split()


def _switch(name: str) -> bool:
    """A misspelt value counts as on, since off may leak content."""
    return _setting(name).lower() not in ("", "false", "0", "no", "off")
