"""The writes that a declaration promises, and how a decision's `pairs` spell them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from otel_evidence.record.targets import negated, normalize_change
from otel_evidence.record.templates import Template, items_of, value_at

Arguments = Mapping[str, Any]
ChangeFunction = Callable[[Arguments], Arguments | Sequence[Arguments] | None]
Filler = tuple[Template, ...] | Callable[[Arguments], str | Iterable[str] | None]


class Term(NamedTuple):
    """One value of a change: an argument, perhaps with its sign turned, or else a constant."""

    path: str | None
    is_negated: bool = False
    constant: object = None

    def value(self, values: Arguments) -> object:
        if self.path is None:
            return self.constant
        found = value_at(values, self.path)
        try:
            return negated(found) if self.is_negated else found
        except TypeError:
            # A model may send words for a number. The call can then fail, but no write matches.
            return {"negative_of": found}


class Write(NamedTuple):
    target: str
    change: Arguments | None
    # How often it may be made.
    most: int


class UnpairedError(Exception):
    """Nothing says which of several changes belongs to which of several targets."""


class DeclaredEffect(NamedTuple):
    target: Filler
    change: Mapping[str, Term] | ChangeFunction
    most: int

    @property
    def change_paths(self) -> list[str]:
        return [] if callable(self.change) else [t.path for t in self.change.values() if t.path]

    def whole_changes(self, values: Arguments) -> Sequence[Arguments]:
        """The changes with any batch in them left whole."""
        if callable(self.change):
            changes = self.change(values) or ()
            return [changes] if isinstance(changes, Mapping) else changes
        return [{name: t.value(values) for name, t in self.change.items()}] if self.change else ()

    def writes(self, values: Arguments) -> list[Write]:
        """One for each item of a batch. There are none if any change may go to the one target."""
        if not (callable(self.target) or callable(self.change)):
            return [
                Write(item.target, next(iter(self.whole_changes(item.values)), None), self.most)
                for template in self.target
                for item in items_of(template, self.change_paths, values)
                if item.target
            ]
        targets, changes = fill(self.target, values), self.whole_changes(values)
        if len(changes) <= 1:
            return [Write(target, next(iter(changes), None), self.most) for target in targets]
        if len(changes) == len(targets):
            return [Write(*pair, self.most) for pair in zip(targets, changes, strict=True)]
        if len(targets) > 1:
            raise UnpairedError
        most = self.most - len(changes) + 1
        return [Write(t, change, most) for t in targets for change in changes if most > 0]


def fill(filler: Filler, values: Arguments) -> list[str]:
    if callable(filler):
        texts = filler(values) or ()
        return [texts] if isinstance(texts, str) else list(texts)
    filled = []
    for template in filler:
        filled += template.fill(values)
    return filled


def split_writes(
    target: str | Sequence[str], change: Arguments | Sequence[Arguments]
) -> list[tuple[Sequence[str], Sequence[Arguments]]]:
    """The targets and changes of each event. A list in an event has no order and no repeats."""
    targets = [target] if isinstance(target, str) else target
    changes = [change] if isinstance(change, Mapping) else change
    if isinstance(targets, Sequence) and isinstance(changes, Sequence) and len(targets) > 1:
        if len(changes) == len(targets):
            return [([one], [its]) for one, its in zip(targets, changes, strict=True)]
        if len(set(map(str, targets))) < len(targets):
            return [([one], changes) for one in targets]
    return [(targets, changes)]


def cancelled(first: Arguments | None, second: Arguments | None) -> Arguments | None:
    """The net change, if one takes back an amount that the other gives, and they agree otherwise.

    A database reports just that for a transfer from an account to itself.
    """
    if not (first and second) or first.keys() != second.keys():
        return None
    one, other = normalize_change(first), normalize_change(second)
    differing = [name for name in one if one[name] != other[name]]
    try:
        opposite = normalize_change({**first, **{name: negated(first[name]) for name in differing}})
    except TypeError:
        return None
    return {**first, **dict.fromkeys(differing, 0)} if differing and opposite == other else None


def count_pairs(writes: Iterable[tuple[str, str, int]]) -> dict[tuple[str, str], tuple[int, int]]:
    """Takes the digests of each write's target and change. Gives its least and most writes.

    A target that is named twice with no change, as a file to delete, may be done with at once.
    """
    least: Counter[tuple[str, str]] = Counter()
    most: Counter[tuple[str, str]] = Counter()
    for target, change, times in writes:
        least[target, change] = least[target, change] + 1 if change else 1
        most[target, change] += times
    return {pair: (least[pair], most[pair]) for pair in least}


def spell_pairs(counts: Mapping[tuple[str, str], tuple[int, int]], changes: Iterable[str]) -> str:
    targets = {digest: at for at, digest in enumerate(sorted({target for target, _ in counts}))}
    places = {digest: at for at, digest in enumerate(sorted(changes))}
    return ",".join(
        sorted(
            f"{targets[target]}:{places.get(change, '')}:{least}:{most}"
            for (target, change), (least, most) in counts.items()
        )
    )
