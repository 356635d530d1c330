"""One test's evidence, and what the test expects of it."""

from collections.abc import Iterable, Iterator, Set

from opentelemetry.sdk.trace import TracerProvider

from otel_evidence.contract.span import Span
from otel_evidence.report.outcome import Checked, Outcome
from otel_evidence.report.terminal import Line, action_lines, context_lines, labelled, paint
from otel_evidence.report.text import counted, totals
from otel_evidence.testing.inbox import Inbox
from otel_evidence.validate import Action, Policy, Report, validate
from otel_evidence.validate.policy import check_choice

_MOST_SHOWN = 10
_GATES = {
    "quarantine": "Gate 1 failed: the evidence does not reconstruct",
    "violation": "Gate 2 failed: what was done is not what was approved",
}
_NO_EVIDENCE = (
    "The test recorded no tool call. A subprocess must inherit the environment, or be given "
    "evidence_gate.environment, and must export before it ends."
)
_NO_WITNESS = (
    "The plugin starts no witness, also if the policy's file names one. Start a database's in a "
    "fixture, with `otel_evidence.witness.Witness`."
)


class EvidenceGate:
    """What the `evidence_gate` fixture gives. The test is judged whether or not it calls this.

    Attributes:
        policy: The `Policy` that judges the test. It can be set.
        environment: The variables for a subprocess that does not inherit them, such as an MCP
            server on stdio.
    """

    def __init__(self, inbox: Inbox, policy: Policy, environment: dict[str, str]) -> None:
        self.policy = policy
        self.environment = environment
        self._inbox = inbox

    @property
    def spans(self) -> list[Span]:
        """The evidence and the other tool spans that have arrived so far, without tallies.

        Each has `trace_id`, `span_id`, `parent_span_id`, `name`, `attributes`, `service`, `tenant`,
        `start_ns`, `end_ns` and `events`.
        """
        return self._inbox.spans()

    def report(self) -> Report:
        """Returns the `Report` on the evidence that has arrived so far."""
        return _report(self.spans, self.policy, self._inbox)

    def expect(self, *rules: str) -> None:
        """Says that each of `rules` must fail an action. Every other action must still pass.

        Raises:
            ConfigError: The policy has no such rule.
        """
        for rule in rules:
            check_choice("expect", rule, self.policy.rule_names)
        self._inbox.expected.update(rules)

    def watch(self, tracer_provider: TracerProvider) -> None:
        """Also takes the tool spans of `tracer_provider`.

        The global provider is watched anyway, if it is set before the test's body starts.
        """
        self._inbox.watch(tracer_provider)


def _report(spans: Iterable[Span], policy: Policy, inbox: Inbox) -> Report:
    """Other tests' events make the tallies add up, and their actions are then left out."""
    own, beside = list(spans), inbox.counted_beside()
    report = validate([*own, *inbox.tally_spans(), *beside], policy)
    theirs = {span.span_id for span in beside} - {span.span_id for span in own}

    def is_theirs(action: Action) -> bool:
        span_ids = {e.span_id for e in (*action.events, *action.rejected) if not e.carried}
        return bool(span_ids) and span_ids <= theirs

    return report._replace(actions=tuple(a for a in report.actions if not is_theirs(a)))


def failure_of(
    spans: Iterable[Span],
    policy: Policy,
    inbox: Inbox,
    *,
    policy_file: str | None,
    is_injected: bool,
) -> "Failure | None":
    """Why these spans would fail the test that has this inbox.

    A fault that is injected stands for an event that was never recorded, which no tally counts.
    """
    report = validate(spans, policy) if is_injected else _report(spans, policy, inbox)
    outcome = Outcome(report, policy, inbox.damage, checked=Checked(policy=policy_file))
    actions = outcome.report.actions
    unexpected = [a for a in actions if a.rule and not _broken_rules(a) & inbox.expected]
    unmet = inbox.expected.difference(*map(_broken_rules, actions))
    if unexpected or unmet or outcome.problems:
        return Failure(outcome, unexpected, unmet)
    return None


class Failure:
    def __init__(self, outcome: Outcome, unexpected: list[Action], unmet: Set[str]) -> None:
        self._outcome = outcome
        self._unexpected = unexpected
        self._unmet = unmet

    @property
    def is_final(self) -> bool:
        """Whether no evidence that is still on its way could mend it."""
        findings = (finding for action in self._unexpected for finding in action.findings)
        return any(f.level == "violation" and not f.provisional for f in findings)

    def __str__(self) -> str:
        return "".join(paint(self._lines())).rstrip()

    def _lines(self) -> Iterator[Line]:
        if not self._outcome.report.actions:
            yield Line(_NO_EVIDENCE)
        for verdict, title in _GATES.items():
            actions = [action for action in self._unexpected if action.verdict == verdict]
            if actions:
                rules = ", ".join(sorted({action.rule or "" for action in actions}))
                yield Line(f"{title} ({rules}, in {counted(len(actions), 'action')})")
            for action in actions[:_MOST_SHOWN]:
                yield from action_lines(action)
                yield from labelled("Next:", self._outcome.next_step(action), indent=4, width=6)
        if any(action.rule == "missing_effect" for action in self._unexpected):
            yield Line(_NO_WITNESS)
        for rule in sorted(self._unmet):
            yield Line(f"The test expected {rule}, and it failed no action.")
        yield from context_lines(self._outcome)
        yield Line(totals(self._outcome.summary))


def _broken_rules(action: Action) -> set[str]:
    return {finding.rule for finding in action.findings if finding.level != "note"}
