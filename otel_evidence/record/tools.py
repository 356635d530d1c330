"""A tool's declaration: what its arguments mean. It is data, so it serves remote tools too."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.approval import Approval, Condition, conditions_of
from otel_evidence.record.changes import Arguments as Arguments
from otel_evidence.record.changes import ChangeFunction, DeclaredEffect, Filler, Term, Write
from otel_evidence.record.changes import fill as fill
from otel_evidence.record.core import core
from otel_evidence.record.defaults import Schema, snapshot, with_default_at
from otel_evidence.record.parameters import defaults_at, may_have, names_in
from otel_evidence.record.templates import Template, decoded, items_of

LINKS = "#links"  # after a field's name: only the links inside it
# Values of these types cannot change in place.
SCALARS = frozenset({str, int, float, bool, type(None)})

Targets = str | Sequence[str] | Callable[[Arguments], str | Iterable[str] | None]
Change = Sequence[str] | Mapping[str, str | Mapping[str, Any]] | ChangeFunction


class Tool:
    """A tool's declaration, which says what its arguments mean.

    A table `[tools.NAME]` in a TOML file has the same keys. In Python, `target`, `scope` and
    `change` also take a function of the arguments. Several changes from such a function go to as
    many targets, in order.

    Paths through one list go item by item, so a batch approves one write for each item, also where
    two have one target. An empty batch passes if a witness watched and saw no write.

    The arguments that it names are checked against the real tool: in the decorator, when a
    framework first offers the tool, and when an MCP server lists it. A call that is made in spite
    of that `ConfigError` is quarantined. A tool that takes any arguments cannot be checked, and nor
    can one that is only named to `Recorder.call`.

    Args:
        name: The tool's name, as its framework or server has it.
        target: What it acts on: one or more templates such as `account:{to}`. `{order.id}` reaches
            into an object, a list gives one target for each item, and an absent value gives none.
            For a row whose id the database generates, use a business key.
        scope: Templates for containers that it may act anywhere in, such as `table:order_items` for
            a cascade or a bulk update.
        change: The arguments that state the change. Or a map from each term to an argument, to
            `"-argument"` for its negative, or to `{"value": constant}`. The witness declares the
            same terms.
        effects: In place of `target` and `change`, for a tool that changes several targets, each in
            its own way. Each item has a `target`, and may have a `change` and `writes`. An item
            with no `change` approves any.
        capabilities: What it is able to do, such as `filesystem.delete`.
        writes: The writes that are approved for each target. Give 0 for a tool that only reads.
        idempotency_key: A template. With one, the receipt may be used again, and two of a run's
            calls with one key may not both write. Its digest is recorded.
        controls: Arguments, besides those in targets and scopes, that untrusted text must not
            choose. `NAME#links` means only the links inside that argument.
        approval: When a person must approve: `True`, or tests such as `{"amount": {"above": 100}}`.
            The tests are `above`, `below`, `one_of` and `not_one_of`. A person is needed if any
            test holds, or if the value is absent or cannot be compared.
        ignore: Parameters that are not data, such as a connection. A method's `self` or `cls` never
            counts.
        defaults: The values of arguments that a caller may leave out. The decorator reads them from
            the signature, and the integrations from the tool's schema.

    Raises:
        ConfigError: An option has the wrong form, a template is broken, or `effects` comes with
            `target`, `change` or `writes=0`.
    """

    def __init__(
        self,
        name: str,
        *,
        target: Targets = (),
        scope: Targets = (),
        change: Change = (),
        effects: Sequence[Mapping[str, Any]] = (),
        capabilities: Sequence[str] = (),
        writes: int = 1,
        idempotency_key: str | None = None,
        controls: Sequence[str] = (),
        approval: Approval = False,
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
        if effects and (target or change or not writes):
            raise ConfigError(
                f"tool {name!r}: `effects` goes with no `target`, `change` or 0 writes"
            )
        if effects:
            declared = _effects(name, effects, writes)
            targets: Filler = tuple(t for each in declared for t in _only_templates(each.target))
        else:
            targets = _templates(name, "target", target)
            declared = (DeclaredEffect(targets, _terms(name, change), writes),)
        self._core = ToolCore(
            defaults=dict(defaults or {}),
            first_defaults=snapshot(defaults or {}),
            ignore=frozenset(_texts(name, "ignore", ignore)),
            controls=_texts(name, "controls", controls),
            target=targets,
            scope=_templates(name, "scope", scope),
            idempotency_key=_templates(name, "idempotency_key", idempotency_key or ()),
            effects=declared,
            approval=conditions_of(name, approval),
        )

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"


@dataclass
class ToolCore:
    defaults: dict[str, Any]
    # The defaults that are data, as they were when the tool was declared.
    first_defaults: dict[str, Any]
    ignore: frozenset[str]
    controls: tuple[str, ...]
    # The targets of all its effects.
    target: Filler
    scope: Filler
    idempotency_key: Filler
    effects: tuple[DeclaredEffect, ...]
    approval: tuple[Condition, ...]
    # Only one that changes what its arguments mean.
    schema: Schema | None = None
    # The real tool's JSON schema, where that is known.
    parameters: Mapping[str, Any] | None = None

    @cached_property
    def misfit(self) -> str | None:
        """What is wrong, if the declaration names an argument that the real tool does not take."""
        if (schema := self.parameters) is None:
            return None
        named = (path for path in self.named_paths() if path not in self.ignore)
        missing = next((path for path in named if not may_have(schema, path)), None)
        return missing and misfit_text(missing, names_in(schema))

    @cached_property
    def has_kinds(self) -> bool:
        """A kind that an argument supplies would be content."""
        templates = (*_only_templates(self.target), *_only_templates(self.scope))
        return all(template.has_kind for template in templates)

    @cached_property
    def is_fixed(self) -> bool:
        """Whether nothing but the arguments as sent decides a call's targets and changes."""
        if self.schema or any(callable(e.target) or callable(e.change) for e in self.effects):
            return False
        paths = [*self._target_paths, *(p for each in self.effects for p in each.change_paths)]
        read = {*paths, *(path.partition(".")[0] for path in paths)}
        changes = [each.change for each in self.effects if not callable(each.change)]
        given = [term.constant for change in changes for term in change.values()]
        given += map(self.defaults.get, read)
        return read.isdisjoint(self.ignore) and SCALARS.issuperset(map(type, given))

    @cached_property
    def known_defaults(self) -> Arguments:
        of_schema = snapshot(self.schema.defaults) if self.schema else {}
        return self.as_sent(self.first_defaults | of_schema)

    def as_sent(self, arguments: Arguments) -> Arguments:
        if self.ignore:
            return {name: value for name, value in arguments.items() if name not in self.ignore}
        return arguments

    def with_defaults(self, arguments: Arguments) -> Arguments:
        """What every producer with this declaration makes of the arguments."""
        return {**self.defaults, **arguments} if self.defaults else arguments

    def as_run(self, arguments: Arguments) -> Arguments:
        """What the tool will get, as far as its schema tells too."""
        if not self.schema:
            return self.with_defaults(arguments)
        defaults = self.schema.defaults if self.schema.is_trusted else {}
        values = {**self.defaults, **defaults, **arguments}
        for name in self.schema.lists:
            if isinstance(text := values.get(name), str) and type(items := decoded(text)) is list:
                values[name] = items
        for path, default in self.schema.inner_defaults.items():
            values = with_default_at(values, path, default)
        return values

    def has_doubtful_target(self, arguments: Arguments) -> bool:
        """Whether a target comes from text that only a schema could tell from a list."""
        for path in self._target_paths:
            if type(value := arguments.get(path)) is str and value[:1] == "[":
                return True
        return False

    @cached_property
    def _target_paths(self) -> list[str]:
        return _paths(self.target)

    def writes_for(self, values: Arguments) -> list[Write]:
        return [write for effect in self.effects for write in effect.writes(values)]

    def is_empty_batch(self, arguments: Arguments) -> bool:
        """Whether every target would come from a list that has no items."""
        if self.scope or callable(self.target) or not self.target:
            return False
        values = self.as_run(arguments)
        return not any(items_of(template, (), values) for template in self.target)

    def first_parts(self) -> list[str]:
        """The text that each target and scope starts with, whatever the arguments."""
        templates = (*_only_templates(self.target), *_only_templates(self.scope))
        return [template.text.partition("{")[0] for template in templates]

    @cached_property
    def controlling_paths(self) -> list[str]:
        """The arguments that untrusted text must not choose."""
        return [*_paths(self.target), *_paths(self.scope), *self.controls]

    def named_paths(self) -> list[str]:
        terms = [path for effect in self.effects for path in effect.change_paths]
        terms += (condition.path for condition in self.approval if condition.test)
        controlling = [path.removesuffix(LINKS) for path in self.controlling_paths]
        return [*controlling, *_paths(self.idempotency_key), *terms, *self.ignore]


