# fmt: off
# ruff: noqa: E501
from tests.validate.cases.case import case
from tests.validate.evidence import at, chain, decision, digests, effect, prompt, tally, tool

A, B = digests("acme", "beta").split(",")
DEBIT, CREDIT, WHOLE = digests("debit", "credit", "whole").split(",")
OTHER = digests("other")
NO_EFFECT = "quarantine missing_effect effect"
UNKNOWN = "quarantine outcome_unknown effect"
UNVERIFIABLE = "quarantine unverifiable_binding effect"
WRONG = "violation change_mismatch effect"
TWICE = "violation duplicate_effect effect"
UNCHANGED = "note nothing_changed effect"
FAILED = {"tool_status": "error", "target_kinds": "account", "tool_ended": at(4)}
WATCH = {"tally_watch_kinds": "account", "tally_watch_since": at(0), "tally_watch_until": at(5)}


def paired(pairs, *writes, targets=f"{A},{B}", changes=f"{DEBIT},{CREDIT}", t=()):
    """Each write is a target, a change and perhaps a kind."""
    effects = [
        effect(f"e{n}", targets=target, changes=change, effect_kind=next(iter(kind), "write"))
        for n, (target, change, *kind) in enumerate(writes)
    ]
    return [prompt(), decision(targets=targets, changes=changes, pairs=pairs), tool(targets=targets, **dict(t)), *effects]


def transfer(*writes, **options):
    return paired("0:0:1:1,1:1:1:1", *writes, **options)


def batch(pairs, *changes):
    return paired(pairs, *((A, change) for change in changes), targets=A)


def failure(t=(), **watch):
    return [*chain(t=FAILED | dict(t))[:3], tally("w:1", **WATCH | watch)]


def empty_batch(**approved):
    ran = FAILED | {"tool_status": "ok", "targets": None}
    return [*chain(d={"targets": None} | approved, t=ran)[:3], tally("w:1", **WATCH)]


def unanswered(event_id="e0", **fields):
    return effect(event_id, effect_kind="unknown", time=at(2.5), **fields)


def defaults(approved, observed):
    names = ("arguments_digest", "arguments_complete", "arguments_defaults")
    return chain(d=dict(zip(names, approved, strict=True)), t=dict(zip(names, observed, strict=True)))


