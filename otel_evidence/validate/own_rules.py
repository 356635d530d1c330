"""Users' own rules, written in Python, and how one is applied to a run."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from otel_evidence.contract.events import Event, Value
from otel_evidence.validate.results import Action, Finding, Level, finding, with_count

# The policy's level for a rule and an operation.
LevelOf = Callable[[str, str | None], Level]


class Breach(NamedTuple):
    """What a `Rule` of your own yields for an action that it objects to.

    Args:
        action: One of the actions that the rule was given.
        message: What is wrong. It can reach a span, so keep personal values out of it.
        event: The event that shows it, which gives the finding its stage. Without one, the stage is
            `tool`.
        approved, observed: The values to report, which may be personal.
        provisional: Whether an event that is absent could still take it back. If so, it does not
            convict a signed run that is known to have lost an event.
    """

    action: Action
    message: str
    event: Event | None = None
    approved: Value | None = None
    observed: Value | None = None
    provisional: bool = False


@runtime_checkable
class Rule(Protocol):
    """The protocol of a rule of your own: any object that has this method."""

    def check(self, actions: Sequence[Action]) -> Iterable[Breach]:
        """Judges the `actions` of one run, which come earliest first.

        A live validator calls it again as the run grows, so keep no state. If it raises, the whole
        run is quarantined.

        Returns:
            A `Breach` for each action that it objects to.
        """
        ...


def apply_rule(
    rule: Rule, name: str, run: Sequence[Action], level: LevelOf
) -> list[tuple[str, Finding]]:
    """Findings with their action ids. A rule that fails has vouched for nothing in the run."""
    try:
        alike: dict[tuple[str, str], list[Finding]] = {}
        action_ids = {action.action_id for action in run}
        for breach in rule.check(run):
            if not isinstance(breach, Breach) or breach.action.action_id not in action_ids:
                raise TypeError("a rule yields a Breach of one of the actions that it was given")
            found = _finding_of(name, breach, level)
            alike.setdefault((breach.action.action_id, found.stage), []).append(found)
    except (Exception, SystemExit) as error:
        return [(action.action_id, _failure(name, error, action, level)) for action in run]
    return [
        (action_id, with_count(min(findings, key=lambda each: each.provisional), len(findings)))
        for (action_id, _), findings in alike.items()
    ]


def _finding_of(name: str, breach: Breach, level: LevelOf) -> Finding:
    events = [breach.event] if breach.event else []
    stage = breach.event.stage if breach.event else "tool"
    return finding(name, stage, str(breach.message), events)._replace(
        level=level(name, breach.action.operation),
        approved=_reportable(breach.approved),
        observed=_reportable(breach.observed),
        provisional=breach.provisional,
    )


def _reportable(value: object) -> Value | None:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple | set | frozenset):
        return tuple(sorted(map(str, value)))
    return str(value)


def _failure(name: str, error: BaseException, action: Action, level: LevelOf) -> Finding:
    # The error's own text may quote a personal field, so it stays out of the message.
    return Finding(
        name,
        "note" if level(name, action.operation) == "note" else "quarantine",
        "tool",
        f"The rule could not judge the run: it raised {type(error).__name__}.",
        observed=str(error),
    )
