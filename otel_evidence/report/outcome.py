"""What every report shows: the verdicts, and whatever else bears on trusting them."""

import math
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from importlib.metadata import version
from itertools import groupby, pairwise
from typing import NamedTuple

from otel_evidence.report.census import Census, Group, Kind, census_of
from otel_evidence.report.history import History
from otel_evidence.report.proxied import proxy_warnings
from otel_evidence.report.text import listed, shown_time
from otel_evidence.validate import Action, Policy, Report
from otel_evidence.validate.batches import by_batch, only
from otel_evidence.validate.extent import Shortfalls, shortfalls_of
from otel_evidence.validate.results import LEVELS, Period, Verdict, summary_of, worst_of

EXIT_STATUS = {"pass": 0, "violation": 1, "quarantine": 3}
NO_ACTION = "No action was found, so nothing was shown to be safe."
NO_MATCH = "No action matches."
AT_EDGE_ADVICE = (
    "It may still be under way, or cut by the time range. "
    "Check again in a minute, or widen --since, --until or --margin."
)

NOT_VERIFIED = (
    "the evidence is signed, but the policy lists no producers, so anybody could have made it; "
    "list their public keys under [producers]"
)
_MOST_PRODUCERS = 50
_SIGNATURES = {
    "verified": "Signatures were verified.",
    "unverified": "Signatures were not verified.",
    "absent": "No signatures were verified: the evidence has none.",
}


class Ack(NamedTuple):
    """Somebody's word that an action's findings have been dealt with."""

    by: str
    reason: str
    time: str

    def __str__(self) -> str:
        return f"{self.by}{f' on {self.time}' if self.time else ''}: {self.reason}"


