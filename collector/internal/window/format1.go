package window

import "otel-evidence.example/collector/internal/contract"

// layoutOfFormat1 is the layout of a store that does not name its own.
var layoutOfFormat1 = contract.Layout{
	Stages: []string{"prompt", "decision", "tool", "effect", "seal"},
	Fields: []string{
		"schema.version", "stage", "event.id", "component", "time", "run.id", "action.id", "parent.id", "call.id",
		"key.id", "signature", "source.origin", "source.id", "source.derived_from", "content.digest",
		"memory.owner", "sources", "decision.outcome", "decision.reason", "decision.approver", "decision.expires",
		"policy.version", "writes.max", "principal", "operation", "arguments.digest", "arguments.fields", "targets",
		"scopes", "target.label", "changes", "capabilities", "delegation.depth", "idempotency.key", "tool.status",
		"receipt", "effect.kind", "effect.ref", "seal.events", "seal.previous", "seal.state",
	},
	Rules: []string{
		"principal_mismatch", "operation_mismatch", "target_mismatch", "arguments_mismatch",
		"capability_escalation", "delegation_exceeded", "change_mismatch", "idempotency_mismatch", "foreign_memory",
		"poisoned_memory", "untrusted_authority", "denied_action", "receipt_expired", "receipt_reused",
		"unapproved_write", "duplicate_effect", "forged_evidence", "unsigned_evidence", "unauthorized_producer",
		"malformed_evidence", "conflicting_evidence", "state_lost", "unattributed_effect", "missing_decision",
		"missing_prompt", "missing_tool", "missing_effect", "missing_parent", "unverifiable_binding",
		"self_reported_effect", "evidence_gap", "missing_seal", "duplicate_delivery", "clock_skew",
		"nothing_changed",
	},
}

// isOfFormat1 goes by the earliest time, which that format does not have.
func (s *storedGroup) isOfFormat1() bool { return s.Earliest < 0 }

// assumeSigned is for an event of format 1, which does not say whether it had a signature.
func assumeSigned(event *contract.Event) {
	var decision contract.Event
	if event.Marks |= contract.HasSignature; event.CarriedDecision(&decision) {
		decision.Marks = contract.HasSignature
		event.Carry(&decision)
	}
}
