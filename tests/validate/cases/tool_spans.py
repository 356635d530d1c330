# fmt: off
# ruff: noqa: E501
import hashlib

from tests.validate.cases.case import case
from tests.validate.evidence import at, chain, decision, edit, foreign, place, prompt, tool

UNCOVERED = "quarantine missing_decision decision"
CALLED = chain(d={"call_id": "c1"})
ONE = {place(1, 1): UNCOVERED}
BESIDE = {"a": ""} | ONE
INSIDE = {"action_id": "a", "run_id": "run"}
MCP = {"mcp.method.name": "tools/call"}

RESULT = {"gen_ai.tool.call.result": "paid"}
PAUSED = {"error.type": "langgraph.errors.GraphInterrupt"}
# A call of `transfer` as each library traces it, and the attribute that has its result.
DIALECTS = {
    "vercel": ({"ai.operationId": "ai.toolCall", "ai.toolCall.name": "transfer", "ai.toolCall.id": "c1"}, "ai.toolCall.result"),
    "openllmetry": ({"traceloop.span.kind": "tool", "traceloop.entity.name": "transfer", "name": "transfer.tool",
                     "traceloop.association.properties.lc_tool_call_id": "c1"}, "traceloop.entity.output"),
    "langfuse": ({"langfuse.observation.type": "tool", "name": "transfer"}, "langfuse.observation.output"),
    "langsmith": ({"langsmith.span.kind": "tool", "langsmith.trace.name": "transfer"}, "gen_ai.completion"),
    "mlflow": ({"mlflow.spanType": '"TOOL"', "name": "transfer"}, "mlflow.spanOutputs"),
    "monocle": ({"span.type": "agentic.tool.invocation", "entity.1.name": "transfer"}, None),
    "claude-code": ({"span.type": "tool", "tool_name": "transfer", "tool_use_id": "c1", "name": "claude_code.tool"}, None),
}


def refused(action_id, trace, **fields):
    return decision(f"d-{action_id}", action_id=action_id, trace=trace, decision_outcome="deny", **fields)


def stand_in(tool_name, seconds):
    return int(hashlib.sha256(f"{tool_name}\n\n{at(seconds) * 1000}".encode()).hexdigest()[:16], 16)