def with_defaults_of(tool: Tool, function: Tool) -> Tool:
    """The function's own defaults win, since they are the ones that run."""
    declared, real = core(tool), core(function)
    first = declared.first_defaults | real.first_defaults
    return _changed(tool, defaults=declared.defaults | real.defaults, first_defaults=first)


def with_schema(tool: Tool, schema: Schema | None) -> Tool:
    if not schema:
        return tool
    known = core(tool).schema
    if schema.is_trusted:
        inner = {path for path in core(tool).named_paths() if "." in path}
        schema = replace(schema, inner_defaults=defaults_at(schema.document, sorted(inner)))
    elif known and known.is_trusted and known.defaults == schema.defaults:
        # A framework cannot tell whose server it is. Its client has listed this tool, and can.
        return _changed(tool, parameters=schema.document)
    is_telling = schema.defaults or schema.lists or schema.inner_defaults
    return _changed(tool, schema=schema if is_telling else known, parameters=schema.document)


def checked(tool: Tool) -> Tool:
    """A declaration that does not fit would leave a target unguarded, or bind a wrong change."""
    if misfit := core(tool).misfit:
        raise ConfigError(f"tool {tool.name!r} {misfit}")
    return tool


def misfit_text(missing: str, parameters: Iterable[str]) -> str:
    taken = ", ".join(map(repr, parameters)) or "none"
    return f"has no parameter {missing!r}, which its declaration names; it takes {taken}"


