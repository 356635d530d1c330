"""Trace and span ids, as the formats spell them."""

import base64
import re

from otel_evidence.otlp.bad_records import BadRecordError

TRACE_DIGITS = 32
SPAN_DIGITS = 16
# Protobuf's JSON allows both alphabets of base64.
URL_SAFE_TO_USUAL = str.maketrans("-_", "+/")

_is_hex = re.compile("[0-9a-fA-F]+").fullmatch
_is_lower_hex = re.compile("[0-9a-f]+").fullmatch
_ZEROS = "0" * TRACE_DIGITS, "0" * SPAN_DIGITS


def hex_id(text: str | None, digits: int) -> str:
    """Lower-case hex at full width. An absent or all-zero id is empty."""
    if not text:
        return ""
    if len(text) != digits or not _is_lower_hex(text):
        text = _respell(text, digits).lower()
    return "" if text in _ZEROS else text


def _respell(text: str, digits: int) -> str:
    # Base64 of 8 or 16 bytes always ends in padding, so it is never taken for short hex.
    if text.endswith("="):
        try:
            text = base64.b64decode(text.translate(URL_SAFE_TO_USUAL), validate=True).hex()
        except ValueError:
            text = ""
    text = text.removeprefix("0x")
    if len(text) > digits or not _is_hex(text):
        raise BadRecordError("a trace or span id is neither hex nor base64 of the right length")
    return text.zfill(digits)
