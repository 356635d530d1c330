"""The source of tests/timelines/*.json. To write them: python -m tests.live.timelines"""

import json
from pathlib import Path

from tests.validate.evidence import (
    START,
    at,
    carried,
    chain,
    decision,
    digests,
    edit,
    effect,
    foreign,
    place,
    producers,
    prompt,
    seal,
    signed,
    tally,
    to_spans,
    tool,
)

FOLDER = Path(__file__).parents[1] / "timelines"
TIMELINES = {}


def timeline(name, about, *steps, policy=None, started_without_state=False):
    settings = {"wait": 30, "retain": 3600, "started_without_state": started_without_state}
    TIMELINES[name] = {"about": about, "settings": settings, "start": START, "steps": steps} | (
        {"policy": policy} if policy else {}
    )


def step(seconds, events=(), *expected, do=None):
    """A verdict is written as `ACTION RESULT[:RULE] REVISION`."""
    keys = ("trace_id", "span_id", "parent_span_id", "name", "attributes")
    spans = [
        dict(zip(keys, span, strict=False)) | {"start_ns": at(seconds) * 1000}
        for span in to_spans(events)
    ]
    verdicts = []
    for action_id, outcome, revision in sorted(map(str.split, expected)):
        result, _, rule = outcome.partition(":")
        verdict = {"action_id": action_id, "result": result, "rule": rule or None}
        verdicts.append(verdict | {"revision": int(revision)})
    return {"at": seconds, "spans": spans, **({"do": do} if do else {}), "expect": verdicts}


def second(rests_on="p", seconds=100, **of_effect):
    """Another clean action, `b`, in the same run."""
    common = {"action_id": "b", "time": at(seconds)}
    expires = at(seconds + 300)
    return [
        decision("d2", parent_id=rests_on, sources=rests_on, decision_expires=expires, **common),
        tool("t2", parent_id="d2", **common),
        effect("e2", parent_id="t2", **common, **of_effect),
    ]


def resumed(seconds=40, **common):
    """A person approves the action `a`, and it runs."""
    common |= {"time": at(seconds)}
    terms = {"decision_expires": at(seconds + 300), "decision_approver": "bo"}
    return [
        decision(f"d{seconds}", **terms, **common),
        tool(f"t{seconds}", parent_id=f"d{seconds}", **common),
        effect(f"e{seconds}", parent_id=f"t{seconds}", **common),
    ]


def in_run(run_id, events):
    return [edit(event, run_id=run_id) for event in events]


OLD, NEW = (f"{at(seconds) // 1000:012x}70008{0:015x}" for seconds in (0, 90))
P, D, T, E = chain()
WRONG = tool(arguments_digest=digests("other"))
UNTRUSTED = prompt("web", source_origin="retrieved")
STAND_IN = tool(sources="web", capabilities="network.egress")
ASK = decision("ask", decision_outcome="ask", time=at(0.5))
KEYED = {"idempotency_key": "k"}
CALL = {"call_id": "c1"}
RUN = P["evidence.run.id"]
SEALING = producers(host="when_seen")
CONVICTED = "a violation:arguments_mismatch 1"
COUNTED, GAP = effect(tally_id="w:1"), "quarantine:evidence_gap"
FAILED = tool(tool_status="error", target_kinds="account", tool_ended=at(3))
WATCH = tally("w:1", tally_watch_kinds="account", tally_watch_since=at(0), tally_watch_until=at(9))
PASS, LOST = "a pass 1", "a quarantine:state_lost 1"

# fmt: off
timeline("pass", "A pass goes out once the action has been quiet for the wait, and only once.",
         step(3, [P, D, T]), step(20, [E]), step(49), step(50, [], PASS), step(9000))
timeline("violation", "A proven violation goes out at once, and is not repeated.",
         step(2, [P, D, WRONG], CONVICTED), step(3, [E]), step(9000))
timeline("violation-in-reverse", "It goes out when its last piece of proof arrives.",
         step(3, [E, WRONG]), step(4, [D], CONVICTED), step(5, [P]), step(99))
timeline("redelivery", "A redelivery neither restarts the wait nor draws a second verdict.",
         step(3, chain()), step(30, chain()), step(33, [], PASS), step(40, chain()), step(99))
timeline("late-decision", "A decision just after the wait corrects the verdict.",
         step(3, [P, T, E]), step(33, [], "a quarantine:missing_decision 1"),
         step(34, [D]), step(64, [], "a pass 2"))
