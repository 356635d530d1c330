"""Drafts the one file of settings from a sample run. See docs/settings.md."""

from otel_evidence.drafting.document import draft

__all__ = ["draft"]
