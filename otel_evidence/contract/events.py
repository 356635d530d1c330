"""Events, seals and tallies, read from a span's attributes.

Reading never fails. A field of the wrong form counts as absent, and is named in `malformed`
together with each required field that is missing.
"""

import collections
import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import orjson

from otel_evidence.contract import names
from otel_evidence.contract.forms import (
    FORMS,
    Known,
    integer,
    matching,
    spell,
    string,
    text_or_integer,
)
from otel_evidence.contract.forms import Value as Value
from otel_evidence.contract.log_table import EXCUSED
from otel_evidence.contract.tallies import are_counts

STAGES = ("prompt", "decision", "tool", "effect")
PERMITTING = frozenset({"allow", "modify"})
WITHHOLDING = frozenset({"deny", "ask", "defer"})
EXECUTED = frozenset({"ok", "error"})
PRIVILEGED = frozenset({"filesystem.delete", "network.egress", "process.execute"})
CUSTOM = "custom."

_CUSTOM_PREFIX = names.PREFIX + CUSTOM
_MAX_PLANNED_KEYS = 128
_RESPELLED = {
    name: FORMS[field.form].read
    for name, field in names.FIELDS.items()
    if field.form in ("integer", "time", "texts", "ids", "digests")
}
_FIELD_NAMES, _RESPELLED_NAMES = frozenset(names.FIELDS), frozenset(_RESPELLED)
_LISTS = frozenset(name for name, read in _RESPELLED.items() if read is not integer)


class Event(NamedTuple):
    """One evidence event, as a validator has read it.

    Each attribute of the contract is a member, without `evidence.` and with `_` for `.`, so
    `evidence.writes.max` is `writes_max`. It is `None` if it is absent or of the wrong form. A list
    is a tuple, and a time is in microseconds since 1970.

    Attributes:
        custom: The application's own fields, as pairs of a name and a value.
        malformed: The attributes that are of the wrong form, or are required and absent.
        trace_id, span_id, parent_span_id: The ids of its span.
        carried: Whether it is a decision that was read from the receipt which a tool event carried.
    """

    stage: str
    event_id: str = ""  # empty only on an event that takes no part
    schema_version: int | None = None
    component: str | None = None
    time: int | None = None
    run_id: str | None = None
    action_id: str | None = None
    parent_id: str | None = None
    call_id: str | None = None
    logged: str | None = None
    key_id: str | None = None
    source_origin: str | None = None
    source_id: str | None = None
    source_derived_from: tuple[str, ...] | None = None
    content_digest: str | None = None
    memory_owner: str | None = None
    sources: tuple[str, ...] | None = None
    sources_trail: tuple[str, ...] | None = None
    decision_outcome: str | None = None
    decision_reason: str | None = None
    decision_approver: str | None = None
    decision_expires: int | None = None
    approval_id: str | None = None
    approval_required: tuple[str, ...] | None = None
    policy_version: str | None = None
    writes_max: int | None = None
    principal: str | None = None
    operation: str | None = None
    arguments_digest: str | None = None
    arguments_fields: str | None = None
    arguments_complete: str | None = None
    arguments_defaults: tuple[str, ...] | None = None
    targets: tuple[str, ...] | None = None
    scopes: tuple[str, ...] | None = None
    target_label: str | None = None
    target_kinds: tuple[str, ...] | None = None
    changes: tuple[str, ...] | None = None
    change_verbatim: str | None = None
    change_terms: str | None = None
    pairs: tuple[str, ...] | None = None
    capabilities: tuple[str, ...] | None = None
    delegation_depth: int | None = None
    idempotency_key: str | None = None
    tool_status: str | None = None
    tool_ended: int | None = None
    receipt: str | None = None
    effect_kind: str | None = None
    effect_ref: str | None = None
    seal_events: tuple[str, ...] | None = None
    seal_previous: str | None = None
    seal_state: str | None = None
    tally_stream: str | None = None
    tally_number: int | None = None
    tally_since: int | None = None
    tally_runs: tuple[str, ...] | None = None
    tally_lost_causes: tuple[str, ...] | None = None
    tally_lost_runs: tuple[str, ...] | None = None
    tally_watch_kinds: tuple[str, ...] | None = None
    tally_watch_since: int | None = None
    tally_watch_until: int | None = None
    tally_watch_noise: str | None = None
    # The application's own fields, sorted by name. One that is of no usable form has None.
    custom: tuple[tuple[str, str | int | None], ...] = ()
    malformed: tuple[str, ...] = ()
    # How it arrived, which is no part of what it says.
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str = ""
    carried: bool = False
    # A witness that sends an event again after a crash may count it in another tally.
    tally_id: str | None = None

    def get(self, name: str) -> Value | None:
        """Returns the field called `name`, such as `writes.max` or `custom.tenant`, or `None`."""
        if name.startswith(CUSTOM):
            return dict(self.custom).get(name.removeprefix(CUSTOM))
        return getattr(self, _MEMBERS[name]) if name in _MEMBERS else None

    def fields(self) -> dict[str, Value]:
        """Returns the fields that it has, by their names in the contract."""
        found = {name: getattr(self, member) for name, member in _MEMBERS.items()}
        found.update((CUSTOM + name, value) for name, value in self.custom)
        found["event.id"] = self.event_id or None
        return {name: value for name, value in found.items() if value is not None}

    def statement(self) -> tuple[object, ...]:
        """What it says, which is equal for equal copies however they arrived."""
        return self[:_ARRIVAL]


