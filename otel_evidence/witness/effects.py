"""What a witness saw, and the mapping rule that puts it in the terms of a tool's declaration."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import Any, Literal, NamedTuple

from otel_evidence.record.templates import Template, items_of, value_at

Kind = Literal["write", "read", "none", "unknown"]
Values = Mapping[str, Any]


class UnmappableError(Exception):
    """A record lacks what its rule needs. The message names fields, never their values."""


# What mapping one record can raise. None of it may stop the records that follow.
MAPPING_ERRORS = (UnmappableError, ArithmeticError, RecursionError, TypeError, ValueError)


def cause_of(error: Exception) -> str:
    """Python's own messages may quote content."""
    is_ours = isinstance(error, UnmappableError)
    return str(error) if is_ours else "a value is too large, nested too deeply, or of a wrong type"


class Effect(NamedTuple):
    """Without a target it is malformed evidence, which quarantines the action that it names."""

    event_id: str
    time: datetime
    token: str | None
    # None stands for `unknown`, which convicts nobody of a write.
    kind: Kind | None = None
    target: str | None = None
    scopes: Sequence[str] = ()
    change: Values | None = None
    principal: str | None = None
    idempotency_key: str | None = None
    ref: str | None = None
    # In place of a target, for a statement that found no row: see `tokens.Aim`.
    digest: str | None = None
    # Text that tells it from another effect with the same id. It enters the id under the key.
    content: str | None = None
    # For an item of a batch, the change of the whole batch.
    batch: Values | None = None
    # False if a field supplies the start of the target, which is then content and no label.
    has_kind: bool = True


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


def derived_id(*parts: object) -> str:
    """The same on every redelivery. It is not keyed, so no part may be guessable content."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def parse_json(text: str | bytes) -> Any:
    """Keeps a number's digits where a float would lose some. Raises `ValueError`."""
    try:
        return json.loads(text, parse_float=_exact, strict=False)
    except (RecursionError, ArithmeticError):
        raise ValueError("nested too deeply, or a number is too large") from None


def _exact(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def _number(value: object, path: str) -> Decimal:
    try:
        number = Decimal(str(value))
        if number.is_finite() and abs(number.adjusted()) < 100:
            return number
    except InvalidOperation:
        pass
    raise UnmappableError(f"{path} is not a number")
