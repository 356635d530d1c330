// Package retention limits what spans and logs keep once they have been judged.
package retention

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"otel-evidence.example/collector/internal/content"
	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/policy"
)

// Config holds the retention settings. docs/collector.md explains each.
type Config struct {
	// StripContent removes prompts, arguments and results.
	StripContent bool `mapstructure:"strip_content"`
	// StripAttributes has patterns of further attributes to remove.
	StripAttributes []string `mapstructure:"strip_attributes"`
	// KeepAttributes has patterns of attributes to spare.
	KeepAttributes []string `mapstructure:"keep_attributes"`
	// KeepOnly removes every attribute and text but KeepAttributes and what validators read.
	KeepOnly bool `mapstructure:"keep_only"`
	// MaxAttributeBytes cuts longer values, but none that a rule reads. 0 is no limit.
	MaxAttributeBytes int `mapstructure:"max_attribute_bytes"`
	// StripPersonal strips every field and attribute that can identify a person.
	StripPersonal bool `mapstructure:"strip_personal"`
	// StripFields names further fields, without the `evidence.` prefix.
	StripFields []string `mapstructure:"strip_fields"`
	// GiveUpRules names the rules that may judge stored evidence differently because of that.
	GiveUpRules []string `mapstructure:"give_up_rules"`

	// Prevents unkeyed literals, so that settings can be added.
	_ struct{}
}

// placeholders are the fields whose mere presence means something. They are overwritten where they
// would be missed, and presenceRules, which ask no more of them than that, keep working.
var (
	placeholders = []contract.Field{
		contract.Principal, contract.MemoryOwner, contract.DecisionApprover, contract.DecisionReason, contract.PolicyVersion,
	}
	presenceRules = []contract.Rule{
		contract.MalformedEvidence, contract.PoisonedMemory, contract.UntrustedAuthority,
		contract.ApprovalSkipped, contract.UnverifiableBinding,
	}
)

// strippedNames returns the names of the fields to strip, sorted.
func (c *Config) strippedNames() []string {
	names := slices.Clone(c.StripFields)
	for field := range contract.FieldCount {
		// A carried receipt is personal only for the fields inside it.
		if c.StripPersonal && field.IsPersonal() && field != contract.Receipt {
			names = append(names, field.String())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Check refuses settings that would blind a rule which they do not give up.
func (c *Config) Check(rules *policy.Policy) error {
	if c.MaxAttributeBytes < 0 {
		return errors.New("max_attribute_bytes: must not be negative")
	}
	if len(c.KeepAttributes) > 0 && !c.StripContent && !c.StripPersonal && !c.KeepOnly {
		return errors.New("keep_attributes: has no effect without strip_content, strip_personal or keep_only")
	}
	for _, name := range c.KeepAttributes {
		if content.Matches(c.StripAttributes, name) {
			return fmt.Errorf("keep_attributes: %q has no effect, since strip_attributes removes it", name)
		}
	}
	for _, name := range c.StripAttributes {
		if name == "" {
			return errors.New("strip_attributes: an empty name has no effect")
		}
		if content.IsAlwaysRead(name) {
			return fmt.Errorf("strip_attributes: validators read %q, so it stays; strip_fields takes the fields of evidence", name)
		}
	}
	for _, name := range c.GiveUpRules {
		if _, found := rules.RuleNamed(name); !found {
			return fmt.Errorf("give_up_rules: the rule %q is unknown", name)
		}
	}
	names := c.strippedNames()
	if len(c.GiveUpRules) > 0 && len(names) == 0 {
		return errors.New("give_up_rules: has no effect without strip_fields or strip_personal")
	}
	if slices.Contains(names, contract.Principal.String()) != slices.Contains(names, contract.MemoryOwner.String()) {
		return errors.New("strip_fields: principal and memory.owner are compared with each other, so strip both or neither")
	}
	blinded := map[string]bool{}
	var needed []string
	for _, name := range names {
		needing, err := RulesThatNeed(name, rules)
		if err != nil {
			return fmt.Errorf("strip_fields: %w", err)
		}
		for _, rule := range needing {
			if !c.givesUp(rule) {
				blinded[rule], needed = true, append(needed, name)
			}
		}
	}
	if len(blinded) > 0 {
		return fmt.Errorf("without %s, some rules would judge the stored evidence differently; "+
			"to accept that, add them to give_up_rules: [%s]",
			strings.Join(slices.Compact(needed), ", "), strings.Join(slices.Sorted(maps.Keys(blinded)), ", "))
	}
	return nil
}

// givesUp lets unproven_source go with the rules of which it is the unproven form.
func (c *Config) givesUp(rule string) bool {
	isNamed := func(name string) bool { return slices.Contains(c.GiveUpRules, name) }
	return isNamed(rule) || rule == "unproven_source" && (isNamed("foreign_memory") || isNamed("untrusted_authority"))
}

// RulesThatNeed names the rules that judge differently once a field is stripped.
func RulesThatNeed(name string, rules *policy.Policy) (needing []string, err error) {
	for _, binding := range rules.Bindings {
		if binding.Custom != "" && binding.FieldName() == name {
			needing = append(needing, rules.Rules[binding.Rule].Name, rules.Rules[contract.UnverifiableBinding].Name)
		}
	}
	if strings.Contains(name, "*") {
		return nil, fmt.Errorf("%q would strip nothing: the setting takes no pattern", name)
	}
	if strings.HasPrefix(name, contract.CustomPrefix) && name != contract.CustomPrefix {
		return needing, nil
	}
	field, found := contract.FieldNamed(name)
	if !found {
		return nil, fmt.Errorf("%q is no field of the contract; name one as in target.label or custom.tenant", name)
	}
	hasPlaceholder := slices.Contains(placeholders, field)
	isStructural := slices.Contains(field.Rules(), "*") || strings.HasPrefix(name, "tally.") ||
		slices.Contains([]contract.Field{contract.Receipt, contract.Signature, contract.SealPrevious}, field)
	if isStructural || !field.IsOptional() && !hasPlaceholder {
		return nil, fmt.Errorf("%s cannot be stripped: evidence is not whole without it", name)
	}
	for _, ruleName := range field.Rules() {
		rule, _ := rules.RuleNamed(ruleName)
		// This one compares an owner with the principal, and asks only whether there is an approver.
		isApproved := rule == contract.UnprovenSource && field == contract.DecisionApprover
		if !isApproved && (!hasPlaceholder || !slices.Contains(presenceRules, rule)) {
			needing = append(needing, ruleName)
		}
	}
	if field == contract.SourceID && len(rules.TrustedSources) == 0 {
		// It can only ever match a trusted source.
		needing = nil
	}
	if slices.Contains(rules.RequireVerified, name) {
		needing = append(needing, rules.Rules[contract.UnverifiableBinding].Name)
	}
	return needing, nil
}