def _changed(tool: Tool, **members: Any) -> Tool:
    changed = copy.copy(tool)
    changed._core = replace(core(tool), **members)  # noqa: SLF001
    return changed


def _only_templates(filler: Filler) -> tuple[Template, ...]:
    return () if callable(filler) else filler


def _paths(filler: Filler) -> list[str]:
    return [path for template in _only_templates(filler) for path in template.paths]


def _texts(tool: str, option: str, value: object) -> tuple[str, ...]:
    texts = (value,) if isinstance(value, str) else value
    if isinstance(texts, list | tuple | set | frozenset) and all(
        isinstance(text, str) and text for text in texts
    ):
        return tuple(texts)
    raise ConfigError(f"tool {tool!r}: `{option}` is a string or a list of strings")


def _templates(tool: str, option: str, value: Targets) -> Filler:
    return value if callable(value) else tuple(map(Template, _texts(tool, option, value)))


def _effects(tool: str, tables: object, writes: int) -> tuple[DeclaredEffect, ...]:
    if not isinstance(tables, list | tuple) or not all(isinstance(t, Mapping) for t in tables):
        raise ConfigError(f"tool {tool!r}: `effects` is a list of tables, each with a `target`")
    effects = []
    for position, table in enumerate(tables, 1):
        where, most = f"tool {tool!r}: effect {position}", table.get("writes", writes)
        if unknown := table.keys() - {"target", "change", "writes"}:
            raise ConfigError(
                f"{where} takes `target`, `change` and `writes`, not {min(unknown)!r}"
            )
        if not table.get("target"):
            raise ConfigError(f"{where} needs a `target`")
        if type(most) is not int or most < 1:
            raise ConfigError(f"{where}: `writes` is a whole number, 1 or more")
        targets = tuple(map(Template, _texts(tool, "target", table["target"])))
        effects.append(DeclaredEffect(targets, _terms(tool, table.get("change", ())), most))
    return tuple(effects)


def _terms(tool: str, change: Change) -> Mapping[str, Term] | ChangeFunction:
    if callable(change):
        return change
    if isinstance(change, Mapping):
        return {name: _term(tool, name, source) for name, source in change.items()}
    return {name: Term(name) for name in _texts(tool, "change", change)}


def _term(tool: str, name: str, source: object) -> Term:
    if isinstance(source, Mapping) and source.keys() == {"value"}:
        return Term(None, constant=source["value"])
    if isinstance(source, str) and (path := source.removeprefix("-")):
        return Term(path, is_negated=path != source)
    raise ConfigError(
        f"tool {tool!r}: the term {name!r} of `change` names an argument, or is {{value = ...}}"
    )
