package judge

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/policy"
)

// outcome is the result of holding one binding of an event beside its decision's.
type outcome uint8

const (
	notCompared outcome = iota
	incomparable
	holds
	broken
)

func holdsIf(condition bool) outcome {
	if condition {
		return holds
	}
	return broken
}

func (c *chain) checkBindings() {
	for _, event := range c.exercised {
		decision := c.governing(event)
		if !permits(decision) {
			continue
		}
		for position := range c.policy.Bindings {
			c.checkBinding(&c.policy.Bindings[position], decision, event)
		}
	}
}

func (c *chain) checkBinding(binding *policy.Binding, decision, event *node) {
	compare := compareBuiltin
	if binding.Custom != "" {
		compare = compareCustom
	}
	result := compare(binding, decision, event)
	if result == notCompared {
		return
	}
	field := binding.FieldName()
	if result == incomparable {
		c.flagUnder(decision, Finding{Rule: contract.UnverifiableBinding, Stage: event.Stage, Field: field})
		return
	}
	c.noteCompared(decision, field)
	if result == broken {
		c.flagUnder(decision, Finding{Rule: binding.Rule, Stage: event.Stage, Field: field, Provisional: event.decision == nil})
	}
}

func (c *chain) noteCompared(decision *node, field string) {
	if position := slices.Index(c.policy.RequireVerified, field); position >= 0 {
		decision.verified |= 1 << position
	}
}

func compareBuiltin(binding *policy.Binding, decision, event *node) outcome {
	field := binding.Field
	if !event.Has(field) || field.IsDigest() && !haveSameKey(decision, event) {
		return notCompared
	}
	if !decision.Has(field) && (field != contract.Targets || !isBoundByScopesAlone(decision, event)) {
		return notCompared
	}
	if field == contract.Changes && event.Stage == contract.StageEffect {
		return notCompared // checkChange compares each with the changes of its own target.
	}
	if field == contract.ArgumentsDigest {
		return holdsIf(mayBeApprovedArguments(decision, event))
	}
	if field == contract.IdempotencyKey && spelling(event.Text(field)) != spelling(decision.Text(field)) {
		return notCompared
	}
	if field == contract.Principal && isPseudonym(event.Text(field)) != isPseudonym(decision.Text(field)) {
		return incomparable
	}
	switch binding.MustBe {
	case policy.AtMost:
		return holdsIf(event.Number(field) <= decision.Number(field))
	case policy.Subset:
		return holdsIf(event.List(field).Within(decision.List(field)) ||
			field == contract.Targets && mayBeInScope(decision, event))
	default:
		return holdsIf(event.Text(field) == decision.Text(field))
	}
}

// spelling is the same for the idempotency keys that can be compared: all those in clear, or all
// the digests under one key.
func spelling(key string) string {
	if !strings.HasPrefix(key, "digest:") {
		return ""
	}
	return key[:strings.LastIndexByte(key, ':')]
}

func isPseudonym(principal string) bool {
	return len(principal) == 32 && strings.Trim(principal, "0123456789abcdef") == ""
}

// mayBeApprovedArguments counts the defaults that are known too.
func mayBeApprovedArguments(decision, tool *node) bool {
	if tool.Text(contract.ArgumentsDigest) == decision.Text(contract.ArgumentsDigest) {
		return !tool.Has(contract.ArgumentsDefaults) ||
			!hasChangedDefault(tool.List(contract.ArgumentsDefaults), decision.List(contract.ArgumentsDefaults))
	}
	complete := func(event *node) string {
		return cmp.Or(event.Text(contract.ArgumentsComplete), event.Text(contract.ArgumentsDigest))
	}
	return complete(tool) == complete(decision) ||
		tool.Malformed.Has(contract.ArgumentsComplete) || decision.Malformed.Has(contract.ArgumentsComplete)
}

// hasChangedDefault ignores a default that only one side knows.
func hasChangedDefault(observed, approved contract.List) bool {
	items, names := map[string]bool{}, map[string]bool{}
	for item := range approved.All() {
		name, _, _ := strings.Cut(item, "=")
		items[item], names[name] = true, true
	}
	for item := range observed.All() {
		if name, _, _ := strings.Cut(item, "="); names[name] && !items[item] {
			return true
		}
	}
	return false
}

func haveSameKey(a, b *node) bool {
	return a.Has(contract.KeyID) && a.Text(contract.KeyID) == b.Text(contract.KeyID)
}

func isBoundByScopesAlone(decision, event *node) bool {
	return decision.Has(contract.Scopes) && !decision.Malformed.Has(contract.Targets) &&
		event.Stage == contract.StageEffect
}

// mayBeInScope holds for scopes of the wrong form too: they could have been shared.
func mayBeInScope(decision, event *node) bool {
	if !event.List(contract.Targets).IsSingle() {
		return false
	}
	approved, observed := decision.List(contract.Scopes), event.List(contract.Scopes)
	if approved != "" && observed != "" {
		return observed.Meets(approved)
	}
	return (approved != "" || decision.Malformed.Has(contract.Scopes)) &&
		(observed != "" || event.Malformed.Has(contract.Scopes))
}

func compareCustom(binding *policy.Binding, decision, event *node) outcome {
	approvedValue, isApproved := decision.CustomValue(binding.Custom)
	observedValue, isObserved := event.CustomValue(binding.Custom)
	if !isApproved || !isObserved {
		return notCompared
	}
	if approvedValue == nil || observedValue == nil {
		return incomparable
	}
	approved, observed := spell(approvedValue), spell(observedValue)
	switch binding.MustBe {
	case policy.AtMost:
		limit, hasLimit := contract.ParseNumber(approved)
		number, isNumber := contract.ParseNumber(observed)
		if !hasLimit || !isNumber {
			return incomparable
		}
		return holdsIf(number <= limit)
	case policy.Subset:
		return holdsIf(contract.NewList(observed).Within(contract.NewList(approved)))
	default:
		return holdsIf(observed == approved)
	}
}

// spell makes 7 equal "7", since backends turn integers into strings.
func spell(value any) string {
	if number, isNumber := value.(int64); isNumber {
		return strconv.FormatInt(number, 10)
	}
	return value.(string)
}
