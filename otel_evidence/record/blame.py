"""How a value was traced to a prompt, and how a call's event says so."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from otel_evidence.contract import trails
from otel_evidence.contract.trails import Trail
from otel_evidence.record.prompt_index import Entry

# These keep the trail short enough for every backend.
_MAX_PROVEN, _MAX_UNPROVEN = 2, 3
_is_path = re.compile(r"[\w.-]{1,40}", re.ASCII).fullmatch


class Blame(NamedTuple):
    entry: Entry
    how: str = trails.TEXT
    field: str = ""
    argument: str = ""

    def trail(self, prompt_id: str) -> Trail:
        argument = self.argument if _is_path(self.argument) else "*"
        return Trail(self.how, prompt_id, argument, self.field)


def sources_and_trail(
    found: Sequence[Trail], fold: Callable[[Sequence[str]], str]
) -> tuple[set[str], set[str], str]:
    """The proven sources, the unproven ones, and the trail, which names each of the latter."""
    proven = [trail for trail in dict.fromkeys(found) if trail.how not in trails.UNPROVEN]
    proven_ids = {trail.prompt_id for trail in proven}
    unproven = [trail for trail in dict.fromkeys(found) if trail.prompt_id not in proven_ids]
    shown = unproven[:_MAX_UNPROVEN]
    if rest := {trail.prompt_id for trail in unproven} - {trail.prompt_id for trail in shown}:
        shown.append(Trail(unproven[-1].how, fold(sorted(rest))))
    text = ",".join(sorted(map(str, (*proven[:_MAX_PROVEN], *shown))))
    return proven_ids, {trail.prompt_id for trail in shown}, text
