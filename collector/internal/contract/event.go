package contract

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// Custom is one of an application's own fields. Its value is a string or an int64, or nil if it
// is of no usable form.
type Custom struct {
	Name  string
	Value any
}

// Event is an event or a seal. A field of the wrong form counts as absent.
type Event struct {
	texts   [FieldCount]string
	numbers [numberCount]int64
	present FieldSet

	Stage Stage
	// Malformed holds the fields of the wrong form, and the required ones that are missing.
	Malformed FieldSet
	// Custom is sorted by name.
	Custom []Custom

	Arrival
}

// Arrival is how an event came, which is no part of what it says.
type Arrival struct {
	Place
	// Arrived is when the validator got it, in microseconds since the epoch.
	Arrived int64
	Marks   Marks
	// Rejection is why an event marked Rejected takes no part.
	Rejection Rule
	// carries is the decision in a tool's receipt, packed on the tool as its base.
	carries string
}

// Place is where a span stands in its trace.
type Place struct {
	TraceID              pcommon.TraceID
	SpanID, ParentSpanID pcommon.SpanID
}

// Compare orders places.
func (p *Place) Compare(other *Place) int {
	return cmp.Or(
		bytes.Compare(p.TraceID[:], other.TraceID[:]),
		bytes.Compare(p.SpanID[:], other.SpanID[:]),
		bytes.Compare(p.ParentSpanID[:], other.ParentSpanID[:]),
	)
}

// Name is the id of an action that has nothing but this span to be named by.
func (p *Place) Name() string { return p.TraceID.String() + ":" + p.SpanID.String() }

// Marks are the flags of an Arrival.
type Marks uint8

const (
	// Carried marks a decision that was recovered from a tool's receipt.
	Carried Marks = 1 << iota
	// Rejected marks an event that takes no part in reconstruction.
	Rejected
	// Repeated marks an event of which equal copies arrived.
	Repeated
	// CoverOnly marks a copy that is held only to cover foreign tool spans. Another validator
	// judges the event.
	CoverOnly
	// CoversElsewhere marks an event of which such a copy was made.
	CoversElsewhere
	// HasSignature marks an event that has a signature, verified or not, and that a seal may therefore list.
	HasSignature
)

// Is reports whether the event has the mark.
func (e *Event) Is(mark Marks) bool { return e.Marks&mark != 0 }

// Has reports whether the field is present and well formed.
func (e *Event) Has(field Field) bool { return e.present.Has(field) }

// Text returns a field that is not a number, or "" if it is absent.
func (e *Event) Text(field Field) string { return e.texts[field] }

// List returns a list field, which is empty if it is absent.
func (e *Event) List(field Field) List { return List(e.texts[field]) }

// Number returns an integer or a time, or 0 if it is absent.
func (e *Event) Number(field Field) int64 { return e.numbers[numberSlots[field]] }

// ID is the event's id, or "" if it has no usable one.
func (e *Event) ID() string { return e.texts[EventID] }

// CustomValue returns an application's own field, by its name without CustomPrefix.
func (e *Event) CustomValue(name string) (value any, found bool) {
	position, found := slices.BinarySearchFunc(e.Custom, name, func(c Custom, name string) int {
		return cmp.Compare(c.Name, name)
	})
	if !found {
		return nil, false
	}
	return e.Custom[position].Value, true
}

// Permits reports whether the event is a decision that lets its call go ahead.
func (e *Event) Permits() bool {
	return e.texts[DecisionOutcome] == "allow" || e.texts[DecisionOutcome] == "modify"
}

// Withholds reports whether the event is a decision that holds its call back.
func (e *Event) Withholds() bool { return e.Has(DecisionOutcome) && !e.Permits() }

// IsExecuted reports whether the event is a tool that ran.
func (e *Event) IsExecuted() bool {
	return e.texts[ToolStatus] == "ok" || e.texts[ToolStatus] == "error"
}

// IsWrite reports whether the event is an effect that changed its target.
func (e *Event) IsWrite() bool { return e.texts[EffectKind] == "write" }

// SaysTheSameAs reports whether two copies have equal fields. Their tallies may differ.
func (e *Event) SaysTheSameAs(other *Event) bool {
	texts, present, othersPresent := e.texts, e.present, other.present
	texts[TallyID] = other.texts[TallyID]
	present.Add(TallyID)
	othersPresent.Add(TallyID)
	return e.Stage == other.Stage && present == othersPresent && e.Malformed == other.Malformed &&
		e.numbers == other.numbers && texts == other.texts && slices.Equal(e.Custom, other.Custom)
}

// SortKey decides which of several differing copies stands: the one whose key sorts first.
func (e *Event) SortKey() []byte {
	fields := map[string]any{StageField.String(): e.Stage.String()}
	var unusable []string
	for field := range e.present.All() {
		if field.IsNumber() {
			fields[field.String()] = e.Number(field)
		} else {
			fields[field.String()] = e.texts[field]
		}
	}
	delete(fields, TallyID.String())
	for field := range e.Malformed.All() {
		unusable = append(unusable, field.String())
	}
	for _, custom := range e.Custom {
		if custom.Value == nil {
			unusable = append(unusable, CustomPrefix+custom.Name)
		} else {
			fields[CustomPrefix+custom.Name] = custom.Value
		}
	}
	slices.Sort(unusable)
	return append(appendCanonical(nil, fields), strings.Join(unusable, ",")...)
}

// Placeholder is a seal of no producer, which says only that the run exists. With isTally, the run
// has a tally's id, and stands for what that tally says of no run.
func Placeholder(runID string, isTally bool) Event {
	seal := Event{Stage: StageSeal, present: 1 << RunID}
	if isTally {
		seal.Stage = StageTally
	}
	seal.texts[RunID] = runID
	return seal
}
