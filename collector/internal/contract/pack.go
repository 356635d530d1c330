package contract

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"unsafe"
)

// The packed form is how a validator holds events: free of pointers, so that the garbage collector
// skips it, and with one byte for a field that repeats that of a base event. Stores keep it
// with its Layout, and any other change to it needs a new format version.
//
//	stage, marks, rejection, place, arrival time, carried decision, malformed, present, repeated, values, custom fields
const (
	customUnusable byte = iota
	customText
	customNumber
)

// ErrDamaged says that bytes are not a packed event.
var ErrDamaged = errors.New("a packed event is damaged")

// Pack appends the event. Unpack must be given the same base, which may be nil.
func (e *Event) Pack(out []byte, base *Event) []byte {
	var repeated FieldSet
	if base != nil {
		for field := range (e.present & base.present).All() {
			if !field.IsNumber() && e.texts[field] == base.texts[field] {
				repeated.Add(field)
			}
		}
	}
	out = append(out, byte(e.Stage), byte(e.Marks), byte(e.Rejection))
	out = binary.AppendUvarint(e.Place.pack(out), uint64(e.Arrived))
	out = packText(out, e.carries)
	for _, set := range [...]FieldSet{e.Malformed, e.present, repeated} {
		out = binary.AppendUvarint(out, uint64(set))
	}
	for field := range (e.present &^ repeated).All() {
		if field.IsNumber() {
			out = binary.AppendUvarint(out, uint64(e.Number(field)))
		} else {
			out = packText(out, e.texts[field])
		}
	}
	return e.packCustom(out)
}

// AppendFields appends what the event says, in a form that is the same under every Layout.
func (e *Event) AppendFields(out []byte) []byte {
	for _, field := range fieldsByName {
		switch {
		case !e.Has(field), field == TallyID:
		case field.IsNumber():
			out = binary.AppendUvarint(packText(out, field.String()), uint64(e.Number(field)))
		default:
			out = packText(packText(out, field.String()), e.texts[field])
		}
	}
	return e.packCustom(out)
}

var fieldsByName = slices.SortedFunc(FieldSet(1<<FieldCount-1).All(), func(a, b Field) int {
	return strings.Compare(a.String(), b.String())
})

func (e *Event) packCustom(out []byte) []byte {
	out = binary.AppendUvarint(out, uint64(len(e.Custom)))
	for _, custom := range e.Custom {
		out = packText(out, custom.Name)
		switch value := custom.Value.(type) {
		case string:
			out = packText(append(out, customText), value)
		case int64:
			out = binary.AppendUvarint(append(out, customNumber), uint64(value))
		default:
			out = append(out, customUnusable)
		}
	}
	return out
}

func packText(out []byte, text string) []byte {
	return append(binary.AppendUvarint(out, uint64(len(text))), text...)
}

// Unpack fills the event from the start of packed, and returns the rest. The event's strings
// point into packed, so those bytes must never be written again.
func (e *Event) Unpack(packed []byte, base *Event) ([]byte, error) {
	return e.unpack(packed, base, untranslated)
}

// Unpack is Event.Unpack for bytes of another layout.
func (t *Translation) Unpack(e *Event, packed []byte, base *Event) ([]byte, error) {
	rest, err := e.unpack(packed, base, t)
	if err == nil && e.carries != "" {
		var decision Event
		_, err = decision.unpack([]byte(e.carries), e, t)
		e.Carry(&decision)
	}
	return rest, err
}

func (e *Event) unpack(packed []byte, base *Event, t *Translation) ([]byte, error) {
	in := unpacker{packed: packed}
	*e = Event{}
	e.Stage, e.Marks, e.Rejection = t.Stage(Stage(in.byte())), Marks(in.byte()), Rule(in.byte())
	if e.Is(Rejected) {
		e.Rejection = t.Rule(e.Rejection)
	}
	e.Place, e.Arrived = in.place(), int64(in.number())
	e.carries = in.text()
	malformed, present, repeated := FieldSet(in.number()), FieldSet(in.number()), FieldSet(in.number())
	_, isKnown := t.fieldSet(malformed | present)
	if !isKnown || e.Stage >= stageCount || e.Rejection >= BuiltinRuleCount || repeated != 0 && base == nil {
		return nil, ErrDamaged
	}
	e.Malformed, _ = t.fieldSet(malformed)
	e.present, _ = t.fieldSet(present)
	for stored := range present.All() {
		switch field := t.fields[stored]; {
		case repeated.Has(stored):
			e.texts[field] = base.texts[field]
		case field.IsNumber():
			e.numbers[numberSlots[field]] = int64(in.number())
		default:
			e.texts[field] = in.text()
		}
	}
	for count := in.number(); count > 0 && !in.failed; count-- {
		custom := Custom{Name: in.text()}
		switch in.byte() {
		case customText:
			custom.Value = in.text()
		case customNumber:
			custom.Value = int64(in.number())
		}
		e.Custom = append(e.Custom, custom)
	}
	if in.failed {
		return nil, ErrDamaged
	}
	return packed[in.at:], nil
}

