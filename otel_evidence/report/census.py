"""What reports say of all the actions together. It is counted a batch at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_evidence.report.proxied import proxy_marks
from otel_evidence.report.text import clipped, listed
from otel_evidence.validate import Action
from otel_evidence.validate.results import Verdict

MOST_EXAMPLES = 10


class Kind(NamedTuple):
    """What the actions of a group have in common."""

    verdict: Verdict
    rule: str
    at_edge: bool
    is_handled: bool


@dataclass
class Group:
    """The actions that one rule failed."""

    verdict: Verdict
    rule: str
    at_edge: bool
    is_handled: bool
    by_operation: Counter[str | None] = field(default_factory=Counter)
    # Those that could be among the examples, earliest first.
    chosen: list[Action] = field(default_factory=list)

    @property
    def kind(self) -> Kind:
        return Kind(self.verdict, self.rule, self.at_edge, self.is_handled)

    @property
    def size(self) -> int:
        return self.by_operation.total()

    @property
    def first(self) -> Action:
        return self.chosen[0]

    def examples(self, most: int) -> list[Action]:
        """One of each operation before a second of any, so that a flood hides no other tool."""
        return [self.chosen[place] for place in _varied(self.chosen)[:most]]

    def operations(self) -> str:
        """The commonest few, for a table."""
        return listed([clipped(name, 40) for name, _ in self.by_operation.most_common() if name], 3)

    def take(self, actions: Sequence[Action]) -> None:
        self.by_operation.update(action.operation for action in actions)
        self._choose(actions)

    def add(self, later: "Group") -> None:
        self.by_operation.update(later.by_operation)
        self._choose(later.chosen)

    def _choose(self, more: Sequence[Action]) -> None:
        actions = [*self.chosen, *more]
        self.chosen = [actions[place] for place in sorted(_varied(actions)[:MOST_EXAMPLES])]


def _varied(actions: Sequence[Action]) -> list[int]:
    seen: Counter[str | None] = Counter()

    def repeats(place: int) -> int:
        seen[actions[place].operation] += 1
        return seen[actions[place].operation]

    return sorted(range(len(actions)), key=repeats)


@dataclass
class Census:
    verdicts: Counter[str] = field(default_factory=Counter)
    groups: dict[Kind, Group] = field(default_factory=dict)
    # By rule, how many actions have a note of it.
    notes: Counter[str] = field(default_factory=Counter)
    proxied: Counter[str] = field(default_factory=Counter)

    def add(self, later: "Census") -> None:
        self.verdicts.update(later.verdicts)
        self.notes.update(later.notes)
        self.proxied.update(later.proxied)
        for kind, group in later.groups.items():
            self.groups.setdefault(kind, Group(*kind)).add(group)


def census_of(actions: Iterable[Action], kind_of: Callable[[Action], Kind | None]) -> Census:
    census = Census()
    failed: dict[Kind, list[Action]] = {}
    for action in actions:
        census.verdicts[action.verdict] += 1
        for mark in proxy_marks(action):
            census.proxied[mark] += 1
        if action.findings:
            census.notes.update({found.rule for found in action.findings if found.level == "note"})
            if kind := kind_of(action):
                failed.setdefault(kind, []).append(action)
    for kind, own in failed.items():
        census.groups.setdefault(kind, Group(*kind)).take(own)
    return census
