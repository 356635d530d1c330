"""The mapping of an audit log, and the effects that it finds in one record."""

import codecs
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

from dateutil import tz

from otel_evidence.config.section import Section
from otel_evidence.contract.ids import ID_PATTERN
from otel_evidence.contract.token import Token
from otel_evidence.record.templates import decoded, value_at, values_at
from otel_evidence.witness.audit_log.lines import Record
from otel_evidence.witness.audit_log.records import field_key
from otel_evidence.witness.audit_log.spellings import DateOrder, DecimalMark, read_number, read_time
from otel_evidence.witness.cases import Case, read_case
from otel_evidence.witness.effects import Effect, UnmappableError, derived_id

_TOKEN = re.compile(f"v1(?:~{ID_PATTERN}){{4,16}}")
_DAMAGED = "damaged"
_BOOLEANS = {"true": True, "false": False}
_UNREADABLE = re.compile("[\ufffd\udc80-\udcff]")
_UNKNOWN_TIME = datetime.fromtimestamp(0, UTC)
_DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
_DECIMAL_MARKS: tuple[DecimalMark, ...] = (".", ",")


class LogMapping:
    def __init__(self, mapping: Section) -> None:
        mapping.allow("component", "log", "events")
        self._component = mapping.require("component", str)
        self._log = log = mapping.section("log")
        log.allow(
            *("token", "time", "id", "delay_seconds"),
            *("date_order", "timezone", "decimal", "currency", "encoding"),
        )
        self.token, self.time = log.require("token", str), log.require("time", str)
        self._id = log.get("id", str)
        self.delay_seconds = log.values.get("delay_seconds")
        if (delay := self.delay_seconds) is not None and not (type(delay) is int and delay >= 0):
            log.refuse("delay_seconds", "must be a whole number, 0 or more")
        self._date_order = log.choice("date_order", _DATE_ORDERS)
        self._decimal = log.choice("decimal", _DECIMAL_MARKS)
        self._currency = log.get("currency", str) or ""
        zone = log.get("timezone", str)
        self._zone = tz.gettz(zone) if zone else None
        if zone and not self._zone:
            log.refuse("timezone", 'is unknown; use a name such as "Europe/Berlin"')
        self.encoding = _encoding(log)
        self._cases = [read_case(section, "write") for section in mapping.sections("events")]
        self.kinds = tuple({kind for case in self._cases for kind in case.watched_kinds})
        self._needs_token = not any(case.is_agent_only for case in self._cases)

    def check_columns(self, file: str, header: list[str]) -> None:
        named = [(self._log, "id", self._id)] if self._id else []
        for case in self._cases:
            for path in case.paths:
                named.append((case.section, case.key_that_reads(path), path))
        for section, key, path in [*named, (self._log, "token", self.token)]:
            column = next((c for c in _prefixes(path) if field_key(c) in header), None)
            if column is None or header.count(field_key(column)) > 1:
                section.refuse(key, f"names {path!r}, and {file} has no such column, or several")

    def effects(self, record: Record) -> list[Effect]:
        """Raises `UnmappableError`, and then `unmapped` is what to report."""
        tokens = self._tokens(record)
        token = next(iter(tokens), None)
        if token is None and self._needs_token and not record.is_cut:
            return []
        if record.fields is None:
            raise UnmappableError(record.fault)
        holding = (
            c
            for c in self._cases
            if c.holds({path: _field(record.fields, path) for path in c.when})
        )
        case = next(holding, None)
        if not (case.reports(token) if case else token):
            return []
        if token and _field(record.fields, self.token) is None:
            raise UnmappableError(f"it has a token, and no field {self.token} (log.token)")
        if len(tokens) > 1:
            raise UnmappableError("it has the tokens of several calls; log one request a line")
        if case is None:
            raise UnmappableError('no [[events]] applies; add one, with kind = "ignore" to skip it')
        seen = self._seen(record, token, self.time_of(record))
        effects = case.effects(seen, self._values(record, case))
        return list(map(_with_booleans, effects)) if record.is_csv else effects

    def time_of(self, record: Record) -> datetime:
        return read_time(_field(record.fields, self.time), self._date_order, self._zone)

    def unmapped(self, record: Record) -> list[Effect]:
        """One for each action that the record may be of."""
        try:
            tokens = self._tokens(record)
        except RecursionError:
            tokens = _tokens_in(record.text)
        return [
            Effect(derived_id(self._component, token, record.start), _UNKNOWN_TIME, token)
            for token in list[str | None](tokens) or [None]
        ]

    def _tokens(self, record: Record) -> list[str]:
        """Without their field they are looked for anywhere, so that a wrong name hides no write."""
        field = _field(record.fields, self.token)
        if field is not None:
            return _tokens_in(str(field))
        found = _tokens_in(record.text)
        return [token for token in found if record.fields is None or token != _DAMAGED]

    def _seen(self, record: Record, token: str | None, time: datetime) -> Effect:
        """Two equal lines are two writes, unless the log has ids of its own."""
        if self._id and (own_id := _field(record.fields, self._id)) is not None:
            return Effect(derived_id(self._component, token), time, token, content=f"id {own_id}")
        place = derived_id(self._component, token, record.start)
        return Effect(place, time, token, content=record.text.strip())

    def _values(self, record: Record, case: Case) -> dict[str, Any]:
        values: dict[str, Any] = _picked(record.fields, case.paths)
        for path in case.paths:
            if any(isinstance(v, str) and _UNREADABLE.search(v) for v in values_at(values, path)):
                raise UnmappableError(f"{path} is not {self.encoding} text; set log.encoding")
        if record.is_csv and case.rule and case.kind == "write":
            for term in case.rule.change.values():
                if isinstance(text := _field(record.fields, term.path), str):
                    text = text.replace(self._currency, "", 1).strip()
                    values[term.path] = read_number(text, self._decimal, term.path)
        return values


