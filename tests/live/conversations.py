"""Random conversations, and what a validator that forgets may say of them."""

import random
from collections import defaultdict
from typing import NamedTuple

from otel_evidence.contract import names
from otel_evidence.live import Limits, Window
from otel_evidence.validate import Policy
from tests.validate.evidence import (
    at,
    carried,
    decision,
    digests,
    edit,
    effect,
    foreign,
    policy_of,
    producers,
    prompt,
    seal,
    sign,
    to_spans,
    tool,
)

POLICIES = {
    "unsigned": Policy(),
    "signed": policy_of(producers()),
    "sealed": policy_of(producers("when_seen", "when_seen", "when_seen")),
}
# By then every run has been idle for long enough to be forgotten.
END = 10_000


class Said(NamedTuple):
    time: int
    action_id: str
    result: str
    rule: str | None


def arrivals(seed, kind, runs=20):
    """Spans by the second at which they arrive. Some are late, and some come twice."""
    dice, timed = random.Random(seed), []
    for number in range(runs):
        timed += _conversation(dice, number, kind)
    by_second = defaultdict(list)
    for (second, _), span in zip(timed, to_spans(event for _, event in timed), strict=True):
        span = span._replace(start_ns=at(second) * 1000, end_ns=at(second) * 1000)
        luck = dice.random()
        by_second[second + dice.randrange(300) * (luck < 0.05)].append(span)
        if luck > 0.9:
            by_second[second + dice.randrange(300)].append(span)
    return sorted(by_second.items())


def _conversation(dice, number, kind):
    second, run_id, trace = dice.randrange(300), f"r{number}", number + 1
    as_sent = (lambda event: event) if kind == "unsigned" else sign
    ahead = dice.choice([0, 0, 20])
    timed, unsealed, last_seal = [], defaultdict(list), {}

    def event(make, event_id, **fields):
        common = {"run_id": run_id, "time": at(second + ahead), "trace": trace}
        return as_sent(make(event_id, **common | fields))

    def emit(*events):
        for each in events:
            timed.append((second, each))
            if names.STAGE in each:
                unsealed[each[names.COMPONENT]].append(each[names.EVENT_ID])

    def seal_all(state):
        for component, ids in unsealed.items() if kind == "sealed" else ():
            seal_id = f"s{number}-{len(timed)}"
            fields = {"seal_state": state, "seal_previous": last_seal.get(component)}
            listed = ",".join(sorted(set(ids))) or None
            made = seal(seal_id, component, listed, run_id=run_id, time=at(second), **fields)
            timed.extend([(second, sign(made))] * (dice.random() > 0.02))
            last_seal[component] = seal_id
            ids.clear()

    emit(first := event(prompt, f"p{number}"))
    rests_on, receipts = first, []
    for turn in range(dice.randint(1, 12)):
        name, fault = f"{number}-{turn}", dice.randrange(30)
        second += dice.choice([1, 5, 40, 90])
        if dice.random() < 0.3:
            origin = "retrieved" if fault == 0 else "agent_generated"
            parent = rests_on[names.EVENT_ID]
            rests_on = event(prompt, f"p{name}", source_origin=origin, source_derived_from=parent)
            emit(rests_on)
        elif dice.random() < 0.5:
            emit(first, rests_on)
        source = rests_on[names.EVENT_ID]
        call = {"action_id": f"a{name}", "call_id": f"c{name}"}
        terms = {
            "decision_outcome": "deny" if fault == 1 else "allow",
            "decision_expires": at(second + 900),
        }
        decided = event(decision, f"d{name}", parent_id=source, sources=source, **call, **terms)
        if fault == 2 and receipts:
            decided, call = dice.choice(receipts)
        receipts.append((decided, call))
        receipt = carried(decided) if dice.random() < 0.3 else None
        used = {"parent_id": decided[names.EVENT_ID], "receipt": receipt, **call}
        wrote = {"parent_id": f"t{name}", "action_id": call["action_id"]}
        loose = {"run_id": None, "action_id": None} if kind == "unsigned" else {}
        second_write = event(effect, f"again{name}", **wrote | loose)
        if dice.random() < 0.2:
            wrote |= loose
        target = digests("elsewhere" if fault == 3 else "acme")
        own = [
            decided,
            event(tool, f"t{name}", **used),
            event(effect, f"e{name}", targets=target, **wrote),
        ]
        match fault:
            case 4:
                own.append(second_write)
            case 5:
                own.append(event(tool, f"t{name}", principal="bob", **used))
            case 6 | 7:
                del own[dice.randrange(3)]
            case 8:
                own.append(foreign("delete", 0x9000 + turn, f"x{name}", trace=trace))
            case 9 if dice.random() < 0.5:  # a rival where nothing is signed, and else a forgery
                timed.append((second, edit(rests_on, source_origin="retrieved")))
        if dice.random() < 0.3:
            own.append(foreign("transfer", 0x8000 + turn, call["call_id"], trace=trace))
        emit(*own)
        if dice.random() < 0.5:
            seal_all("open")
    seal_all("closed")
    return timed


def moments(arrived):
    """The arrivals, with a quiet second now and then until every verdict is due."""
    quiet = {second: [] for second in (*range(0, 2400, 10), END)}
    return sorted((quiet | dict(arrived)).items())


def said_by(window, arrived):
    return [
        Said(at(second), action.action_id, action.verdict, action.rule)
        for second, spans in moments(arrived)
        for action, _ in window.add(spans, at(second)) + window.advance(at(second))
    ]


def wrong_verdicts(said, arrived, policy):
    """Each last verdict that a window which forgets nothing does not bear out.

    A verdict that was right when its action was forgotten cannot be corrected for what its run does
    later. And `state_lost` takes no violation back.
    """
    truths = defaultdict(list)
    for truth in said_by(Window(policy, Limits(max_bytes=1 << 30)), arrived):
        truths[truth.action_id].append(truth)
    seen, last_event = set(), {}
    for second, spans in arrived:
        for span in spans:
            if span[:2] not in seen:
                seen.add(span[:2])
                last_event[span.attributes.get(names.ACTION_ID)] = second
    last = {each.action_id: each for each in said}
    wrong = []
    for action_id in sorted(last.keys() | truths.keys()):
        found, history = last.get(action_id), truths[action_id]
        if action_id.startswith("r"):
            continue  # it stands in for a run of which no action is held
        if found is None:
            is_right = history[-1].result == "pass" and not action_id.startswith("a")
        elif found.result == "pass":
            settled = max(found.time, at(last_event.get(action_id, 0) + 40))
            then = [truth for truth in history if truth.time <= settled]
            is_right = not history or "pass" in {t.result for t in (*then[-1:], history[-1])}
        elif found.result == "violation":
            # A violation stays one when its rival copy is forgotten.
            doubts = ("conflicting_evidence", "forged_evidence")
            is_right = any(t.result == "violation" or t.rule in doubts for t in history)
        else:
            is_right = found.rule == "state_lost" or any(t.result != "pass" for t in history)
        if not is_right:
            wrong.append((action_id, found, history))
    return wrong
