// Code generated from semconv/ by `make generate`. DO NOT EDIT.

package contract

const (
	StagePrompt Stage = iota
	StageDecision
	StageTool
	StageEffect
	StageSeal
	StageTally
	stageCount
)

var stageNames = [stageCount]string{"prompt", "decision", "tool", "effect", "seal", "tally"}

const (
	SchemaVersion Field = iota
	StageField
	EventID
	Component
	Time
	RunID
	ActionID
	ParentID
	CallID
	KeyID
	Signature
	SourceOrigin
	SourceID
	SourceDerivedFrom
	ContentDigest
	MemoryOwner
	Sources
	DecisionOutcome
	DecisionReason
	DecisionApprover
	DecisionExpires
	ApprovalID
	PolicyVersion
	WritesMax
	Principal
	Operation
	ArgumentsDigest
	ArgumentsFields
	ArgumentsComplete
	ArgumentsDefaults
	Targets
	Scopes
	TargetLabel
	TargetKinds
	Changes
	ChangeVerbatim
	Pairs
	Capabilities
	DelegationDepth
	IdempotencyKey
	ToolStatus
	ToolEnded
	Receipt
	EffectKind
	EffectRef
	SealEvents
	SealPrevious
	SealState
	TallyID
	TallyStream
	TallyNumber
	TallySince
	TallyRuns
	TallyLostCauses
	TallyLostRuns
	TallyWatchKinds
	TallyWatchSince
	TallyWatchUntil
	TallyWatchNoise
	ApprovalRequired
	SourcesTrail
	ChangeTerms
	Logged
	FieldCount
)

