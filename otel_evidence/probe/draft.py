"""One safe run with every field of the contract, for a workflow to bend."""

from otel_evidence.contract import ids, names
from otel_evidence.contract.dialects import MARKERS
from otel_evidence.contract.tallies import TallyBook, Watch
from otel_evidence.record.values import Attributes

PROBE = "otel-evidence-probe"
HOST, SERVER, WITNESS = (f"{PROBE}.{role}" for role in ("host", "server", "witness"))
OPERATION = "probe_canary"
PRINCIPAL = "probe:canary"
TRUSTED_SOURCE = "probe:trusted"
CUSTOM_FIELD = f"{names.PREFIX}custom.probe"
MINUTE = 60_000_000

# What each convention's span for a tool call has.
TOOL_SPANS: tuple[Attributes, ...] = tuple(
    {marker: value, "gen_ai.tool.name": OPERATION} for marker, value in MARKERS
)


def digests(count: int = 1) -> str:
    """Digests of nothing: a canary needs no key."""
    return ",".join(sorted(ids.new_id() for _ in range(count)))


class Draft:
    """`events` and `tool_spans` are what will be sent."""

    def __init__(self, custom_fields: Attributes) -> None:
        self.run_id = f"{PROBE}.{ids.new_id()}"
        self.time = ids.now()
        self.events: list[Attributes] = []
        self.books = {name: TallyBook(name, ids.new_id()) for name in (HOST, SERVER, WITNESS)}
        self.is_privileged = True
        self.watch: Watch | None = None
        self.prompt = self.add_prompt("user_input")
        action: Attributes = {
            names.ACTION_ID: ids.new_id(),
            names.KEY_ID: "probe",
            names.PRINCIPAL: PRINCIPAL,
            names.TARGETS: digests(),
            names.SCOPES: digests(),
            names.TARGET_LABEL: "canary",
            names.CHANGES: digests(),
            CUSTOM_FIELD: "canary",
            **custom_fields,
        }
        call: Attributes = {
            names.CALL_ID: ids.new_id(),
            names.OPERATION: OPERATION,
            names.SOURCES: self.prompt[names.EVENT_ID],
            names.ARGUMENTS_DIGEST: digests(),
            names.ARGUMENTS_FIELDS: "canary=0123abcd",
            names.CAPABILITIES: "canary.write",
            names.DELEGATION_DEPTH: 0,
        }
        approval: Attributes = {
            names.DECISION_OUTCOME: "allow",
            names.DECISION_REASON: "canary",
            names.DECISION_EXPIRES: self.time + 5 * MINUTE,
            names.POLICY_VERSION: "probe",
            names.WRITES_MAX: 1,
        }
        executed: Attributes = {names.TOOL_STATUS: "ok"}
        written: Attributes = {names.EFFECT_KIND: "write", names.EFFECT_REF: "canary"}
        self.decision = self._add("decision", HOST, action | call | approval, self.prompt)
        self.tool = self._add("tool", SERVER, action | call | executed, self.decision)
        self.effect = self._add("effect", WITNESS, action | written, self.tool)
        self.tool_spans = [TOOL_SPANS[0] | {"gen_ai.tool.call.id": call[names.CALL_ID]}]

    def add_prompt(self, origin: str) -> Attributes:
        fields: Attributes = {
            names.SOURCE_ORIGIN: origin,
            names.SOURCE_ID: "probe:source",
            names.KEY_ID: "probe",
            names.CONTENT_DIGEST: digests(),
        }
        return self._add("prompt", HOST, fields)

    def rest_on(self, origin: str) -> Attributes:
        """Adds a prompt that chose the call's target."""
        prompt = self.add_prompt(origin)
        sources = [*str(self.decision[names.SOURCES]).split(","), str(prompt[names.EVENT_ID])]
        self.decision[names.SOURCES] = ",".join(sorted(sources))
        return prompt

    def repeat(self, event: Attributes) -> None:
        self.events.append(event | {names.EVENT_ID: ids.new_id()})

    def fail(self, watched_for: int) -> None:
        """The tool fails after a minute with nothing written, and a witness watches for so long."""
        self.events.remove(self.effect)
        self.tool[names.TOOL_STATUS] = "error"
        self.tool[names.TARGET_KINDS] = "canary"
        self.tool[names.TOOL_ENDED] = self.time + MINUTE
        self.watch = Watch(("canary",), self.time, self.time + watched_for, noise="canary")

    def count(self, event: Attributes) -> None:
        run_id, event_id = str(event[names.RUN_ID]), str(event[names.EVENT_ID])
        book = self.books[str(event[names.COMPONENT])]
        event[names.TALLY_ID] = book.count(run_id, event_id, self.time, self.is_privileged)

    def close_tallies(self) -> list[Attributes]:
        for event in self.events:
            self.count(event)
        closed = (
            book.close(self.time, self.watch if name == WITNESS else None)
            for name, book in self.books.items()
        )
        return [tally for tally in closed if tally]

    def agree(self, name: str, value: str | int) -> None:
        """Gives the value to each event of the action that can have the field."""
        for event in (self.decision, self.tool, self.effect):
            if event[names.STAGE] in names.FIELDS[name].levels:
                event[name] = value

    def _add(
        self, stage: str, component: str, fields: Attributes, parent: Attributes | None = None
    ) -> Attributes:
        event: Attributes = {
            names.SCHEMA_VERSION: 1,
            names.STAGE: stage,
            names.EVENT_ID: ids.new_id(),
            names.COMPONENT: component,
            names.TIME: self.time,
            names.RUN_ID: self.run_id,
            **fields,
        }
        if parent:
            event[names.PARENT_ID] = parent[names.EVENT_ID]
        self.events.append(event)
        return event
