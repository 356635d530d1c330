// Package judge reconstructs actions from events and applies the contract's rules. It does no I/O
// and reads no clock.
//
// It is the second implementation of docs/contract.md. The first is otel_evidence/validate, whose
// files it mirrors, and tests/collector holds the two to the same findings.
package judge

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/policy"
)

// Admit fills the event from a span's attributes, and reports whether it adds to the evidence.
// One that takes no part but must be reported is marked Rejected.
func Admit(event *contract.Event, attributes pcommon.Map, rules *policy.Policy) bool {
	if !event.Read(attributes) {
		return false
	}
	reject := func(rule contract.Rule) bool {
		event.Marks, event.Rejection = contract.Rejected, rule
		return true
	}
	if rules.IsSigned() {
		if rule, failed := whyNotAuthentic(event, attributes, rules); failed {
			return reject(rule)
		}
	}
	if !isWellFormed(event) {
		if event.Stage == contract.StagePrompt || event.Stage == contract.StageSeal {
			return false
		}
		if event.Number(contract.SchemaVersion) != 1 || event.ID() == "" || event.Stage == contract.StageTally {
			return reject(contract.MalformedEvidence)
		}
	}
	if event.Stage == contract.StageTool {
		if receipt, found := lastText(attributes, contract.Receipt); found {
			admitReceipt(event, receipt, rules)
		}
	}
	return true
}

// Readmit is for a stored event, which may have been admitted before the policy listed producers.
// Its signature was not kept, so only the lack of one can still be held against it.
func Readmit(event *contract.Event, rules *policy.Policy) {
	if !rules.IsSigned() || event.Is(contract.Rejected) || !event.Has(contract.Component) && IsOfRun(event) {
		return
	}
	var decision contract.Event
	if event.CarriedDecision(&decision) && !decision.Is(contract.HasSignature) {
		event.Carry(nil)
	}
	if !event.Is(contract.HasSignature) {
		event.Marks, event.Rejection = event.Marks|contract.Rejected, contract.UnsignedEvidence
	}
}

// lastText reads a field that an event does not keep. Of two with one key, a signature covers the last.
func lastText(attributes pcommon.Map, field contract.Field) (text string, found bool) {
	for key, value := range attributes.All() {
		if key == field.Key() {
			text, found = value.Str(), true
		}
	}
	return text, found
}

// admitReceipt checks the carried decision once, so that no later look at the tool has to.
func admitReceipt(tool *contract.Event, receipt string, rules *policy.Policy) {
	var decision contract.Event
	if !decision.ReadReceipt(receipt) || decision.Stage != contract.StageDecision || !isWellFormed(&decision) {
		return
	}
	if rules.IsSigned() {
		attributes, _ := contract.ReceiptAttributes(receipt)
		if _, failed := whyNotAuthentic(&decision, attributes, rules); failed {
			return
		}
	}
	tool.Carry(&decision)
}

func isWellFormed(event *contract.Event) bool {
	return event.Malformed == 0 && event.Number(contract.SchemaVersion) == 1
}

func whyNotAuthentic(event *contract.Event, attributes pcommon.Map, rules *policy.Policy) (contract.Rule, bool) {
	text, signed := lastText(attributes, contract.Signature)
	if !signed {
		return contract.UnsignedEvidence, true
	}
	producer, listed := rules.Producers[event.Text(contract.Component)]
	if !listed || !event.Has(contract.Component) {
		return contract.UnauthorizedProducer, true
	}
	signature, parsed := contract.ParseSignature(text)
	verifies := func(key contract.PublicKey) bool {
		return key.Name == signature.KeyName && key.Verifies(signature, attributes)
	}
	if !parsed || !slices.ContainsFunc(producer.Keys, verifies) {
		return contract.ForgedEvidence, true
	}
	inRole := event.Stage >= contract.StageSeal || slices.Contains(producer.Stages, event.Stage)
	return contract.UnauthorizedProducer, !inRole
}

// IsOfRun reports whether the event bears on its whole run and on no one action: a seal, a
// placeholder, or a rejected prompt.
func IsOfRun(event *contract.Event) bool {
	isRejectedPrompt := event.Stage == contract.StagePrompt && event.Is(contract.Rejected)
	return (event.Stage >= contract.StageSeal || isRejectedPrompt) && event.Has(contract.RunID)
}