# The signature is no member: it is checked on the attributes, and copies may differ in it.
_MEMBERS = {
    short: member
    for short in (name.removeprefix(names.PREFIX) for name in names.FIELDS)
    if (member := short.replace(".", "_")) in Event._fields and short != "custom"
}
_ARRIVAL = Event._fields.index("trace_id") - len(Event._fields)


def _quick_replace(places: Mapping[str, int]) -> Callable[..., Event]:
    """A named tuple's own visits every field, and each carried receipt is dropped with it."""

    def replace(event: Event, /, **changes: object) -> Event:
        values: list[object] = list(event)
        for member, value in changes.items():
            values[places[member]] = value
        return tuple.__new__(type(event), values)

    return replace


class _Layout:
    """How the events of one stage are read and held."""

    def __init__(self, stage: str) -> None:
        fields = {name: field for name, field in names.FIELDS.items() if stage in field.levels}
        unused = {m for short, m in _MEMBERS.items() if names.PREFIX + short not in fields}
        members = [member for member in Event._fields if member not in unused]
        # An `Event` with no room for other stages' fields, which takes 40% less memory.
        stored = collections.namedtuple("Event", members)  # type: ignore[misc]
        own = {"__slots__": (), "__reduce__": lambda event: (_unpickle, (tuple(event),))}
        own["_replace"] = _quick_replace({member: at for at, member in enumerate(members)})
        self.type = type("Event", (stored, Event), own | dict.fromkeys(unused))
        self.members = members
        self.required = {name for name, f in fields.items() if f.levels[stage] == "required"}
        self.forms = {
            name: Known(matching("|".join(field.values))) if field.values else FORMS[field.form]
            for name, field in fields.items()
        }


class Plan:
    """How to read spans that have these attributes in this order, of which a producer has few.

    With it no Python code runs for most attributes, and they are most of the time of `check`.
    """

    def __init__(self, stage: str, keys: tuple[str, ...]) -> None:
        layout = _LAYOUTS[stage]
        self.type = layout.type
        self.missing = tuple(layout.required.difference(keys))
        self.custom = [key for key in keys if key.startswith(_CUSTOM_PREFIX) and stage in STAGES]
        self.forms = forms = [layout.forms.get(key) for key in keys]
        # `type` reads what is to be ignored, since it never gives None.
        self.readers: list[Callable[[Any], object]] = [
            type if form is None else form.read if form.read is integer else form.__getitem__
            for form in forms
        ]
        self.slow_readers: list[Callable[[Any], object]] = [
            type if form is None else form.read for form in forms
        ]
        # What is read comes first, then how the span arrived, then `DEFAULTS`.
        places = {member: len(keys) + at for at, member in enumerate(_ARRIVAL_IDS)}
        for member, default in Event._field_defaults.items():
            places.setdefault(member, len(keys) + len(_ARRIVAL_IDS) + DEFAULTS.index(default))
        for place, key in enumerate(keys):
            if key in layout.forms and (given := _MEMBERS.get(key.removeprefix(names.PREFIX))):
                places[given] = place
        self.pick = operator.itemgetter(*(places[member] for member in layout.members))


_LAYOUTS = {stage: _Layout(stage) for stage in (*STAGES, "seal", "tally")}
_ARRIVAL_IDS = ("trace_id", "span_id", "parent_span_id")
DEFAULTS = tuple(dict.fromkeys(Event._field_defaults.values()))
_SHARED = FORMS["string"]
_new_tuple = tuple.__new__
_known_plan = functools.lru_cache(maxsize=256)(Plan)


