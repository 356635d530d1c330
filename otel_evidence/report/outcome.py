"""What every report shows: the verdicts, and whatever else bears on trusting them."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from otel_evidence.report.text import clipped, listed, shown_time
from otel_evidence.validate import Action, Policy, Report
from otel_evidence.validate.results import LEVELS, Verdict

EXIT_STATUS = {"pass": 0, "violation": 1, "quarantine": 3}
NO_ACTION = "No action was found, so nothing was shown to be safe."
AT_EDGE_ADVICE = (
    "It may still be under way, or cut by the time range. "
    "Check again in a minute, or widen --since, --until or --margin."
)

NOT_VERIFIED = (
    "the evidence is signed, but the policy lists no producers, so anybody could have made it; "
    "list their public keys under [producers]"
)
_SIGNATURES = {
    "verified": "Signatures were verified.",
    "unverified": "Signatures were not verified.",
    "absent": "No signatures were verified: the evidence has none.",
}


class Group(NamedTuple):
    """The actions that one rule failed."""

    verdict: Verdict
    rule: str
    at_edge: bool
    actions: list[Action]

    def examples(self, most: int) -> list[Action]:
        """One of each operation before a second of any, so that a flood hides no other tool."""
        seen: Counter[str | None] = Counter()

        def repeats(action: Action) -> int:
            seen[action.operation] += 1
            return seen[action.operation]

        return sorted(self.actions, key=repeats)[:most]

    def operations(self) -> str:
        """The commonest few, for a table."""
        counts = Counter(action.operation for action in self.actions if action.operation)
        return listed([clipped(name, 40) for name, _ in counts.most_common()], 3)


@dataclass(frozen=True)
class Outcome:
    report: Report
    policy: Policy = field(default_factory=Policy)
    # Where spans were lost, or may have been.
    damage: Sequence[str] = ()
    warnings: Sequence[str] = ()
    # Ids of the actions that go on beyond the time range that was queried.
    straddling: Set[str] = frozenset()
    # How the command ended, if the evidence came from one.
    command_status: int | None = None
    # A trace's address, with `{trace_id}` in it.
    trace_url: str | None = None

    @cached_property
    def summary(self) -> dict[str, int]:
        return self.report.summary

    @cached_property
    def verdict(self) -> Verdict:
        verdict = self.report.verdict
        return "quarantine" if verdict == "pass" and self.damage else verdict

    @property
    def exit_status(self) -> int:
        if self.command_status and self.verdict != "violation":
            return self.command_status
        return EXIT_STATUS[self.verdict]

    @property
    def problems(self) -> list[str]:
        """What fails the whole, apart from its actions."""
        problems = [f"Damage: {damage}" for damage in self.damage]
        if not self.report.actions:
            problems.append(NO_ACTION)
        if self.command_status:
            problems.append(f"The command failed with status {self.command_status}.")
        return problems

    @property
    def all_warnings(self) -> list[str]:
        is_unverified = self.report.signatures == "unverified"
        return [*self.warnings, *([NOT_VERIFIED] if is_unverified else [])]

    @property
    def remarks(self) -> list[str]:
        """What a reader must know, though it fails nothing."""
        return [
            _SIGNATURES[self.report.signatures],
            self._completeness(),
            *(f"Relaxed by the policy: {relaxed}" for relaxed in self.report.relaxed),
            *(f"Warning: {warning}" for warning in self.all_warnings),
        ]

    def _completeness(self) -> str:
        if not (periods := self.report.complete):
            return "No producer's tallies show that nothing is missing."
        shown = [
            f"{component} ({shown_time(since)} to {shown_time(until)})"
            for component, since, until in periods
        ]
        return f"Tallies show that nothing is missing from {listed(shown)}."

    @cached_property
    def groups(self) -> list[Group]:
        """Violations first, and what is at the range's edge last."""
        groups: dict[tuple[Verdict, str, bool], list[Action]] = {}
        for action in self.report.actions:
            if rule := action.rule:
                groups.setdefault((action.verdict, rule, self.is_at_edge(action)), []).append(
                    action
                )
        return sorted(
            (Group(*key, actions) for key, actions in groups.items()),
            key=lambda group: (group.at_edge, LEVELS.index(group.verdict), -len(group.actions)),
        )

    def is_at_edge(self, action: Action) -> bool:
        """Whether the query may be why it is incomplete. That never excuses a violation."""
        return action.action_id in self.straddling and action.verdict == "quarantine"

    def next_step(self, action: Action) -> str:
        step = self.policy.hypothesis(action.rule).next_step if action.rule else ""
        if self.is_at_edge(action):
            return f"{AT_EDGE_ADVICE} If it stays: {step}" if step else AT_EDGE_ADVICE
        return step