def _tokens_in(text: str) -> list[str]:
    """A token may be a part of a text, such as a user agent or a query string."""
    text = unquote(text)
    found = [token for token in dict.fromkeys(_TOKEN.findall(text)) if Token.parse(token)]
    return found or ([_DAMAGED] if "v1~" in text.lower() else [])


def _with_booleans(effect: Effect) -> Effect:
    """A cell that says true may have been a boolean or that word, which is its verbatim form."""
    cells = effect.batch or effect.change or {}
    booleans = {
        term: _BOOLEANS[cell.lower()]
        for term, cell in cells.items()
        if isinstance(cell, str) and cell.lower() in _BOOLEANS
    }
    if not (effect.change and booleans):
        return effect
    verbatim = {**cells, **booleans} if effect.batch else cells
    return effect._replace(change={**effect.change, **booleans}, batch=verbatim)


def _field(fields: Any, path: str) -> Any:
    """As `value_at`, whatever the letter case and the spacing of the names."""
    if isinstance(fields, list):
        return [_field(item, path) for item in fields]
    if not isinstance(fields, Mapping):
        return value_at(fields, path) if isinstance(fields, str) and fields[:1] in "{[" else None
    for prefix in _prefixes(path):
        wanted = field_key(prefix)
        name = (
            prefix
            if prefix in fields
            else next((n for n in fields if field_key(n) == wanted), None)
        )
        if name is not None:
            return fields[name] if prefix == path else _field(fields[name], path[len(prefix) + 1 :])
    return None


def _picked(fields: Any, paths: list[str]) -> Any:
    """These fields under the mapping's names. Those of one item of a list stay together."""
    if isinstance(fields, list):
        return [_picked(item, paths) for item in fields]
    picked = {path: _field(fields, path) for path in paths if "." not in path}
    for step in {path.partition(".")[0] for path in paths if "." in path}:
        own = [path for path in paths if path.partition(".")[0] == step]
        inner = _field(fields, step)
        inner = decoded(inner) if isinstance(inner, str) and step not in own else inner
        if step not in own and isinstance(inner, list | Mapping):
            picked[step] = _picked(inner, [path.partition(".")[2] for path in own])
        picked |= {
            path: value
            for path in own
            if value_at(picked, path) is None and (value := _field(fields, path)) is not None
        }
    return picked


def _prefixes(path: str) -> list[str]:
    steps = path.split(".")
    return [".".join(steps[:length]) for length in range(len(steps), 0, -1)]


def _encoding(log: Section) -> str:
    try:
        name = codecs.lookup(log.get("encoding", str) or "utf-8").name
        is_usable = "a\n".encode(name) == b"a\n"
    except (LookupError, ValueError):
        is_usable = False
    if not is_usable:
        log.refuse("encoding", 'must be one such as "cp1252"; UTF-16 is known by its first bytes')
    return name
