# fmt: off
# ruff: noqa: E501
from tests.validate.cases.case import case
from tests.validate.evidence import at, chain, decision, digests, edit, effect, prompt, tool

DENY = {"decision_outcome": "deny", "decision_expires": None}
ASK = {"decision_outcome": "ask", "decision_expires": None}
KEYED = {"idempotency_key": "i1"}
DUPLICATE = "violation duplicate_effect effect"
UNSEEN = "quarantine missing_effect effect"


def new_row(name):
    return {"targets": digests(name), "scopes": digests("rows")}


def late(seconds):
    return chain(t={"time": at(seconds)}, e={"time": at(seconds + 1)})


def in_processes(deciding, running, seconds):
    return chain(d={"tally_id": deciding}, t={"time": at(seconds), "tally_id": running}, e={"time": at(seconds + 1)})


def answered_twice(first="d0", second="d0", status="ok", **fields):
    """A question, and two answers with a call under each. The target shows one write."""
    return [*chain(d={"approval_id": first} | fields, t=fields), decision("d0", time=at(0.5), **ASK),
            decision("d2", time=at(11), approval_id=second, **fields),
            tool("t2", parent_id="d2", time=at(12), tool_status=status, **fields)]


def declared_twice(first=(), second=(), later=(), **fields):
    """Two actions declare one key, which their witness does not see."""
    d2, t2, e2 = second_action()
    again = KEYED | fields | dict(later)
    return [*chain(d=KEYED | fields, t=KEYED, e=dict(first)), edit(d2, **again),
            edit(t2, **{name: value for name, value in again.items() if name != "scopes"}), edit(e2, **dict(second))]


def second_action(**fields):
    return [
        decision("d2", action_id="b", time=at(11), **fields),
        tool("t2", action_id="b", parent_id="d2", time=at(12), **fields),
        effect("e2", action_id="b", parent_id="t2", time=at(13), **fields),
    ]


