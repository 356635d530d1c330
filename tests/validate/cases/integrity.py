"""Signatures, roles and seals."""

# fmt: off
# ruff: noqa: E501
from tests.validate.cases.case import case
from tests.validate.evidence import (
    at,
    carried,
    chain,
    decision,
    digests,
    edit,
    effect,
    producers,
    prompt,
    seal,
    sealed,
    sign,
    signed,
    tool,
)  # fmt: skip

SIGNED = producers()
SEALED = producers(host="always", server="when_seen", witness="when_seen")
HOST_SEALS = producers(host="when_seen")
EVIL = digests("evil")
P, D, T, E = signed(chain())
UNSAFE = signed(chain(t={"arguments_digest": EVIL}))
MISMATCH = "violation arguments_mismatch tool"
NO_DECISION = "quarantine missing_decision decision"
NO_EFFECT = "quarantine missing_effect effect"
FORGED_TOOL = "quarantine forged_evidence tool"
HOST_GAP = "quarantine evidence_gap tool"
HOST_UNSEALED = "quarantine missing_seal tool"
WEB = prompt("web", source_origin="retrieved")
APPROVED = [WEB, *chain(d={"sources": "p,web", "decision_approver": "ann"}, t={"sources": "web"})]
DENIED = decision("d2", action_id="b", decision_outcome="deny")
INPUT_ROUND = [*chain(t={"parent_id": "c2"}), tool("c1", component="host"),
               tool("t1", parent_id="c1", tool_status="pending"), tool("c2", component="host")]


def without(events, *event_ids):
    return [event for event in events if event["evidence.event.id"] not in event_ids]


def host_seal(event_id, events, previous=None, state="closed", **fields):
    return sign(seal(event_id, "host", events, seal_previous=previous, seal_state=state, **fields))


def carrying(receipt, **fields):
    return [P, sign(tool(receipt=carried(receipt), **fields)), E]


