"""A mapping's rule, which puts a record in the terms of a tool's declaration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import Any, NamedTuple

from otel_evidence.record.templates import Template, items_of, value_at
from otel_evidence.witness.effects import Effect, UnmappableError, Values, derived_id


class Term(NamedTuple):
    """One value of a change: `(path - minus) * scale`."""

    path: str
    minus: str | None = None
    scale: Decimal | None = None

    def value(self, values: Values) -> Any:
        found = value_at(values, self.path)
        if self.minus:
            subtracted = _number(value_at(values, self.minus) or 0, self.minus)
            found = _number(found or 0, self.path) - subtracted
        return self._scaled(found)

    def _scaled(self, found: Any) -> Any:
        if self.scale is None or found is None:
            return found
        if isinstance(found, list):
            return [self._scaled(item) for item in found]
        return _number(found, self.path) * self.scale


@dataclass(frozen=True)
class Rule:
    target: tuple[Template, ...]
    scope: tuple[Template, ...]
    change: Mapping[str, Term]
    principal: tuple[Template, ...]
    idempotency_key: tuple[Template, ...]
    ref: tuple[Template, ...]
    agent_only: bool

    @cached_property
    def paths(self) -> list[str]:
        """Every field that the rule reads."""
        templates = (*self.target, *self.scope, *self.principal, *self.idempotency_key, *self.ref)
        terms = [path for term in self.change.values() for path in (term.path, term.minus) if path]
        return list(dict.fromkeys([*(p for template in templates for p in template.paths), *terms]))

    @property
    def kinds(self) -> set[str]:
        """The kinds of its targets and scopes, such as `account`, unless a field supplies them."""
        return {t.text.partition(":")[0] for t in (*self.target, *self.scope) if t.has_kind}

    def changed(self, values: Values) -> Values:
        return {name: term.value(values) for name, term in self.change.items()}

    def effects(self, seen: Effect, values: Values, change: Values | None) -> list[Effect]:
        """One for each item of a batch, with that item's own target and change."""
        effects: list[Effect] = []
        for template in self.target:
            items, earlier = items_of(template, self.paths, values), {e.target for e in effects}
            if len(items) > 1 and not all(item.target for item in items):
                raise UnmappableError(f"an item of its batch has no value for {template.text}")
            for target, own in items:
                if target and target not in earlier:
                    effect = seen._replace(event_id=derived_id(seen.event_id, len(effects)))
                    effect = effect._replace(target=target, has_kind=template.has_kind)
                    effects.append(self._effect(effect, own, change))
        if not effects:
            needed = ", ".join(path for template in self.target for path in template.paths)
            raise UnmappableError(f"it has no value for the target ({needed})")
        return effects

    def _effect(self, seen: Effect, item: Values, whole: Values | None) -> Effect:
        change = whole and {
            name: self.change[name].value(item) if isinstance(value, list) else value
            for name, value in whole.items()
        }
        return seen._replace(
            scopes=fill(self.scope, item),
            change=change if change or seen.kind == "none" else None,
            batch=None if change == whole else whole,
            principal=next(iter(fill(self.principal, item)), None),
            idempotency_key=next(iter(fill(self.idempotency_key, item)), None),
            ref=next(iter(fill(self.ref, item)), None),
        )


def fill(templates: Sequence[Template], values: Values) -> list[str]:
    return list(dict.fromkeys(text for each in templates for text in each.fill(values)))


def _number(value: object, path: str) -> Decimal:
    try:
        number = Decimal(str(value))
        if number.is_finite() and abs(number.adjusted()) < 100:
            return number
    except InvalidOperation:
        pass
    raise UnmappableError(f"{path} is not a number")
