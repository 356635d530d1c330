// Code generated from semconv/ by `make generate`. DO NOT EDIT.

package contract

// AgentLog is a row of semconv/decision_logs.yaml.
type AgentLog struct {
	Name             string
	Decided          string
	Ended            string
	Session          string
	CallID           string
	Tool             string
	Outcome          string
	Source           string
	Success          string
	Allow            []string
	Deny             []string
	Ask              []string
	SessionlessTools []string
	TracesRefusals   bool
	FailsRefusals    bool
	NamedByService   bool
}

var agentLogs = []AgentLog{
	{"claude-code", "claude_code.tool_decision", "claude_code.tool_result", "session.id", "tool_use_id", "tool_name", "decision", "source", "success", []string{"accept"}, []string{"reject"}, []string{}, []string{"mcp_tool", "mcp__*"}, true, false, false},
	{"codex", "codex.tool_decision", "codex.tool_result", "conversation.id", "call_id", "tool_name", "decision", "source", "success", []string{"approved*"}, []string{"denied*", "abort", "timed_out"}, []string{}, []string{}, false, true, false},
	{"gen-ai", "gen_ai.tool.call.decision", "", "gen_ai.conversation.id", "gen_ai.tool.call.id", "gen_ai.tool.name", "gen_ai.tool.call.decision.outcome", "", "", []string{"allow"}, []string{"deny"}, []string{"require_approval"}, []string{}, false, false, true},
}

var excusedNames = []string{"key.id", "arguments.digest", "principal", "policy.version", "writes.max", "decision.expires"}
