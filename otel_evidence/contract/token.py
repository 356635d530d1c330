"""The context token, which tells a server or a witness which action it serves."""

import re
from typing import NamedTuple

from otel_evidence.contract.ids import ID_PATTERN

MAX_TOKEN_LENGTH = 1024
_PSEUDONYMS = "pseudonyms"
_TOKEN = re.compile(
    "v1" + f"~({ID_PATTERN})" * 4 + rf"(?:~([0-9a-f]{{32}})~([0-9a-f]{{16}}))?((?:~{ID_PATTERN})*)"
)


class Token(NamedTuple):
    run_id: str
    action_id: str
    parent_id: str
    key_id: str
    trace_id: str = ""
    span_id: str = ""
    # The caller records people as pseudonyms, so the receiver does too.
    pseudonyms: bool = False

    @classmethod
    def parse(cls, text: object) -> "Token | None":
        """None for anything that is not a token, since tokens come from outside."""
        if not isinstance(text, str) or len(text) > MAX_TOKEN_LENGTH:
            return None
        found = _TOKEN.fullmatch(text.strip())
        if not found:
            return None
        run_id, action_id, parent_id, key_id, trace_id, span_id, further = found.groups("")
        pseudonyms = _PSEUDONYMS in further.split("~")
        return cls(run_id, action_id, parent_id, key_id, trace_id, span_id, pseudonyms)

    def __str__(self) -> str:
        parts = self[:6] if self.trace_id else self[:4]
        return "~".join(["v1", *parts, *[_PSEUDONYMS] * self.pseudonyms])
