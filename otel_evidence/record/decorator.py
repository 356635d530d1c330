"""Wraps a function of any kind, so that each of its calls is a tool event."""

import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from types import CoroutineType
from typing import Any

from otel_evidence.contract.errors import ConfigError
from otel_evidence.record import context
from otel_evidence.record.call import CallCore
from otel_evidence.record.core import core
from otel_evidence.record.run import Run
from otel_evidence.record.tools import Arguments, Tool, misfit_text

DECLARATION = "__evidence_tool__"
_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)


def declare_function(function: Callable[..., Any], name: str | None, **options: Any) -> Tool:
    parameters = inspect.signature(function).parameters
    defaults = {p.name: _default(p) for p in parameters.values() if _has_default(p)}
    tool = Tool(name or getattr(function, "__name__", ""), defaults=defaults, **options)
    return fitted(tool, function)


def fitted(tool: Tool, function: Callable[..., Any]) -> Tool:
    """Refuses a declaration that names a parameter which the function lacks."""
    parameters = inspect.signature(function).parameters
    if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        for path in core(tool).named_paths():
            if path.partition(".")[0] not in parameters:
                raise ConfigError(f"tool {tool.name!r} {misfit_text(path, parameters)}")
    return tool


def wrap(
    function: Callable[..., Any], tool: Tool, new_call: Callable[[Tool, Arguments], CallCore]
) -> Callable[..., Any]:
    by_name = _argument_namer(function)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> "CallCore | _UnderHook":
        frame = context.current_frame()
        hook = None if frame.in_body or frame.receipt else frame.call
        if hook and not hook.has_body and hook.is_for(tool):
            return _UnderHook(frame.run, hook)
        return new_call(tool, by_name(args, kwargs))

    def plain(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs).__enter__()
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            call.__exit__(type(error))
            raise
        if type(result) is CoroutineType:  # its work is still to come
            context.leave(call)
            return _awaiting(call, result)
        call.__exit__(None)
        return result

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with begin(args, kwargs):
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with begin(args, kwargs) as call:
            steps = function(*args, **kwargs)
            resume, value = steps.send, None
            while True:
                try:
                    item = resume(value)
                except StopIteration as stop:
                    return stop.value
                with _suspended(call):
                    try:
                        resume, value = steps.send, (yield item)
                    except BaseException as error:
                        resume, value = steps.throw, error

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with begin(args, kwargs) as call:
            steps = function(*args, **kwargs)
            resume, value = steps.asend, None
            while True:
                try:
                    item = await resume(value)
                except StopAsyncIteration:
                    return
                with _suspended(call):
                    try:
                        resume, value = steps.asend, (yield item)
                    except BaseException as error:
                        resume, value = steps.athrow, error

    wrapper: Callable[..., Any] = plain
    if inspect.iscoroutinefunction(function):
        wrapper = coroutine
    elif inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.isasyncgenfunction(function):
        wrapper = async_generator
    functools.update_wrapper(wrapper, function)
    setattr(wrapper, DECLARATION, tool)
    return wrapper


class _UnderHook:
    """A hook already records this call, and it saw the arguments before defaults and coercion.

    It stands for one execution, and for the failed tries before it.
    """

    def __init__(self, run: Run | None, hook: CallCore) -> None:
        self._run = run
        self._hook = hook
        hook.has_body = True

    def activate(self) -> None:
        context.enter(self, context.current_frame(), self._run, None, self._hook, True)

    def __enter__(self) -> "_UnderHook":
        self.activate()
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        context.leave(self)
        if kind and not self._hook.has_ended:
            self._hook.has_body = False


async def _awaiting(call: CallCore | _UnderHook, work: Awaitable[Any]) -> Any:
    call.activate()
    with ExitStack() as stack:
        stack.push(call.__exit__)
        return await work


@contextmanager
def _suspended(call: CallCore | _UnderHook) -> Iterator[None]:
    """A generator shares its consumer's context, whose own work is no part of the call."""
    context.leave(call)
    try:
        yield
    finally:
        call.activate()


def _argument_namer(
    function: Callable[..., Any],
) -> Callable[[tuple[Any, ...], dict[str, Any]], Arguments]:
    parameters = inspect.signature(function).parameters.values()
    positional = [p.name for p in parameters if p.kind in _POSITIONAL]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "*")
    skipped = 1 if positional[:1] in (["self"], ["cls"]) else 0

    def by_name(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        if not args:
            return kwargs
        named = dict(zip(positional[skipped:], args[skipped:], strict=False))
        if len(args) > len(positional):
            named[rest] = args[len(positional) :]
        # A keyword may share a positional-only parameter's name, and both values must count.
        return named | {f"**{k}" if k in named else k: value for k, value in kwargs.items()}

    return by_name


def _has_default(parameter: inspect.Parameter) -> bool:
    default = parameter.default
    if hasattr(default, "is_required"):  # pydantic's Field(...)
        return not (default.is_required() or default.default_factory)
    return default is not parameter.empty


def _default(parameter: inspect.Parameter) -> object:
    default = parameter.default
    return default.get_default() if hasattr(default, "is_required") else default
