"""What a source has to say beside its spans."""

from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from otel_evidence.contract.span import Span
from otel_evidence.sources.time_range import TimeRange
from otel_evidence.spill.scratch import Shelf
from otel_evidence.validate.extent import Extent
from otel_evidence.validate.policy import Policy

MAX_NOTES = 100


def _ignore_progress(label: str, done: float, total: float | None) -> None:
    pass


class Sharing(NamedTuple):
    """Has other processes read blocks of text with `layouts.read_block`, and take their spans."""

    block_bytes: int
    # Gives each block back with what `read_block` said of it, or with None if nobody took it.
    share: Callable[[Iterator[bytes]], Iterator[tuple[bytes, Any]]]


@dataclass
class Surroundings:
    """Which of the spans that can change a verdict were found in a time range, and which beyond."""

    time: TimeRange
    end_of_search_ns: int
    # By trace id and span id.
    spans_beyond: set[tuple[str, str]] = field(default_factory=set)
    runs_beyond: set[str] = field(default_factory=set)
    # Those of them that have spans in the range too.
    runs_across: set[str] = field(default_factory=set)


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
    policy: Policy = field(default_factory=Policy)
    # Whether an index or an excerpt left out runs.
    is_partial: bool = False
    # How many spans the first lines of excerpts say that those hold, if there are any.
    excerpt_spans: int | None = None
    extent: Extent = field(default_factory=Extent)
    # Only for a backend. From it, `edges.within_range` finds the ids of the actions at the edge.
    surroundings: Surroundings | None = None
    straddling: set[str] = field(default_factory=set)
    # Only for a store: by class, the last activity of the latest run that it says it deleted.
    deleted_before: dict[str, int] = field(default_factory=dict)
    # Only for a store: the runs whose deleted part held what counts against their later actions.
    spoiled_runs: set[str] = field(default_factory=set)
    # Only for an excerpt: the actions that were `state_lost` in its source.
    lost_actions: set[str] = field(default_factory=set)
    stripped: set[str] = field(default_factory=set)
    # Of the verdicts beside the evidence: the violations and corrections, and all their policies.
    stored_verdicts: Shelf[Span] = field(default_factory=Shelf)
    stored_policies: set[str] = field(default_factory=set)
    # Spans that were not read, but made from those that were, as from ACS evidence.
    derived_spans: int = 0
    # Is shown the bytes that are read, also once decompressed. They hold more than a `Span` does.
    on_bytes: Callable[[bytes], object] = len
    sharing: Sharing | None = None
    on_progress: Callable[[str, float, float | None], None] = _ignore_progress

    def add_damage(self, message: str) -> None:
        _add(self.damage, message, "there is more damage than is listed here")

    def warn(self, message: str) -> None:
        _add(self.warnings, message, "there are more warnings than are listed here")


def _add(notes: list[str], message: str, overflow: str) -> None:
    if len(notes) <= MAX_NOTES and message not in notes:
        notes.append(message if len(notes) < MAX_NOTES else overflow)
