"""Tallies, and seals that no policy asked for."""

# fmt: off
# ruff: noqa: E501
from tests.validate.cases.case import case
from tests.validate.evidence import (
    carried,
    chain,
    decision,
    edit,
    effect,
    producers,
    prompt,
    seal,
    sealed,
    sign,
    signed,
    tally,
    tool,
)  # fmt: skip

GAP = "quarantine evidence_gap effect"
P, D, T, E = chain()
FIRST = edit(E, tally_id="w:1")
SECOND = effect("e2", tally_id="w:1")
HOST = [edit(P, tally_id="h:1"), edit(D, tally_id="h:1"), tally("h:1", "run=2!", component="host")]


def other_run(counted_in):
    """A clean action `b`, in a run of its own."""
    of_b = {"run_id": "other", "action_id": "b"}
    return [prompt("p2", run_id="other"), decision("d2", parent_id="p2", sources="p2", **of_b),
            tool("t2", parent_id="d2", **of_b), effect("e3", parent_id="t2", tally_id=counted_in, **of_b)]


CASES = [
    case("tally-whole", "All that each producer counted has arrived.", [*HOST, T, FIRST, tally("w:1", "run=1!")]),
    case("tally-not-yet", "An event whose tally is still to come is no finding.", [P, D, T, FIRST]),
    case("tally-short", "The second write was lost.", [P, D, T, FIRST, tally("w:1", "run=2!")], GAP),
    case("tally-short-with-a-repeat", "A redelivery does not stand in for a lost event.",
         [P, D, T, FIRST, FIRST, tally("w:1", "run=2!")], f"{GAP}, note duplicate_delivery effect"),
    case("tally-short-with-a-later-event", "An event of the next tally does not stand in for a lost one.",
         [P, D, T, FIRST, effect("e2", effect_kind="read", tally_id="w:2"), tally("w:1", "run=2!")], GAP),
    case("tally-filled-by-another", "Another producer's event does not stand in for a lost one.",
         [P, D, edit(T, tally_id="w:1"), FIRST, tally("w:1", "run=2!")], GAP),
    case("tally-keeps-a-violation", "A gap takes no violation back.",
         [P, D, T, FIRST, SECOND, tally("w:1", "run=3!")], f"violation duplicate_effect effect, {GAP}"),
    case("tally-short-in-another-run", "A gap stays in its run.",
         [P, D, T, FIRST, *other_run("w:1"), tally("w:1", "other=2!,run=1!")], {"a": "", "b": GAP}),
    case("tally-run-removed", "A run of which nothing is left is an action of its own.",
         [P, D, T, FIRST, tally("w:1", "gone=1!,run=1!")], {"a": "", "gone": GAP}),
    case("tally-later-run-removed", "So is one that a later tally lists.",
         [P, D, T, edit(E, tally_id="w:7"), tally("w:7", "run=1!"), tally("w:8", "gone=1!")], {"a": "", "gone": GAP}),
    case("tally-at-the-start", "The input begins in the middle of a stream, after a run that is not in it.",
         [P, D, T, edit(E, tally_id="w:7"), tally("w:7", "earlier=1!,run=1!")]),
    case("tally-short-at-the-start", "The first tally of the input still counts for the runs that are in it.",
         [P, D, T, edit(E, tally_id="w:7"), tally("w:7", "run=2!")], GAP),
    case("tally-short-with-no-run", "A lost write that had no run counts against its tally.",
         [P, D, T, FIRST, tally("w:1", "=1!,run=1!")], {"a": "", "w:1": GAP}),
    case("tally-sent-again", "A witness that crashed sends a write and its tally again, with the same number.",
         [P, D, T, FIRST, tally("w:1", "run=1!"), *other_run("w:1"), tally("w:1", "other=1!,run=1!", event_id="again")],
         {"a": "", "b": ""}),
    case("tally-counts-a-copy", "Copies that differ only in their tally are equal, and each tally counts its own.",
         [P, D, T, FIRST, edit(E, tally_id="w:2"), tally("w:1", "run=1!"), tally("w:2", "run=1!")],
         "note duplicate_delivery effect"),
    case("tally-hole", "A tally is lost, and the runs on both sides of it are in doubt.",
         [P, D, T, FIRST, *other_run("w:4"), tally("w:1", "run=1!"), tally("w:4", "other=1!")],
         {"a": GAP, "b": GAP, "w:2": GAP}),
    case("tally-hole-named", "So is a run whose event names the lost tally.",
         [P, D, T, edit(E, tally_id="w:2"), tally("w:1"), tally("w:3")], {"a": GAP, "w:2": GAP}),
    case("tally-hole-elsewhere", "A run that is further from the hole is whole.",
         [P, D, T, FIRST, tally("w:1", "run=1!"), tally("w:2"), tally("w:4")], {"a": "", "w:3": GAP}),
    case("tally-streams", "Each stream has numbers of its own.",
         [P, D, T, FIRST, *other_run("v:3"), tally("w:1", "run=1!"), tally("v:3", "other=1!")], {"a": "", "b": ""}),
    case("tally-loss-in-a-run", "The producer knows that it could not record something of the run.",
         [P, D, T, FIRST, tally("w:1", "run=1!", tally_lost_runs="run")], GAP),
    case("tally-loss", "The producer knows of a loss, and not of its run.",
         [P, D, T, FIRST, tally("w:1", "run=1!", tally_lost_causes="disk_full")], {"a": "", "w:1": GAP}),
    case("tally-cut", "A tally that cannot be read proves nothing, and is reported.",
         [P, D, T, FIRST, tally("w:1", "run=1!,oth", event_id="cut")], {"a": "", "cut": "quarantine malformed_evidence effect"}),
    case("tally-signed", "A signed tally counts an authentic carried receipt as arrived.",
         signed([HOST[0], HOST[2], tool(receipt=carried(sign(HOST[1]))), E]), policy=producers()),
    case("tally-signed-short", "The finding has the last stage of its producer.",
         signed([*HOST[:2], T, E, tally("h:1", "run=3!", component="host")]), "quarantine evidence_gap tool", policy=producers()),
    case("tally-edited", "A count that was lowered no longer verifies.",
         [*signed([P, D, T, FIRST]), edit(sign(tally("w:1", "run=2!", event_id="edited")), tally_runs="run=1!")],
         {"a": "", "edited": "quarantine forged_evidence effect"}, policy=producers()),
    case("seal-unasked", "Seals that are whole need no policy.", sealed([P, D, T, E])),
    case("seal-unasked-open", "Unless the policy asks, a run need not have ended.",
         [P, D, T, E, seal("s", "host", "p", seal_state="open")]),
    case("seal-unasked-gap", "A seal shows a gap with no policy at all.", [P, D, T, E, seal("s", "witness", "e,e2")], GAP),
]
