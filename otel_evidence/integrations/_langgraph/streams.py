"""Carries a run into a graph's threads, where the graph is run from a generator.

A web server gives each step of a plain generator a new context, so the contexts that LangGraph
copies lack the run. A callback handler travels with the graph's config instead.
"""

import functools
from typing import Any, cast

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from otel_evidence.record import context


class _Carrier(BaseCallbackHandler):
    run_inline = True

    def __init__(self, frame: context.Frame) -> None:
        self._frame = frame

    def on_chain_start(self, *details: Any, **more: Any) -> None:
        context.adopt(self._frame)


class _CarrierOfCaller:
    """LangChain reads it as it would a context variable, whenever something starts to run."""

    def get(self) -> _Carrier | None:
        return _Carrier(context.current_frame()) if context.is_in_a_generator() else None


@functools.cache
def follow_generators() -> None:
    register_configure_hook(cast(Any, _CarrierOfCaller()), inheritable=True, handle_class=_Carrier)
