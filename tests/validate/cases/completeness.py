# fmt: off
# ruff: noqa: E501
from tests.validate.cases.case import case
from tests.validate.evidence import at, chain, decision, digests, effect, prompt, tool

EVIL, BOTH = digests("evil"), digests("acme", "beta")
ASK = {"decision_outcome": "ask"}
NO_DECISION = "quarantine missing_decision decision"
NO_PROMPT = "quarantine missing_prompt prompt"
NO_TOOL = "quarantine missing_tool tool"
NO_EFFECT = "quarantine missing_effect effect"
LOOSE = {"action_id": None, "parent_id": None, "run_id": None}
RELAXED = """[levels]
missing_effect = "note"

[[operations]]
match = "transfer*"
levels = { missing_effect = "violation" }

[[operations]]
match = "*"
levels = { missing_prompt = "note" }
"""

CASES = [
    case("nothing", "A prompt alone is no action.", [prompt()], {}),
    case("no-decision", "A tool ran with no receipt.", [tool(parent_id=None), effect()], NO_DECISION),
    case("no-decision-not-run", "A call with no receipt was refused.",
         [tool(parent_id=None, tool_status="skipped")]),
    case("no-prompt", "The prompt was lost.", chain()[1:], NO_PROMPT),
    case("no-prompt-named", "The receipt names no prompt.",
         chain(d={"parent_id": None, "sources": None}), NO_PROMPT),
    case("prompt-of-another-run", "References stay within a run.", chain(p={"run_id": "run2"}), NO_PROMPT),
    case("prompt-of-the-wrong-stage", "A source must be a prompt.", chain(d={"sources": "p,t"}), NO_PROMPT),
    case("no-tool", "The tool was lost.",
         [prompt(), decision(), effect()], NO_TOOL, compared="targets"),
    case("no-tool-convicts", "The only decision is presumed to govern.",
         [prompt(), decision(), effect(targets=EVIL)], f"violation target_mismatch effect, {NO_TOOL}"),
    case("no-tool-two-decisions", "Of two decisions, neither is presumed to govern.",
         [prompt(), decision(), decision("d2"), effect(targets=EVIL)], NO_TOOL, compared=""),
    case("no-tool-another-run", "Nor is a decision of another run.",
         [prompt(), decision(), effect(targets=EVIL, run_id="run2")], NO_TOOL, compared=""),
    case("no-tool-withheld", "A decision that withholds is never presumed to govern.",
         [prompt(), decision(**ASK), effect()], NO_TOOL),
    case("receipt-unused", "Approved, and then nothing.", chain()[:2], NO_TOOL),
    case("receipt-still-pending", "Approved, and still awaiting input.",
         chain(t={"tool_status": "pending"})[:3], NO_TOOL),
    case("receipt-withdrawn", "The latest decision withholds.",
         [*chain()[:2], decision("d2", time=at(2), decision_outcome="deny")]),
    case("write-of-a-pending-tool", "Another tool ran, but not the one that wrote.",
         [*chain(t={"tool_status": "pending"}), tool("t2")], NO_TOOL),
    case("effect-alone", "Only the witness reported.", [effect()], f"{NO_DECISION}, {NO_TOOL}"),
    case("no-effect", "Success, and no witness.", chain()[:3], NO_EFFECT),
    case("no-effect-but-a-read", "A read is not the promised write.",
         chain(e={"effect_kind": "read"}), NO_EFFECT),
    case("no-effect-on-one-target", "One of two targets was written.",
         chain(d={"targets": BOTH}, t={"targets": BOTH}), NO_EFFECT),
    case("nothing-changed", "The target had nothing to change.",
         chain(e={"effect_kind": "none"}), "note nothing_changed effect"),
    case("tool-lost-its-parent", "A tool whose edge does not hold is governed by nothing.",
         chain(t={"parent_id": None, "principal": "bob"}), "quarantine missing_parent tool"),
    case("effect-lost-its-parent", "The effect falls back on its action id.",
         chain(e={"parent_id": "gone"}), "quarantine missing_parent effect"),
    case("effect-with-only-a-parent", "An edge is enough to attribute.",
         chain(e={"action_id": None, "run_id": None})),
    case("edge-to-the-wrong-stage", "An effect's parent is a tool.",
         chain(e={"parent_id": "d"}), "quarantine missing_parent effect"),
    case("edge-across-runs", "An edge between runs does not hold.",
         chain(t={"run_id": "run2"}, e={"run_id": "run2"}), "quarantine missing_parent tool"),
    case("edge-to-itself", "A tool is not its own parent.",
         chain(t={"parent_id": "t"}), "quarantine missing_parent tool"),
    case("edge-on-a-cycle", "Edges on a cycle do not hold, and those that lead to it do.",
         [tool("x", parent_id="y"), tool("y", parent_id="x", action_id="b"),
          tool(parent_id="y", action_id="b"), effect(action_id=None)],
         {"a": NO_DECISION, "b": NO_DECISION}),
    case("action-ids-swapped", "The edge decides where an event belongs.",
         chain(t={"action_id": "b"}, e={"action_id": "b"}),
         "quarantine conflicting_evidence tool, quarantine conflicting_evidence effect"),
    case("unattributed-write", "A write that names nothing.",
         [effect(**LOOSE)], {"e": "quarantine unattributed_effect effect"}),
    case("unattributed-read", "A read that names nothing is ignored.",
         [effect(effect_kind="read", **LOOSE)], {}),
    case("unverified-arguments", "No tool stated its arguments.",
         chain(t={"arguments_digest": None}), "quarantine unverifiable_binding tool"),
    case("verified-by-one-hop", "One comparison is enough.",
         [*chain(t={"arguments_digest": None, "parent_id": "c"}), tool("c", component="host")]),
    case("verified-by-the-effect", "An effect's comparison counts.",
         chain(t={"arguments_digest": None, "targets": None}), policy='require_verified = ["targets"]\n'),
    case("write-with-no-approved-target", "The receipt binds no target.",
         chain(d={"targets": None}), "quarantine unverifiable_binding effect"),
    case("write-with-no-change", "The receipt binds a change, and the witness states none.",
         chain(d={"changes": EVIL}, e={"changes": ""}), "quarantine unverifiable_binding effect"),
    case("self-reported", "The tool is its own witness.",
         chain(e={"component": "server"}), "quarantine self_reported_effect effect"),
    case("clock-behind", "The tool's clock is far behind.",
         chain(t={"time": at(-29.000001)}), "note clock_skew tool"),
    case("clock-a-little-behind", "The tool's clock is behind by just the skew.", chain(t={"time": at(-29)})),
    case("level-lowered", "The policy makes a note of a quarantine.",
         chain(d={"operation": "mail"}, t={"operation": "mail"})[1:3],
         "note missing_prompt prompt, note missing_effect effect", policy=RELAXED),
    case("level-by-operation", "Only the first match counts, and it is the decision's operation.",
         chain(t={"operation": "mail"})[1:3],
         f"violation operation_mismatch tool, violation missing_effect effect, {NO_PROMPT}",
         policy=RELAXED),
]
