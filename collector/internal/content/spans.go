package content

import (
	"net/url"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/contract"
)

// Traces strips the traces in place.
func (s *Stripper) Traces(traces ptrace.Traces) {
	keys := s.caches.Get().(*keyCache)
	defer s.caches.Put(keys)
	var withErrors []ptrace.Span
	for _, resource := range traces.ResourceSpans().All() {
		keys.stripShared(resource.Resource().Attributes(), ordinary)
		for _, scope := range resource.ScopeSpans().All() {
			from := keys.stripScope(scope.Scope())
			for _, span := range scope.Spans().All() {
				own := keys.traitsOf(span.Attributes())
				// The evidence of a tool that failed has no error's text, but the spans around it do.
				if span.Status().Code() == ptrace.StatusCodeError && own&isSignOfAI != 0 && !isVerdict(span.Attributes()) {
					s.failed.add(span.TraceID())
				}
				hasMore := span.Events().Len() > 0 || span.Links().Len() > 0 || span.Status().Message() != ""
				if !hasMore && keepsAll(span, own, from) {
					continue
				}
				it := keys.item(keys.originOfSpan(span, own, from), span.Attributes())
				it.stripSpan(span, own)
				if it.origin == ordinary && s.rules.Content && hasError(span) {
					withErrors = append(withErrors, span)
				}
			}
		}
	}
	// A tool's exception rises through the application's own spans, and each one records it again.
	for _, span := range withErrors {
		if s.failed.has(span.TraceID()) && !isVerdict(span.Attributes()) {
			it := keys.item(ai, span.Attributes())
			it.stripStatus(span)
			for _, event := range span.Events().All() {
				if isException(event) {
					it.strip(event.Attributes())
				}
			}
			it.mark()
		}
	}
}

// keepsAll is a quick test, which is true of most spans that have only a name and attributes.
func keepsAll(span ptrace.Span, own traits, scope origin) bool {
	if own&(goesFromOrdinary|goesFromAI) == 0 {
		return !isTooMuchForAName(span.Name())
	}
	return own&(isSignOfAI|mayMarkTool|goesFromOrdinary) == 0 && scope == ordinary && !namespaces.has(span.Name())
}

func (c *keyCache) originOfSpan(span ptrace.Span, own traits, scope origin) origin {
	if own&mayMarkTool != 0 && contract.KindOf(span.Attributes()) == contract.ForeignTool {
		return tool
	}
	for _, event := range span.Events().All() {
		if own |= c.traitsOf(event.Attributes()); namespaces.has(event.Name()) {
			return ai
		}
	}
	for _, link := range span.Links().All() {
		own |= c.traitsOf(link.Attributes())
	}
	if own&isSignOfAI != 0 || scope == ai || namespaces.has(span.Name()) {
		return ai
	}
	return ordinary
}

func isException(event ptrace.SpanEvent) bool { return event.Name() == "exception" }

func hasError(span ptrace.Span) bool {
	for _, event := range span.Events().All() {
		if isException(event) {
			return true
		}
	}
	return span.Status().Message() != ""
}

func (it *item) stripSpan(span ptrace.Span, own traits) {
	if it.origin == tool && own.takesFrom(tool) {
		contract.KeepOutcome(it.own)
	}
	if it.origin != ordinary && hasError(span) && !isVerdict(it.own) {
		it.failed.add(span.TraceID())
	}
	texts := it.strip(it.own)
	it.stripStatus(span)
	for _, event := range span.Events().All() {
		it.strip(event.Attributes())
		if !isIdentifier(event.Name()) && it.hasSuspectTexts() {
			event.SetName(Placeholder)
			it.removed |= asContent
		}
	}
	for _, link := range span.Links().All() {
		it.strip(link.Attributes())
	}
	if it.holdsContent(span.Name(), texts) && it.hasSuspectTexts() {
		it.shorten(span, texts)
	}
	it.mark()
}

func (it *item) stripStatus(span ptrace.Span) {
	if it.losesText(span.Status().Message()) && it.hasSuspectTexts() {
		span.Status().SetMessage("")
		it.removed |= asContent
	}
}

const (
	longestName   = 128
	shortestQuote = 4
)

func isIdentifier(name string) bool {
	return len(name) <= longestName && strings.Trim(name, identifierBytes) == ""
}

const identifierBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

func isTooMuchForAName(name string) bool {
	return len(name) > longestName || strings.Contains(name, "://")
}

// holdsContent reports whether a name is too long to be one, has a URI in it, quotes a text that
// was removed, or has a phrase or a path out of one.
func (it *item) holdsContent(name string, texts []string) bool {
	if isTooMuchForAName(name) || it.quotesPath(name, texts) {
		return true
	}
	return slices.ContainsFunc(texts, func(text string) bool {
		if len(text) >= shortestQuote && strings.Contains(name, text) {
			return !it.stillHas(text)
		}
		return strings.Count(name, " ") >= 3 && strings.Contains(text, name) && !it.stillHas(name)
	})
}

// quotesPath reports whether a word is part of an address, as a request's path is of its URL.
func (it *item) quotesPath(name string, texts []string) bool {
	if !strings.Contains(name, "/") {
		return false
	}
	for _, word := range strings.Fields(name) {
		if len(word) < shortestQuote || !strings.Contains(word, "/") || it.stillHas(word) {
			continue
		}
		for _, text := range texts {
			if strings.Contains(text, " ") {
				continue
			}
			// A broken escape gives no text, which leaves the address as it was written.
			decoded, _ := url.PathUnescape(text)
			if strings.Contains(text, word) || strings.Contains(decoded, word) {
				return true
			}
		}
	}
	return false
}

func (it *item) stillHas(text string) bool {
	for _, value := range it.own.All() {
		if value.Str() == text {
			return true
		}
	}
	return false
}

// shorten keeps a name's first word, which is the operation, and the word that names a tool.
func (it *item) shorten(span ptrace.Span, texts []string) {
	words := append(strings.Fields(span.Name()), "")
	name := words[0]
	if it.holdsContent(name, texts) && !(isIdentifier(name) && namespaces.has(name)) {
		name = Placeholder
	}
	if it.origin == tool {
		if called := contract.ReadToolSpan(span).Tool; called == words[0] {
			name = called
		} else {
			name += " " + called
		}
	}
	if name != span.Name() {
		span.SetName(name)
		it.removed |= asContent
	}
}

// failedTraces remembers the latest traces in which an AI's span failed.
type failedTraces struct {
	lock         sync.Mutex
	newer, older map[pcommon.TraceID]bool
}

const failedTracesKept = 1 << 14

func (f *failedTraces) add(id pcommon.TraceID) {
	f.lock.Lock()
	defer f.lock.Unlock()
	if f.newer == nil || len(f.newer) == failedTracesKept {
		f.newer, f.older = map[pcommon.TraceID]bool{}, f.newer
	}
	f.newer[id] = true
}

func (f *failedTraces) has(id pcommon.TraceID) bool {
	f.lock.Lock()
	defer f.lock.Unlock()
	return f.newer[id] || f.older[id]
}
