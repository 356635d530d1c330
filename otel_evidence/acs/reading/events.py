"""One session's steps as the contract's events. What ACS does not state is left out."""

from __future__ import annotations

import hashlib
from bisect import bisect_right
from collections import ChainMap
from collections.abc import Iterator

from otel_evidence.acs import protocol
from otel_evidence.acs.reading.calls import ToolCall, tool_calls
from otel_evidence.acs.reading.recorded import OwnDecision, Recorded
from otel_evidence.acs.reading.steps import Label, Step
from otel_evidence.acs.receipts import decision_event, tool_id
from otel_evidence.contract import names
from otel_evidence.contract.events import PERMITTING
from otel_evidence.contract.span import Span
from otel_evidence.record import values
from otel_evidence.record.receipt import without_prefix
from otel_evidence.record.values import Attributes

GUARDIAN, AGENT = "acs-guardian", "acs-agent"
# A permit needs an expiry, and an ACS verdict has none.
_NO_EXPIRY = 3650 * 86_400 * 10**6
# A decision needs a digest of its arguments. Under a key that nobody holds, none is compared.
_UNBOUND: Attributes = {names.KEY_ID: "acs-unbound", names.ARGUMENTS_DIGEST: "0" * 32}
_FROM_RECEIPT = (
    *(names.KEY_ID, names.WRITES_MAX, names.PRINCIPAL, names.DECISION_EXPIRES, names.CAPABILITIES),
    *(names.ARGUMENTS_DIGEST, names.ARGUMENTS_FIELDS, names.TARGETS, names.TARGET_LABEL),
    *(names.SCOPES, names.CHANGES, names.IDEMPOTENCY_KEY),
)
_STARTS = (protocol.HELLO, protocol.SESSION_START)


