"""Describes a sample run's prompts, calls and requests. Ordinary recording runs none of this."""

import json
import re
import threading
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import parse_qsl, unquote, urlsplit

from otel_evidence.contract import names
from otel_evidence.contract.digests import DigestKey
from otel_evidence.contract.samples import ANY_KEY, ATTRIBUTE, CallNote, Request, Value, shape_of
from otel_evidence.record.call import CallCore
from otel_evidence.record.core import core
from otel_evidence.record.field_names import has_alike_members, path_in
from otel_evidence.record.leaves import KEYS, UNREAD, leaves
from otel_evidence.record.parameters import names_in
from otel_evidence.record.targets import normalize_change
from otel_evidence.record.templates import decoded
from otel_evidence.record.tools import Arguments, Tool
from otel_evidence.record.values import Attributes

_MAX_RUNS = 256
_MAX_VALUES = 256
_is_name = re.compile(r"(?=.*[a-z])[A-Za-z_][A-Za-z_-]{0,39}\d?").fullmatch
_is_fixed_segment = re.compile(r"v\d+|[a-z][a-zA-Z_.:-]{0,39}|").fullmatch
_WORD = re.compile(r"[\w@:/+.-]*\w")


@dataclass
class _Seen:
    """What has entered one run."""

    said: set[str] = field(default_factory=set)
    holders: dict[str, set[tuple[str, str]]] = field(default_factory=lambda: defaultdict(set))


class Sampler:
    def __init__(self, key: DigestKey, listings: Mapping[object, Container[str]]) -> None:
        self._key = key
        self._listings = listings
        self._runs: dict[object, _Seen] = {}
        self._lock = threading.Lock()

    def note_prompt(self, event: Attributes, content: object) -> None:
        origin, source = event[names.SOURCE_ORIGIN], str(event.get(names.SOURCE_ID, ""))
        shapes = defaultdict(set)
        with self._lock:
            seen = self._seen(event)
            for path, text in _fields(content, seen):
                if origin in ("user_input", "system"):
                    seen.said.update(_WORD.findall(text.lower()))
                elif source and origin != "agent_generated":
                    seen.holders[text].add((source, path))
                    shapes[path].add(shape_of(text))
        if shapes:
            event[ATTRIBUTE] = json.dumps({path: sorted(found) for path, found in shapes.items()})

    def note_call(self, call: CallCore, tool: Tool, arguments: Arguments) -> None:
        event, declared = call.event, core(tool)
        named = {*declared.defaults, *names_in(declared.parameters or {})} - declared.ignore
        note = CallNote(
            arguments=[],
            declared=None,
            requests=[],
            parameters=sorted(named),
            is_served=any(tool.name in listed for listed in list(self._listings.values())),
        )
        with self._lock:
            seen = self._seen(event)
            for path, text in list(_fields(declared.as_sent(arguments), seen, {""}))[:_MAX_VALUES]:
                note["arguments"].append(value := self._value(path, text))
                if text in seen.holders and text.lower() not in seen.said:
                    value["found_in"] = sorted(seen.holders[text])
        if declared.target or declared.scope or declared.controls or not tool.writes:
            note["declared"] = [
                (template.text, {name: term.path for name, term in effect.change.items()})
                for effect in declared.effects
                if not (callable(effect.target) or callable(effect.change))
                for template in effect.target
            ]
        event[ATTRIBUTE] = json.dumps(note)
        call.on_request = partial(self._note_request, event)

    def _note_request(self, event: Attributes, method: str, url: str, body: object) -> None:
        parts = urlsplit(url)
        text = body.decode(errors="replace") if isinstance(body, bytes) else body
        sent = (decoded(text) or dict(parse_qsl(text))) if isinstance(text, str) else {}
        with self._lock:
            seen, note = self._seen(event), json.loads(str(event[ATTRIBUTE]))
            found = _fields(
                {"query": dict(parse_qsl(parts.query)), "body": sent}, _Seen(), {"", "body"}
            )
            given = {value["digest"] for value in note["arguments"]}
            request: Request = {
                "method": method.upper(),
                "origin": f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}",
                "segments": [],
                "fields": [self._value(path, text) for path, text in found][:_MAX_VALUES],
            }
            for segment in map(unquote, parts.path.split("/")[1:]):
                value = self._value("", segment)
                is_data = value["digest"] in given or segment in seen.holders
                is_fixed = not segment or (_is_fixed_segment(segment) and not is_data)
                request["segments"].append(segment if is_fixed else value)
            note["requests"].append(request)
            event[ATTRIBUTE] = json.dumps(note)

    def _value(self, path: str, text: str) -> Value:
        return {"path": path, "shape": shape_of(text), "digest": digest_of(self._key, text)}

    def _seen(self, event: Attributes) -> _Seen:
        run_id = event[names.RUN_ID]
        self._runs[run_id] = seen = self._runs.pop(run_id, None) or _Seen()
        if len(self._runs) > _MAX_RUNS:
            del self._runs[next(iter(self._runs))]
        return seen


def digest_of(key: DigestKey, value: object) -> str:
    return key.digest("content", normalize_change({"sampled": value}))[:16]


def _fields(
    content: object, seen: _Seen, named: Set[str] = frozenset()
) -> Iterator[tuple[str, str]]:
    """The leaves of `content`. A key that is data is a leaf, and is left out of every path.

    `named` has the paths of the objects that are known to be no maps.
    """
    found = [leaf for leaf in leaves(content) if leaf != UNREAD]
    values = {text for path, text in found if not path.endswith(KEYS)}
    members = defaultdict(set)
    for path, text in found:
        if path.endswith(KEYS):
            members[path.removesuffix(KEYS)].add(text)
    maps = {path for path in members if has_alike_members(path, members)} - named
    shown = {"": ""}
    for path, text in found:
        if not path.endswith(KEYS):
            yield shown[path], text
            continue
        parent = path.removesuffix(KEYS)
        is_data = parent in maps or not _is_name(text) or text in seen.holders
        if is_data := is_data or (bool(parent) and text in values):
            yield shown[parent] + KEYS, text
        name = ANY_KEY if is_data else text
        shown[path_in(parent, text)] = path_in(shown[parent], name)