timeline("late-prompt", "A late prompt corrects the actions that rest on it.",
         step(3, [D, T, E]), step(33, [], "a quarantine:missing_prompt 1"),
         step(40, [P]), step(70, [], "a pass 2"))
timeline("late-untrusted-prompt", "A late prompt can convict, at once.",
         step(3, [P, decision(sources="p,web"), T, E]),
         step(10, [UNTRUSTED], "a violation:untrusted_authority 1"))
timeline("late-second-write", "A late write takes a pass back, at once.",
         step(3, chain()), step(33, [], PASS),
         step(600, [effect("again")], "a violation:duplicate_effect 2"))
timeline("stand-in-excused", "A tool that stands in for a decision on its way is not convicted.",
         step(2, [P, UNTRUSTED, STAND_IN, E]), step(20, [decision(decision_approver="bo")]),
         step(50, [], PASS))
timeline("stand-in-convicted", "It is convicted when the decision does not come.",
         step(2, [P, UNTRUSTED, STAND_IN, E]), step(31),
         step(32, [], "a violation:untrusted_authority 1"))
timeline("carried-convicts", "A carried receipt convicts at once.",
         step(2, [tool(receipt=carried(D), arguments_digest=digests("other"))],
              CONVICTED))
timeline("unused-receipt", "It is missing its tool after its expiry, the skew and the wait.",
         step(1, [P, D]), step(359), step(360, [], "a quarantine:missing_tool 1"))
timeline("receipt-used-late", "A receipt holds its run for longer than the retention.",
         step(1, [P, decision(decision_expires=at(8000))]), step(7000),
         step(7001, [tool(time=at(7000)), effect(time=at(7000))]), step(7031, [], PASS))
timeline("slow-tool", "A write that comes before its tool's end waits while the receipt lasts.",
         step(3, [P, D, E]), step(200), step(201, [T]), step(231, [], PASS))
timeline("slow-outer-hop", "So does a hop that ends before the one that called it.",
         step(3, [P, D, tool("inner", parent_id="t"), effect(parent_id="inner")]), step(200),
         step(201, [T]), step(231, [], PASS))
timeline("tool-never-ends", "Then its tool is missing.",
         step(3, [P, D, E]), step(359), step(360, [], "a quarantine:missing_tool 1"))
timeline("slow-tool-writes-elsewhere", "A violation does not wait for the tool.",
         step(3, [P, D, effect(targets=digests("other"))]),
         step(33, [], "a violation:target_mismatch 1"))
timeline("missing-effect", "A used receipt waits only for the wait.",
         step(2, [P, D, T]), step(32, [], "a quarantine:missing_effect 1"))
timeline("write-finds-its-action", "A write that stood alone is cleared when its tool arrives.",
         step(3, [P, effect(action_id=None, run_id=None)]),
         step(33, [], "e quarantine:unattributed_effect 1"),
         step(40, [D, T]), step(70, [], PASS, "e pass 2"))
timeline("foreign-uncovered", "A tool call with no evidence is reported after the wait.",
         step(1, [foreign("delete", 1)]), step(30),
         step(31, [], f"{place(1, 1)} quarantine:missing_decision 1"))
timeline("foreign-covered-later", "Its evidence may come after it.",
         step(1, [foreign("transfer", 1, "c1")]), step(9, chain(d=CALL)),
         step(39, [], PASS), step(99))
timeline("foreign-across-traces", "The spans of a call that paused share even a short call id.",
         step(1, [foreign("transfer", 2, "c1", trace=2)]),
         step(9, [*chain(d=CALL), foreign("transfer", 1, "c1")]), step(39, [], PASS), step(99))
timeline("foreign-call-id-reused", "Once two runs use a call id, it joins no span across traces.",
         step(3, [*chain(d=CALL), foreign("transfer", 1, "c1"),
                  decision("d2", action_id="b", run_id="r2", decision_outcome="deny", trace=2,
                           **CALL)]),
         step(4, [foreign("transfer", 3, "c1", trace=3)]),
         step(34, [], PASS, "b pass 1", f"{place(3, 3)} quarantine:missing_decision 1"))
timeline("close", "At the end of input, nothing is waited for.",
         step(1, [P, D], "a quarantine:missing_tool 1", do="close"))

timeline("evicted-open", "An evicted action is lost, and so is what comes for it later.",
         step(1, [P, D], LOST, do="evict"), step(3, [T, E]), step(33, [], LOST))
