"""Runs a scenario on each live validator. Both give the verdicts in the order of sending."""

import contextlib
import sqlite3
from typing import NamedTuple

from otel_evidence.contract import names
from otel_evidence.live import Limits, Window
from otel_evidence.otlp.receiver import RetryLaterError
from otel_evidence.serve.engine import Engine
from otel_evidence.serve.expiry import Retention
from otel_evidence.serve.store import Store
from tests.collector.scripts import policy_of, script, step
from tests.services.collector import running_judge
from tests.simulation.scenarios import FOR_EVER, WAIT
from tests.simulation.workloads import SECOND

# Go holds the same events in about a quarter of the bytes.
_GO_SHARE = 4


class Said(NamedTuple):
    action_id: str
    result: str
    rule: str | None
    stage: str | None


class _AnyLimits(Limits):
    """Smaller than a user may choose, so that a few spans fill the window."""

    def __post_init__(self):
        pass


@contextlib.contextmanager
def python_validator(folder):
    """The window alone, or with a store the engine of `serve`."""
    with (
        contextlib.closing(Store(folder / "store.db")) as store,
        contextlib.closing(sqlite3.connect(store.path)) as database,
    ):

        def run(scenario):
            room = scenario.max_bytes or Limits.max_bytes
            limits = _AnyLimits(retain=scenario.retain, max_bytes=room, max_run_bytes=room * 2 // 3)
            if not scenario.has_store:
                return _in_a_window(scenario, limits)
            with database:
                for table in (
                    "runs",
                    "spans",
                    "verdicts",
                    "deleted_runs",
                    "marks",
                    "words",
                    "watches",
                ):
                    database.execute(f"DELETE FROM {table}")
            return _in_serve(scenario, limits, store)

        yield run


def _in_a_window(scenario, limits):
    policy, verdicts = policy_of(scenario.policy), []
    window = Window(policy, limits)
    for now, spans, do in scenario.steps:
        verdicts += window.add(spans, now) + window.advance(now)
        if do == "evict":
            verdicts += window.evict_all(now)
        elif do == "restart":
            window = Window(policy, limits, horizon=now)
    actions = (verdict.action for verdict in verdicts)
    return [Said(each.action_id, each.verdict, each.rule, each.stage) for each in actions]


def _in_serve(scenario, limits, store):
    settings = store, policy_of(scenario.policy), limits, Retention(max_age=100 * FOR_EVER)
    engine, refused = Engine(*settings, scenario.steps[0].now), ()
    last = scenario.steps[-1].now
    for now, spans, do in (*scenario.steps, (last + 3 * FOR_EVER * SECOND, (), "")):
        try:
            engine.take(refused + spans, now)
            refused = ()
        except RetryLaterError:
            refused += spans
        engine.tick(now)
        if do == "resume":
            engine = Engine(*settings, now)
    sent = (verdict.attributes for _, verdict in store.verdicts_after(0, FOR_EVER))
    said = names.ACTION_ID, names.VERDICT_RESULT, names.VERDICT_RULE, names.VERDICT_STAGE
    return [Said(*map(attributes.get, said)) for attributes in sent]


@contextlib.contextmanager
def go_validator(binary):
    with running_judge(binary) as judge:

        def run(scenario):
            room = (scenario.max_bytes or 0) // _GO_SHARE
            settings = {
                "wait": WAIT * SECOND,
                "retain": scenario.retain * SECOND,
                "stored": scenario.has_store,
                "max_bytes": room,
                "max_run_bytes": room * 2 // 3,
            }
            steps = [step(*each) for each in scenario.steps]
            sent = judge(script(scenario.policy, steps, **settings))["sent"]
            return [Said(*row[:4]) for rows in sent for row in rows]

        yield run