CASES = [
    case("signed", "Each producer signs its own stages.", [P, D, T, E], policy=SIGNED),
    case("signed-unsafe", "A signature does not make a call safe.", UNSAFE, MISMATCH, policy=SIGNED),
    case("signed-respelled", "A backend may respell integers and lists, and add attributes of its own.",
         [P, edit(D, time=str(at(1)), writes_max=1.0, sources="p,p") | {"host.name": "x"}, T, E],
         policy=SIGNED),
    case("signed-not-ascii", "Text is signed as UTF-8.",
         signed(chain(d={"principal": 'Zoë "<&>"\u2028\U0001f600', "custom_é": 7}, t={"principal": None})),
         policy=SIGNED),
    case("signed-rotated", "Both keys count, even for copies of one event.",
         [P, D, sign(decision(), "host-new"), T, E], "note duplicate_delivery decision", policy=SIGNED),
    case("signed-replayed", "A replayed write is still one write.",
         [P, D, T, E, edit(E, trace=2)], "note duplicate_delivery effect", policy=SIGNED),
    case("signed-and-not-judged", "With no producers listed, signatures are not verified.",
         [P, edit(D, signature="ed25519:00000000:AAAA"), T, E, host_seal("s", "d,p")]),
    case("unsigned", "An unsigned effect is no witness.",
         [P, D, T, effect()], f"quarantine unsigned_evidence effect, {NO_EFFECT}", policy=SIGNED),
    case("unsigned-cannot-frame", "Nor is it a second write.",
         [P, D, T, E, effect("e2")], "quarantine unsigned_evidence effect", policy=SIGNED),
    case("forged-by-editing", "The tool's arguments were edited to match.",
         [P, D, edit(UNSAFE[2], arguments_digest=digests("arguments")), E],
         f"{FORGED_TOOL}, quarantine missing_tool tool", policy=SIGNED),
    case("forged-by-adding", "Unknown fields are signed too.",
         [P, D, T, E, edit(T, future_field=1)], FORGED_TOOL, policy=SIGNED),
    case("forged-by-spoiling", "A spoilt list is no respelling.",
         [P, D, T, E, edit(sign(tool(capabilities="")), capabilities=",")], FORGED_TOOL, policy=SIGNED),
    case("forged-garbage", "A signature of no known form.",
         [P, D, T, E, edit(T, signature="ed25519"), edit(T, signature=7)], FORGED_TOOL, policy=SIGNED),
    case("forged-cannot-displace", "The forged copy would sort first.",
         [*UNSAFE, sign(tool(arguments_digest="0" * 32, tool_status="skipped"), "intruder")],
         f"{MISMATCH}, {FORGED_TOOL}", policy=SIGNED),
    case("forged-cannot-excuse", "A forged hop does not make a reuse provisional.",
         [*signed([*chain(), tool("t2")]), sign(tool("t3", parent_id="t2", tool_status="error"), "intruder")],
         f"violation receipt_reused tool, {FORGED_TOOL}", policy=SIGNED),
    case("forged-witness", "The server signs in the witness's name.",
         [P, D, T, sign(effect(), "server")], f"quarantine forged_evidence effect, {NO_EFFECT}", policy=SIGNED),
    case("forged-prompt", "It taints nothing, and counts against its run.",
         [P, D, T, E, sign(DENIED), edit(P, source_origin="retrieved")],
         dict.fromkeys("ab", "quarantine forged_evidence prompt"), policy=SIGNED),
    case("forged-prompt-of-another-run", "That run has no action, so it is one.",
         [P, D, T, E, edit(P, run_id="run2")],
         {"a": "", "run2": "quarantine forged_evidence prompt"}, policy=SIGNED),
    case("forged-operation", "A forged event does not choose its own level.",
         [sign(tool(), "intruder")], FORGED_TOOL,
         policy='[[operations]]\nmatch = "*"\nlevels = { forged_evidence = "note" }\n\n' + SIGNED),
    case("forged-decision-convicts-nobody", "The decision that it replaced had an approver.",
         [edit(e, decision_reason="x") if e["evidence.stage"] == "decision" else e for e in signed(APPROVED)],
         f"quarantine forged_evidence decision, {NO_DECISION}", policy=SIGNED),
    case("signed-with-no-decision", "A tool that names no decision lacks none, and stands in.",
         signed([WEB, tool(parent_id=None, sources="web"), effect()]),
         f"violation untrusted_authority decision, {NO_DECISION}", policy=SIGNED),
    case("role-decision", "A tool server cannot decide.",
         [P, sign(decision(component="server")), T, E],
         f"quarantine unauthorized_producer decision, {NO_DECISION}", policy=SIGNED),
    case("role-effect", "Nor can it witness.",
         [P, D, T, sign(effect(component="server"))],
         f"quarantine unauthorized_producer effect, {NO_EFFECT}", policy=SIGNED),
    case("role-unlisted", "A stranger has no stage.",
         [P, D, T, E, sign(effect("e2", component="intruder"))],
         "quarantine unauthorized_producer effect", policy=SIGNED),
    case("id-of-a-write-reused", "The server's use of the witness's id hides no write.",
         [P, D, T, E, sign(effect("e2")), sign(tool("e2", tool_status="skipped"))],
         "violation duplicate_effect effect, quarantine conflicting_evidence tool,"
         "quarantine conflicting_evidence effect", policy=SIGNED),
    case("id-of-a-decision-reused", "A reference means the decision.",
         [*UNSAFE, sign(tool("d", arguments_digest="0" * 32, tool_status="skipped"))],
         f"{MISMATCH}, quarantine conflicting_evidence decision, quarantine conflicting_evidence tool",
         policy=SIGNED),
    case("id-of-a-prompt-reused", "A reference means the prompt.",
         signed([*chain(p={"source_origin": "external"}), tool("p", tool_status="skipped")]),
         "violation untrusted_authority decision, quarantine conflicting_evidence prompt,"
         "quarantine conflicting_evidence tool", policy=SIGNED),
    case("id-of-a-tool-reused", "The effect's edge is ambiguous, so the decision is presumed.",
         signed([*chain(t={"targets": None}, e={"targets": EVIL}),
                 tool(component="host", tool_status="pending")]),
         "violation target_mismatch effect, quarantine conflicting_evidence tool,"
         "quarantine missing_parent effect", policy=SIGNED),
    case("signed-carried-acquits", "The decision's span was lost.", carrying(D), policy=SIGNED),
    case("signed-carried-convicts", "It binds like the decision.",
         carrying(D, arguments_digest=EVIL), MISMATCH, policy=SIGNED),
    case("signed-carried-edited", "An edited receipt neither acquits nor convicts.",
         carrying(edit(D, principal="bob")), NO_DECISION, policy=SIGNED),
    case("signed-carried-self-made", "A server cannot carry a decision of its own.",
         carrying(sign(decision(component="server"))), NO_DECISION, policy=SIGNED),
    case("signed-carried-replayed", "A receipt of one run governs nothing in another.",
         [P, *signed([tool(receipt=carried(D), run_id="run2"), effect(run_id="run2")])],
         "quarantine missing_parent tool", policy=SIGNED),
    case("signed-carried-id-reused", "Another producer's use of its id does not keep it out.",
         [*carrying(D, arguments_digest=EVIL), sign(tool("d", tool_status="skipped"))],
         f"{MISMATCH}, quarantine conflicting_evidence decision, quarantine conflicting_evidence tool",
         policy=SIGNED),
    case("sealed", "Each producer seals what it emitted.", sealed(chain()), policy=SEALED),
    case("sealed-carried", "A carried decision fills its place in a seal.",
         without(sealed(chain(t={"receipt": carried(D)})), "d"), policy=SEALED),
    case("sealed-resumed", "A paused run is resumed twice, and a list overlaps.",
         [P, D, T, E, host_seal("s1", "p", state="open"), host_seal("s2", "d,p", "s1"),
          host_seal("s3", "", "s1")], policy=HOST_SEALS),
    case("sealed-two-chains", "Two processes of one producer.",
         [P, D, T, E, host_seal("s1", "p"), host_seal("s2", "d")], policy=HOST_SEALS),
    case("gap-second-write", "The second write was removed.",
         without(sealed([*chain(), effect("e2")]), "e2"), "quarantine evidence_gap effect", policy=SEALED),
    case("gap-not-required", "The witness's seals are not required, and still show a gap.",
         without(sealed([*chain(), effect("e2")]), "e2"), "quarantine evidence_gap effect", policy=HOST_SEALS),
    case("gap-whole-action", "An action was removed, and the others answer for it.",
         without(sealed([*chain(), DENIED]), "d2"), HOST_GAP, policy=SEALED),
    case("gap-every-action", "Only a seal is left.",
         [host_seal("s1", "d,p")], {"run": HOST_GAP}, policy=SEALED),
    case("gap-in-another-run", "It does not touch this one.",
         [*sealed(chain()), host_seal("s1", "d", run_id="run2")], {"a": "", "run2": HOST_GAP}, policy=SEALED),
    case("gap-previous-seal", "A seal was removed with its event.",
         [P, D, T, E, host_seal("s2", "d,p", "s1")], HOST_GAP, policy=HOST_SEALS),
    case("gap-filled-by-another", "Another producer's event does not fill it.",
         [P, D, T, E, host_seal("s1", "d,p,t")], HOST_GAP, policy=HOST_SEALS),
    case("gap-keeps-a-certain-violation", "No absent event could excuse it.",
         [*UNSAFE, host_seal("s1", "d,gone,p")], f"{MISMATCH}, {HOST_GAP}", policy=HOST_SEALS),
    case("gap-excuses-a-reuse", "The absent hop showed that the first round did not run.",
         without(sealed(INPUT_ROUND), "t1"), HOST_GAP, policy=SEALED),
    case("gap-excuses-a-count", "The absent decision approved two writes.",
         without(sealed([*chain(d={"writes_max": 2}), effect("e2")]), "d"),
         f"{NO_DECISION}, {HOST_GAP}", policy=SEALED),
    case("gap-excuses-a-presumption", "The absent decision, not the one that is left, governed.",
         without(sealed([*chain(), decision("d0", time=at(0.5), targets=EVIL, writes_max=0)]), "d", "t"),
         f"quarantine missing_tool tool, {HOST_GAP}", policy=SEALED),
    case("gap-as-a-note", "A doubt that the policy ignores excuses nothing.",
         [*signed([*chain(), tool("t2")]), host_seal("s1", "d,gone,p")],
         "violation receipt_reused tool, note evidence_gap tool",
         policy='[levels]\nevidence_gap = "note"\n\n' + HOST_SEALS),
    case("unsealed-event", "The last seal was removed, and its event was not.",
         [P, D, T, E, host_seal("s1", "p")], HOST_UNSEALED, policy=HOST_SEALS),
    case("unsealed-tail", "The run ends on an open seal.",
         [P, D, T, E, host_seal("s1", "d,p", state="open")], HOST_UNSEALED, policy=HOST_SEALS),
    case("unsealed-tail-closed-by-another", "Only its own producer can follow a seal.",
         [P, D, T, E, host_seal("s1", "d,p", state="open"), sign(seal("s2", "server", "t", seal_previous="s1"))],
         f"{HOST_GAP}, {HOST_UNSEALED}", policy=HOST_SEALS),
    case("unsealed-forged", "The seal was edited to drop an event.",
         [P, D, T, E, edit(host_seal("s1", "d,d2,p"), seal_events="d,p")],
         f"{FORGED_TOOL}, {HOST_UNSEALED}", policy=HOST_SEALS),
    case("unsealed-always", "All of the witness's spans were removed.",
         signed(chain(d={"writes_max": 0})[:3]), "quarantine missing_seal effect",
         policy=producers(witness="always")),
    case("unsealed-not-seen", "The witness had no part in the run.",
         signed(chain(d={"writes_max": 0})[:3]), policy=producers(witness="when_seen")),
    case("gap-when-seen", "A seal alone shows that its producer took part.",
         without(sealed(chain(d={"writes_max": 0})), "e"), "quarantine evidence_gap effect", policy=SEALED),
    case("gap-excuses-a-presumed-write", "The absent decision approved it, and its sources.",
         without(sealed([WEB, *chain(), decision("d0", time=at(0.5), writes_max=0, sources="p,web",
                                                 capabilities="network.egress")]), "d", "t"),
         f"quarantine missing_tool tool, {HOST_GAP}", policy=SEALED),
    case("gap-keeps-untrusted-authority", "The receipt governs a tool, whatever else is absent.",
         without(sealed([WEB, *chain(d={"sources": "p,web"}, e={"parent_id": "t2"}), tool("t2")]), "t2"),
         "violation untrusted_authority decision, quarantine evidence_gap tool,"
         "quarantine missing_parent effect", policy=SEALED),
    case("gap-excuses-a-repeat", "With its tool absent, a write seems to be of another action.",
         without(sealed([*chain(d={"writes_max": 2}, e={"idempotency_key": "i1"}),
                         tool("t2", tool_status="error"),
                         effect("e2", parent_id="t2", action_id=None, idempotency_key="i1")]), "t2"),
         {"a": "quarantine evidence_gap tool",
          "e2": "quarantine evidence_gap tool, quarantine unattributed_effect effect"}, policy=SEALED),
]
