"""Judges live traffic. Like the validator, the window does no I/O and reads no clock."""

from otel_evidence.live.settings import Limits
from otel_evidence.live.verdicts import LiveVerdict
from otel_evidence.live.window import Window

__all__ = ["Limits", "LiveVerdict", "Window"]
