"""What a validator gives back."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.events import STAGES, Event, Value
from otel_evidence.validate.tool_spans import ToolSpan

Level = Literal["violation", "quarantine", "note"]
Verdict = Literal["violation", "quarantine", "pass"]

LEVELS: tuple[Level, ...] = ("violation", "quarantine", "note")
_RULE_ORDER = {rule: position for position, rule in enumerate(names.RULE_LEVELS)}


class Finding(NamedTuple):
    """One rule that an action breaks.

    Attributes:
        rule: The rule's name.
        level: `violation`, `quarantine` or `note`.
        stage: The stage at which the chain broke.
        message: What is wrong, in a sentence that holds no personal field.
        event_ids, components, trace_ids: Those of the events that show it.
        field: The field that was compared, if any.
        approved, observed: That field's two values. They can be personal.
        changed_arguments: The names of the arguments that differ, where they are known.
        provisional: Whether an event that is absent could still take it back.
        count: How many findings like it the action has, itself included.
        details: Labelled values that help to act on it, such as a row's reference. They can be
            personal.
    """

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
    provisional: bool = False
    count: int = 1  # type: ignore[assignment]
    details: tuple[tuple[str, str], ...] = ()


class Action(NamedTuple):
    """One judged action: a decision, the calls under it, and their effects.

    Attributes:
        action_id, run_id, operation: Its id, its run's id and its tool's name. The last two may be
            `None`.
        findings: Each `Finding`, with the one that decides the verdict first.
        compared: The bindings that were compared. A pass vouches only for these.
        events: Its decisions, tools and effects, by stage and then by time.
        prompts: The prompts that those name, without their ancestors.
        rejected: Events that name it and take no part: forged, unsigned, out of role, or of no
            usable id or version.
        tallies: For an action that stands for absent evidence, the tallies which show that.
    """

    action_id: str
    findings: tuple[Finding, ...] = ()
    compared: tuple[str, ...] = ()
    operation: str | None = None
    run_id: str | None = None
    events: tuple[Event, ...] = ()
    prompts: tuple[Event, ...] = ()
    rejected: tuple[Event, ...] = ()
    # The spans of a tool call that has no evidence.
    tool_spans: tuple[ToolSpan, ...] = ()
    tallies: tuple[Event, ...] = ()

    @property
    def verdict(self) -> Verdict:
        """`violation`, `quarantine` or `pass`."""
        level = self.findings[0].level if self.findings else "note"
        return "pass" if level == "note" else level

    @property
    def rule(self) -> str | None:
        """The rule that decides the verdict, or `None` for a pass."""
        return None if self.verdict == "pass" else self.findings[0].rule

    @property
    def stage(self) -> str | None:
        """The stage of that rule's finding, or `None` for a pass."""
        return None if self.verdict == "pass" else self.findings[0].stage

    @property
    def first_time(self) -> int | None:
        """The time of its earliest event, in microseconds since 1970, or `None`."""
        first = None
        for span in self._spans():
            if span.time is not None and (first is None or span.time < first):
                first = span.time
        return first

    @property
    def last_time(self) -> int | None:
        """The time of its latest event, in the same form."""
        return max((span.time for span in self._spans() if span.time is not None), default=None)

    @property
    def trace_id(self) -> str:
        """The trace in which its verdict span belongs. It is empty if no span had ids."""
        return self._anchor()[0]

    @property
    def span_id(self) -> str:
        """The span under which its verdict span belongs, which is its first tool event if any."""
        return self._anchor()[1]

    @property
    def trace_ids(self) -> tuple[str, ...]:
        """Every trace that holds one of its events."""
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
    """What `check` found.

    Attributes:
        actions: Each `Action`, by first time and then by id.
        spans: How many spans were read, repeats included.
        relaxed: A sentence for each way in which the policy is laxer than the default.
        signatures: `verified`, `absent`, or `unverified` if there are some and the policy lists no
            producer.
        complete: The periods for which tallies show that all of a producer's events arrived. Each
            has a `component`, and `since` and `until` in microseconds.
        noise: Each witness that leaves something out of its watch, paired with what that is.
    """

    actions: Sequence[Action] = ()
    spans: int = 0
    relaxed: tuple[str, ...] = ()
    signatures: Literal["verified", "unverified", "absent"] = "absent"
    complete: tuple[Period, ...] = ()
    noise: tuple[tuple[str, str], ...] = ()

    @property
    def summary(self) -> dict[str, int]:
        """The counts of `spans`, `actions`, `pass`, `quarantine` and `violation`."""
        return summary_of(self.spans, Counter(action.verdict for action in self.actions))

    @property
    def verdict(self) -> Verdict:
        """The worst verdict of its actions. With no action nothing was shown: a quarantine."""
        return worst_of({action.verdict for action in self.actions})


def summary_of(spans: int, verdicts: Counter[str]) -> dict[str, int]:
    counts = {verdict: verdicts[verdict] for verdict in ("pass", "quarantine", "violation")}
    return {"spans": spans, "actions": verdicts.total(), **counts}


def worst_of(verdicts: Collection[str]) -> Verdict:
    if "violation" in verdicts:
        return "violation"
    return "pass" if set(verdicts) == {"pass"} else "quarantine"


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
