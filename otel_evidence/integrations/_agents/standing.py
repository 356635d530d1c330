"""Where each of a run's calls stands. It is kept in the run's notes, so it outlives a pause."""

import json
from typing import Any, Literal, NamedTuple

from otel_evidence.contract import ids, names
from otel_evidence.integrations import _answers
from otel_evidence.record.core import core
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.run import Outcome, Run, history_of

PAUSING = ("ask", "defer")


class Standing(NamedTuple):
    """`by` says who made the latest decision. `ruled` is a policy or the framework's settings."""

    by: Literal["nobody", "ruled", "asked", "answered", "application", "unclear"] = "nobody"
    receipt: Receipt | None = None
    has_run: bool = False
    is_paused: bool = False


def load(run: Run, key: str, call_id: str) -> Standing:
    with history_of(run).lock:
        in_run = run.receipt(call_id)
    if in_run and not core(in_run).is_spent and not history_of(run).noted(_known(in_run)):
        know(run, in_run)
        stated = Standing("asked" if in_run.outcome in PAUSING else "application", in_run)
        save(run, key, stated)
        return stated
    if not (saved := history_of(run).noted(f"call:{key}")):
        return Standing()
    by, text, has_run, is_paused = json.loads(saved)
    is_same = in_run and in_run.to_json() == text
    receipt = in_run if is_same else Receipt.from_json(text) if text else None
    if receipt and has_run:
        core(receipt).is_spent = True
    return Standing(by, receipt, has_run, is_paused)


def save(run: Run, key: str, standing: Standing) -> None:
    by, receipt, *flags = standing
    history_of(run).note(f"call:{key}", json.dumps([by, receipt and receipt.to_json(), *flags]))


def forget(run: Run, key: str) -> None:
    if history_of(run).noted(f"call:{key}"):
        history_of(run).note(f"call:{key}", "")


def know(run: Run, receipt: Receipt) -> None:
    """Call it under the lock that the receipt was issued under. Any other is the application's."""
    history_of(run).note(_known(receipt), "1")


def repeat(run: Run, earlier: Receipt, outcome: Outcome | None = None, **changes: Any) -> Receipt:
    with history_of(run).lock:
        know(run, receipt := _answers.repeat(run, earlier, outcome, **changes))
    return receipt


def has_expired(receipt: Receipt) -> bool:
    return int(core(receipt).event.get(names.DECISION_EXPIRES, 0)) < ids.now()


def _known(receipt: Receipt) -> str:
    return f"known:{core(receipt).event[names.EVENT_ID]}"