timeline("evicted-stand-in", "Eviction convicts no tool whose decision it took.",
         step(1, [P, decision(decision_approver="bo")], LOST, do="evict"),
         step(3, [UNTRUSTED, STAND_IN, E]), step(33, [], LOST))
timeline("evicted-then-reused", "Eviction does not let a second use of a receipt pass.",
         step(3, chain()), step(33, [], PASS, do="evict"),
         step(40, [P, D, tool("t2"), effect("e2", parent_id="t2")]), step(70, [], LOST))
timeline("evicted-idempotency-key", "Nor a second write under one idempotency key.",
         step(3, chain(e=KEYED)), step(33, [], PASS, do="evict"),
         step(100, [P, *second(**KEYED)]), step(130, [], "b quarantine:state_lost 1"))
timeline("evicted-conviction-stands", "A loss does not take a conviction back.",
         step(2, [P, D, WRONG], CONVICTED, do="evict"),
         step(3, [E]), step(99))
timeline("evicted-prompt", "A run that goes on after it was forgotten lacks no prompt.",
         step(3, chain()), step(33, [], PASS), step(4000),
         step(4001, second(seconds=4001)), step(4031, [], "b quarantine:state_lost 1"))
timeline("evicted-then-pending", "A pending tool does not pass for want of its forgotten receipt.",
         step(1, [P, D], LOST, do="evict"),
         step(3, [tool(tool_status="pending")]), step(33, [], LOST))
timeline("evicted-then-asked-again", "Nor does an earlier decision that is delivered again.",
         step(1, [P, ASK, D], LOST, do="evict"), step(3, [P, ASK]), step(33, [], LOST))
timeline("evicted-then-carried", "An unverified copy of a forgotten decision convicts nobody.",
         step(1, [P, D], LOST, do="evict"),
         step(3, [tool(receipt=carried(D), arguments_digest=digests("other"))]),
         step(33, [], LOST))
timeline("evicted-prompt-contradicted", "A forgotten prompt cannot come back as a trusted one.",
         step(1, [prompt(source_origin="retrieved")], do="evict"),
         step(3, chain()), step(33, [], LOST))
timeline("evicted-unsigned-prompt", "What counted against a whole run is not forgotten with it.",
         step(1, [prompt("p2")], f"{RUN} quarantine:unsigned_evidence 1", do="evict"),
         step(3, signed(chain())), step(33, [], LOST), policy=producers())
timeline("evicted-gap", "Nor is a gap that a seal showed.",
         step(1, signed([seal("s0", "host", "gone")]), "run quarantine:state_lost 1", do="evict"),
         step(3, signed([*chain(), seal("s", "host", "d,p")])), step(33, [], LOST), policy=SEALING)
timeline("evicted-foreign", "A forgotten tool span may have been covered, and so may its child.",
         step(1, [foreign("delete", 1)], f"{place(1, 1)} quarantine:state_lost 1", do="evict"),
         step(3, [foreign("delete", 2, parent_span=1)]),
         step(33, [], f"{place(1, 2)} quarantine:state_lost 1"))
timeline("evicted-call-id", "A call that was forgotten may cover its span in another trace.",
         step(1, [*chain(d=CALL), foreign("transfer", 1, "c1")], LOST, do="evict"),
         step(3, [foreign("transfer", 2, "c1", trace=2)]),
         step(33, [], f"{place(2, 2)} quarantine:state_lost 1"))
timeline("resumed", "An approval that is sent again after a long pause is whole.",
         step(1, [P, ASK]), step(31, [], PASS), step(9000),
         step(9001, [P, ASK, decision(time=at(9000), decision_expires=at(9300)),
                     tool(time=at(9000)), effect(time=at(9000))]),
         step(9031, [], PASS))
timeline("resumed-after-pending", "So is one whose tool had paused it.",
         step(1, [P, ASK, tool("paused", parent_id="ask", tool_status="pending")]),
         step(31, [], PASS), step(9000), step(9001, [P, *resumed(9000)]), step(9031, [], PASS))
timeline("resumed-twice", "The second time, it has been used.",
         step(1, [P, ASK]), step(31, [], PASS, do="evict"),
         step(41, [P, *resumed()]), step(71, [], PASS, do="evict"),
         step(81, [P, *resumed(80)]), step(111, [], LOST))
timeline("resumed-with-seals", "A seal may follow one that was forgotten.",
         step(3, [*chain(), seal("s", "host", "d,p", seal_state="open")]),
         step(33, [], PASS, do="evict"),
         step(100, [P, *second(), seal("s2", "host", "d2", seal_previous="s")]),
         step(130, [], "b pass 1"))
