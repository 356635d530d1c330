// Package content removes prompts, arguments and results from spans and logs, wherever OTLP can
// carry them. semconv/content.yaml has the table, and the rules.
package content

import (
	"slices"
	"strings"
	"sync"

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
	namespaces  = newNames(tableNamespaces)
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

// Matches reports whether one of the patterns covers the name.
func Matches(patterns []string, name string) bool { return newNames(patterns).has(name) }

// Stripper applies rules. Several goroutines may use one.
type Stripper struct {
	rules      Rules
	also, keep *names
	failed     failedTraces
	caches     sync.Pool
}

// New returns a stripper.
func New(rules Rules) *Stripper {
	s := &Stripper{rules: rules, also: newNames(rules.Also), keep: newNames(rules.Keep)}
	s.caches.New = s.newKeyCache
	return s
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
	keys   *keyCache
	origin origin
	// own are its own attributes, and not those of its events or links.
	own     pcommon.Map
	removed removed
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

// strip returns the texts that it has removed.
func (it *item) strip(attributes pcommon.Map) (texts []string) {
	if !it.keys.traitsOf(attributes).takesFrom(it.origin) {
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

func (c *keyCache) item(from origin, own pcommon.Map) item {
	return item{Stripper: c.stripper, keys: c, origin: from, own: own}
}

// stripShared works on a resource or a scope.
func (c *keyCache) stripShared(attributes pcommon.Map, from origin) {
	it := c.item(from, attributes)
	it.strip(attributes)
	it.mark()
}

func (c *keyCache) stripScope(scope pcommon.InstrumentationScope) (from origin) {
	if scopes.has(scope.Name()) {
		from = ai
	}
	c.stripShared(scope.Attributes(), from)
	return from
}
