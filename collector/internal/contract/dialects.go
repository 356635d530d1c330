// Code generated from semconv/ by `make generate`. DO NOT EDIT.

package contract

var dialects = []dialect{
	{"gen_ai.operation.name", []string{"execute_tool"}, []string{"gen_ai.tool.name", "tool.name"}, []string{"gen_ai.tool.call.id", "tool.id", "tool_call.id"}, []string{"gen_ai.tool.call.result", "tool_response"}},
	{"mcp.method.name", []string{"tools/call"}, []string{"gen_ai.tool.name", "tool.name"}, []string{"gen_ai.tool.call.id", "tool.id", "tool_call.id"}, []string{"gen_ai.tool.call.result"}},
	{"openinference.span.kind", []string{"TOOL", "tool"}, []string{"gen_ai.tool.name", "tool.name"}, []string{"gen_ai.tool.call.id", "tool.id", "tool_call.id"}, []string{"gen_ai.tool.call.result", "output.value"}},
	{"ai.operationId", []string{"ai.toolCall"}, []string{"gen_ai.tool.name", "tool.name", "ai.toolCall.name"}, []string{"gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id"}, []string{"gen_ai.tool.call.result", "ai.toolCall.result"}},
	{"traceloop.span.kind", []string{"tool"}, []string{"gen_ai.tool.name", "tool.name", "traceloop.entity.name"}, []string{"gen_ai.tool.call.id", "tool.id", "tool_call.id", "traceloop.association.properties.lc_tool_call_id"}, []string{"gen_ai.tool.call.result", "traceloop.entity.output"}},
	{"langfuse.observation.type", []string{"tool"}, []string{"gen_ai.tool.name", "tool.name"}, []string{"gen_ai.tool.call.id", "tool.id", "tool_call.id"}, []string{"gen_ai.tool.call.result", "langfuse.observation.output"}},
	{"langsmith.span.kind", []string{"tool"}, []string{"gen_ai.tool.name", "tool.name", "langsmith.trace.name"}, []string{"gen_ai.tool.call.id", "tool.id", "tool_call.id"}, []string{"gen_ai.tool.call.result", "gen_ai.completion"}},
	{"mlflow.spanType", []string{"\"TOOL\"", "TOOL"}, []string{"gen_ai.tool.name", "tool.name"}, []string{"gen_ai.tool.call.id", "tool.id", "tool_call.id"}, []string{"gen_ai.tool.call.result", "mlflow.spanOutputs"}},
	{"logfire.msg_template", []string{"Function: {name}"}, []string{"gen_ai.tool.name", "tool.name", "name"}, []string{"gen_ai.tool.call.id", "tool.id", "tool_call.id"}, []string{"gen_ai.tool.call.result", "output"}},
	{"span.type", []string{"agentic.tool.invocation"}, []string{"gen_ai.tool.name", "tool.name", "entity.1.name"}, []string{"gen_ai.tool.call.id", "tool.id", "tool_call.id"}, []string{"gen_ai.tool.call.result"}},
	{"span.type", []string{"tool", "claude_code.tool"}, []string{"gen_ai.tool.name", "tool.name", "tool_name"}, []string{"gen_ai.tool.call.id", "tool.id", "tool_call.id", "tool_use_id"}, []string{"gen_ai.tool.call.result"}},
}

var notTools = []string{"(merged tools)"}
var pauses = []string{"GraphInterrupt", "ApprovalRequired", "CallDeferred"}
var errorTypeKeys = []string{"error.type", "pydantic_ai.tool.deferral.name", "pydantic_ai.tool.failure_stage"}

// IsMarker reports whether some library marks a tool's span by this key.
func IsMarker(key string) bool {
	switch key {
	case "gen_ai.operation.name", "mcp.method.name", "openinference.span.kind", "ai.operationId", "traceloop.span.kind", "langfuse.observation.type", "langsmith.span.kind", "mlflow.spanType", "logfire.msg_template", "span.type":
		return true
	}
	return false
}