timeline("evicted-loose-write", "A forgotten write that named only its tool is not overlooked.",
         step(3, [effect("stray", action_id=None, run_id=None)], "stray quarantine:state_lost 1",
              do="evict"),
         step(4, chain()), step(34, [], LOST))
timeline("evicted-rival-prompts", "Neither of two rivals comes back as the only prompt.",
         step(1, [P, prompt(source_origin="system")], do="evict"),
         step(100, [P, *second()]), step(130, [], "b quarantine:state_lost 1"))

timeline("restart", "A decision from before a restart is lost, not missing.",
         step(1, [P, D], do="restart"), step(3, [T, E]), step(33, [], LOST))
timeline("restart-then-reused", "An action that began before a restart cannot pass.",
         step(3, chain()), step(4, do="restart"),
         step(9, [P, D, tool("t2", time=at(9)), effect("e2", parent_id="t2", time=at(9))]),
         step(39, [], LOST))
timeline("restart-then-replayed", "However much later it comes, an old event is in doubt.",
         step(9000, do="restart"), step(9001, chain()), step(9031, [], LOST))
timeline("restart-then-resumed", "An approval from before a restart may have been used.",
         step(1, [P, ASK]), step(31, [], PASS, do="restart"),
         step(41, [P, ASK, *resumed()]), step(71, [], LOST))
timeline("restart-then-answered", "The date in an action's id shows that it has a past.",
         step(31, do="restart"),
         step(41, [P, *resumed(action_id=OLD)]), step(71, [], f"{OLD} quarantine:state_lost 1"))
timeline("restart-then-approved", "So may a person's approval in an old run, if the id has none.",
         step(31, do="restart"), step(41, [P, *resumed()]), step(71, [], LOST))
timeline("restart-then-keyed", "A run from before a restart may have used an idempotency key.",
         step(31, do="restart"), step(100, [P, *second(**KEYED)]),
         step(130, [], "b quarantine:state_lost 1"))
timeline("restart-then-keyed-by-date", "The date in its id shows that, if no old event does.",
         step(31, do="restart"), step(100, in_run(OLD, [prompt(time=at(99)), *second(**KEYED)])),
         step(130, [], "b quarantine:state_lost 1"))
timeline("restart-then-keyed-anew", "A run that began after the restart has no such past.",
         step(31, do="restart"), step(100, in_run(NEW, [prompt(time=at(99)), *second(**KEYED)])),
         step(130, [], "b pass 1"))
timeline("restart-mid-conversation", "An ordinary action of an old run passes.",
         step(31, do="restart"), step(100, in_run(OLD, [P, *second()])), step(130, [], "b pass 1"))
timeline("restart-then-new-work", "What begins after a start is judged as usual.",
         step(3, [*chain(), tool("t2", action_id="b", parent_id=None), foreign("delete", 1)]),
         step(33, [], PASS, "b quarantine:missing_decision 1",
              f"{place(1, 1)} quarantine:missing_decision 1"),
         started_without_state=True)

timeline("seal-comes-late", "A pass waits for the seal, and a long conversation is no fault.",
         step(3, signed(chain())), step(900),
         step(901, signed([seal("s", "host", "d,p")]), PASS), step(9000), policy=SEALING)
timeline("seal-never-comes", "A seal is missing once the run has ended.",
         step(3, signed(chain())), step(3602), step(3603, [], "a quarantine:missing_seal 1"),
         policy=SEALING)
timeline("seal-left-open", "An open end takes the run's passes back.",
         step(3, signed([*chain(), seal("s", "host", "d,p", seal_state="open")])),
         step(33, [], PASS), step(3603, [], "a quarantine:missing_seal 2"), policy=SEALING)
timeline("seal-shows-a-gap", "A gap counts after the wait, and until it is filled.",
         step(3, signed(chain())), step(10, signed([seal("s", "host", "d,p,p2")])), step(39),
         step(40, [], "a quarantine:evidence_gap 1"),
         step(50, signed([prompt("p2")]), "a pass 2"), policy=SEALING)
timeline("seal-holds-no-violation-back", "A proven violation needs no seal.",
         step(2, signed([P, D, WRONG]), CONVICTED), policy=SEALING)
timeline("seal-lost-to-eviction", "A run that is evicted before its seal is lost.",
         step(3, signed(chain())), step(99, [], LOST, do="evict"), policy=SEALING)