// Carry gives a tool the decision from its receipt, or with nil takes it away.
func (e *Event) Carry(decision *Event) {
	if e.carries = ""; decision != nil {
		var packed [512]byte
		e.carries = string(decision.Pack(packed[:0], e))
	}
}

// Carries is empty unless the tool carries a decision. It is equal for equal copies that carry the same.
func (e *Event) Carries() string { return e.carries }

// CarriedDecision fills the decision with the one that the tool carries, if it does.
func (e *Event) CarriedDecision(decision *Event) bool {
	if e.carries == "" {
		return false
	}
	_, err := decision.Unpack(unsafe.Slice(unsafe.StringData(e.carries), len(e.carries)), e)
	decision.Marks = Carried | decision.Marks&HasSignature | e.Marks&(CoverOnly|CoversElsewhere)
	return err == nil
}

// Pack appends the span.
func (s *ToolSpan) Pack(out []byte) []byte {
	out = binary.AppendUvarint(binary.AppendUvarint(s.Place.pack(out), uint64(s.Time)|hasOutcome), uint64(s.Arrived))
	out = append(binary.AppendUvarint(out, uint64(s.End)), byte(s.Outcome))
	for _, text := range [...]string{s.Tool, s.Delegate, s.CallID, s.ActionID, s.RunID} {
		out = packText(out, text)
	}
	return out
}

// Unpack is to a span what Event.Unpack is to an event.
func (s *ToolSpan) Unpack(packed []byte) ([]byte, error) {
	in := unpacker{packed: packed}
	place, start, arrived := in.place(), in.number(), in.number()
	*s = ToolSpan{Place: place, Time: int64(start &^ hasOutcome), Arrived: int64(arrived)}
	if start&hasOutcome != 0 {
		s.End, s.Outcome = int64(in.number()), Outcome(in.byte())
	}
	s.Tool, s.Delegate, s.CallID, s.ActionID, s.RunID = in.text(), in.text(), in.text(), in.text(), in.text()
	if in.failed {
		return nil, ErrDamaged
	}
	return packed[in.at:], nil
}

// hasOutcome is set in a packed span's start, unless it is of format 1 and has no end or outcome.
const hasOutcome = 1 << 62

func (p *Place) pack(out []byte) []byte {
	return append(append(append(out, p.TraceID[:]...), p.SpanID[:]...), p.ParentSpanID[:]...)
}

type unpacker struct {
	packed []byte
	at     int
	failed bool
}

func (u *unpacker) take(length uint64) []byte {
	if length > uint64(len(u.packed)-u.at) {
		u.failed = true
		return nil
	}
	u.at += int(length)
	return u.packed[u.at-int(length) : u.at]
}

func (u *unpacker) byte() byte {
	if taken := u.take(1); taken != nil {
		return taken[0]
	}
	return 0
}

func (u *unpacker) number() uint64 {
	if u.at < len(u.packed) && u.packed[u.at] < 0x80 {
		u.at++
		return uint64(u.packed[u.at-1])
	}
	number, length := binary.Uvarint(u.packed[u.at:])
	u.at, u.failed = u.at+max(length, 0), u.failed || length <= 0
	return number
}

func (u *unpacker) place() (place Place) {
	for _, id := range [...][]byte{place.TraceID[:], place.SpanID[:], place.ParentSpanID[:]} {
		copy(id, u.take(uint64(len(id))))
	}
	return place
}

func (u *unpacker) text() string {
	taken := u.take(u.number())
	return unsafe.String(unsafe.SliceData(taken), len(taken))
}
