"""A live verdict as a span in its action's trace (semconv/verdict.yaml)."""

import os
import random
from collections.abc import Collection
from typing import NamedTuple

from otel_evidence.contract import ids, names
from otel_evidence.contract.events import STAGES, Event
from otel_evidence.live.verdicts import LiveVerdict
from otel_evidence.validate import Action, Finding, Policy

SPAN_NAME = "evidence verdict"
# One producer's huge tool name must not get a whole batch of verdicts refused.
_MAX_TEXT = 512
# Seeded by the system in each process, so that a span id costs no system call.
_IDS = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_IDS.seed)


class VerdictSpan(NamedTuple):
    """Its span id is fixed, so that a retry is one span. `serve` stores these fields by name."""

    time: int
    trace_id: str
    span_id: str
    parent_span_id: str
    attributes: dict[str, str | int]
    # Within the action's own time, so that the wait does not stretch its trace.
    start: int = 0
    tenant: str = ""

    @classmethod
    def of(
        cls, verdict: LiveVerdict, now: int, policy: Policy, stages: Collection[str] = STAGES
    ) -> "VerdictSpan":
        action, rule = verdict.action, verdict.action.rule
        given: dict[str, str | int | None] = {
            names.ACTION_ID: action.action_id[:_MAX_TEXT],
            names.RUN_ID: action.run_id and action.run_id[:_MAX_TEXT],
            names.OPERATION: action.operation and action.operation[:_MAX_TEXT],
            names.VERDICT_RESULT: action.verdict,
            names.VERDICT_RULE: rule,
            names.VERDICT_STAGE: rule and action.stage,
            names.VERDICT_MESSAGE: rule and action.findings[0].message[:_MAX_TEXT],
            names.VERDICT_POLICY: policy.identity,
            names.VERDICT_REVISION: verdict.revision,
            names.VERDICT_STAGES: ",".join(stages),
            names.VERDICT_TIME: now,
        }
        attributes = {name: value for name, value in given.items() if value}
        # In a trace, the verdict on a part of the action comes before that on all of it.
        start = action.last_time if len(stages) == len(STAGES) else action.first_time
        trace_id, span_id = action.trace_id or ids.new_id(), _IDS.randbytes(8).hex()
        return cls(now, trace_id, span_id, action.span_id, attributes, min(start or now, now))

    @property
    def action_id(self) -> str:
        return self.text(names.ACTION_ID)

    @property
    def result(self) -> str:
        return self.text(names.VERDICT_RESULT)

    @property
    def rule(self) -> str:
        return self.text(names.VERDICT_RULE)

    @property
    def revision(self) -> int:
        return int(self.attributes[names.VERDICT_REVISION])

    def text(self, name: str) -> str:
        return str(self.attributes.get(name, ""))

    def as_verdict(self) -> LiveVerdict:
        """With as much of its action as a window needs to correct it."""
        level = "violation" if self.result == "violation" else "quarantine"
        found = Finding(self.rule, level, self.text(names.VERDICT_STAGE), "")  # type: ignore[arg-type]
        anchor = Event("tool", time=self.start, trace_id=self.trace_id, span_id=self.parent_span_id)
        action = Action(
            self.action_id,
            (found,) if self.rule else (),
            operation=self.text(names.OPERATION) or None,
            run_id=self.text(names.RUN_ID) or None,
            rejected=(anchor,),
        )
        return LiveVerdict(action, self.revision)