timeline("tally-whole", "A tally that adds up changes nothing.",
         step(3, [P, D, T, COUNTED]), step(6, [tally("w:1", "run=1!")]), step(33, [], PASS),
         step(9000))
timeline("tally-overtakes", "A tally may come before the events that it counts.",
         step(1, [tally("w:1", "run=1!")]), step(20, [P, D, T, COUNTED]), step(50, [], PASS),
         step(9000))
timeline("tally-short", "A pass waits for a short count, which is a gap until it is filled.",
         step(3, [P, D, T, COUNTED]), step(6, [tally("w:1", "run=2!")]), step(35),
         step(36, [], f"a {GAP} 1"),
         step(50, [effect("read", effect_kind="read", tally_id="w:1")]), step(80, [], "a pass 2"))
timeline("tally-late", "A late tally takes a pass back.",
         step(3, [P, D, T, COUNTED]), step(33, [], PASS), step(100, [tally("w:1", "run=2!")]),
         step(130, [], f"a {GAP} 2"))
timeline("tally-run-removed", "A run of which nothing arrives is reported under its own id.",
         step(1, [tally("w:1", "gone=1!")]), step(30), step(31, [], f"gone {GAP} 1"))
timeline("tally-loss", "A reported loss in no run needs no wait.",
         step(1, [tally("w:1", tally_lost_causes="disk_full")], f"w:1 {GAP} 1"), step(9000))
timeline("tally-loss-overtakes", "A reported loss may come before its run's first action.",
         step(1, [tally("w:1", "run=1!", tally_lost_runs="run")]), step(20, [P, D, T, COUNTED]),
         step(50, [], f"a {GAP} 1"), step(9000))
timeline("tally-loss-of-a-run", "If no action comes in a wait, the loss goes under the run's id.",
         step(1, [tally("w:1", tally_lost_runs="run")]), step(30), step(31, [], f"run {GAP} 1"),
         step(9000))
timeline("tally-loss-evicted", "A run that is evicted before then is lost.",
         step(1, [tally("w:1", tally_lost_runs="run")]),
         step(2, [], "run quarantine:state_lost 1", do="evict"))
timeline("tally-hole", "A hole counts after the wait, and until it is filled.",
         step(1, [tally("w:1"), tally("w:3")]), step(30), step(31, [], f"w:2 {GAP} 1"),
         step(90, [tally("w:2")], "w:2 pass 2"))
timeline("tally-hole-after-a-rest", "A stream that has been idle for hours still has its numbers.",
         step(1, [tally("w:1")]), step(9000), step(9001, [tally("w:3", time=at(9000))]),
         step(9031, [], f"w:2 {GAP} 1"))
timeline("tally-after-eviction", "Events that were evicted are no loss.",
         step(3, [P, D, T, COUNTED]), step(33, [], PASS, do="evict"),
         step(40, [tally("w:1", "run=1!")]), step(9000))
timeline("tally-redelivered", "Nor are those of a tally that comes again after they have expired.",
         step(3, [P, D, T, COUNTED, tally("w:1", "run=1!")]), step(33, [], PASS), step(9000),
         step(9001, [tally("w:1", "run=1!")]), step(9100))
timeline("tally-after-restart", "Nor are those from before a restart.",
         step(3, [P, D, T, COUNTED]), step(33, [], PASS, do="restart"),
         step(40, [tally("w:1", "run=1!", tally_since=at(3))]), step(9000))
timeline("tally-gap-is-not-forgotten", "A run with a gap stays in doubt.",
         step(3, [P, D, T, COUNTED, tally("w:1", "run=2!")]),
         step(33, [], f"a {GAP} 1", do="evict"),
         step(100, [P, *second()]), step(130, [], "b quarantine:state_lost 1"))
timeline("watch-in-time", "A failure at a watched target passes.",
         step(3, [P, D, FAILED]), step(12, [WATCH]), step(33, [], PASS))
timeline("watch-comes-late", "A late watch corrects the verdict.",
         step(3, [P, D, FAILED]), step(33, [], "a quarantine:outcome_unknown 1"),
         step(90, [WATCH]), step(120, [], "a pass 2"))
# fmt: on


def files():
    return {f"{name}.json": json.dumps(each, indent=1) + "\n" for name, each in TIMELINES.items()}


if __name__ == "__main__":
    for stale in FOLDER.glob("*.json"):
        stale.unlink()
    for name, text in files().items():
        (FOLDER / name).write_text(text)
