// Package policy reads the policy file that `otel-evidence check` reads.
package policy

import (
	"slices"
	"time"

	"otel-evidence.example/collector/internal/contract"
)

// Comparison is how an exercised value must relate to the approved one.
type Comparison string

const (
	Equal  Comparison = "equal"
	Subset Comparison = "subset"
	AtMost Comparison = "at_most"
)

// Binding is a field that a decision approves and a later stage repeats.
type Binding struct {
	Rule   contract.Rule
	MustBe Comparison
	// Field is set on a built-in binding, and Custom on one of the policy's own.
	Field  contract.Field
	Custom string
}

// FieldName is the field as a policy spells it.
func (b Binding) FieldName() string {
	if b.Custom != "" {
		return contract.CustomPrefix + b.Custom
	}
	return b.Field.String()
}

func builtinBindings() (bindings []Binding) {
	for _, binding := range contract.Bindings {
		bindings = append(bindings, Binding{Rule: binding.Rule, MustBe: Comparison(binding.MustBe), Field: binding.Field})
	}
	return bindings
}

// Sealing says when a producer's seals are required.
type Sealing string

const (
	Never    Sealing = ""
	WhenSeen Sealing = "when_seen"
	Always   Sealing = "always"
)

// Producer is a component whose signed events are believed.
type Producer struct {
	Keys   []contract.PublicKey
	Stages []contract.Stage
	Seals  Sealing
}

// Policy is what an operator may change about how evidence is judged. It is never modified.
type Policy struct {
	// Skew is in microseconds, like the times of events.
	Skew                   int64
	PrivilegedCapabilities contract.Patterns
	TrustedSources         contract.Patterns
	SharedMemoryOwners     contract.Patterns
	UnboundAgents          []string
	RequireVerified        []string
	// Bindings holds the built-in ones, and then the policy's own.
	Bindings []Binding
	// Rules is indexed by contract.Rule, and has the levels that the policy gives.
	Rules     []contract.RuleSpec
	Producers map[string]Producer
	// Lifetimes has an entry for each of Classes that the file's [retention] names.
	Lifetimes map[string]time.Duration
	// Identity is a short digest of the settings, which each verdict carries.
	Identity string

	operations []operationLevels
}

type operationLevels struct {
	match          contract.Pattern
	levels         map[contract.Rule]contract.Level
	untilWitnessed bool
}

// needsWholeInput reports whether the entry excuses a tool only while no run has an effect of it.
func (o operationLevels) needsWholeInput(rule contract.Rule) bool {
	level, found := o.levels[rule]
	return o.untilWitnessed && rule == contract.MissingEffect && found && level == contract.Note
}

// RuleNamed looks up a built-in rule or one of the policy's own.
func (p *Policy) RuleNamed(name string) (contract.Rule, bool) {
	position := slices.IndexFunc(p.Rules, func(rule contract.RuleSpec) bool { return rule.Name == name })
	return contract.Rule(position), position >= 0
}

// Level is a rule's level for an action. The operation is "" if the action has none.
func (p *Policy) Level(rule contract.Rule, operation string) contract.Level {
	for _, entry := range p.operations {
		if operation != "" && entry.match.Matches(operation) && !entry.needsWholeInput(rule) {
			if level, found := entry.levels[rule]; found {
				return level
			}
			break
		}
	}
	return p.Rules[rule].Level
}

// LevelsOf returns the levels that a rule can have, for any operation. Some may come twice.
func (p *Policy) LevelsOf(rule contract.Rule) []contract.Level {
	levels := []contract.Level{p.Rules[rule].Level}
	for _, entry := range p.operations {
		if level, found := entry.levels[rule]; found {
			levels = append(levels, level)
		}
	}
	return levels
}

// IsSigned reports whether every event must be signed by a listed producer.
func (p *Policy) IsSigned() bool { return len(p.Producers) > 0 }

// IsPrivileged reports whether any of the capabilities is.
func (p *Policy) IsPrivileged(capabilities contract.List) bool {
	for capability := range capabilities.All() {
		if p.PrivilegedCapabilities.Matches(capability) {
			return true
		}
	}
	return false
}

// LastStageOf is the stage of a finding about a producer's seals.
func (p *Policy) LastStageOf(component string) contract.Stage {
	if producer, listed := p.Producers[component]; listed {
		return slices.Max(producer.Stages)
	}
	return contract.StageEffect
}
