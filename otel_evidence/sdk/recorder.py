"""The recorder as users make it: keys from the environment, and events to an exporter."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from opentelemetry.sdk.trace.export import SpanExporter
from opentelemetry.trace import TracerProvider

from otel_evidence.config.keys import KeySource, load_key_ring, load_signing_key
from otel_evidence.config.settings import read_settings, trusted_fields_in
from otel_evidence.config.tools import load_tools, tools_in
from otel_evidence.contract import samples
from otel_evidence.contract.errors import ConfigError
from otel_evidence.record import values
from otel_evidence.record.bindings import Binder
from otel_evidence.record.core import core
from otel_evidence.record.producer import Producer
from otel_evidence.record.recorder import BaseRecorder, TrustedFields
from otel_evidence.record.sampling import Sampler
from otel_evidence.record.targets import Aliases
from otel_evidence.record.tools import Tool
from otel_evidence.sdk.actions import mark_spans_of
from otel_evidence.sdk.event_spans import EventSpans
from otel_evidence.sdk.lifetime import flush_with
from otel_evidence.sdk.pipeline import Pipeline
from otel_evidence.sdk.validating import ValidatingExporter


class Recorder(BaseRecorder):
    """Records one component's evidence, and exports it from a queue of its own.

    Recording never raises and never changes a result, unless `enforce` refuses a call. What cannot
    be recorded is logged to the `otel_evidence` logger, and its action does not pass. In a `with`,
    the recorder shuts down at the end.

    If a failure to record could hide something from other actions, the whole run gets
    `evidence_gap`. An exporter that you pass in decides for itself what counts as delivered. A
    recorder that is garbage collected sends what is left.

    Args:
        component: The name of this producer, such as `billing-agent`.
        settings: The TOML file that has its tool declarations and trusted fields.
        exporter: Any `SpanExporter`. The default sends OTLP as the `OTEL_EXPORTER_OTLP_*` variables
            say.
        key: The digest key: bytes, hex or base64 text, the `Path` of a key file, or a list of
            those, whose first is current. The default is `OTEL_EVIDENCE_KEY` or
            `OTEL_EVIDENCE_KEY_FILE`.
        signing_key: A key in the same forms, with which to sign and seal all events. The default is
            `OTEL_EVIDENCE_SIGNING_KEY` or its `_FILE`, and otherwise none.
        tools: `Tool` objects, or the path of a TOML file of them. They replace those of the same
            name in `settings`.
        aliases: Other names of targets, such as `{"account:ACME Ltd": "account:acme"}`, or a
            function from a normalized target to what it stands for. A witness that sees the other
            spelling needs the same aliases.
        trusted_fields: For each pattern over a prompt's `source`, the fields that an outsider
            cannot set, such as `{"tool:contacts": ["email"]}`.
        enforce: Refuse a call whose receipt is missing, withheld, revoked, expired, already used,
            mismatched, or lacks a required approver. Reuse and revocation are known only within one
            recorder.
        pseudonymize: Record principals, approvers and memory owners as `content` digests. Set it on
            the agent, whose token asks servers and witnesses to do the same for principals.
        label_targets: Put whole targets in `evidence.target.label`, and not only their kind.
        tracer_provider: The provider that gives evidence its resource, and whose spans inside a
            receipt or a call are marked with the action. The default is the global one.
        sample: Record a sample for `otel-evidence init`, and ignore `settings`.

    Raises:
        ConfigError: There is no digest key, or a key, a file, a declaration or the endpoint cannot
            be used.
    """

    def __init__(
        self,
        component: str,
        *,
        settings: str | os.PathLike[str] | None = None,
        exporter: SpanExporter | None = None,
        key: KeySource | list[KeySource] | None = None,
        signing_key: KeySource | None = None,
        tools: Iterable[Tool] | str | os.PathLike[str] = (),
        aliases: Aliases | None = None,
        trusted_fields: TrustedFields | None = None,
        enforce: bool = False,
        pseudonymize: bool = False,
        label_targets: bool = False,
        tracer_provider: TracerProvider | None = None,
        sample: bool = False,
    ) -> None:
        if not isinstance(component, str) or not component.strip("* "):
            raise ConfigError("a recorder needs the name of its component")
        self.component = values.text(component)
        keys, signer = load_key_ring(key), load_signing_key(signing_key)
        sample = sample or samples.is_being_taken()
        # A sample is taken to write this file, so it need not exist yet.
        self.settings = None if sample or settings is None else Path(settings).absolute()
        declared, trusted = _declarations(self.settings, tools)
        binder = Binder(aliases, label_targets, pseudonymize)
        self._pipeline = Pipeline(exporter, EventSpans(self.component, tracer_provider))
        producer = Producer(self.component, keys, binder, self._pipeline, signer)
        super().__init__(producer, declared, {**trusted, **(trusted_fields or {})}, enforce)
        self._core.sampler = Sampler(keys.current, self._core.schemas) if sample else None
        if isinstance(exporter, ValidatingExporter):
            core(exporter).watch(self._pipeline)
        self._pipeline.serve(producer, self._core)

    @property
    def dropped(self) -> int:
        """How many events this process recorded and could not deliver."""
        return self._pipeline.dropped

    def flush(self, timeout: float = 30.0) -> bool:
        """Exports what is waiting, for up to `timeout` seconds.

        Returns:
            Whether the exporter took everything that was recorded since the last flush.
        """
        return self._pipeline.flush(timeout)

    def shutdown(self) -> None:
        """Exports what is left, with the last tally, and shuts the exporter down, as at exit."""
        self._pipeline.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()

    def _before_work(self) -> None:
        if provider := self._pipeline.spans.application_provider():
            mark_spans_of(provider)
            flush_with(provider)


def _declarations(
    settings: Path | None, tools: Iterable[Tool] | str | os.PathLike[str]
) -> tuple[list[Tool], TrustedFields]:
    declared, trusted = [], {}
    if settings:
        document = read_settings(settings)
        declared, trusted = tools_in(document), trusted_fields_in(document)
    if isinstance(tools, str | os.PathLike):
        return [*declared, *load_tools(tools)], trusted | trusted_fields_in(read_settings(tools))
    return [*declared, *tools], trusted