CASES = [
    case("denied-and-run", "It ran after a deny. Nothing is compared with a deny.",
         chain(d=DENY, t={"principal": "bob"}),
         "violation denied_action tool, violation denied_action effect", compared=""),
    case("denied-and-not-run", "A deny alone is a whole action.", chain(d=DENY)[:2]),
    case("denied-and-written", "The tool says that it skipped, and the target says otherwise.",
         chain(d=DENY, t={"tool_status": "skipped"}),
         "violation denied_action effect, quarantine missing_tool tool"),
    case("deferred-and-run", "A defer withholds.",
         chain(d={"decision_outcome": "defer"})[:3], "violation denied_action tool"),
    case("asked-and-run", "It ran under the question, although an allow exists.",
         [*chain(d=ASK)[:3], decision("d2", time=at(1.5))], "violation denied_action tool"),
    case("asked-then-allowed", "It waited, and ran under the answer in another trace.",
         [prompt(), decision("d0", time=at(0.5), **ASK),
          tool("t0", parent_id="d0", tool_status="pending", time=at(0.6)),
          decision(trace=2), tool(trace=3), effect(trace=4)]),
    case("revoked", "It ran more than the skew after a later deny.",
         [*late(40.000001), decision("d2", time=at(10), **DENY)], "violation denied_action tool"),
    case("revoked-within-skew", "The deny may have come after the start.",
         [*late(40), decision("d2", time=at(10), **DENY)]),
    case("revoked-by-modify", "It ran under the receipt that a modify replaced.",
         [*late(100), decision("d2", time=at(10), decision_outcome="modify")],
         "violation denied_action tool"),
    case("revoked-at-the-same-time", "The event id breaks a tie.",
         [*late(100), decision("d2", **DENY)], "violation denied_action tool"),
    case("refused-and-resumed-again", "The yes answers a question that had its no.",
         [*chain(d={"approval_id": "q"}), decision("q", time=at(0.2), **ASK),
          decision("no", time=at(0.5), approval_id="q", **DENY)], "violation denied_action tool"),
    case("refused-and-overridden", "The yes knows of the no.",
         [*chain(d={"approval_id": "no"}), decision("q", time=at(0.2), **ASK),
          decision("no", time=at(0.5), approval_id="q", **DENY)]),
    case("refused-after-the-call", "The second answer came too late to matter.",
         [*chain(d={"approval_id": "q"}), decision("q", time=at(0.2), **ASK),
          decision("no", time=at(100), approval_id="q", **DENY)]),
    case("allowed-again", "A later allow revokes nothing, and nor does an earlier deny.",
         [*late(100), decision("d2", time=at(10)), decision("c", **DENY)]),
    case("expired", "It started more than the skew after the expiry.",
         late(330.000001), "violation receipt_expired tool"),
    case("expired-within-skew", "It started just the skew after the expiry.", late(330)),
    case("expired-on-one-clock", "Two producers in one process need no skew.",
         in_processes("p.a:1", "p.b:1", 300.000001), "violation receipt_expired tool"),
    case("expired-on-one-clock-just-in-time", "It started at the expiry.", in_processes("p.a:1", "p.b:1", 300)),
    case("expired-on-two-clocks", "The processes differ.", in_processes("p.a:1", "q.a:1", 301)),
    case("expired-on-unnamed-clocks", "A stream with no dot names no process.", in_processes("p:1", "p:1", 301)),
    case("revoked-on-one-clock", "One process denied it, and then ran it.",
         [*in_processes("q.a:1", "p.a:1", 10.000001), decision("d2", time=at(10), tally_id="p.a:1", **DENY)],
         "violation denied_action tool"),
    case("revoked-on-one-clock-too-late", "The deny came once it had started.",
         [*in_processes("p.a:1", "p.a:1", 10), decision("d2", time=at(10), tally_id="p.a:1", **DENY)]),
    case("revoked-on-two-clocks", "Another process denied it, within the skew.",
         [*in_processes("p.a:1", "p.a:1", 11), decision("d2", time=at(10), tally_id="q.a:1", **DENY)]),
    case("revoked-on-both-clocks", "The skew excuses the first deny, and not the second.",
         [*in_processes("p.a:1", "p.a:1", 11), decision("d2", time=at(9), tally_id="q.a:1", **DENY),
          decision("d3", time=at(10), tally_id="p.a:1", **DENY)], "violation denied_action tool"),
    case("expired-by-policy", "The policy sets the skew.",
         late(301), "violation receipt_expired tool", policy="clock_skew_seconds = 0.5\n"),
    case("expired-while-running", "Only the start counts.", chain(e={"time": at(1000)})),
    case("reused", "One privileged receipt, two successes.",
         [*chain(), tool("t2")], "violation receipt_reused tool"),
    case("reused-by-resuming-twice", "Each resumption recorded the one answer anew.",
         answered_twice(), "violation receipt_reused tool"),
    case("reused-by-renewing", "The first decision of an approval need not name itself.",
         answered_twice(None, "d"), "violation receipt_reused tool"),
    case("resumed-twice-and-run-once", "The second resumption was refused.", answered_twice(status="skipped")),
    case("resumed-twice-with-a-key", "The target deduplicates the second call.", answered_twice(**KEYED)),
    case("approved-twice", "The second decision is a new approval.", answered_twice(second=None)),
    case("reused-at-the-server", "One request, two executions.",
         [prompt(), decision(), tool("c", component="host"), tool(parent_id="c"),
          tool("t2", parent_id="c"), effect()], "violation receipt_reused tool"),
    case("reused-after-an-error", "A retry after a failure.",
         [*chain(), tool("t0", tool_status="error")]),
    case("reused-read", "A read may be repeated.", [*chain(d={"writes_max": 0})[:3], tool("t2")]),
    case("reused-with-a-key", "The target deduplicated the retry.",
         [*chain(d=KEYED, t=KEYED), tool("t2", **KEYED),
          effect("e2", parent_id="t2", effect_kind="none")]),
    case("reused-without-the-key", "The retry does not repeat the key.",
         [*chain(d=KEYED, t=KEYED), tool("t2")], "violation receipt_reused tool"),
    case("reused-for-input", "The first round only asked for input.",
         [*chain(t={"parent_id": "c2"}), tool("c1", component="host"),
          tool("t1", parent_id="c1", tool_status="pending"), tool("c2", component="host")]),
    case("write-under-read-only", "A read-only receipt, and a write.",
         chain(d={"writes_max": 0}), "violation unapproved_write effect"),
    case("read-under-read-only", "A read-only receipt, and two reads.",
         [*chain(d={"writes_max": 0}, e={"effect_kind": "read"}), effect("e2", effect_kind="read")]),
    case("duplicate", "Two writes to one target.", [*chain(), effect("e2")], DUPLICATE),
    case("duplicate-approved", "Two writes were approved.", [*chain(d={"writes_max": 2}), effect("e2")]),
    case("duplicate-past-the-approved", "Three writes, of two approved.",
         [*chain(d={"writes_max": 2}), effect("e2"), effect("e3")], DUPLICATE),
    case("duplicate-of-two-targets", "One write to each of two targets.",
         [*chain(d={"targets": digests("acme", "beta")}), effect("e2", targets=digests("beta"))]),
    case("duplicate-under-an-unused-decision", "Only a receipt raises the limit.",
         [*chain(), effect("e2"), decision("d0", time=at(0.5), writes_max=5)], DUPLICATE),
    case("duplicate-with-no-decision", "A lost decision does not hide a double write.",
         [tool(), effect(), effect("e2")], f"{DUPLICATE}, quarantine missing_decision decision"),
    case("duplicate-across-actions", "A second action wrote under the same key.",
         [*chain(e=KEYED), *second_action(**KEYED)], {"a": "", "b": DUPLICATE}),
    case("duplicate-across-actions-new-key", "A second payment, under a key of its own.",
         [*chain(e=KEYED), *second_action(idempotency_key="i2")], {"a": "", "b": ""}),
    case("duplicate-under-a-declared-key", "The target ignored the key, and the witness cannot see it.",
         declared_twice(), {"a": "", "b": DUPLICATE}),
    case("duplicate-under-a-declared-key-kept", "The target honoured the key.",
         declared_twice(second={"effect_kind": "none"}), {"a": "", "b": "note nothing_changed effect"}),
    case("duplicate-under-a-declared-key-of-another-tool", "A refund and a cancellation both take the order for their key.",
         declared_twice(later={"operation": "cancel"}), {"a": "", "b": ""}),
    case("duplicate-under-a-declared-key-of-another-target", "Each account has keys of its own.",
         declared_twice(second={"targets": digests("beta")}, later={"targets": digests("beta")}), {"a": "", "b": ""}),
    case("duplicate-under-a-declared-key-in-a-scope", "Each of the two rows has a generated id.",
         declared_twice(new_row("1"), new_row("2"), scopes=digests("rows")),
         {"a": UNSEEN, "b": f"{DUPLICATE}, {UNSEEN}"}),
    case("duplicate-across-runs", "Runs are judged apart.",
         [*chain(e=KEYED), prompt("p2", run_id="run2"),
          decision("d2", action_id="b", run_id="run2", parent_id="p2", sources="p2"),
          *second_action(run_id="run2", **KEYED)[1:]], {"a": "", "b": ""}),
    case("revoked-with-no-times", "A rule about time needs the times.",
         [*late(100), decision("d2", time=None, **DENY), decision("d3", time=at(200), **DENY),
          tool("t2", time=None, tool_status="error"), tool("t3", parent_id=None, time=at(900))],
         "quarantine malformed_evidence decision, quarantine malformed_evidence tool,"
         "quarantine missing_parent tool"),
    case("revoked-receipt-with-no-time", "The deny may have come first.",
         [*chain(d={"time": None}, t={"time": at(100)}, e={"time": at(101)}), decision("d2", **DENY)],
         "quarantine malformed_evidence decision"),
    case("retried-with-a-key-in-clear", "The receipt has a digest of the key, and the tools have one key in clear.",
         [*chain(d={"idempotency_key": "digest:k1:a"}, t=KEYED), tool("t2", **KEYED)]),
    case("reused-with-two-keys-in-clear", "Whatever the receipt's digest stands for, the tools differ.",
         [*chain(d={"idempotency_key": "digest:k1:a"}, t=KEYED), tool("t2", idempotency_key="i2")],
         "violation receipt_reused tool"),
    case("reused-with-another-key", "The retry has a key of its own.",
         [*chain(d=KEYED, t=KEYED), tool("t2", idempotency_key="i2")],
         "violation idempotency_mismatch tool, violation receipt_reused tool"),
    case("duplicate-across-actions-no-time", "Neither write is known to be the earlier.",
         [*chain(e=KEYED | {"time": None}), *second_action(**KEYED)],
         {"a": "quarantine malformed_evidence effect", "b": ""}),
]
