// Package content removes prompts, arguments and results from spans and logs, wherever OTLP can
// carry them. semconv/content.yaml has the table, and docs/content.md the rules.
package content

import (
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"otel-evidence.example/collector/internal/contract"
)

const (
	// KeyStripped says what was stripped from a span, a record, a scope or a resource. It lies
	// outside `evidence.*`, which signatures cover.
	KeyStripped = "otel_evidence.stripped"
	// Placeholder stands where something must stand, and what stood there was stripped.
	Placeholder = "stripped"
)

var (
	namespaces = newNames(tableNamespaces)
	// A span inside an action has the action's id, and may well hold one of its arguments.
	signsOfAI   = newNames(tableNamespaces, []string{contract.ActionID.Key()})
	scopes      = newNames(tableScopes)
	suspects    = newNames(tableNamespaces, tableBesideAI)
	known       = newNames(tableHarmless, tableRead)
	read        = newNames(tableRead)
	readOnTools = newNames(tableReadOnTools)
	ours        = newNames(tableOurs)
	personal    = newNames(tablePersonal)
)

// Rules say what to remove.
type Rules struct {
	// Content and Personal remove what the table calls so.
	Content, Personal bool
	// Also has patterns of further attributes to remove, and Keep of those to spare.
	Also, Keep []string
	// KeepOnly removes all but Keep and what validators read.
	KeepOnly bool
}

// IsAlwaysRead reports whether validators read attributes of this name, which no rules remove. A
// name with no dot is left out, since on an ordinary span it means something else.
func IsAlwaysRead(key string) bool {
	return ours.has(key) || read.has(key) && strings.Contains(key, ".")
}

// Stripper applies rules. Several goroutines may use one.
type Stripper struct {
	rules      Rules
	also, keep *names
	// isPlain is true of the default rules, which leave what is not an AI's as it is.
	isPlain bool
	failed  failedTraces
}

// New returns a stripper.
func New(rules Rules) *Stripper {
	isPlain := !rules.Personal && !rules.KeepOnly && len(rules.Also) == 0
	return &Stripper{rules: rules, also: newNames(rules.Also), keep: newNames(rules.Keep), isPlain: isPlain}
}

// origin is who made a span or a record.
type origin uint8

const (
	ordinary origin = iota
	ai
	tool
)

// removed is a set of the kinds of thing that an item has lost.
type removed uint8

const (
	asContent removed = 1 << iota
	asPersonal
	asListed
)

var removedNames = []string{"content", "personal", "attributes"}

// item is one span, record, scope or resource while it is stripped.
type item struct {
	*Stripper
	origin origin
	// own are its own attributes, and not those of its events or links.
	own     pcommon.Map
	removed removed
}

func hasSignOfAI(attributes pcommon.Map) bool {
	for key := range attributes.All() {
		if signsOfAI.has(key) {
			return true
		}
	}
	return false
}

func isVerdict(attributes pcommon.Map) bool {
	_, found := attributes.Get(contract.KeyVerdictResult)
	return found
}

// reasonToRemove is 0 for an attribute that stays.
func (it *item) reasonToRemove(key string) removed {
	var reason removed
	switch rules := &it.rules; {
	case rules.Content && it.isContent(key):
		reason = asContent
	case it.isPlain:
		return 0
	case rules.Personal && personal.has(key):
		reason = asPersonal
	case rules.KeepOnly || it.also.has(key):
		reason = asListed
	default:
		return 0
	}
	isRead := ours.has(key) || it.origin >= ai && read.has(key) || it.origin == tool && readOnTools.has(key)
	if isRead || it.keep.has(key) && !it.also.has(key) {
		return 0
	}
	return reason
}

func (it *item) isContent(key string) bool {
	if it.origin == ordinary {
		return namespaces.has(key) && !known.has(key)
	}
	return (suspects.has(key) || strings.IndexByte(key, '.') < 0) && !known.has(key)
}

// isDigest is true of what the SDK has put in the place of content.
func (it *item) isDigest(text string) bool {
	if !contract.IsDigest(text) || it.rules.KeepOnly {
		return false
	}
	_, found := it.own.Get(contract.KeyDigested)
	return found
}

// losesText reports whether a message or a body must go, if the item's texts can hold content.
func (it *item) losesText(text string) bool {
	return text != "" && !it.isDigest(text)
}

// hasSuspectTexts reports whether the item's messages and body can hold content.
func (it *item) hasSuspectTexts() bool {
	return (it.rules.KeepOnly || it.rules.Content && it.origin != ordinary) && !isVerdict(it.own)
}

func (it *item) hasAnyToRemove(attributes pcommon.Map) bool {
	for key := range attributes.All() {
		if it.reasonToRemove(key) != 0 {
			return true
		}
	}
	return false
}

// strip returns the texts that it has removed as content.
func (it *item) strip(attributes pcommon.Map) (texts []string) {
	if !it.hasAnyToRemove(attributes) {
		return nil
	}
	// The item's own attributes cannot be read while some are being removed.
	_, isDigested := it.own.Get(contract.KeyDigested)
	attributes.RemoveIf(func(key string, value pcommon.Value) bool {
		reason := it.reasonToRemove(key)
		if reason == 0 || reason == asContent && isDigested && !it.rules.KeepOnly && !it.also.has(key) && contract.IsDigest(value.Str()) {
			return false
		}
		it.removed |= reason
		texts = append(texts, value.Str())
		return true
	})
	return texts
}

func (it *item) mark() {
	for position, name := range removedNames {
		if it.removed&(1<<position) != 0 {
			Mark(it.own, name)
		}
	}
}

// Mark notes that something of that name was stripped, beside what earlier Collectors have noted.
func Mark(attributes pcommon.Map, name string) {
	if before, found := attributes.Get(KeyStripped); found && before.Str() != "" {
		if slices.Contains(strings.Split(before.Str(), ","), name) {
			return
		}
		name = before.Str() + "," + name
	}
	attributes.PutStr(KeyStripped, name)
}

// stripShared works on a resource or a scope.
func (s *Stripper) stripShared(attributes pcommon.Map, from origin) {
	it := item{Stripper: s, origin: from, own: attributes}
	it.strip(attributes)
	it.mark()
}

func (s *Stripper) stripScope(scope pcommon.InstrumentationScope) (from origin) {
	if scopes.has(scope.Name()) {
		from = ai
	}
	s.stripShared(scope.Attributes(), from)
	return from
}
