// Package contract reads the Evidence Contract from spans: its fields, events, signatures and
// carried receipts. It does no I/O.
package contract

import (
	"iter"
	"math/bits"
	"slices"
	"strings"
)

const (
	// Prefix starts the key of every attribute of the contract.
	Prefix = "evidence."
	// CustomPrefix starts the name of an application's own field.
	CustomPrefix = "custom."
)

// Stage is the link of the chain that an event reports.
type Stage uint8

func (s Stage) String() string { return stageNames[s] }

// StageNamed looks a stage up by its name.
func StageNamed(name string) (Stage, bool) {
	position := slices.Index(stageNames[:], name)
	return Stage(position), position >= 0
}

// Level is how much a finding weighs. The gravest sorts first.
type Level uint8

const (
	Violation Level = iota
	Quarantine
	Note
)

// LevelNames is indexed by Level.
var LevelNames = []string{"violation", "quarantine", "note"}

func (l Level) String() string { return LevelNames[l] }

// Rule indexes BuiltinRules. A policy's own rules follow them.
type Rule uint16

// RuleSpec describes a rule. Its level holds where the policy is silent.
type RuleSpec struct {
	Name, Brief string
	Level       Level
}

// Binding is a built-in rule that compares one field with the decision's.
type Binding struct {
	Rule   Rule
	Field  Field
	MustBe string
}

type form uint8

const (
	formInteger form = iota
	formTime
	formEnum
	formID
	formDigest
	formText
	formString
	formIDs
	formDigests
	formTexts
)

type spec struct {
	key  string
	form form
	// By stage: "required", "optional", the condition that requires it, or "" where it is ignored.
	levels   [stageCount]string
	values   []string
	personal bool
	rules    []string
}

// Field is one attribute of the contract.
type Field uint8

// Key is the field's attribute key.
func (f Field) Key() string { return specs[f].key }

// String is the field's name: its key without the prefix.
func (f Field) String() string { return specs[f].key[len(Prefix):] }

// IsPersonal reports whether the field can identify a person.
func (f Field) IsPersonal() bool { return specs[f].personal }

// IsOptional reports whether no stage ever requires the field.
func (f Field) IsOptional() bool {
	return !slices.ContainsFunc(specs[f].levels[:], func(level string) bool { return level != "" && level != "optional" })
}

// Rules names the rules that judge differently without the field. "*" is every rule.
func (f Field) Rules() []string { return specs[f].rules }

// IsNumber reports whether the field is read with Event.Number.
func (f Field) IsNumber() bool { return numbers.Has(f) }

// IsDigest reports whether the field's values depend on the digest key.
func (f Field) IsDigest() bool { return specs[f].form == formDigest || specs[f].form == formDigests }

func (f Field) isList() bool { return specs[f].form >= formIDs }

// FieldWithKey looks a field up by its attribute key.
func FieldWithKey(key string) (Field, bool) {
	name, isOurs := strings.CutPrefix(key, Prefix)
	field, found := FieldNamed(name)
	return field, isOurs && found
}

// FieldSet is a set of fields.
type FieldSet uint64

// This stops the build once there are more fields than a set can hold.
const _ FieldSet = 1 << (FieldCount - 1)

// Has reports whether the field is in the set.
func (s FieldSet) Has(f Field) bool { return s&(1<<f) != 0 }

// Add puts the field in the set.
func (s *FieldSet) Add(f Field) { *s |= 1 << f }

// All yields the fields in the registry's order.
func (s FieldSet) All() iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for rest := uint64(s); rest != 0 && yield(Field(bits.TrailingZeros64(rest))); {
			rest &= rest - 1
		}
	}
}

var (
	numbers         FieldSet
	numberSlots     [FieldCount]uint8
	known, required [stageCount]FieldSet
)

func init() {
	var slot uint8
	for field := range FieldCount {
		if specs[field].form <= formTime {
			numbers.Add(field)
			numberSlots[field] = slot
			slot++
		}
		for stage, level := range specs[field].levels {
			if level != "" {
				known[stage].Add(field)
			}
			if level == "required" {
				required[stage].Add(field)
			}
		}
	}
}

// List is a list field in its normal form: distinct items, sorted and joined with commas.
type List string

// All yields the items in order.
func (l List) All() iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest, item := string(l), ""; rest != ""; {
			if item, rest, _ = strings.Cut(rest, ","); !yield(item) {
				return
			}
		}
	}
}

// NewList normalizes comma-separated items, and leaves out an empty one.
func NewList(text string) List { return List(strings.TrimPrefix(sortedList(text), ",")) }

// IsSingle reports whether the list has exactly one item.
func (l List) IsSingle() bool { return l != "" && !strings.Contains(string(l), ",") }

// Within reports whether every item is also in the other list.
func (l List) Within(other List) bool {
	if l == other {
		return true
	}
	_, outside := l.compare(other)
	return !outside
}

// Meets reports whether the lists share an item.
func (l List) Meets(other List) bool {
	shared, _ := l.compare(other)
	return shared
}

func (l List) compare(other List) (shared, outside bool) {
	theirs, rest, _ := strings.Cut(string(other), ",")
	for item := range l.All() {
		for theirs < item && rest != "" {
			theirs, rest, _ = strings.Cut(rest, ",")
		}
		shared = shared || theirs == item
		outside = outside || theirs != item
	}
	return shared, outside
}