class Checked(NamedTuple):
    """What was asked to be judged, and under which files."""

    inputs: tuple[str, ...] = ()
    policy: str | None = None
    acks: str | None = None
    since: int | None = None
    until: int | None = None
    # A backend's reader has its own way with the range's edges.
    is_range_applied: bool = False
    # How a hint names these inputs to another command.
    usage: str = "FILE..."

    def time_range(self) -> str:
        """In words, or empty if there is none."""
        ends = (("from", self.since), ("until", self.until))
        return " ".join(f"{word} {shown_time(time)}" for word, time in ends if time)

    def covers(self, action: Action, shortfalls: Shortfalls) -> bool:
        """An action with no time is covered, and so is one that lacks evidence from this time."""
        if any(s.overlaps(self.since, self.until) for s in shortfalls_of(action, shortfalls)):
            return True
        first, last = action.first_time, action.last_time
        if self.is_range_applied or first is None or last is None:
            return True
        return (self.since or 0) <= last and (self.until is None or first <= self.until)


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
    checked: Checked = field(default_factory=Checked)
    history: History = field(default_factory=History)
    # Among these is the first tally of each stretch of them that is rightly absent.
    tallies_left_out: Set[str] = frozenset()
    shortfalls: Shortfalls = field(default_factory=dict)
    # Whether an index or an excerpt left out runs, so that nothing is known of those.
    is_partial: bool = False
    ack_of: Callable[[Action], Ack | None] = lambda action: None
    # Whether the actions answer a query, and are shown in time order and not by their rule.
    is_listing: bool = False

    def in_range(self) -> Sequence[Action]:
        if self.checked.since is None and self.checked.until is None:
            return self.report.actions
        return only(
            self.report.actions, lambda action: self.checked.covers(action, self.shortfalls)
        )

    def narrowed_to(self, actions: Sequence[Action]) -> "Outcome":
        return replace(self, report=self.report._replace(actions=actions))

    @cached_property
    def census(self) -> Census:
        census = Census()
        for part in by_batch(self.report.actions, lambda batch: census_of(batch, self._kind_of)):
            census.add(part)
        return census

    @cached_property
    def summary(self) -> dict[str, int]:
        return summary_of(self.report.spans, self.census.verdicts)

    @cached_property
    def verdict(self) -> Verdict:
        verdict = worst_of(self.census.verdicts)
        return "quarantine" if verdict == "pass" and self.damage else verdict

    @cached_property
    def handled(self) -> int:
        return sum(group.size for group in self.groups if group.is_handled)

    @cached_property
    def gate(self) -> Verdict:
        """The verdict without what has been handled."""
        for group in self.groups:
            if not group.is_handled and group.verdict == "violation":
                return "violation"
        is_open = any(not group.is_handled for group in self.groups)
        return "quarantine" if is_open or self.damage or not self.summary["actions"] else "pass"

    @property
    def exit_status(self) -> int:
        if self.command_status and self.gate != "violation":
            return self.command_status
        return EXIT_STATUS[self.gate]

    @cached_property
    def version(self) -> str:
        return version("otel-evidence")

    @property
    def problems(self) -> list[str]:
        """What fails the whole, apart from its actions."""
        problems = [f"Damage: {damage}" for damage in self.damage]
        if not self.summary["actions"]:
            problems.append(NO_MATCH if self.is_listing else NO_ACTION)
        if self.command_status:
            problems.append(f"The command failed with status {self.command_status}.")
        return problems

    @property
    def all_warnings(self) -> list[str]:
        is_unverified = self.report.signatures == "unverified"
        unverified = [NOT_VERIFIED] if is_unverified else []
        return [*self.warnings, *unverified, *proxy_warnings(self.census.proxied)]

    @property
    def scope(self) -> list[str]:
        """What was checked, and how far it could be trusted."""
        trust = _SIGNATURES[self.report.signatures], self._completeness()
        return [self._what_was_checked(), *trust, *self.history.sentences(self.policy.identity)]

    @property
    def remarks(self) -> list[str]:
        """What a reader must know, though it fails nothing."""
        return [
            *(f"Relaxed by the policy: {relaxed}" for relaxed in self.report.relaxed),
            *(f"Ignored as noise by {witness}: {noise}" for witness, noise in self.report.noise),
            *(f"Warning: {warning}" for warning in self.all_warnings),
        ]

    def _what_was_checked(self) -> str:
        inputs, policy, acks, *_ = self.checked
        parts = [
            f"otel-evidence {self.version} checked {listed(inputs) or 'the spans that it got'}"
        ]
        parts += [time_range] if (time_range := self.checked.time_range()) else []
        default = "the default policy" if self.policy == Policy() else "a policy from a program"
        parts.append(f"under {f'the policy {policy}' if policy else default}")
        parts.append(f"({self.policy.identity})")
        parts += [f"and the acknowledgements in {acks}"] if acks else []
        return f"{' '.join(parts)}."

    def _completeness(self) -> str:
        if self.is_partial:
            return "Only some runs were read. `check` on all of them says whether any is missing."
        if not (periods := self.report.complete):
            return "No producer's tallies show that nothing is missing."
        by_producer = groupby(periods, lambda period: period.component)
        shown = [f"{name} ({_times_of(list(own))})" for name, own in by_producer]
        return f"Tallies show that nothing is missing from {listed(shown, _MOST_PRODUCERS)}."

    @cached_property
    def groups(self) -> list[Group]:
        """Violations first. What is at the range's edge, and then what is handled, comes last."""
        return sorted(
            self.census.groups.values(),
            key=lambda g: (g.is_handled, g.at_edge, LEVELS.index(g.verdict), -g.size),
        )

    def actions_in(self, group: Group) -> Sequence[Action]:
        """Earliest first."""
        kind = group.kind
        return only(self.report.actions, lambda action: self._kind_of(action) == kind)

    def passing(self) -> Sequence[Action]:
        actions = self.report.actions if self.summary["pass"] else ()
        return only(actions, lambda action: action.verdict == "pass")

    def _kind_of(self, action: Action) -> Kind | None:
        if not (rule := action.rule):
            return None
        return Kind(action.verdict, rule, self.is_at_edge(action), bool(self.ack_of(action)))

    def is_at_edge(self, action: Action) -> bool:
        """Whether the query may be why it is incomplete. That never excuses a violation."""
        return action.action_id in self.straddling and action.verdict == "quarantine"

    def next_step(self, action: Action) -> str:
        step = self.policy.hypothesis(action.rule).next_step if action.rule else ""
        if self.is_at_edge(action):
            return f"{AT_EDGE_ADVICE} If it stays: {step}" if step else AT_EDGE_ADVICE
        return step


def _times_of(periods: Sequence[Period]) -> str:
    """Each restart begins a period, and a month of them would crowd out the other producers."""
    first, last = shown_time(periods[0].since), shown_time(periods[-1].until)
    if len(periods) == 1:
        return f"{first} to {last}"
    longest = max(later.since - earlier.until for earlier, later in pairwise(periods))
    pause = timedelta(seconds=math.ceil(longest / 1e6))
    return f"{len(periods):,} periods between {first} and {last}, at most {pause} apart"