class SessionEvents:
    def __init__(self, steps: list[Step], recorded: Recorded, parent: SessionEvents | None) -> None:
        self._steps = steps
        self._recorded = recorded
        self._id = steps[0].session_id
        self._run_id = values.as_id(self._id)
        runs = (step.run_id for step in steps if step.run_id)
        self._own_run = recorded.runs.get(self._id) or next(runs, "")
        self.principal: str = next((step.principal for step in steps if step.principal), "")
        self.labels: ChainMap[str, Label] = parent.labels.new_child() if parent else ChainMap()
        self._instructions: list[tuple[int, str]] = []
        if parent:
            self.principal = self.principal or parent.principal
            if inherited := parent.instruction_at(steps[0].time):
                self._instructions.append((0, inherited))
        for step in steps:
            self.labels.update(step.labels)
            if step.instruction:
                self.labels[f"step {step.request_id}"] = step.instruction
                self._instructions.append((step.time, f"step {step.request_id}"))
        self._emitted: set[str] = set()

    def spans(self) -> Iterator[Span]:
        calls = tool_calls(self._steps)
        for call in calls:
            yield from (_span(event, call.request) for event in self._call(call))
        counted = {id(result) for call in calls if call.went_unguarded for result in call.results}
        left_out = {protocol.TOOL_REQUEST, protocol.SESSION_END}
        for step in self._steps:
            if step.failed_open and step.method not in left_out and id(step) not in counted:
                if step.method in _STARTS:  # a client tries again at each step
                    left_out.update(_STARTS)
                event = self._tool(step, values.as_id(step.request_id), "ok")
                yield _span(event | {names.OPERATION: values.text(step.method)}, step)

    def _call(self, call: ToolCall) -> Iterator[Attributes]:
        request, recorded = call.request, self._recorded
        if own := recorded.decisions.get(call.action_id):
            yield from self._unrecorded_executions(call, own)
            return
        if self._is_recorded_otherwise(call):
            return
        action_id = values.as_id(call.action_id)
        tools = [self._tool(each, action_id, _status(each)) for each in call.executions]
        if call.went_unguarded and not tools:
            tools = [self._tool(request, action_id, "ok")]
        elif call.results and not tools and call.outcome:
            tools = [self._tool(request, action_id, "skipped")]
        for number, tool in enumerate(tools[1:], 2):
            tool[names.EVENT_ID] = f"{tool[names.EVENT_ID]}-{number}"
        # No ACS message carries the answer to `ask` or `defer`, so it is missing, not a denial.
        if call.outcome is None or (call.executions and call.outcome in ("ask", "defer")):
            yield from tools
            return
        decision = self._decision(request)
        yield from self._prompts(request, decision)
        if request.is_verified or not call.executions:
            yield decision
        for tool in tools:
            tool[names.PARENT_ID] = decision[names.EVENT_ID]
            tool[names.TIME] = decision[names.TIME]  # a result tells only when the call ended
            if not request.is_verified:
                tool[names.RECEIPT] = values.flat_json(without_prefix(decision)).decode()
            yield tool

    def _is_recorded_otherwise(self, call: ToolCall) -> bool:
        """A framework may ask twice about a call, or run it under a receipt of its own."""

        def has(kind: str) -> bool:
            return self._recorded.has(kind, self._own_run, call.request.tool)

        if call.went_unguarded:
            return has("unapproved")
        if not call.executions:
            return has("decided")
        return call.outcome != "deny" and (has("approved") or has("unapproved"))

    def _unrecorded_executions(self, call: ToolCall, own: OwnDecision) -> Iterator[Attributes]:
        if call.executions and not self._recorded.has_run(own.action_id):
            result = call.executions[0]
            tool = self._tool(result, own.action_id, _status(result))
            yield tool | {names.RUN_ID: own.run_id, names.PARENT_ID: own.event_id}

    def _decision(self, request: Step) -> Attributes:
        assert request.verdict
        event = decision_event(
            request.verdict, self._id, request.request_id, GUARDIAN, max(request.time, 0)
        )
        event[names.OPERATION] = values.text(request.tool or protocol.UNSTATED)
        event[names.WRITES_MAX] = 1
        # A stand-in for the principal would differ from a witness's, and convict.
        if principal := request.principal or self.principal:
            event[names.PRINCIPAL] = values.text(principal)
        elif not self._recorded.names_a_principal(str(event[names.ACTION_ID])):
            event[names.PRINCIPAL] = protocol.UNSTATED
        if request.verdict.outcome in PERMITTING:
            event[names.DECISION_EXPIRES] = request.time + _NO_EXPIRY
        receipt = request.verdict.receipt or {}
        stated = {name: receipt.get(name.removeprefix(names.PREFIX)) for name in _FROM_RECEIPT}
        attached = {name: value for name, value in stated.items() if isinstance(value, str | int)}
        event |= attached or request.bindings
        return event if names.KEY_ID in event else event | _UNBOUND

    def _prompts(self, request: Step, decision: Attributes) -> Iterator[Attributes]:
        if (instruction := self.instruction_at(request.time)) is None:
            return
        waiting = [instruction, *request.sources]
        decision[names.PARENT_ID] = self._prompt_id(instruction)
        decision[names.SOURCES] = ",".join(sorted(set(map(self._prompt_id, waiting))))
        while waiting:
            name = waiting.pop()
            if name in self._emitted or (label := self.labels.get(name)) is None:
                continue
            self._emitted.add(name)
            waiting += label.derived_from
            event = self._event("prompt", self._prompt_id(name), request)
            event[names.SOURCE_ORIGIN] = label.origin
            if label.source_id:
                event[names.SOURCE_ID] = values.text(label.source_id)
            if lineage := sorted(set(map(self._prompt_id, label.derived_from))):
                event[names.SOURCE_DERIVED_FROM] = ",".join(lineage)
            yield event

    def instruction_at(self, time: int) -> str | None:
        position = bisect_right(self._instructions, time, key=lambda each: each[0])
        return self._instructions[position - 1][1] if position else None

    def _prompt_id(self, name: str) -> str:
        return hashlib.sha256(ascii((self._id, name)).encode()).hexdigest()[:32]

    def _tool(self, step: Step, action_id: str, status: str) -> Attributes:
        event = self._event("tool", tool_id(action_id), step)
        event[names.ACTION_ID], event[names.TOOL_STATUS] = action_id, status
        event[names.OPERATION] = values.text(step.tool or protocol.UNSTATED)
        return event

    def _event(self, stage: str, event_id: str, step: Step) -> Attributes:
        return {
            names.SCHEMA_VERSION: 1,
            names.STAGE: stage,
            names.EVENT_ID: event_id,
            names.COMPONENT: values.text(step.agent or AGENT),
            names.TIME: max(step.time, 0),
            names.RUN_ID: self._run_id,
        }


def _status(result: Step) -> str:
    return "ok" if result.exit_status == "success" else "error"


def _span(event: Attributes, step: Step) -> Span:
    name = f"evidence {event[names.STAGE]}"
    return Span(step.trace_id, step.span_id, "", name, event, start_ns=step.time * 1000)
