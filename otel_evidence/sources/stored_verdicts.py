"""The verdicts that a live validator gave, where they are stored beside the evidence."""

from collections.abc import Container, Iterable, Iterator, Sequence

from otel_evidence.contract import names
from otel_evidence.contract.events import STAGES, Event
from otel_evidence.contract.forms import integer
from otel_evidence.contract.span import Span
from otel_evidence.sources.reading import Reading
from otel_evidence.spill.overflowing import Overflowing
from otel_evidence.validate.batches import changed, followed_by
from otel_evidence.validate.results import Action, Finding, Report

_MAX_TEXT = 128


def policy_of(verdict: Span) -> str:
    return _text(verdict, names.VERDICT_POLICY)


def is_lasting(verdict: Span) -> bool:
    """Whether it is a violation, or may correct one."""
    return _is_violation(verdict) or _number(verdict, names.VERDICT_REVISION) > 1


def with_stored_violations(report: Report, reading: Reading) -> Report:
    """An action that was a violation when it happened does not pass for what has gone since."""
    of_action = Overflowing[str, list[Span]](in_memory=5000)
    # The runs of those verdicts, until an action of the run turns up.
    absent_runs = Overflowing[str, None]()
    for each in reading.stored_verdicts:
        if action_id := _text(each, names.ACTION_ID):
            of_action[action_id] = [*of_action.get(action_id, ()), each]
            absent_runs[_text(each, names.RUN_ID)] = None
    if not any(of_action):
        return report
    doubts: dict[str, Finding] = {}
    for action in report.actions:
        absent_runs.pop(action.run_id or "", None)
        verdict = _standing(of_action.pop(action.action_id, []))
        if verdict is None or action.verdict == "violation":
            continue
        if action.verdict == "pass" and not _is_relaxed(action, verdict):
            doubts[action.action_id] = _finding(verdict)
        else:
            reading.warn(f"{_account(verdict)}, and is a {action.verdict} now")

    def with_doubt(action: Action) -> Action:
        doubt = doubts.get(action.action_id)
        return action.with_findings([*action.findings, doubt]) if doubt else action

    actions = changed(report.actions, lambda batch: map(with_doubt, batch))
    vanished = list(
        _vanished(filter(None, map(_standing, of_action.values())), absent_runs, reading)
    )
    return report._replace(actions=followed_by(actions, vanished))


def _vanished(
    verdicts: Iterable[Span], absent_runs: Container[str], reading: Reading
) -> Iterator[Action]:
    for verdict in verdicts:
        action_id = _text(verdict, names.ACTION_ID)
        run_id, time = _text(verdict, names.RUN_ID), verdict.start_ns // 1000
        ended = reading.extent.expired_before.get("violation", 0)
        # A backend may return a verdict whose evidence lies outside the search.
        if not run_id or run_id not in absent_runs or reading.surroundings or 0 < time < ended:
            reading.warn(f"{_account(verdict)}, and its evidence is not in the input")
            continue
        place = Event("tool", time=time or None, trace_id=verdict.trace_id, run_id=run_id)
        operation = _text(verdict, names.OPERATION) or None
        yield Action(action_id, (_finding(verdict),), (), operation, run_id, tallies=(place,))


def _standing(own: Sequence[Span]) -> Span | None:
    """Of one action's verdicts, the last violation that no later verdict corrects."""
    return next((v for v in reversed(own) if _is_violation(v) and not _is_corrected(v, own)), None)


def _is_corrected(verdict: Span, others: Sequence[Span]) -> bool:
    revision, time = (_number(verdict, n) for n in (names.VERDICT_REVISION, names.VERDICT_TIME))
    return any(
        _number(other, names.VERDICT_REVISION) > revision
        and _number(other, names.VERDICT_TIME) >= time
        and _stages(other) >= _stages(verdict)
        for other in others
    )


def _is_relaxed(action: Action, verdict: Span) -> bool:
    """Whether the evidence still shows the fault, and today's policy makes a note of it."""
    return any(found.rule == _text(verdict, names.VERDICT_RULE) for found in action.findings)


def _finding(verdict: Span) -> Finding:
    stage = _text(verdict, names.VERDICT_STAGE)
    message = (
        f"Its stored verdict is a violation{_under(verdict)}, which this check cannot find again. "
        "Evidence may have been stripped or removed since, or the policy may differ."
    )
    rule = _text(verdict, names.VERDICT_RULE) or "state_lost"
    return Finding(rule, "quarantine", stage if stage in STAGES else "decision", message)


def _account(verdict: Span) -> str:
    action_id, rule = _text(verdict, names.ACTION_ID), _text(verdict, names.VERDICT_RULE)
    return f"action {action_id} has a stored verdict of violation ({rule}){_under(verdict)}"


def _under(verdict: Span) -> str:
    policy = policy_of(verdict)
    return policy and f" under the policy {policy}"


def _is_violation(verdict: Span) -> bool:
    return bool(verdict.attributes[names.VERDICT_RESULT] == "violation")


def _stages(verdict: Span) -> set[str]:
    listed = _text(verdict, names.VERDICT_STAGES)
    return set(listed.split(",") if listed else STAGES)


def _text(verdict: Span, name: str) -> str:
    value = verdict.attributes.get(name)
    return value[:_MAX_TEXT] if isinstance(value, str) else ""


def _number(verdict: Span, name: str) -> int:
    return integer(verdict.attributes.get(name)) or 0
