"""What the contract's own events already say about ACS steps, so that no call counts twice."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any, NamedTuple

from otel_evidence.acs import protocol
from otel_evidence.acs.reading.steps import Step
from otel_evidence.contract import names
from otel_evidence.record import values
from otel_evidence.spill.scratch import Shelf

_REQUEST = f"{names.PREFIX}custom.{protocol.REQUEST_FIELD}"
_SESSION = f"{names.PREFIX}custom.{protocol.SESSION_FIELD}"


class OwnDecision(NamedTuple):
    run_id: str
    action_id: str
    event_id: str


_KINDS = ("decided", "approved", "unapproved")


class Facts:
    """Every event passes through here, mostly with no ACS in sight. So it keeps only hashes."""

    def __init__(self) -> None:
        self.hashes: list[int] = []
        self.decisions: dict[str, OwnDecision] = {}
        self.runs: dict[str, str] = {}

    def add(self, event: Mapping[str, Any]) -> None:
        stage = event[names.STAGE]
        if stage == "prompt":
            return
        run_id, action_id = str(event.get(names.RUN_ID)), str(event.get(names.ACTION_ID))
        parent_id, operation = event.get(names.PARENT_ID), str(event.get(names.OPERATION))
        if stage == "decision":
            self.hashes.append(hash(("decided", run_id, operation)))
            if _REQUEST in event:
                own = OwnDecision(run_id, action_id, str(event.get(names.EVENT_ID)))
                self.decisions[str(event[_REQUEST])] = own
                self.runs[str(event.get(_SESSION))] = run_id
        elif stage == "tool" and event.get(names.TOOL_STATUS) in ("ok", "error"):
            kind = "approved" if parent_id else "unapproved"
            self.hashes.extend((hash(("ran", action_id)), hash((kind, run_id, operation))))
        if stage != "decision" and names.PRINCIPAL in event:
            self.hashes.append(hash(("principal", action_id)))


class Recorded:
    """The facts of a whole input. Those that no ACS step asks about stay on a shelf."""

    def __init__(self) -> None:
        self._hashes = Shelf[int]()
        self._known: set[int] = set()
        self.decisions: dict[str, OwnDecision] = {}
        self.runs: dict[str, str] = {}

    def add(self, facts: Facts) -> None:
        self._hashes.extend(facts.hashes)
        self.decisions |= facts.decisions
        self.runs |= facts.runs

    def look_up(self, sessions: Iterable[list[Step]]) -> None:
        """Fetches all that these sessions could ask."""
        asked = {hash(("ran", own.action_id)) for own in self.decisions.values()}
        for steps in sessions:
            runs = {self.runs.get(steps[0].session_id, ""), *(step.run_id for step in steps)}
            tools = {values.text(step.tool) for step in steps}
            asked.update(map(hash, product(_KINDS, runs, tools)))
            requests = {name for step in steps for name in (step.request_id, step.request_ref)}
            asked.update(hash(("principal", values.as_id(name))) for name in requests if name)
        self._known = asked.intersection(self._hashes) if asked else set()

    def names_a_principal(self, action_id: str) -> bool:
        return hash(("principal", action_id)) in self._known

    def has_run(self, action_id: str) -> bool:
        return hash(("ran", action_id)) in self._known

    def has(self, kind: str, run_id: str, tool: str) -> bool:
        """Whether the run has `decided` on the tool, or run it `approved` or `unapproved`."""
        return hash((kind, run_id, values.text(tool))) in self._known
