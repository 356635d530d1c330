"""Going through a report's actions, whether they are a tuple or too many to hold."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from otel_evidence.validate.results import Action

Result = TypeVar("Result")
Change = Callable[[Sequence[Action]], Iterable[Action]]
_SLICE = 500


class Batched(Sequence[Action]):
    """Actions that are read again, a batch at a time, whenever somebody goes through them."""

    def __init__(
        self,
        batches: Sequence[Callable[[], Sequence[Action]]],
        run: Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]],
    ) -> None:
        self.batches = batches
        # Like `map`, though it may use other processes.
        self.run = run

    def __iter__(self) -> Iterator[Action]:
        return chain.from_iterable(load() for load in self.batches)

    def __len__(self) -> int:
        return sum(by_batch(self, len))

    def __bool__(self) -> bool:
        return any(load() for load in self.batches)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return tuple(islice(self, place.start, place.stop, place.step))
        for action in islice(self, place, None):
            return action
        raise IndexError(place)


def by_batch(
    actions: Sequence[Action], function: Callable[[Sequence[Action]], Result]
) -> Iterator[Result]:
    """In order. The function may run in another process, so only what it returns has any effect."""
    if isinstance(actions, Batched):
        return actions.run(lambda load: function(load()), actions.batches)
    return (function(actions[at : at + _SLICE]) for at in range(0, len(actions), _SLICE))


def changed(actions: Sequence[Action], change: Change) -> Sequence[Action]:
    """`change` may be given each action many times, and must treat it alike each time."""
    if not isinstance(actions, Batched):
        return tuple(change(actions))

    def loader(load: Callable[[], Sequence[Action]]) -> Callable[[], Sequence[Action]]:
        return lambda: tuple(change(load()))

    return Batched(list(map(loader, actions.batches)), actions.run)


def only(actions: Sequence[Action], is_wanted: Callable[[Action], object]) -> Sequence[Action]:
    return changed(actions, lambda batch: filter(is_wanted, batch))


def settled(actions: Sequence[Action]) -> Sequence[Action]:
    """The same actions. If `only` has left few, they are from now on quick to go through."""
    if not isinstance(actions, Batched):
        return actions
    batches, held = [], 0
    few = by_batch(actions, lambda batch: batch if len(batch) <= _SLICE else None)
    for load, batch in zip(actions.batches, few, strict=True):
        if batch is None or (batch and held > _SLICE):
            batches.append(load)
        elif batch:
            batches.append(partial(tuple, batch))
            held += len(batch)
    return Batched(batches, actions.run)


def followed_by(actions: Sequence[Action], more: Sequence[Action]) -> Sequence[Action]:
    if isinstance(actions, Batched):
        return Batched([*actions.batches, lambda: more], actions.run)
    return (*actions, *more)
