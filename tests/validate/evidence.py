"""Builds evidence by hand, apart from the recorder. An event is a dict of its attributes.

With no arguments, `prompt`, `decision`, `tool` and `effect` make one clean action, `a`, whose
events are `p`, `d`, `t` and `e`. A keyword is a field with `_` for `.`, and None leaves it out.
"""

import hashlib
import tomllib

from otel_evidence.config.policy import parse_policy
from otel_evidence.contract import names
from otel_evidence.contract.canonical import canonical_json
from otel_evidence.contract.signatures import SigningKey
from otel_evidence.contract.span import Span
from otel_evidence.validate import validate

START = 1_790_000_000_000_000
KEYS = {
    name: SigningKey(hashlib.sha256(name.encode()).digest())
    for name in ("host", "host-new", "server", "witness", "intruder")
}
_FIELDS = {name.removeprefix(names.PREFIX).replace(".", "_"): name for name in names.FIELDS}
# These say where the span is, and are no attributes.
_PLACE = ("trace", "span", "parent_span", "name", "starts")


def at(seconds):
    return START + round(seconds * 1_000_000)


def digests(*values):
    return ",".join(sorted(hashlib.sha256(value.encode()).hexdigest()[:32] for value in values))


def edit(event, **fields):
    edited = dict(event)
    for keyword, value in fields.items():
        name = _FIELDS.get(keyword) or names.PREFIX + keyword.replace("_", ".", 1)
        edited[keyword if keyword in _PLACE else name] = value
    return {name: value for name, value in edited.items() if value is not None}


def _event(stage, event_id, component, seconds, defaults, fields):
    common = {"schema_version": 1, "stage": stage, "event_id": event_id, "component": component}
    return edit({}, **common | {"time": at(seconds), "run_id": "run"} | defaults | fields)


def prompt(event_id="p", /, **fields):
    return _event("prompt", event_id, "host", 0, {"source_origin": "user_input"}, fields)


def _call(parent_id):
    return {"action_id": "a", "parent_id": parent_id, "key_id": "k1", "targets": digests("acme")}


_CALLED = {"principal": "ann", "operation": "transfer", "arguments_digest": digests("arguments")}


def decision(event_id="d", /, **fields):
    decided = {
        "sources": "p",
        "decision_outcome": "allow",
        "decision_reason": "in_policy",
        "decision_expires": at(300),
        "policy_version": "v1",
        "writes_max": 1,
    }
    return _event("decision", event_id, "host", 1, _call("p") | _CALLED | decided, fields)


def tool(event_id="t", /, **fields):
    return _event(
        "tool", event_id, "server", 2, _call("d") | _CALLED | {"tool_status": "ok"}, fields
    )


def effect(event_id="e", /, **fields):
    return _event("effect", event_id, "witness", 3, _call("t") | {"effect_kind": "write"}, fields)


def seal(event_id, component, events, /, **fields):
    listing = {"seal_events": events, "seal_state": "closed"}
    return _event("seal", event_id, component, 9, listing, fields)


def tally(tally_id, runs=None, /, **fields):
    stream, number = tally_id.split(":")
    counted = {"run_id": None, "tally_stream": stream, "tally_number": int(number)}
    return _event(
        "tally", f"tally-{tally_id}", "witness", 9, counted | {"tally_runs": runs}, fields
    )


def chain(p=(), d=(), t=(), e=()):
    """The clean action, with some fields of each event changed."""
    return [prompt(**dict(p)), decision(**dict(d)), tool(**dict(t)), effect(**dict(e))]


def foreign(tool_name, span, /, call_id=None, **fields):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool_name}
    return edit(attributes | {"gen_ai.tool.call.id": call_id}, span=span, **fields)


def attributes_of(event):
    return {name: value for name, value in event.items() if name not in _PLACE}


def carried(event):
    fields = {name.removeprefix(names.PREFIX): v for name, v in attributes_of(event).items()}
    return canonical_json(fields).decode()


def sign(event, key=None):
    """With its component's key, unless another is named."""
    signer = KEYS[key or event[names.COMPONENT]]
    return edit(event, signature=signer.sign(attributes_of(event)))


def signed(events):
    return [sign(event) for event in events]


def sealed(events):
    """Signed, with one closed seal for each producer and run."""
    listed = {}
    for event in events:
        key = event[names.COMPONENT], event[names.RUN_ID]
        listed.setdefault(key, set()).add(event[names.EVENT_ID])
    seals = [
        seal(f"seal-{component}-{run_id}", component, ",".join(sorted(ids)), run_id=run_id)
        for (component, run_id), ids in listed.items()
    ]
    return signed(events + seals)


def producers(host=None, server=None, witness=None):
    """A policy that lists the three producers, each with the given setting for `seals`."""
    roles = [
        ("host", ("host", "host-new"), '"prompt", "decision", "tool"', host),
        ("server", ("server",), '"tool"', server),
        ("witness", ("witness",), '"effect"', witness),
    ]
    tables = []
    for name, keys, stages, seals in roles:
        listed = ", ".join(f'"{KEYS[key].public_key}"' for key in keys)
        table = f"[producers.{name}]\nkeys = [{listed}]\nstages = [{stages}]\n"
        tables.append(table + (f'seals = "{seals}"\n' if seals else ""))
    return "\n".join(tables)


def place(trace, span):
    """The id of the action that a foreign span makes."""
    return f"{trace:032x}:{span:016x}"


def to_spans(events):
    """A span is in trace 1, and has an id that no other has, unless it says otherwise."""
    return [
        Span(
            f"{event.get('trace', 1):032x}",
            f"{event.get('span', 0x1000 + position):016x}" if event.get("span") != 0 else "",
            f"{event['parent_span']:016x}" if "parent_span" in event else "",
            event.get("name", "span"),
            attributes_of(event),
            "agent",
            at(event.get("starts", 0)) * 1000,
            at(event.get("starts", 0)) * 1000 + 1000,
        )
        for position, event in enumerate(events)
    ]


def policy_of(text):
    return parse_policy(tomllib.loads(text))


def only_action(events, policy=None):
    (action,) = validate(to_spans(events), policy).actions
    return action
