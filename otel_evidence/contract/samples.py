"""What an event of a sample run says besides its evidence, for `init` to draft settings from.

It holds names, the shapes of values, and keyed digests. No validator reads it.
"""

import os
import re
from typing import Literal, NotRequired, TypedDict

from otel_evidence.contract import names

ATTRIBUTE = names.SAMPLE
VARIABLE = "OTEL_EVIDENCE_SAMPLE"
# In a field's path, it stands for a key that is data and no name.
ANY_KEY = "*"

Shape = Literal["number", "date", "email", "url", "path", "id", "word", "text"]
_SHAPES: dict[Shape, re.Pattern[str]] = {
    "number": re.compile(r"-?\d+(\.\d+)?"),
    "date": re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.+Z-]+)?"),
    "email": re.compile(r"[^\s@/]+@[^\s@/]+\.\w+"),
    "url": re.compile(r"(https?://|www\.)\S+"),
    "path": re.compile(r"\S*/\S*|[\w.-]+\.[A-Za-z]\w{0,4}"),
    "id": re.compile(r"(?=\S*\d)\S{1,128}"),
    "word": re.compile(r"\S{0,64}"),
}


class Value(TypedDict):
    """One scalar of a call's arguments or of a request."""

    path: str
    shape: Shape
    # Equal for two values that a change would count as equal.
    digest: str
    # Each source and field that had held it whole, unless the user or the system said it.
    found_in: NotRequired[list[tuple[str, str]]]


class Request(TypedDict):
    method: str
    origin: str
    # Each segment of its path is a fixed word, or else a value.
    segments: list[str | Value]
    fields: list[Value]


class CallNote(TypedDict):
    arguments: list[Value]
    # For a tool that the application declares itself: its target templates, each with the
    # argument behind each term of its change.
    declared: list[tuple[str, dict[str, str | None]]] | None
    requests: list[Request]
    # All that it could have been given, as far as a signature or a schema tells.
    parameters: list[str]
    # Whether an MCP server has listed it.
    is_served: bool


# The shapes that each field of a prompt had.
PromptNote = dict[str, list[Shape]]


def is_being_taken() -> bool:
    return os.environ.get(VARIABLE) == "true"


def shape_of(text: str) -> Shape:
    short = text[:2048]
    return next((shape for shape, form in _SHAPES.items() if form.fullmatch(short)), "text")
