"""Drafts the one file of settings from a sample run."""

from otel_evidence.drafting.document import draft

__all__ = ["draft"]