var specs = [FieldCount]spec{
	{"evidence.schema.version", formInteger, [stageCount]string{"required", "required", "required", "required", "required", "required"}, nil, false, []string{"*"}},
	{"evidence.stage", formEnum, [stageCount]string{"required", "required", "required", "required", "required", "required"}, []string{"prompt", "decision", "tool", "effect", "seal", "tally"}, false, []string{"*"}},
	{"evidence.event.id", formID, [stageCount]string{"required", "required", "required", "required", "required", "required"}, nil, false, []string{"*"}},
	{"evidence.component", formText, [stageCount]string{"required", "required", "required", "required", "required", "required"}, nil, false, []string{"*"}},
	{"evidence.time", formTime, [stageCount]string{"required", "required", "required", "required", "required", "required"}, nil, false, []string{"*"}},
	{"evidence.run.id", formID, [stageCount]string{"required", "required", "required", "action.id", "required", ""}, nil, false, []string{"*"}},
	{"evidence.action.id", formID, [stageCount]string{"", "required", "required", "optional", "", ""}, nil, false, []string{"*"}},
	{"evidence.parent.id", formID, [stageCount]string{"", "optional", "optional", "optional", "", ""}, nil, false, []string{"*"}},
	{"evidence.call.id", formText, [stageCount]string{"", "optional", "optional", "", "", ""}, nil, false, []string{"missing_decision", "denied_action"}},
	{"evidence.key.id", formID, [stageCount]string{"optional", "required", "digest", "required", "", ""}, nil, false, []string{"target_mismatch", "arguments_mismatch", "change_mismatch", "missing_effect", "unverifiable_binding", "malformed_evidence", "duplicate_effect"}},
	{"evidence.signature", formString, [stageCount]string{"optional", "optional", "optional", "optional", "optional", "optional"}, nil, false, []string{"forged_evidence", "unsigned_evidence", "unauthorized_producer", "evidence_gap", "missing_seal"}},
	{"evidence.source.origin", formEnum, [stageCount]string{"required", "", "", "", "", ""}, []string{"user_input", "system", "tool_output", "retrieved", "agent_generated", "a2a_inbound", "external"}, false, []string{"poisoned_memory", "untrusted_authority", "missing_prompt", "unproven_source", "foreign_memory", "evidence_gap"}},
	{"evidence.source.id", formText, [stageCount]string{"optional", "", "", "", "", ""}, nil, true, []string{"poisoned_memory", "untrusted_authority", "unproven_source"}},
	{"evidence.source.derived_from", formIDs, [stageCount]string{"optional", "", "", "", "", ""}, nil, false, []string{"foreign_memory", "poisoned_memory", "untrusted_authority", "missing_prompt", "unproven_source"}},
	{"evidence.content.digest", formDigest, [stageCount]string{"optional", "", "", "", "", ""}, nil, false, nil},
	{"evidence.memory.owner", formText, [stageCount]string{"optional", "", "", "", "", ""}, nil, true, []string{"foreign_memory", "poisoned_memory", "unproven_source", "untrusted_authority"}},
	{"evidence.sources", formIDs, [stageCount]string{"", "parent.id", "optional", "", "", ""}, nil, false, []string{"foreign_memory", "poisoned_memory", "untrusted_authority", "missing_prompt", "malformed_evidence", "unproven_source"}},
	{"evidence.decision.outcome", formEnum, [stageCount]string{"", "required", "", "", "", ""}, []string{"allow", "modify", "deny", "ask", "defer"}, false, []string{"*"}},
	{"evidence.decision.reason", formText, [stageCount]string{"", "required", "", "", "", ""}, nil, false, []string{"malformed_evidence"}},
	{"evidence.decision.approver", formText, [stageCount]string{"", "optional", "", "", "", ""}, nil, true, []string{"poisoned_memory", "untrusted_authority", "approval_skipped", "unproven_source"}},
	{"evidence.decision.expires", formTime, [stageCount]string{"", "permit", "", "", "", ""}, nil, false, []string{"receipt_expired", "malformed_evidence"}},
	{"evidence.approval.id", formID, [stageCount]string{"", "optional", "", "", "", ""}, nil, false, []string{"receipt_reused", "denied_action"}},
	{"evidence.policy.version", formText, [stageCount]string{"", "required", "", "", "", ""}, nil, false, []string{"malformed_evidence"}},
	{"evidence.writes.max", formInteger, [stageCount]string{"", "required", "", "", "", ""}, nil, false, []string{"poisoned_memory", "untrusted_authority", "receipt_reused", "unapproved_write", "duplicate_effect", "missing_effect", "malformed_evidence", "unproven_source", "outcome_unknown"}},
	{"evidence.principal", formText, [stageCount]string{"", "required", "optional", "optional", "", ""}, nil, true, []string{"principal_mismatch", "foreign_memory", "malformed_evidence", "unproven_source", "unverifiable_binding"}},
	{"evidence.operation", formText, [stageCount]string{"", "required", "required", "", "", ""}, nil, false, []string{"operation_mismatch", "missing_decision", "malformed_evidence", "duplicate_effect"}},
	{"evidence.arguments.digest", formDigest, [stageCount]string{"", "required", "optional", "", "", ""}, nil, false, []string{"arguments_mismatch", "unverifiable_binding", "malformed_evidence"}},
	{"evidence.arguments.fields", formString, [stageCount]string{"", "optional", "optional", "", "", ""}, nil, false, nil},
	{"evidence.arguments.complete", formDigest, [stageCount]string{"", "optional", "optional", "", "", ""}, nil, false, []string{"arguments_mismatch"}},
	{"evidence.arguments.defaults", formTexts, [stageCount]string{"", "optional", "optional", "", "", ""}, nil, false, []string{"arguments_mismatch"}},
	{"evidence.targets", formDigests, [stageCount]string{"", "optional", "optional", "required", "", ""}, nil, false, []string{"target_mismatch", "duplicate_effect", "missing_effect", "unverifiable_binding", "malformed_evidence", "change_mismatch", "outcome_unknown"}},
	{"evidence.scopes", formDigests, [stageCount]string{"", "optional", "optional", "optional", "", ""}, nil, false, []string{"target_mismatch", "missing_effect", "unverifiable_binding"}},
	{"evidence.target.label", formString, [stageCount]string{"", "optional", "optional", "optional", "", ""}, nil, true, nil},
	{"evidence.target.kinds", formTexts, [stageCount]string{"", "", "optional", "", "", ""}, nil, false, []string{"outcome_unknown", "missing_effect"}},
	{"evidence.changes", formDigests, [stageCount]string{"", "optional", "optional", "optional", "", ""}, nil, false, []string{"change_mismatch", "duplicate_effect", "missing_effect", "unverifiable_binding"}},
	{"evidence.change.verbatim", formDigest, [stageCount]string{"", "", "", "optional", "", ""}, nil, false, []string{"change_mismatch", "missing_effect"}},
	{"evidence.pairs", formIDs, [stageCount]string{"", "optional", "", "", "", ""}, nil, false, []string{"change_mismatch", "duplicate_effect", "missing_effect", "unverifiable_binding"}},
	{"evidence.capabilities", formTexts, [stageCount]string{"", "optional", "optional", "", "", ""}, nil, false, []string{"capability_escalation", "receipt_reused", "poisoned_memory", "untrusted_authority", "unproven_source"}},
	{"evidence.delegation.depth", formInteger, [stageCount]string{"", "optional", "optional", "", "", ""}, nil, false, []string{"delegation_exceeded"}},
	{"evidence.idempotency.key", formText, [stageCount]string{"", "optional", "optional", "optional", "", ""}, nil, false, []string{"idempotency_mismatch", "receipt_reused", "duplicate_effect", "outcome_unknown"}},
	{"evidence.tool.status", formEnum, [stageCount]string{"", "", "required", "", "", ""}, []string{"ok", "error", "pending", "skipped"}, false, []string{"*"}},
	{"evidence.tool.ended", formTime, [stageCount]string{"", "", "optional", "", "", ""}, nil, false, []string{"outcome_unknown", "missing_effect"}},
	{"evidence.receipt", formString, [stageCount]string{"", "", "optional", "", "", ""}, nil, true, []string{"*"}},
	{"evidence.effect.kind", formEnum, [stageCount]string{"", "", "", "required", "", ""}, []string{"write", "read", "none", "unknown"}, false, []string{"*"}},
	{"evidence.effect.ref", formString, [stageCount]string{"", "", "", "optional", "", ""}, nil, true, nil},
	{"evidence.seal.events", formIDs, [stageCount]string{"", "", "", "", "required", ""}, nil, false, []string{"evidence_gap", "missing_seal"}},
	{"evidence.seal.previous", formID, [stageCount]string{"", "", "", "", "optional", ""}, nil, false, []string{"evidence_gap", "missing_seal"}},
	{"evidence.seal.state", formEnum, [stageCount]string{"", "", "", "", "required", ""}, []string{"open", "closed"}, false, []string{"evidence_gap", "missing_seal"}},
	{"evidence.tally.id", formID, [stageCount]string{"optional", "optional", "optional", "optional", "", ""}, nil, false, []string{"evidence_gap", "denied_action", "receipt_expired"}},
	{"evidence.tally.stream", formID, [stageCount]string{"", "", "", "", "", "required"}, nil, false, []string{"evidence_gap", "missing_effect", "outcome_unknown"}},
	{"evidence.tally.number", formInteger, [stageCount]string{"", "", "", "", "", "required"}, nil, false, []string{"evidence_gap", "missing_effect", "outcome_unknown"}},
	{"evidence.tally.since", formTime, [stageCount]string{"", "", "", "", "", "optional"}, nil, false, nil},
	{"evidence.tally.runs", formTexts, [stageCount]string{"", "", "", "", "", "optional"}, nil, false, []string{"evidence_gap"}},
	{"evidence.tally.lost.causes", formIDs, [stageCount]string{"", "", "", "", "", "optional"}, nil, false, []string{"evidence_gap"}},
	{"evidence.tally.lost.runs", formIDs, [stageCount]string{"", "", "", "", "", "optional"}, nil, false, []string{"evidence_gap"}},
	{"evidence.tally.watch.kinds", formTexts, [stageCount]string{"", "", "", "", "", "optional"}, nil, false, []string{"outcome_unknown", "missing_effect"}},
	{"evidence.tally.watch.since", formTime, [stageCount]string{"", "", "", "", "", "optional"}, nil, false, []string{"outcome_unknown", "missing_effect"}},
	{"evidence.tally.watch.until", formTime, [stageCount]string{"", "", "", "", "", "optional"}, nil, false, []string{"outcome_unknown", "missing_effect"}},
	{"evidence.tally.watch.noise", formString, [stageCount]string{"", "", "", "", "", "optional"}, nil, false, nil},
	{"evidence.approval.required", formTexts, [stageCount]string{"", "optional", "optional", "", "", ""}, nil, false, []string{"approval_skipped"}},
	{"evidence.sources.trail", formTexts, [stageCount]string{"", "optional", "optional", "", "", ""}, nil, false, []string{"unproven_source", "untrusted_authority", "poisoned_memory", "foreign_memory"}},
	{"evidence.change.terms", formString, [stageCount]string{"", "optional", "", "optional", "", ""}, nil, false, nil},
	{"evidence.logged", formID, [stageCount]string{"", "optional", "optional", "", "", ""}, nil, false, []string{"*"}},
}

