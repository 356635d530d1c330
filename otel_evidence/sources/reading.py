"""What a source has to say beside its spans."""

from collections.abc import Callable, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_evidence.validate.tallies import Extent

MAX_NOTES = 100


def _ignore_progress(label: str, done: float, total: float | None) -> None:
    pass


@dataclass
class Surroundings:
    """Which of the spans that can change a verdict were found in a time range, and which beyond."""

    end_of_search_ns: int
    # By trace id and span id.
    spans_beyond: set[tuple[str, str]] = field(default_factory=set)
    runs_beyond: set[str] = field(default_factory=set)
    runs_within: set[str] = field(default_factory=set)


class Wanted(NamedTuple):
    """What a command looks for. A source with an index may leave out the runs that cannot match.

    A run must have one of the values of each member that has any.
    """

    principals: Set[str] = frozenset()
    approvers: Set[str] = frozenset()
    # The digests of targets or scopes.
    targets: Set[str] = frozenset()
    runs: Set[str] = frozenset()
    # The start of an action's id, or of the run's.
    id_prefix: str = ""


@dataclass
class Reading:
    """Filled in while spans are read, and complete once the last has been taken."""

    # Where spans were lost, or may have been. A reading with damage must never pass.
    damage: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    wanted: Wanted = field(default_factory=Wanted)
    extent: Extent = field(default_factory=Extent)
    # Only for a backend. From it, `edges.within_range` finds the ids of the actions at the edge.
    surroundings: Surroundings | None = None
    straddling: set[str] = field(default_factory=set)
    # Only for a store: the runs that went on after their earlier part was deleted.
    cut_runs: set[str] = field(default_factory=set)
    # Spans that were not read, but made from those that were, as from ACS evidence.
    derived_spans: int = 0
    # Is shown the bytes that are read, also once decompressed. They hold more than a `Span` does.
    on_bytes: Callable[[bytes], object] = len
    on_progress: Callable[[str, float, float | None], None] = _ignore_progress

    def add_damage(self, message: str) -> None:
        _add(self.damage, message, "there is more damage than is listed here")

    def warn(self, message: str) -> None:
        _add(self.warnings, message, "there are more warnings than are listed here")


def _add(notes: list[str], message: str, overflow: str) -> None:
    if len(notes) <= MAX_NOTES and message not in notes:
        notes.append(message if len(notes) < MAX_NOTES else overflow)
