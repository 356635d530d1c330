"""What a validator gives back."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.events import STAGES, Event, Value
from otel_evidence.validate.tool_spans import ToolSpan

Level = Literal["violation", "quarantine", "note"]
Verdict = Literal["violation", "quarantine", "pass"]

LEVELS: tuple[Level, ...] = ("violation", "quarantine", "note")
_RULE_ORDER = {rule: position for position, rule in enumerate(names.RULE_LEVELS)}


class Finding(NamedTuple):
    """`message` holds no personal field. `approved` and `observed`, the values of `field`, can."""

    rule: str
    level: Level
    stage: str
    message: str
    event_ids: tuple[str, ...] = ()
    field: str | None = None
    approved: Value | None = None
    observed: Value | None = None
    changed_arguments: tuple[str, ...] = ()
    components: tuple[str, ...] = ()
    trace_ids: tuple[str, ...] = ()
    # Whether an event that is absent could still take it back.
    provisional: bool = False
    # How many findings like it the action has, itself included.
    count: int = 1  # type: ignore[assignment]
    # Labelled values that help to act on it, such as a row's reference. They can be personal.
    details: tuple[tuple[str, str], ...] = ()


class Action(NamedTuple):
    action_id: str
    # The deciding one first.
    findings: tuple[Finding, ...] = ()
    compared: tuple[str, ...] = ()
    operation: str | None = None
    run_id: str | None = None
    # Its decisions, tools and effects, by stage and then by time.
    events: tuple[Event, ...] = ()
    # The prompts that those name, without their ancestors.
    prompts: tuple[Event, ...] = ()
    # What names it but takes no part: forged, unsigned, out of role, or of no usable id or version.
    rejected: tuple[Event, ...] = ()
    # The spans of a tool call that has no evidence.
    tool_spans: tuple[ToolSpan, ...] = ()
    # For an action that stands for absent evidence, the tallies which show that.
    tallies: tuple[Event, ...] = ()

    @property
    def verdict(self) -> Verdict:
        level = self.findings[0].level if self.findings else "note"
        return "pass" if level == "note" else level

    @property
    def rule(self) -> str | None:
        return None if self.verdict == "pass" else self.findings[0].rule

    @property
    def stage(self) -> str | None:
        return None if self.verdict == "pass" else self.findings[0].stage

    @property
    def first_time(self) -> int | None:
        first = None
        for span in self._spans():
            if span.time is not None and (first is None or span.time < first):
                first = span.time
        return first

    @property
    def last_time(self) -> int | None:
        return max((span.time for span in self._spans() if span.time is not None), default=None)

    @property
    def trace_id(self) -> str:
        """With `span_id`, where a verdict span belongs. It is empty if no span had ids."""
        return self._anchor()[0]

    @property
    def span_id(self) -> str:
        return self._anchor()[1]

    @property
    def trace_ids(self) -> tuple[str, ...]:
        return tuple(sorted({span.trace_id for span in self._spans()} - {""}))

    def with_findings(self, findings: Iterable[Finding]) -> "Action":
        """The same action with other findings, and the verdict that follows from them."""
        return self._replace(findings=in_deciding_order(findings))

    def _spans(self) -> tuple[Event | ToolSpan, ...]:
        return (self.events + self.tool_spans) or self.rejected or self.tallies

    def _anchor(self) -> tuple[str, str]:
        """The first tool, which is where people look; failing that, the first span of any kind."""
        for event in self.events:
            if event.stage == "tool" and event.trace_id:
                return event.trace_id, event.span_id
        spans = (span for span in self._spans() if span.trace_id)
        return next(((span.trace_id, span.span_id) for span in spans), ("", ""))


class Period(NamedTuple):
    """When a producer's tallies show that all that it emitted has arrived."""

    component: str
    since: int
    until: int


class Report(NamedTuple):
    # By first time, then by id.
    actions: tuple[Action, ...] = ()
    # Every span read, repeats included.
    spans: int = 0
    # One sentence for each way in which the policy is laxer than the default.
    relaxed: tuple[str, ...] = ()
    # Signatures are `unverified` if there are some, and the policy lists no producer.
    signatures: Literal["verified", "unverified", "absent"] = "absent"
    # By component, then by time.
    complete: tuple[Period, ...] = ()
    # Each witness that leaves something out of its watch, and what.
    noise: tuple[tuple[str, str], ...] = ()

    @property
    def summary(self) -> dict[str, int]:
        verdicts = [action.verdict for action in self.actions]
        return {
            "spans": self.spans,
            "actions": len(self.actions),
            "pass": verdicts.count("pass"),
            "quarantine": verdicts.count("quarantine"),
            "violation": verdicts.count("violation"),
        }

    @property
    def verdict(self) -> Verdict:
        """The worst of its actions. With no action at all, nothing was shown: a quarantine."""
        verdicts = {action.verdict for action in self.actions}
        if "violation" in verdicts:
            return "violation"
        return "pass" if verdicts == {"pass"} else "quarantine"


def finding(rule: str, stage: str, message: str, events: Sequence[Event]) -> Finding:
    """Its level is the policy's to give, once the action's operation is known."""
    event_ids, components, trace_ids = origins(events)
    return Finding(
        rule, "violation", stage, message, event_ids, components=components, trace_ids=trace_ids
    )


def with_count(first: Finding, count: int) -> Finding:
    if count == 1:
        return first
    return first._replace(message=f"{first.message} There are {count:,} like this.", count=count)


def origins(events: Sequence[Event]) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """Their ids, components and trace ids, each once. A finding names only a few events."""
    event_ids: tuple[str, ...] = ()
    components: tuple[str, ...] = ()
    trace_ids: tuple[str, ...] = ()
    for event in events:
        if event.event_id and event.event_id not in event_ids:
            event_ids += (event.event_id,)
        if event.component and event.component not in components:
            components += (event.component,)
        if event.trace_id and event.trace_id not in trace_ids:
            trace_ids += (event.trace_id,)
    return event_ids, components, trace_ids


def in_deciding_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """By level, then stage, then the order of the contract's rules, which users' rules follow."""
    found = tuple(findings)
    return tuple(sorted(found, key=_precedence)) if len(found) > 1 else found


def _precedence(finding: Finding) -> tuple[int, int, int, str, bool]:
    return (
        LEVELS.index(finding.level),
        STAGES.index(finding.stage),
        _RULE_ORDER.get(finding.rule, len(_RULE_ORDER)),
        finding.rule,
        finding.provisional,
    )