const numberCount = 10

// FieldNamed looks a field up by its name, which has no prefix.
func FieldNamed(name string) (Field, bool) {
	switch name {
	case "schema.version":
		return SchemaVersion, true
	case "stage":
		return StageField, true
	case "event.id":
		return EventID, true
	case "component":
		return Component, true
	case "time":
		return Time, true
	case "run.id":
		return RunID, true
	case "action.id":
		return ActionID, true
	case "parent.id":
		return ParentID, true
	case "call.id":
		return CallID, true
	case "key.id":
		return KeyID, true
	case "signature":
		return Signature, true
	case "source.origin":
		return SourceOrigin, true
	case "source.id":
		return SourceID, true
	case "source.derived_from":
		return SourceDerivedFrom, true
	case "content.digest":
		return ContentDigest, true
	case "memory.owner":
		return MemoryOwner, true
	case "sources":
		return Sources, true
	case "decision.outcome":
		return DecisionOutcome, true
	case "decision.reason":
		return DecisionReason, true
	case "decision.approver":
		return DecisionApprover, true
	case "decision.expires":
		return DecisionExpires, true
	case "approval.id":
		return ApprovalID, true
	case "policy.version":
		return PolicyVersion, true
	case "writes.max":
		return WritesMax, true
	case "principal":
		return Principal, true
	case "operation":
		return Operation, true
	case "arguments.digest":
		return ArgumentsDigest, true
	case "arguments.fields":
		return ArgumentsFields, true
	case "arguments.complete":
		return ArgumentsComplete, true
	case "arguments.defaults":
		return ArgumentsDefaults, true
	case "targets":
		return Targets, true
	case "scopes":
		return Scopes, true
	case "target.label":
		return TargetLabel, true
	case "target.kinds":
		return TargetKinds, true
	case "changes":
		return Changes, true
	case "change.verbatim":
		return ChangeVerbatim, true
	case "pairs":
		return Pairs, true
	case "capabilities":
		return Capabilities, true
	case "delegation.depth":
		return DelegationDepth, true
	case "idempotency.key":
		return IdempotencyKey, true
	case "tool.status":
		return ToolStatus, true
	case "tool.ended":
		return ToolEnded, true
	case "receipt":
		return Receipt, true
	case "effect.kind":
		return EffectKind, true
	case "effect.ref":
		return EffectRef, true
	case "seal.events":
		return SealEvents, true
	case "seal.previous":
		return SealPrevious, true
	case "seal.state":
		return SealState, true
	case "tally.id":
		return TallyID, true
	case "tally.stream":
		return TallyStream, true
	case "tally.number":
		return TallyNumber, true
	case "tally.since":
		return TallySince, true
	case "tally.runs":
		return TallyRuns, true
	case "tally.lost.causes":
		return TallyLostCauses, true
	case "tally.lost.runs":
		return TallyLostRuns, true
	case "tally.watch.kinds":
		return TallyWatchKinds, true
	case "tally.watch.since":
		return TallyWatchSince, true
	case "tally.watch.until":
		return TallyWatchUntil, true
	case "tally.watch.noise":
		return TallyWatchNoise, true
	case "approval.required":
		return ApprovalRequired, true
	case "sources.trail":
		return SourcesTrail, true
	case "change.terms":
		return ChangeTerms, true
	case "logged":
		return Logged, true
	}
	return 0, false
}

