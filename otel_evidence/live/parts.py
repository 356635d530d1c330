"""What a window holds: runs, and in each its prompts and its cases.

A case is the smallest set of items that can be judged alone, given the prompts that it rests on.
As a rule that is one action. An item is an event, a rejected event or a foreign tool span.

A run is *bare* if it has findings and no action, and it then gets a verdict under its own id. It is
*partial* if some of it was forgotten, and *spoiled* if that part could count against any action.
"""

from collections import OrderedDict
from collections.abc import Container, Hashable
from typing import NamedTuple

import orjson

from otel_evidence.contract.events import Event
from otel_evidence.contract.ids import date_of
from otel_evidence.live.settings import NEVER
from otel_evidence.live.timers import Timed
from otel_evidence.validate.intake import Item, Rejected
from otel_evidence.validate.judgement import Judged
from otel_evidence.validate.lineage import Ancestries
from otel_evidence.validate.results import Action, Finding
from otel_evidence.validate.seals import SealLedger
from otel_evidence.validate.tallies import Gap

# A larger case is judged again only once it has grown by an eighth, or after a wait.
SMALL = 64
# What each takes beside its items, with its entries in the indexes and the timers.
RUN_BYTES = 1600
CASE_BYTES = 1700
KEY_BYTES = 90
SEAL_ENTRY_BYTES = 330
_ITEM_BYTES = 80
_STRING_BYTES = 30  # half of a header, since neighbouring events share about half their strings


class Sent(NamedTuple):
    """The last verdict that went out for an action."""

    outcome: tuple[str, str | None, str | None]
    revision: int
    # Kept unless it passed, so that the verdict can be taken back in its own trace.
    action: Action | None


class Prompt:
    __slots__ = ("copies", "run", "size")

    def __init__(self, run: "Run") -> None:
        self.run = run
        self.copies: list[Event] = []
        self.size = 0


class Case(Timed):
    __slots__ = (
        *("awaited", "changed", "has_call_id", "items", "judged", "keys", "lacks_an_ancestor"),
        *("looked_at", "reopened", "run", "sent", "size", "unwatched"),
    )

    def __init__(self, run: "Run") -> None:
        super().__init__()
        self.run = run
        # Each with the time at which it arrived.
        self.items: dict[Item, int] = {}
        self.keys: list[Hashable] = []
        self.awaited: list[Hashable] = []
        self.has_call_id = self.lacks_an_ancestor = False
        self.size = 0
        # When it last got an item, and when something else that it awaited.
        self.changed = self.reopened = 0
        # How many items it had when it was last judged, and the result while that holds.
        self.looked_at = 0
        self.judged: Judged | None = None
        self.sent: dict[str, Sent] = {}
        # The questions about watches to which the answer was no.
        self.unwatched: tuple[tuple[str, int, int, Container[str | None]], ...] = ()


class Run(Timed):
    """One with no id holds a stream of tallies, or a single case until that finds its run."""

    __slots__ = (
        *("active", "ancestries", "began", "findings", "first_seen", "has_actions", "has_ended"),
        *("has_rivals", "holds_others_since", "horizon", "id", "is_partial", "is_spoiled"),
        *("operations", "own_case", "parts", "rejected", "seals", "size", "unsettled"),
        *("gaps", "gaps_due", "has_items", "joined", "whole_from", "with_own_rules"),
    )

    def __init__(self, run_id: str | None, now: int) -> None:
        super().__init__()
        self.id = run_id
        self.first_seen = self.active = now
        # The earliest time in its id or in its events.
        self.began = date_of(run_id or "") or NEVER
        # Its last own activity before it first held an item for another run, or for none.
        self.holds_others_since = NEVER
        self.size = 0
        # The least recently used first.
        self.parts: OrderedDict[Case | Prompt, None] = OrderedDict()
        # The cases whose verdict is still to come.
        self.unsettled: dict[Case, None] = {}
        self.is_partial = self.is_spoiled = False
        # How far back the window's tombstones reached when it first held the run.
        self.horizon = -NEVER
        # What is dated earlier may belong with items that a store has deleted.
        self.whole_from = -NEVER
        self.has_items = self.has_actions = self.has_ended = self.has_rivals = False
        self.operations: set[str] = set()
        self.ancestries: Ancestries = {}
        # What counts against all of its actions: seals, and prompts or seals that were rejected.
        self.seals: SealLedger | None = None
        self.rejected: tuple[Rejected, ...] = ()
        # What tallies show, by who posted it, with the time from which it counts.
        self.gaps: dict[Hashable, tuple[int, list[Gap]]] = {}
        # When the last of those comes to count, while one does not yet.
        self.gaps_due = 0
        self.findings: tuple[Finding, ...] = ()
        # Carries those findings while the run has no action.
        self.own_case: Case | None = None
        # Its actions after users' own rules. None when those have to look again.
        self.with_own_rules: dict[str, Action] | None = None
        # The runs that share actions, this one among them. They are held and forgotten together.
        self.joined: list[Run] | None = None

    def join(self, other: "Run") -> None:
        if self.joined is None or self.joined is not other.joined:
            fewer, more = sorted((run.joined or [run] for run in (self, other)), key=len)
            more += fewer
            for run in (*fewer, more[0]):
                run.joined = more

    def cases(self) -> list[Case]:
        return [part for part in self.parts if isinstance(part, Case)]

    @property
    def would_be_spoiled(self) -> bool:
        has_gaps = self.seals is not None and self.seals.gaps
        return bool(self.is_spoiled or self.rejected or self.has_rivals or has_gaps or self.gaps)

    @property
    def awaits_proof(self) -> bool:
        """Whether a seal or a tally may yet take its passes back."""
        return bool(self.gaps_due) or (self.seals is not None and not self.seals.is_complete)

    @property
    def owes_verdicts(self) -> bool:
        return bool(self.unsettled) or self.awaits_proof


def size_of_key(key: Hashable) -> int:
    return KEY_BYTES if isinstance(key, str) else 3 * KEY_BYTES


def size_of(item: Item) -> int:
    """An estimate of the bytes that holding it takes. Its JSON is quick to make and to measure."""
    values = tuple(item.event if isinstance(item, Rejected) else item)
    try:
        text = orjson.dumps(values)
    except orjson.JSONEncodeError:
        text = repr(values).encode(errors="replace")
    # One wide character makes Python take four bytes for each of a string's.
    characters = len(text) * (1 if text.isascii() else 4)
    return _ITEM_BYTES + 8 * len(values) + characters + text.count(b'"') // 2 * _STRING_BYTES
