"""What a seed does to some workloads on their way to a live validator, and to the validator."""

from collections import defaultdict
from random import Random
from typing import NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.span import Span
from tests.simulation.workloads import SECOND, Batch, Workload, workload
from tests.validate.evidence import producers

WAIT, HOUR, FOR_EVER = 30, 3600, 1_000_000
POOL = 176
POLICIES = ("",) * 8 + (producers(), producers("when_seen", "when_seen", "when_seen"))


class Step(NamedTuple):
    """The spans arrive, time runs to `now`, and then the validator does what `do` says.

    `evict` forgets every run, `restart` loses all state, and `resume` starts again from a store.
    """

    now: int
    spans: tuple[Span, ...] = ()
    do: str = ""


class Scenario(NamedTuple):
    workloads: list[Workload]
    policy: str
    # `calm` only repeats, and reorders within the wait. `late` delays for longer. `rough` also
    # loses spans and state. `one loss` is calm, but for one span or batch of an unsafe workload.
    weather: str
    retain: int
    # None is room enough.
    max_bytes: int | None
    has_store: bool
    steps: list[Step]

    def arrived(self):
        return [span for step in self.steps for span in step.spans]


def scenario(seed):
    dice = Random(seed)
    policy, weather = dice.choice(POLICIES), dice.choice(("calm", "late", "rough", "rough"))
    if seed % 5 == 4:
        return _with_one_loss(policy, dice)
    numbers = dice.sample(range(POOL), 1 if policy else dice.choice((1, 1, 2)))
    workloads = [workload(number, bool(policy)) for number in numbers]
    has_store, is_rough = dice.random() < 0.15, weather == "rough"
    max_bytes = dice.choice((None, 12_000, 24_000, 48_000)) if is_rough else None
    mishaps = ["resume"] * has_store + ["evict", "restart"] * (is_rough and not has_store)
    steps = _steps(_arrivals(workloads, weather, dice), mishaps, dice)
    retain = dice.choice((HOUR, FOR_EVER))
    return Scenario(workloads, policy, weather, retain, max_bytes, has_store, steps)


def _with_one_loss(policy, dice):
    whole = workload(dice.randrange(1, POOL, 2), bool(policy))
    batches = list(whole.batches)
    position = dice.randrange(len(batches))
    time, spans = batches[position]
    lost = spans if _has_tallies_around(batches, position) and dice.random() < 0.5 else ()
    lost = lost or [dice.choice(spans)]
    batches[position] = Batch(time, tuple(span for span in spans if span not in lost))
    workloads, has_store = [whole._replace(batches=tuple(batches))], dice.random() < 0.15
    steps = _steps(_arrivals(workloads, "calm", dice), ["resume"] * has_store, dice)
    retain = dice.choice((HOUR, FOR_EVER))
    return Scenario(workloads, policy, "one loss", retain, None, has_store, steps)


def _has_tallies_around(batches, position):
    """A stream that lacks its first or its last tally is only an input that starts or ends."""

    def streams(some):
        return {span.attributes.get(names.TALLY_STREAM) for _, spans in some for span in spans}

    own = streams([batches[position]])
    return own <= streams(batches[:position]) & streams(batches[position + 1 :])


def _arrivals(workloads, weather, dice):
    """Spans by the time at which they arrive."""
    delays = (0, 0, 0, 5, 10) if weather == "calm" else (0, 0, 0, 0, 10, 45, 400)
    loss = dice.choice((0, 0.1)) if weather == "rough" else 0
    arrivals = defaultdict(list)
    for time, spans in (batch for each in workloads for batch in each.batches):
        pieces = [(span,) for span in spans] if dice.random() < 0.2 else [spans]
        for piece in pieces:
            arrival = -(-time // SECOND) + dice.choice(delays)
            if dice.random() >= loss:
                arrivals[arrival * SECOND] += piece
            if dice.random() < 0.08:
                arrivals[(arrival + dice.choice(delays)) * SECOND] += piece
    return arrivals or {workloads[0].batches[0].time: []}


def _steps(arrivals, mishaps, dice):
    times, steps = sorted(arrivals), []
    for time, following in zip(times, [*times[1:], times[-1]], strict=True):
        spans = arrivals[time]
        steps.append(Step(time, tuple(dice.sample(spans, len(spans)))))
        for seconds in (WAIT + 1, 13 * WAIT, 2 * HOUR):
            if time + seconds * SECOND < following:
                steps.append(Step(time + seconds * SECOND))
        if mishaps and dice.random() < 0.25:
            mishap, now = dice.choice(mishaps), steps[-1].now + 1
            # A validator with no store gives up what it holds before it stops.
            steps += [Step(now, do="evict")] * (mishap == "restart") + [Step(now, do=mishap)]
    return steps + [Step(steps[-1].now + seconds * SECOND) for seconds in (WAIT + 1, 3 * FOR_EVER)]