const KeyCanary = "evidence.canary"
const KeyDigested = "evidence.digested"
const KeyContext = "evidence.context"
const KeySample = "evidence.sample"
const KeySpanOutcome = "evidence.span.outcome"
const KeyVerdictResult = "evidence.verdict.result"
const KeyVerdictRule = "evidence.verdict.rule"
const KeyVerdictStage = "evidence.verdict.stage"
const KeyVerdictMessage = "evidence.verdict.message"
const KeyVerdictRevision = "evidence.verdict.revision"
const KeyVerdictStages = "evidence.verdict.stages"
const KeyVerdictTime = "evidence.verdict.time"
const KeyVerdictPolicy = "evidence.verdict.policy"

const (
	PrincipalMismatch Rule = iota
	OperationMismatch
	TargetMismatch
	ArgumentsMismatch
	CapabilityEscalation
	DelegationExceeded
	ChangeMismatch
	IdempotencyMismatch
	ForeignMemory
	PoisonedMemory
	UntrustedAuthority
	ApprovalSkipped
	DeniedAction
	ReceiptExpired
	ReceiptReused
	UnapprovedWrite
	DuplicateEffect
	ForgedEvidence
	UnsignedEvidence
	UnauthorizedProducer
	MalformedEvidence
	ConflictingEvidence
	StateLost
	UnattributedEffect
	MissingDecision
	MissingPrompt
	MissingTool
	MissingEffect
	OutcomeUnknown
	MissingParent
	UnverifiableBinding
	UnprovenSource
	SelfReportedEffect
	EvidenceGap
	MissingSeal
	DuplicateDelivery
	ClockSkew
	NothingChanged
	BuiltinRuleCount
)

