"""The one private member of the SDK that evidence needs."""

from typing import Any

from opentelemetry.sdk.trace import TracerProvider

from otel_evidence.contract.errors import ConfigError


def processors_of(provider: TracerProvider) -> Any:
    """The object through which a provider calls all its processors.

    No SDK release has a public way to take an attribute off a span, or to get ahead of the
    processor that exports.
    """
    every = getattr(provider, "_active_span_processor", None)
    if not (hasattr(every, "on_start") and hasattr(every, "on_end")):
        raise ConfigError(
            "this TracerProvider has no `_active_span_processor`, which digests of content and "
            "tool events need; upgrade otel-evidence, or install an earlier opentelemetry-sdk"
        )
    return every
