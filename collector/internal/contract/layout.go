package contract

import "math"

// Layout names the numbers in packed events. A store keeps it, so that semconv/ is free to add a
// stage, a field or a rule at any position.
type Layout struct {
	Stages []string `json:"stages"`
	Fields []string `json:"fields"`
	Rules  []string `json:"rules"`
}

// LayoutOf returns this release's layout, under a policy that has the rules.
func LayoutOf(rules []RuleSpec) Layout {
	layout := Layout{Stages: stageNames[:]}
	for field := range FieldCount {
		layout.Fields = append(layout.Fields, field.String())
	}
	for _, rule := range rules {
		layout.Rules = append(layout.Rules, rule.Name)
	}
	return layout
}

// Translation turns the numbers of one layout into those of another.
type Translation struct {
	stages []Stage
	fields []Field
	rules  []Rule
}

var untranslated = NewTranslation(LayoutOf(BuiltinRules[:]), LayoutOf(BuiltinRules[:]))

// NewTranslation gives a name that the second layout lacks a number that is out of range.
func NewTranslation(from, to Layout) *Translation {
	return &Translation{
		renumber[Stage](from.Stages, to.Stages), renumber[Field](from.Fields, to.Fields), renumber[Rule](from.Rules, to.Rules),
	}
}

func renumber[N ~uint8 | ~uint16](from, to []string) []N {
	positions := map[string]N{}
	for position, name := range to {
		positions[name] = N(position + 1)
	}
	numbers := make([]N, len(from))
	for position, name := range from {
		numbers[position] = positions[name] - 1
	}
	return numbers
}

// Stage translates a stage.
func (t *Translation) Stage(stage Stage) Stage {
	if int(stage) >= len(t.stages) {
		return math.MaxUint8
	}
	return t.stages[stage]
}

// Rule translates a rule.
func (t *Translation) Rule(rule Rule) Rule {
	if int(rule) >= len(t.rules) {
		return math.MaxUint16
	}
	return t.rules[rule]
}

// fieldSet reports false if the set has a field that cannot be translated.
func (t *Translation) fieldSet(set FieldSet) (translated FieldSet, isKnown bool) {
	if t == untranslated {
		return set, set>>FieldCount == 0
	}
	for field := range set.All() {
		if int(field) >= len(t.fields) || t.fields[field] >= FieldCount {
			return 0, false
		}
		translated.Add(t.fields[field])
	}
	return translated, true
}
