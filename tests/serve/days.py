"""Signed and tallied runs of each class, at any time."""

import sqlite3
from contextlib import closing

from otel_evidence.contract import ids
from tests.live.conversations import POLICIES
from tests.live.traffic import run_of
from tests.validate.evidence import at, digests, edit, signed, tally, to_spans

SIGNING = POLICIES["signed"]
LIFETIMES = {"routine": 86400, "privileged": 10 * 86400, "violation": 100 * 86400}


def counted(number, kind, seconds=None, **fields):
    """Run `rNUMBER` of `userNUMBER`, and the witness's tally of that number, which counts it."""
    time, name = at(seconds or number * 100), f"w:{number}"
    spans = run_of(number, "target_mismatch" if kind == "violation" else None)
    prompt, decided, tool, effect = (
        edit(span.attributes, time=time, trace=number + 1) for span in spans
    )
    principal = fields.pop("principal", f"user{number}")
    decided = edit(decided, decision_expires=time + 9, principal=principal, **fields)
    tool, effect = edit(tool, principal=principal), edit(effect, tally_id=name, principal=None)
    if kind == "routine":
        own = {"targets": digests(f"page{number}"), "capabilities": None}
        decided, tool = edit(decided, writes_max=0, **own), edit(tool, **own)
        effect = edit(effect, effect_kind="read", targets=own["targets"])
    entry = f"r{number}=1{'' if kind == 'routine' else '!'}"
    count = tally(name, entry, time=time, tally_since=time, trace=number + 1000)
    return to_spans(signed([prompt, decided, tool, effect, count]))


def rules_of(outcome):
    return {action.action_id: action.rule for action in outcome.report.actions}


def set_clock(monkeypatch, seconds):
    monkeypatch.setattr(ids, "now", lambda: at(seconds))


def sql(path, *statements):
    """Returns the rows of the last."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return [database.execute(statement).fetchall() for statement in statements][-1]