CASES = [
    case("pairs", "Each change went to its own target.", transfer((A, DEBIT), (B, CREDIT))),
    case("pairs-reversed", "The transfer ran backwards.", transfer((A, CREDIT), (B, DEBIT)), f"{WRONG}, {NO_EFFECT}"),
    case("pairs-one-unseen", "One side was written, and the other holds something else.",
         transfer((A, DEBIT), (B, OTHER, "none")), NO_EFFECT),
    case("pairs-one-held", "One side already held the approved value.", transfer((A, DEBIT), (B, CREDIT, "none"))),
    case("pairs-replayed", "The target vouches for work that was done before.",
         transfer((A, None, "none"), (B, None, "none")), UNCHANGED),
    case("pairs-with-no-change", "A pair with no change approves any, and needs none.",
         paired("0:0:1:1,1::1:2", (A, DEBIT), (B, OTHER), (B, None), changes=DEBIT)),
    case("pairs-change-unreported", "A pair with a change needs one.", transfer((A, DEBIT), (B, None)), UNVERIFIABLE),
    case("pairs-in-one-effect", "One effect does not say which change went where.",
         transfer((f"{A},{B}", f"{DEBIT},{CREDIT}")), UNVERIFIABLE),
    case("pairs-whole-batch", "A change that is in no pair stands for all the pairs of a target.",
         transfer((A, WHOLE), (B, WHOLE), changes=f"{DEBIT},{CREDIT},{WHOLE}")),
    *(case(f"pairs-{name}", "Unusable pairs neither convict nor acquit.", paired(pairs, (A, CREDIT), (B, DEBIT), (B, DEBIT)), UNVERIFIABLE)
      for name, pairs in {"cut": "0:0:1:1", "unknown": "unknown", "out-of-range": "0:0:1:1,1:2:1:1", "repeated": "0:0:1:1,0:0:1:2,1:1:1:1"}.items()),
    case("batch-twice", "One account is paid twice, as approved.", batch("0:0:2:2", DEBIT, DEBIT)),
    case("batch-once", "It is paid only once.", batch("0:0:2:2", DEBIT), NO_EFFECT),
    case("batch-thrice", "It is paid three times.", batch("0:0:2:2", DEBIT, DEBIT, DEBIT), TWICE),
    case("batch-one-item-twice", "One of two payments stands in for the other.",
         batch("0:0:1:1,0:1:1:1", DEBIT, DEBIT), f"{TWICE}, {NO_EFFECT}"),
    case("change-verbatim", "A decision with no pairs may bind the change as it stood.",
         chain(d={"changes": WHOLE}, e={"changes": DEBIT, "change_verbatim": WHOLE})),
    case("change-verbatim-in-a-pair", "So may a pair.",
         [*paired("0:0:1:1", targets=A, changes=WHOLE), effect(targets=A, changes=DEBIT, change_verbatim=WHOLE)]),
    case("pairs-whole-and-an-item", "The whole change has made each pair, so one more is too many.",
         paired("0:0:1:1,0:1:1:1", (A, WHOLE), (A, CREDIT), targets=A, changes=f"{DEBIT},{CREDIT},{WHOLE}"), TWICE),
    case("pairs-whole-for-each-item", "A witness may report the whole change with each item.",
         paired("0:0:1:1,0:1:1:1", (A, WHOLE), (A, WHOLE), targets=A, changes=f"{DEBIT},{CREDIT},{WHOLE}")),
    case("change-verbatim-under-pairs", "Where pairs bind each item, the whole excuses nothing.",
         [*paired("0:0:1:1", targets=A, changes=f"{DEBIT},{WHOLE}"), effect(targets=A, changes=OTHER, change_verbatim=WHOLE)],
         f"{WRONG}, {NO_EFFECT}"),
    case("change-held", "The row already held the approved value.",
         chain(d={"changes": DEBIT}, e={"changes": DEBIT, "effect_kind": "none"}), UNCHANGED),
    case("change-never-made", "Nothing changed, and the row holds another value.",
         chain(d={"changes": DEBIT}, e={"changes": OTHER, "effect_kind": "none"}), f"{NO_EFFECT}, {UNCHANGED}"),
    case("failure-unwatched", "A tool that failed may have written.", failure()[:3], UNKNOWN),
    case("failure-watched", "A witness watched, and saw no write.", failure()),
    case("failure-of-a-read", "A read-only call owes nothing.", chain(d={"writes_max": 0}, t=FAILED)[:3]),
    case("failure-after-the-write", "The effect shows what happened.", chain(t=FAILED)),
    case("failure-then-success", "So does that of a retry.", [*chain(), tool("t0", time=at(1.5), **FAILED)]),
    case("failure-watch-began-late", "The watch must cover the start.", failure(tally_watch_since=at(3)), UNKNOWN),
    case("failure-watch-ended-early", "And the end.", failure(tally_watch_until=at(3)), UNKNOWN),
    case("failure-one-kind-unwatched", "And each kind.", failure({"target_kinds": "account,mail"}), UNKNOWN),
    case("failure-of-no-kind", "A tool that names no kind is not watched.",
         failure({"target_kinds": None, "target_label": "account"}), UNKNOWN),
    case("failure-with-only-a-label", "A producer that says nothing of a failure has its label read.",
         failure({"target_kinds": None, "tool_ended": None, "target_label": "account:acme"})),
    case("failure-watched-by-the-tool", "A tool cannot watch itself.", failure(component="server"), UNKNOWN),
    case("failure-refused-by-the-server", "The last hop knows that it did not run.",
         [*failure({"component": "host"})[:3], tool("t2", parent_id="t", tool_status="skipped")]),
    case("failure-half-way", "One side of a transfer was written.",
         [*transfer((A, DEBIT), t=FAILED), tally("w:1", **WATCH)], NO_EFFECT),
    case("empty-batch", "Nothing was approved, and a witness saw no write.", empty_batch()),
    case("empty-batch-unwatched", "An empty list can mean everything to a tool.", empty_batch()[:3], NO_EFFECT),
    case("empty-batch-with-a-scope", "A watch excuses no approved write.", empty_batch(scopes=A), NO_EFFECT),
    case("success-watched", "Nor one to a target.", failure({"tool_status": "ok"}), NO_EFFECT),
    case("unknown-answer", "The service answered 500, watched or not.", [*failure(), unanswered()], UNKNOWN),
    case("unknown-then-written", "A retry wrote, perhaps for the second time.", [*chain(), unanswered()], UNKNOWN),
    case("unknown-then-replayed", "A replay shows that it took effect once.",
         [*chain(e={"effect_kind": "none", "idempotency_key": "k"}), unanswered(idempotency_key="k")], UNCHANGED),
    case("unknown-then-another-replay", "The replay of another request shows nothing.",
         [*chain(e={"effect_kind": "none", "idempotency_key": "k2"}), unanswered(idempotency_key="k")], f"{UNKNOWN}, {UNCHANGED}"),
    case("unknown-of-no-action", "It may have been a write, so it is not ignored.",
         [unanswered("e", action_id=None, parent_id=None, run_id=None)],
         {"e": f"quarantine missing_decision decision, quarantine missing_tool tool, {UNKNOWN}"}),
    case("default-changed", "An omitted argument has another default by now.",
         defaults((A, DEBIT, "masked=00000001"), (A, CREDIT, "masked=00000002")), "violation arguments_mismatch tool"),
    case("default-known-to-one-side", "A default that the other side does not know says nothing.",
         defaults((A, DEBIT, "masked=00000001"), (A, CREDIT, "limit=00000003,masked=00000001"))),
    case("default-spelled-out", "The call gives the value that the approval left to its default.",
         defaults((A, B, "masked=00000001"), (B, None, None))),
    case("default-overridden", "It gives another.",
         defaults((A, DEBIT, "masked=00000001"), (B, None, None)), "violation arguments_mismatch tool"),
    case("masked-action-ids", "A mask is no id, so it joins no chains.",
         [prompt(), decision(action_id="REDACTED"), decision("d2", action_id="REDACTED")],
         dict.fromkeys(("d", "d2"), "quarantine malformed_evidence decision, quarantine missing_tool tool")),
    case("masked-by-a-placeholder", "Two placeholders are not equal principals.",
         chain(d={"principal": "<EMAIL_ADDRESS>"}, t={"principal": "<EMAIL_ADDRESS>"}),
         "quarantine malformed_evidence decision, quarantine malformed_evidence tool"),
]
