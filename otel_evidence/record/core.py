"""The internal interface of `record`, for the package's other modules and never for users.

A `Recorder`, `Run`, `Receipt`, `Call` or `Tool` shows only what the docs promise. The rest is in
its core, such as a `RunCore`, which `core` gives.
"""

from typing import Protocol, TypeVar

_Core_co = TypeVar("_Core_co", covariant=True)


class _HasCore(Protocol[_Core_co]):
    @property
    def _core(self) -> _Core_co: ...


def core(public: _HasCore[_Core_co]) -> _Core_co:
    return public._core  # noqa: SLF001
