package contract

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// givenFields are the contract's attributes of one span or receipt, not yet checked.
type givenFields struct {
	values  [FieldCount]scalar
	present FieldSet
	custom  map[string]any
}

// put takes a field by its name. Of two with one name, the last counts.
func (g *givenFields) put(name string, value scalar) {
	if field, found := FieldNamed(name); found {
		g.values[field] = value
		g.present.Add(field)
	} else if name, isCustom := strings.CutPrefix(name, CustomPrefix); isCustom {
		if g.custom == nil {
			g.custom = map[string]any{}
		}
		g.custom[name] = readCustom(value)
	}
}

// Read fills the event from a span's attributes. It reports false unless they have a known stage.
// The event shares their strings.
func (e *Event) Read(attributes pcommon.Map) bool {
	var given givenFields
	for key, value := range attributes.All() {
		if name, isOurs := strings.CutPrefix(key, Prefix); isOurs {
			given.put(name, scalarOf(value))
		}
	}
	return e.fill(&given)
}

func (e *Event) fill(given *givenFields) bool {
	stage, found := StageNamed(given.values[StageField].text)
	if !found {
		return false
	}
	*e = Event{Stage: stage, Malformed: required[stage] &^ given.present}
	for field := range (given.present & known[stage]).All() {
		e.readField(field, given.values[field])
	}
	if e.checkConditions(); given.present.Has(Signature) {
		e.Marks = HasSignature
	}
	if e.Has(Logged) {
		e.Malformed &^= excused
	}
	if stage < StageSeal && given.custom != nil {
		e.setCustom(given.custom)
	}
	return true
}

func (e *Event) readField(field Field, raw scalar) {
	if field.IsNumber() {
		if number, usable := readNumber(raw); usable {
			e.numbers[numberSlots[field]] = number
			e.present.Add(field)
			return
		}
	} else if text, usable := readText(field, raw); usable {
		// The stage has a place of its own. The others have none: copies may differ in them.
		if field != StageField && field != Signature && field != Receipt {
			e.texts[field] = text
			e.present.Add(field)
		}
		return
	}
	e.Malformed.Add(field)
}

func (e *Event) checkConditions() {
	require := func(field Field, condition bool) {
		if condition && !e.Has(field) {
			e.Malformed.Add(field)
		}
	}
	switch e.Stage {
	case StageDecision:
		require(Sources, e.Has(ParentID))
		require(DecisionExpires, e.Permits())
	case StageTool:
		require(KeyID, e.Has(ArgumentsDigest) || e.texts[Targets] != "" ||
			e.texts[Scopes] != "" || e.texts[Changes] != "")
	case StageTally:
		e.checkCounts()
	case StageEffect:
		require(RunID, e.Has(ActionID))
		if e.texts[Targets] == "" {
			e.Malformed.Add(Targets)
		}
	}
}

func (e *Event) setCustom(values map[string]any) {
	for name, value := range values {
		e.Custom = append(e.Custom, Custom{name, value})
	}
	slices.SortFunc(e.Custom, func(a, b Custom) int { return cmp.Compare(a.Name, b.Name) })
}