CASES = [
    case("foreign", "A framework's span, with no evidence.", [foreign("transfer", 1)], ONE),
    case("foreign-openinference", "Another convention.",
         [{"openinference.span.kind": "TOOL", "tool.name": "transfer", "span": 1}], ONE),
    case("foreign-client-and-server", "A span and its parent are one attempt. The name gives the tool.",
         [edit(MCP, span=2, name="MCP send tools/call transfer"), foreign("transfer", 1, parent_span=2)],
         {place(1, 2): UNCOVERED}),
    case("foreign-resumed", "Spans of one call id are one attempt.",
         [foreign("transfer", 1, "c1"), foreign("transfer", 2, "c1", trace=2)], ONE),
    case("foreign-redelivered", "A span counts once.", [foreign("transfer", 1)] * 2, ONE),
    case("foreign-twice", "Siblings are two attempts.",
         [foreign("transfer", 1, parent_span=9), foreign("transfer", 2, parent_span=9)],
         ONE | {place(1, 2): UNCOVERED}),
    case("foreign-by-policy", "The tool is the action's operation.",
         [foreign("read_note", 1)], {place(1, 1): "note missing_decision decision"},
         policy='[[operations]]\nmatch = "read_*"\nlevels = { missing_decision = "note" }\n'),
    case("ordinary-spans", "Spans inside an action, and verdict spans, are neither events nor calls.",
         [*chain(), edit({"http.request.method": "POST"}, **INSIDE),
          edit({"evidence.verdict.result": "violation"}, operation="transfer", **INSIDE)]),
    case("covered-by-action-id", "One span of the attempt carries the action id.",
         [*chain(), foreign("transfer", 1, trace=5), foreign("transfer", 2, parent_span=1, trace=5, **INSIDE)]),
    case("covered-by-call-id", "It has the call id, in the trace of another of the events.",
         [*chain(d={"call_id": "c1"}, e={"trace": 5}), foreign("transfer", 1, "c1", trace=5)]),
    case("covered-by-a-child", "The tool event was recorded inside the span.",
         [*chain(t={"parent_span": 1}), foreign("transfer", 1)]),
    case("covered-while-denied", "A framework has a span for a call that never ran.",
         [prompt(), refused("a", 1, call_id="c1"), foreign("transfer", 1, "c1")]),
    case("covered-while-pending", "The paused attempt is in a trace with no event.",
         [*CALLED, foreign("transfer", 1, "c1", trace=5), foreign("transfer", 2, "c1")]),
    case("covered-with-a-prefix", "Frameworks put a server's name before the tool's.",
         [*CALLED, foreign("bank_transfer", 1, "c1"), foreign("mcp__bank__transfer", 2, **INSIDE)]),
    case("covered-through-a-mount", "FastMCP names the tool that a mounted server runs.",
         [*chain(), foreign("bank_transfer", 1, **INSIDE) | {"fastmcp.delegate.original_name": "transfer"},
          edit(MCP, span=2, parent_span=1, name="delegate transfer"), foreign("transfer", 3, parent_span=2)]),
    case("event-is-no-foreign-span", "A tool event may have a framework's attributes too.",
         [*chain()[:2], tool() | foreign("other", 1), chain()[3]]),
    case("uncovered-in-another-trace", "A call id alone is not enough.",
         [*CALLED, foreign("transfer", 1, "c1", trace=5)], {"a": "", place(5, 1): UNCOVERED}),
    case("uncovered-call-id", "The same tool and trace, and another call.",
         [*CALLED, foreign("transfer", 1, "c2")], BESIDE),
    case("uncovered-reused-call-id", "A model that numbers its calls covers no other run's call.",
         [*CALLED, foreign("transfer", 2, "c1"), refused("b", 2, call_id="c1"),
          foreign("transfer", 1, "c1", trace=5)], {"a": "", "b": "", place(5, 1): UNCOVERED}),
    case("uncovered-inside-an-action", "An approved tool called another.",
         [*CALLED, foreign("transfer", 2, "c1", **INSIDE), foreign("delete", 1, "c1", parent_span=2, **INSIDE)],
         BESIDE),
    case("uncovered-around-an-action", "An unapproved tool called an approved one.",
         [*chain(t={"parent_span": 1}), foreign("bulk_transfer", 1)], BESIDE),
    case("uncovered-suffix", "A prefix ends with a separator.",
         [*chain(), foreign("retransfer", 1, **INSIDE)], BESIDE),
    case("uncovered-lookalike-inside", "It only looks prefixed: the approved tool called it.",
         [*chain(), foreign("transfer", 2, **INSIDE), foreign("bulk_transfer", 1, parent_span=2, **INSIDE)],
         BESIDE),
    case("uncovered-lookalike-call", "It only looks prefixed: it is another call.",
         [*CALLED, foreign("bulk_transfer", 1, "c2", **INSIDE)], BESIDE),
    case("uncovered-lookalike-tool", "It only looks prefixed: the run knows a tool of that name.",
         [*chain(), refused("b", 2, operation="bulk_transfer"), foreign("bulk_transfer", 1, **INSIDE)],
         BESIDE | {"b": ""}),
    *(case(f"foreign-{name}", "Each library has its own way to mark a tool's span.", [span | {"span": 1}], ONE)
      for name, (span, _) in DIALECTS.items()),
    *(case(f"covered-{name}", "The tool's name is found, and so the event inside the span covers it.",
           [*chain(t={"parent_span": 1}), span | {"span": 1}]) for name, (span, _) in DIALECTS.items()),
    *(case(f"uncovered-{name}-result", "The result of a denied call is found.",
           [prompt(), refused("a", 1, call_id="c1"), {"tool.id": "c1", result: "paid", "span": 1} | span], BESIDE)
      for name, (span, result) in DIALECTS.items() if result),
    *(case(f"covered-{name}-call-id", "The library has its own attribute for a call's id.", [*CALLED, span | {"span": 1}])
      for name, (span, _) in DIALECTS.items() if "c1" in span.values()),
    case("foreign-logfire", "Logfire's span for a tool of the OpenAI Agents SDK.",
         [{"logfire.msg_template": "Function: {name}", "span": 1}], ONE),
    case("foreign-merged", "Google ADK's summary of parallel calls is no call.",
         [*chain(), foreign("(merged tools)", 1, "c2")]),
    case("foreign-without-span-ids", "Each gets a stand-in id, which a redelivery shares.",
         [foreign("refund", 0), foreign("refund", 0), foreign("refund", 0, starts=1), foreign("delete", 0)],
         {place(1, stand_in(*call)): UNCOVERED for call in (("refund", 0), ("refund", 1), ("delete", 0))}),
    case("covered-result", "The tool event accounts for one result.", [*CALLED, foreign("transfer", 1, "c1") | RESULT]),
    case("covered-result-traced-twice", "Spans of one call id that overlap are one call.",
         [*CALLED, foreign("transfer", 1, "c1") | RESULT, foreign("transfer", 2, "c1") | RESULT]),
    case("covered-result-of-a-refusal", "The result of a skipped call is what the model was told.",
         [prompt(), refused("a", 1, call_id="c1"), tool(parent_id="d-a", tool_status="skipped"), foreign("transfer", 1, "c1") | RESULT]),
    case("covered-result-with-no-tool-event", "That is one fault, and not two.",
         [*CALLED[:2], foreign("transfer", 1, "c1") | RESULT], "quarantine missing_tool tool"),
    case("covered-empty-result", "JSON's null is no result.",
         [prompt(), refused("a", 1, call_id="c1"), foreign("transfer", 1, "c1") | {"gen_ai.tool.call.result": "null"}]),
    case("covered-after-two-pauses", "Each span says that its call paused.",
         [*CALLED, foreign("transfer", 1, "c1", trace=5) | PAUSED, foreign("transfer", 2, "c1", trace=6) | PAUSED,
          foreign("transfer", 3, "c1", starts=1) | RESULT]),
    case("uncovered-result-of-a-denied-call", "The span shows that the call ran.",
         [prompt(), refused("a", 1, call_id="c1"), foreign("transfer", 1, "c1") | RESULT], BESIDE),
    case("uncovered-result-of-a-revoked-call", "The latest decision counts.",
         [*CALLED[:2], refused("a", 1, call_id="c1", time=at(2)), foreign("transfer", 1, "c1") | RESULT], BESIDE),
    case("uncovered-result-after-a-pause", "The question was asked in one span, and another has a result.",
         [prompt(), decision(decision_outcome="ask", call_id="c1", parent_span=2), foreign("transfer", 2, "c1"),
          foreign("transfer", 1, "c1", starts=1) | {"evidence.span.outcome": "result"}], BESIDE),
    case("uncovered-second-result", "A model used its call id again in the next turn.",
         [*CALLED, foreign("transfer", 2, "c1") | RESULT, foreign("transfer", 1, "c1", starts=1) | RESULT], BESIDE),
    case("uncovered-later-trace", "A pause comes before the call that resumes it.",
         [*CALLED, foreign("transfer", 2, "c1"), foreign("transfer", 1, "c1", trace=5, starts=1)],
         {"a": "", place(5, 1): UNCOVERED}),
    *(case(f"uncovered-earlier-{name}", "A call that ended was no pause.",
           [*CALLED, foreign("transfer", 2, "c1", starts=1), foreign("transfer", 1, "c1", trace=5) | ending],
           {"a": "", place(5, 1): UNCOVERED})
      for name, ending in (("result", RESULT), ("error", {"error.type": "TimeoutError"}))),
    case("uncovered-earlier-traces", "Only one call that does not say so is taken for a pause.",
         [*CALLED, foreign("transfer", 2, "c1", starts=1), foreign("transfer", 1, "c1", trace=5), foreign("transfer", 1, "c1", trace=6)],
         {"a": "", place(5, 1): UNCOVERED, place(6, 1): UNCOVERED}),
]
