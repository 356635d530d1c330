"""What must hold of a live validator's verdicts, whatever the scenario."""

from otel_evidence.contract import names
from otel_evidence.validate import validate
from tests.collector.scripts import policy_of
from tests.simulation.scenarios import FOR_EVER, scenario

_ON_A_RUN = ("evidence_gap", "missing_seal")


def faults(validator, seeds):
    """Each seed on which a property fails, with how."""
    for seed in seeds:
        drawn = scenario(seed)
        said = validator(drawn)
        checked = validate(drawn.arrived(), policy_of(drawn.policy)).actions
        for check in (_false_passes, _differences, _false_alarms, _unnoticed_losses):
            for fault in check(drawn, said, checked):
                yield seed, fault


def _false_passes(drawn, said, checked):
    """No live validator ends on a pass where `check`, on all that arrived, does not."""
    last = {each.action_id: each for each in said}
    failing = {action_id for action_id, each in last.items() if each.result != "pass"}
    is_untraced = drawn.max_bytes or any(step.do == "restart" for step in drawn.steps)
    for action in checked:
        if action.verdict == "pass" or action.action_id in failing:
            continue
        # What its run shows later cannot reach an action that is forgotten. It must still show on
        # the run, unless the validator has lost even its tombstones.
        is_of_run = all(_is_about_the_run(found) for found in action.findings)
        of_run = {each.action_id for each in checked if each.run_id == action.run_id}
        shows = is_untraced or not failing.isdisjoint({action.run_id, *of_run})
        if not (is_of_run and shows and not _has_room(drawn)):
            yield f"{action.action_id}: check says {action.rule}, live {last.get(action.action_id)}"


def _is_about_the_run(found):
    is_repeat = (found.rule, found.field) == ("duplicate_effect", "idempotency.key")
    return found.level == "note" or found.rule in _ON_A_RUN or is_repeat


def _differences(drawn, said, checked):
    """With room enough, the last verdicts are those of `check`."""
    if not _has_room(drawn):
        return
    last = {each.action_id: each[1:] for each in said}
    for action in checked:
        live = last.pop(action.action_id, None)
        if live != (action.verdict, action.rule, action.stage):
            yield f"{action.action_id}: check says {action.rule}, and with room live {live}"
    yield from (f"{name}: {live} on no action" for name, live in last.items() if live[0] != "pass")


def _false_alarms(drawn, said, checked):
    """With nothing lost or late, honest work never alarms, even if its run is forgotten."""
    if drawn.weather != "calm":
        return
    batches = (batch for each in drawn.workloads if not each.is_honest for batch in each.batches)
    unsafe = {span.attributes.get(names.ACTION_ID) for batch in batches for span in batch.spans}
    for each in said:
        if each.result != "pass" and each.action_id not in unsafe and not _is_paused(drawn, each):
            yield f"honest work alarms: {each}"


def _is_paused(drawn, said):
    """A run that must be sealed, and pauses for longer than `retain`, looks cut off."""
    is_sealed = "seals" in drawn.policy and drawn.retain != FOR_EVER
    return is_sealed and said.rule in ("missing_seal", "state_lost")


def _has_room(drawn):
    is_undisturbed = all(step.do in ("", "resume") for step in drawn.steps)
    return is_undisturbed and drawn.max_bytes is None and drawn.retain == FOR_EVER


def _unnoticed_losses(drawn, said, checked):
    """One lost span or batch never turns a failing input into a pass, if a later tally arrives."""
    if drawn.weather != "one loss":
        return
    if all(action.verdict == "pass" for action in checked):
        yield "check passes an unsafe workload after one loss"
    if all(each.result == "pass" for each in {each.action_id: each for each in said}.values()):
        yield "the live validator passes an unsafe workload after one loss"
