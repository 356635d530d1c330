"""A tool's declaration: what its arguments mean. It is data, so it serves remote tools too."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.core import core
from otel_evidence.record.templates import Template, value_at

LINKS = "#links"  # after a field's name: only the links inside it

Arguments = Mapping[str, Any]
Targets = str | Sequence[str] | Callable[[Arguments], str | Iterable[str] | None]
ChangeFunction = Callable[[Arguments], Arguments | Sequence[Arguments] | None]
Change = Sequence[str] | Mapping[str, str] | ChangeFunction
Filler = tuple[Template, ...] | Callable[[Arguments], str | Iterable[str] | None]


class Tool:
    """Says how to derive the bindings of a call from its arguments.

    `target` and `scope` are templates such as `"account:{to}"`, or a function of the arguments.
    `change` names the arguments that state the change, or maps each term to an argument.
    `writes` is the number of writes approved per target, and 0 for a tool that only reads.
    `controls` names arguments, besides the targets, that untrusted text must not choose.
    `ignore` names parameters that are not data, such as a connection.
    `defaults` gives the values of arguments that a caller may leave out.
    """

    def __init__(
        self,
        name: str,
        *,
        target: Targets = (),
        scope: Targets = (),
        change: Change = (),
        capabilities: Sequence[str] = (),
        writes: int = 1,
        idempotency_key: str | None = None,
        controls: Sequence[str] = (),
        ignore: Sequence[str] = (),
        defaults: Arguments | None = None,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise ConfigError("a tool needs a name")
        self.name = name
        if type(writes) is not int or writes < 0:
            raise ConfigError(f"tool {name!r}: `writes` is a whole number, 0 or more")
        self.writes = writes
        self.capabilities = tuple(sorted(set(_texts(name, "capabilities", capabilities))))
        if any("," in capability for capability in self.capabilities):
            raise ConfigError(f"tool {name!r}: a capability cannot hold a comma")
        if not isinstance(defaults, Mapping | None):
            raise ConfigError(f"tool {name!r}: `defaults` maps arguments to values")
        self._core = ToolCore(
            defaults=dict(defaults or {}),
            ignore=frozenset(_texts(name, "ignore", ignore)),
            controls=_texts(name, "controls", controls),
            target=_templates(name, "target", target),
            scope=_templates(name, "scope", scope),
            idempotency_key=_templates(name, "idempotency_key", idempotency_key or ()),
            change=change if callable(change) else _terms(name, change),
        )

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"


@dataclass
class ToolCore:
    defaults: dict[str, Any]
    ignore: frozenset[str]
    controls: tuple[str, ...]
    target: Filler
    scope: Filler
    idempotency_key: Filler
    change: dict[str, str] | ChangeFunction

    @cached_property
    def has_kinds(self) -> bool:
        """A kind that an argument supplies would be content."""
        return callable(self.target) or all(template.has_kind for template in self.target)

    def as_sent(self, arguments: Arguments) -> Arguments:
        if self.ignore:
            return {name: value for name, value in arguments.items() if name not in self.ignore}
        return arguments

    def with_defaults(self, arguments: Arguments) -> Arguments:
        return {**self.defaults, **arguments} if self.defaults else arguments

    def changes(self, values: Arguments) -> Sequence[Arguments]:
        if callable(self.change):
            changes = self.change(values) or ()
            return [changes] if isinstance(changes, Mapping) else changes
        if not self.change:
            return ()
        return [{term: value_at(values, path) for term, path in self.change.items()}]

    def controlling_paths(self) -> list[str]:
        """The arguments that untrusted text must not choose."""
        return [*_paths(self.target), *_paths(self.scope), *self.controls]

    def named_paths(self) -> list[str]:
        terms = () if callable(self.change) else self.change.values()
        controlling = [path.removesuffix(LINKS) for path in self.controlling_paths()]
        return [*controlling, *_paths(self.idempotency_key), *terms, *self.ignore]


def with_defaults_of(tool: Tool, other: Tool) -> Tool:
    merged, defaults = copy.copy(tool), core(other).defaults | core(tool).defaults
    merged._core = replace(core(tool), defaults=defaults)  # noqa: SLF001
    return merged


def fill(filler: Filler, values: Arguments) -> list[str]:
    if callable(filler):
        texts = filler(values) or ()
        return [texts] if isinstance(texts, str) else list(texts)
    return [text for template in filler for text in template.fill(values)]


def _paths(filler: Filler) -> list[str]:
    return [] if callable(filler) else [path for template in filler for path in template.paths]


def _texts(tool: str, option: str, value: object) -> tuple[str, ...]:
    texts = (value,) if isinstance(value, str) else value
    if isinstance(texts, list | tuple | set | frozenset) and all(
        isinstance(text, str) and text for text in texts
    ):
        return tuple(texts)
    raise ConfigError(f"tool {tool!r}: `{option}` is a string or a list of strings")


def _templates(tool: str, option: str, value: Targets) -> Filler:
    return value if callable(value) else tuple(map(Template, _texts(tool, option, value)))


def _terms(tool: str, change: Sequence[str] | Mapping[str, str]) -> dict[str, str]:
    if isinstance(change, Mapping):
        return dict(zip(change, _texts(tool, "change", list(change.values())), strict=True))
    return {name: name for name in _texts(tool, "change", change)}