def plan_of(stage: str, keys: tuple[str, ...]) -> Plan | None:
    if stage not in _LAYOUTS:
        return None
    return _known_plan(stage, keys) if len(keys) <= _MAX_PLANNED_KEYS else Plan(stage, keys)


def parse_event(
    attributes: Mapping[str, Any], trace_id: str = "", span_id: str = "", parent_span_id: str = ""
) -> Event | None:
    """None unless the attributes have a known `evidence.stage`."""
    stage = attributes.get(names.STAGE)
    if not isinstance(stage, str) or not (plan := plan_of(stage, keys := tuple(attributes))):
        return None
    try:
        values = list(map(operator.call, plan.readers, attributes.values()))
    except TypeError:  # an array or a map, which cannot be looked up
        values = list(map(operator.call, plan.slow_readers, attributes.values()))
    malformed = plan.missing
    if None in values:
        malformed += _unusable(keys, values)
    values += _SHARED[trace_id], span_id, _SHARED[parent_span_id]
    values += DEFAULTS
    event: Event = _new_tuple(plan.type, plan.pick(values))
    if stage != "prompt":
        malformed += unmet_conditions(event, stage)
    if malformed and event.logged:
        malformed = tuple(name for name in malformed if name not in EXCUSED)
    if plan.custom:
        event = event._replace(custom=_custom(plan.custom, attributes))
    if malformed:
        short = {name.removeprefix(names.PREFIX) for name in malformed}
        event = event._replace(event_id=event.event_id or "", malformed=tuple(sorted(short)))
    return event


def receipt_attributes(receipt: str) -> dict[str, Any]:
    """The attributes of the decision in a carried receipt. There are none if it is no object."""
    return {names.PREFIX + name: value for name, value in _json_object(receipt).items()}


def receipt_id(receipt: str) -> tuple[str, str | None]:
    """The event id and the component that a carried receipt claims, without reading the rest."""
    fields = _json_object(receipt)
    return string(fields.get("event.id")) or "", string(fields.get("component"))


def normalize(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The `evidence.*` attributes as they are signed: known integers and lists in one spelling."""
    if _FIELD_NAMES.issuperset(attributes):
        normalized = dict(attributes)
    else:
        normalized = {k: raw for k, raw in attributes.items() if k.startswith(names.PREFIX)}
    for name in _RESPELLED_NAMES.intersection(normalized):
        raw = normalized[name]
        # An integer, or a list of one item, has no other spelling.
        is_final = type(raw) is int or (name in _LISTS and type(raw) is str and "," not in raw)
        if not is_final and (value := _RESPELLED[name](raw)) is not None:
            normalized[name] = spell(value)
    return normalized


def _unpickle(values: tuple[Any, ...]) -> object:
    return tuple.__new__(_LAYOUTS[values[0]].type, values)


def _json_object(text: str) -> dict[str, Any]:
    try:
        parsed = orjson.loads(text)
    except orjson.JSONDecodeError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _unusable(keys: Iterable[str], values: Iterable[object]) -> tuple[str, ...]:
    return tuple(key for key, value in zip(keys, values, strict=True) if value is None)


def _custom(keys: Iterable[str], attributes: Mapping[str, Any]) -> tuple[Any, ...]:
    own = ((key.removeprefix(_CUSTOM_PREFIX), text_or_integer(attributes[key])) for key in keys)
    return tuple(sorted(own))


def unmet_conditions(event: Event, stage: str) -> tuple[str, ...]:
    unmet: tuple[str, ...] = ()
    if stage == "decision":
        if event.sources is None and event.parent_id:
            unmet += (names.SOURCES,)
        if event.decision_expires is None and event.decision_outcome in PERMITTING:
            unmet += (names.DECISION_EXPIRES,)
    elif stage == "tool":
        if event.key_id is None and (
            event.arguments_digest or event.targets or event.scopes or event.changes
        ):
            unmet += (names.KEY_ID,)
    elif stage == "effect":
        if event.run_id is None and event.action_id:
            unmet += (names.RUN_ID,)
        if not event.targets:
            unmet += (names.TARGETS,)
    elif stage == "tally" and not are_counts(event.tally_runs or ()):
        unmet += (names.TALLY_RUNS,)
    return unmet
