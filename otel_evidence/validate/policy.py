"""The policy: what an operator may change about how evidence is judged."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, cast

from otel_evidence.contract import names
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.events import CUSTOM, PRIVILEGED, STAGES
from otel_evidence.contract.patterns import matches, matches_any
from otel_evidence.contract.signatures import PublicKey
from otel_evidence.validate.hypotheses import Hypothesis, built_in_hypotheses
from otel_evidence.validate.own_rules import Rule
from otel_evidence.validate.results import LEVELS, Level

MAX_CLOCK_SKEW_SECONDS = 365 * 24 * 3600
# What a run is worth keeping for, from the least to the most.
CLASSES = ("routine", "privileged", "violation")
# In seconds, for a routine or privileged run in the store of `serve`.
DEFAULT_LIFETIME = 7 * 86400
_RULE_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")


class Binding(NamedTuple):
    """A field that a decision approves and a later stage repeats."""

    field: str
    must_be: str = "equal"  # or "subset", or "at_most"


class OperationLevels(NamedTuple):
    match: str
    levels: Mapping[str, str]
    # Whether its note for `missing_effect` needs a whole input with no effect of the tool.
    until_witnessed: bool = False

    def needs_whole_input(self, rule: str) -> bool:
        return self.until_witnessed and rule == "missing_effect" and self.levels.get(rule) == "note"


class Producer(NamedTuple):
    keys: Sequence[PublicKey]
    stages: Collection[str]
    seals: str | None = None  # or "when_seen", or "always"


@dataclass(frozen=True, kw_only=True)
class Policy:
    """How evidence is judged. In a pattern, `*` stands for any characters.

    Operations, producers, bindings and hypotheses need a file, which `load_policy` reads.

    Args:
        clock_skew_seconds: How far the clocks of two producers may differ.
        privileged_capabilities: Patterns for capabilities that make even a read privileged.
        require_verified: Binding fields that must be compared for each receipt that is used.
        trusted_sources: Patterns for the sources of prompts that no outsider can write to.
        shared_memory_owners: Patterns for owners whose memory any principal may use.
        unbound_agents: Coding agents whose allowed calls pass, though nothing binds their
            arguments.
        levels: By rule, `violation`, `quarantine` or `note` in place of its default level.
        rules: Each `Rule` of your own, by its name.
        retention: How many seconds a `routine`, a `privileged` and a `violation` run is kept.

    Raises:
        ConfigError: A setting has the wrong form, or names an unknown rule or field.
    """

    clock_skew_seconds: float = 30
    privileged_capabilities: Sequence[str] = tuple(sorted(PRIVILEGED))
    require_verified: Sequence[str] = ("arguments.digest",)
    trusted_sources: Sequence[str] = ()
    shared_memory_owners: Sequence[str] = ()
    unbound_agents: Sequence[str] = ()
    levels: Mapping[str, str] = field(default_factory=dict)
    operations: Sequence[OperationLevels] = ()
    producers: Mapping[str, Producer] = field(default_factory=dict)
    bindings: Mapping[str, Binding] = field(default_factory=dict)
    rules: Mapping[str, Rule] = field(default_factory=dict)
    hypotheses: Mapping[str, Hypothesis] = field(default_factory=dict)
    retention: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._check_settings()
        self._check_retention()
        self._check_own_rules()
        self._check_levels("levels", self.levels)
        for position, entry in enumerate(self.operations, 1):
            self._check_levels(f"operations[{position}].levels", entry.levels)
        for name, producer in self.producers.items():
            _check_producer(f"producers.{name}", producer)

    @cached_property
    def skew(self) -> int:
        """In microseconds, like the times of events."""
        return round(self.clock_skew_seconds * 1_000_000)

    @cached_property
    def rule_names(self) -> tuple[str, ...]:
        return (*names.RULE_LEVELS, *sorted((*self.bindings, *self.rules)))

    @cached_property
    def identity(self) -> str:
        """A short digest of the settings, which the Collector computes alike."""
        # Keep it equal to collector/internal/policy/identity.go.
        rows: list[tuple[object, ...]] = [("skew", self.skew)]
        rows += (("privileged", name) for name in self.privileged_capabilities)
        rows += (("verified", name) for name in self.require_verified)
        rows += (("trusted", name) for name in self.trusted_sources)
        rows += (("shared", name) for name in self.shared_memory_owners)
        rows += (("unbound", name) for name in self.unbound_agents)
        rows += (("level", *pair) for pair in self.levels.items())
        for position, entry in enumerate(self.operations):
            rows.append(("operation", position, entry.match))
            rows += [("until witnessed", position)] if entry.until_witnessed else []
            rows += (("operation level", position, *pair) for pair in entry.levels.items())
        for name, producer in self.producers.items():
            rows.append(("producer", name, producer.seals or ""))
            rows += (("key", name, key) for key in producer.keys)
            rows += (("stage", name, stage) for stage in producer.stages)
        rows += (("binding", name, *binding) for name, binding in self.bindings.items())
        rows += (("rule", name, type(rule).__name__) for name, rule in self.rules.items())
        rows += (("lifetime", name, int(seconds)) for name, seconds in self.retention.items())
        lines = sorted({"\t".join(map(str, row)) for row in rows})
        return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()[:12]

    def level(self, rule: str, operation: str | None = None) -> Level:
        """Returns the level of `rule` for the tool named `operation`, or its general level."""
        level = self.levels.get(rule, _default_level(rule))
        if operation is not None:
            for entry in self.operations:
                if matches(entry.match, operation) and not entry.needs_whole_input(rule):
                    return cast(Level, entry.levels.get(rule, level))
        return cast(Level, level)

    def hypothesis(self, rule: str) -> Hypothesis:
        return built_in_hypotheses().get(rule) or self.hypotheses.get(rule) or Hypothesis()

    def is_privileged(self, capabilities: Iterable[str] | None) -> bool:
        return any(matches_any(self.privileged_capabilities, name) for name in capabilities or ())

    def trusts(self, source_id: str | None) -> bool:
        return source_id is not None and matches_any(self.trusted_sources, source_id)

    def shares(self, memory_owner: str) -> bool:
        return matches_any(self.shared_memory_owners, memory_owner)

    def relaxed(self) -> tuple[str, ...]:
        """Returns a sentence for each way in which this policy is laxer than the default."""
        return self._relaxed

    @cached_property
    def _relaxed(self) -> tuple[str, ...]:
        relaxed = list(_lowered(self.levels, ""))
        for entry in self.operations:
            relaxed += _lowered(entry.levels, f" for operations that match {entry.match}")
        if self.clock_skew_seconds > Policy.clock_skew_seconds:
            relaxed.append(
                f"clocks may differ by {self.clock_skew_seconds:g} seconds, "
                f"not {Policy.clock_skew_seconds}"
            )
        relaxed += (
            f"the capability {name} is not privileged"
            for name in Policy.privileged_capabilities
            if not self.is_privileged([name])
        )
        relaxed += (
            f"{name} need not be verified"
            for name in Policy.require_verified
            if name not in self.require_verified
        )
        relaxed += (f"sources that match {pattern} are trusted" for pattern in self.trusted_sources)
        relaxed += (
            f"memory whose owner matches {pattern} is shared"
            for pattern in self.shared_memory_owners
        )
        relaxed += (
            f"a call that {name} allowed passes with any arguments" for name in self.unbound_agents
        )
        return tuple(relaxed)

    def _check_settings(self) -> None:
        skew = self.clock_skew_seconds
        if type(skew) not in (int, float) or not 0 <= skew <= MAX_CLOCK_SKEW_SECONDS:
            raise ConfigError(
                f"clock_skew_seconds: must be a number from 0 to {MAX_CLOCK_SKEW_SECONDS}"
            )
        for key in ("privileged_capabilities", "trusted_sources", "shared_memory_owners"):
            check_texts(key, getattr(self, key))
        check_texts("unbound_agents", self.unbound_agents)
        check_texts("require_verified", self.require_verified)
        bound = [binding.field for binding in names.BINDINGS.values()]
        bound += (binding.field for binding in self.bindings.values())
        for name in self.require_verified:
            check_choice("require_verified", name, bound)

    def _check_retention(self) -> None:
        for name, seconds in self.retention.items():
            check_choice("retention", name, CLASSES)
            if type(seconds) not in (int, float) or not 0 < seconds < 1e10:
                raise ConfigError(f"retention.{name}: must be a number of seconds above 0")
        for lower, higher in pairwise(name for name in CLASSES if name in self.retention):
            if self.retention[higher] < self.retention[lower]:
                raise ConfigError(f"retention.{higher}: must not be shorter than {lower}")

    def _check_own_rules(self) -> None:
        for table, own in (("bindings", self.bindings), ("rules", self.rules)):
            for name in own:
                if not _RULE_NAME.fullmatch(name):
                    raise ConfigError(f"{table}: {name!r} is not a name like tenant_mismatch")
                if self.rule_names.count(name) > 1:
                    raise ConfigError(f"{table}.{name}: another rule has this name")
        for name, binding in self.bindings.items():
            if not binding.field.startswith(CUSTOM) or binding.field == CUSTOM:
                raise ConfigError(f"bindings.{name}.field: must be like {CUSTOM}tenant")
            choices = ("equal", "subset", "at_most")
            check_choice(f"bindings.{name}.must_be", binding.must_be, choices)
        for name, rule in self.rules.items():
            if isinstance(rule, type) or not isinstance(rule, Rule):
                raise ConfigError(f"rules.{name}: must be an object with a method check(actions)")

    def _check_levels(self, key: str, levels: Mapping[str, str]) -> None:
        for rule, level in levels.items():
            check_choice(key, rule, self.rule_names)
            check_choice(f"{key}.{rule}", level, LEVELS)


def check_choice(key: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        import difflib

        near = difflib.get_close_matches(str(value)[:100], choices, n=1)
        advice = f"did you mean {near[0]}?" if near else f"use one of {', '.join(choices)}"
        raise ConfigError(f"{key}: {value!r} is unknown; {advice}")


def check_texts(key: str, values: object) -> None:
    # A bare string would be read letter by letter, and its `*` would match everything.
    is_list = isinstance(values, list | tuple | set | frozenset)
    if not is_list or not all(isinstance(v, str) and v for v in cast(Iterable[object], values)):
        raise ConfigError(f"{key}: must be a list of strings that are not empty")


def _check_producer(key: str, producer: Producer) -> None:
    if not producer.keys or not all(isinstance(public, PublicKey) for public in producer.keys):
        raise ConfigError(f"{key}.keys: must list at least one public key")
    check_texts(f"{key}.stages", producer.stages)
    if not producer.stages:
        raise ConfigError(f"{key}.stages: must list at least one of {', '.join(STAGES)}")
    for stage in producer.stages:
        check_choice(f"{key}.stages", stage, STAGES)
    if producer.seals is not None:
        check_choice(f"{key}.seals", producer.seals, ("when_seen", "always"))


def _default_level(rule: str) -> str:
    return names.RULE_LEVELS.get(rule, "violation")


def _lowered(levels: Mapping[str, str], where: str) -> Iterable[str]:
    order: Sequence[str] = LEVELS
    for rule, level in levels.items():
        if order.index(level) > order.index(default := _default_level(rule)):
            yield f"{rule} is a {level}, not a {default}{where}"
