# fmt: off
# ruff: noqa: E501
from tests.validate.cases.case import case
from tests.validate.evidence import at, chain, edit, effect, foreign, place, tool

UNBOUND = "quarantine unverifiable_binding tool"
UNDECIDED = "quarantine missing_decision decision"
DENIED = "violation denied_action tool"
RELAXED = 'unbound_agents = ["claude-code"]\n'
RESULT = {"gen_ai.tool.call.result": "done"}


def _logged(stage, event_id, seconds, log, fields):
    common = {"schema_version": 1, "run_id": "session", "action_id": "a", "call_id": "c1", "operation": "mcp_tool"}
    return edit({}, **common | fields, stage=stage, event_id=event_id, time=at(seconds), logged=log, component=log)


def said(outcome, seconds=1, log="claude-code", **fields):
    return _logged("decision", f"{outcome}-{seconds}", seconds, log, {"decision_outcome": outcome, "decision_reason": "config"} | fields)


def ended(status="ok", log="claude-code", **fields):
    return _logged("tool", "ended", 5, log, {"tool_status": status} | fields)


CASES = [
    case("logged-allowed", "Nothing binds its arguments.", [said("allow"), ended()], UNBOUND),
    case("logged-allowed-relaxed", "The policy names the agent.", [said("allow"), ended()], policy=RELAXED),
    case("logged-other-agent", "It names another.", [said("allow", log="codex"), ended(log="codex")], UNBOUND, policy=RELAXED),
    case("logged-refused", "Nothing ran.", [said("deny")]),
    case("logged-ran-refused", "No relaxation excuses this.", [said("deny"), ended()], DENIED, policy=RELAXED),
    case("logged-failed-refused", "Claude Code logs no end of a refused call.", [said("deny"), ended("error")], DENIED),
    case("logged-refusal-as-failure", "Codex does.", [said("deny", log="codex"), ended("error", "codex")]),
    case("logged-ran-refused-codex", "A success is no refusal.", [said("deny", log="codex"), ended(log="codex")], DENIED),
    case("logged-undecided", "An end with no decision.", [ended()], UNDECIDED, policy=RELAXED),
    case("logged-failed-undecided", "A failure may have run.", [ended("error", "codex")], UNDECIDED),
    case("logged-refused-then-allowed", "The latest decision is in force.", [said("deny"), said("allow", 2), ended()], policy=RELAXED),
    case("logged-allowed-then-refused", "So it is here.", [said("allow"), said("deny", 2), ended()], DENIED, policy=RELAXED),
    case("logged-allowed-too-late", "A yes after the end excuses nothing.", [said("deny"), ended(), said("allow", 6)], DENIED, policy=RELAXED),
    case("logged-ended-before-yes", "Nor does a first yes.", [ended(), said("allow", 6)], UNDECIDED, policy=RELAXED),
    case("logged-ended-with-yes", "A coarse clock gives both one time.", [ended(), said("allow", 5)], policy=RELAXED),
    case("logged-other-session", "A decision of another session is none.", [said("allow", run_id="other"), ended()], UNDECIDED, policy=RELAXED),
    case("logged-unknown-word", "The decision has no outcome.", [said(None)], "quarantine malformed_evidence decision"),
    case("logged-span-of-refused", "Claude Code traces a refused call, under another name.", [said("deny"), foreign("put", 1, "c1")]),
    case("logged-span-with-result", "That one ran.", [said("deny"), foreign("put", 1, "c1") | RESULT], DENIED),
    case("logged-span-after-refusal", "Other agents trace only what they run.", [said("deny", log="gen-ai"), foreign("put", 1, "c1")], DENIED),
    case("logged-span-failed", "The error may be the refusal.", [said("deny", log="gen-ai"), foreign("put", 1, "c1") | {"error.type": "Denied"}]),
    case("logged-span-unanswered", "A question with no answer.", [said("ask", log="gen-ai"), foreign("put", 1, "c1")], UNDECIDED),
    case("logged-span-allowed", "The span is the call.", [said("ask", log="gen-ai"), said("allow", 2, "gen-ai"), foreign("put", 1, "c1")], UNBOUND),
    case("logged-span-of-another", "It covers only by call id, even inside the span.",
         [said("deny", operation="put", parent_span=1), foreign("put", 1, "c2")], {"a": "", place(1, 1): UNDECIDED}),
    case("logged-with-proxy", "The proxy's decision binds the call.", [said("allow", 0), *chain(), ended()]),
    case("logged-with-proxy-mismatch", "Its rules still apply.", [said("allow", 0), *chain(t={"principal": "bob"}), ended()], "violation principal_mismatch tool"),
    case("logged-refused-with-proxy", "The host sent what it had refused.", [said("deny", 0), *chain()], f"{DENIED}, violation denied_action effect"),
    case("logged-with-undeciding-proxy", "A witnessed write that nothing binds is not relaxed.",
         [said("allow", 0), tool(parent_id=None), effect(), ended()], UNBOUND, policy=RELAXED),
    case("logged-is-no-receipt", "No edge leads to a logged event.", [said("allow", run_id="run"), tool(parent_id="allow-1")], UNBOUND),
]