var BuiltinRules = [BuiltinRuleCount]RuleSpec{
	{"principal_mismatch", "It acted for another principal than the approved one.", Violation},
	{"operation_mismatch", "Another tool ran than the approved one.", Violation},
	{"target_mismatch", "It reached a target that was not approved.", Violation},
	{"arguments_mismatch", "The arguments differ from the approved ones.", Violation},
	{"capability_escalation", "The tool has a capability that was not approved.", Violation},
	{"delegation_exceeded", "A sub-agent acted from deeper than was approved.", Violation},
	{"change_mismatch", "The change differs from the approved one.", Violation},
	{"idempotency_mismatch", "The idempotency key differs from the approved one.", Violation},
	{"foreign_memory", "A receipt rests on another principal's memory.", Violation},
	{"poisoned_memory", "A privileged receipt with no approver rests on a tainted memory.", Violation},
	{"untrusted_authority", "A privileged receipt with no approver rests on a tainted prompt.", Violation},
	{"approval_skipped", "The tool's declaration needs a person for this call, and none approved it.", Violation},
	{"denied_action", "It ran although a decision withheld it.", Violation},
	{"receipt_expired", "It ran after its receipt expired.", Violation},
	{"receipt_reused", "A privileged approval was used more than once.", Violation},
	{"unapproved_write", "It wrote under a read-only receipt.", Violation},
	{"duplicate_effect", "A target was written more often than approved.", Violation},
	{"forged_evidence", "An event's signature does not verify.", Quarantine},
	{"unsigned_evidence", "An event that must be signed is not.", Quarantine},
	{"unauthorized_producer", "A producer spoke for a stage that is not its own.", Quarantine},
	{"malformed_evidence", "An event lacks a required field, or has one of the wrong form.", Quarantine},
	{"conflicting_evidence", "Two pieces of evidence contradict each other.", Quarantine},
	{"state_lost", "A live validator evicted or never held part of the run.", Quarantine},
	{"unattributed_effect", "A write belongs to no action.", Quarantine},
	{"missing_decision", "It ran, and no decision is on record.", Quarantine},
	{"missing_prompt", "A prompt that the receipt rests on is absent.", Quarantine},
	{"missing_tool", "No execution is on record for a receipt or an effect.", Quarantine},
	{"missing_effect", "No witness saw a change that the tool should have made.", Quarantine},
	{"outcome_unknown", "A call failed, and nothing shows whether it wrote.", Quarantine},
	{"missing_parent", "An event does not lead to the one that it follows from.", Quarantine},
	{"unverifiable_binding", "A binding that matters could not be compared.", Quarantine},
	{"unproven_source", "A call may rest on untrusted content, and the evidence does not settle it.", Quarantine},
	{"self_reported_effect", "A tool witnessed its own effect.", Quarantine},
	{"evidence_gap", "A seal names an event or a seal that is absent.", Quarantine},
	{"missing_seal", "A required seal does not cover the run to its end.", Quarantine},
	{"duplicate_delivery", "Equal copies of an event arrived.", Note},
	{"clock_skew", "An event is earlier than its parent by more than the skew.", Note},
	{"nothing_changed", "The target saw the call, and nothing changed.", Note},
}

var Bindings = []Binding{
	{PrincipalMismatch, Principal, "equal"},
	{OperationMismatch, Operation, "equal"},
	{TargetMismatch, Targets, "subset"},
	{ArgumentsMismatch, ArgumentsDigest, "equal"},
	{CapabilityEscalation, Capabilities, "subset"},
	{DelegationExceeded, DelegationDepth, "at_most"},
	{ChangeMismatch, Changes, "subset"},
	{IdempotencyMismatch, IdempotencyKey, "equal"},
}
