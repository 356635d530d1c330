"""What the drafts of all witnesses share, and the draft of the witness of a server's files."""

import os
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from otel_evidence.drafting.sample import Sample
from otel_evidence.drafting.toml_text import header, review, setting
from otel_evidence.drafting.tools import SeenEffect
from otel_evidence.witness.files import presets


class DraftedWitness(NamedTuple):
    lines: Sequence[str]
    # What it saw each tool write.
    effects: Mapping[str, Sequence[SeenEffect]]
    # The tools that it declares by itself, as a preset does.
    declares: Set[str] = frozenset()


def of_files(sample: Sample, folder: str | None) -> list[DraftedWitness]:
    served = {name for name, tool in sample.tools.items() if tool.is_served}
    found = {name: served & presets.load_preset(name).names for name in presets.BUILT_IN}
    if not (used := sorted(name for name, tools in found.items() if tools)):
        return []
    tools = set().union(*found.values())
    lines = [
        "",
        *review(f"The preset declares {', '.join(sorted(tools))}. Name the server's folder."),
        header("witnesses", "files"),
        setting("preset", used if len(used) > 1 else used[0]),
        setting("folder", folder or "$SERVED_FOLDER"),
    ]
    return [DraftedWitness(lines, {}, tools)]


def as_variable(address: str) -> str | None:
    """`$NAME`, if a variable of the environment holds this address."""
    names = (name for name, value in os.environ.items() if value.rstrip("/") == address.rstrip("/"))
    return next((f"${name}" for name in sorted(names) if name.isidentifier() and name != "_"), None)
