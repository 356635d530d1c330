"""Covers a range with searches that cannot page, by halving each window whose page is full."""

from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple, TypeVar

from otel_evidence.contract.durations import SECOND

# Tempo refuses to search more than a week at once, or less if so configured.
_LONGEST_NS = 24 * 3600 * SECOND
# The most that Jaeger returns.
LARGEST_PAGE = 10_000

T = TypeVar("T")


class Window(NamedTuple):
    """Both ends count, so neighbours share an instant and nothing falls between them."""

    start_ns: int
    end_ns: int
    limit: int


def cover(
    whole: Window,
    step_ns: int,
    search: Callable[[Window], Generator[T, None, bool]],
    on_done: Callable[[float], None],
    on_cut: Callable[[Window], None],
) -> Iterator[T]:
    """`search` yields what it finds, and returns whether its page was full.

    `step_ns` is the backend's finest time. `on_done` gets the share of the range that is covered.
    """
    start = whole.start_ns // step_ns * step_ns
    end = -(-whole.end_ns // step_ns) * step_ns
    days = range(start, end, _LONGEST_NS)
    waiting = [Window(day, min(day + _LONGEST_NS, end), whole.limit) for day in reversed(days)]
    while waiting:
        window = waiting.pop()
        is_full = yield from search(window)
        middle = (window.start_ns + window.end_ns) // 2 // step_ns * step_ns
        if is_full and middle > window.start_ns:
            waiting += [window._replace(start_ns=middle), window._replace(end_ns=middle)]
        elif is_full and window.limit < LARGEST_PAGE:
            waiting.append(window._replace(limit=LARGEST_PAGE))
        else:
            if is_full:
                on_cut(window)
            on_done((window.end_ns - start) / (end - start))
