"""Whether a call runs with the approved arguments, once the defaults that are known count too."""

from collections.abc import Iterable
from typing import NamedTuple


class BoundArguments(NamedTuple):
    """The fields `arguments.digest`, `arguments.complete` and `arguments.defaults`."""

    digest: object
    complete: object
    defaults: Iterable[str]


def are_approved(observed: BoundArguments, approved: BoundArguments) -> bool:
    if observed.digest == approved.digest:
        return not changed_defaults(observed.defaults, approved.defaults)
    return (observed.complete or observed.digest) == (approved.complete or approved.digest)


def changed_defaults(observed: Iterable[str], approved: Iterable[str]) -> set[str]:
    """A default that only one side knows says nothing."""
    known = set(approved)
    names = {item.partition("=")[0] for item in known}
    return names.intersection(item.partition("=")[0] for item in observed if item not in known)
