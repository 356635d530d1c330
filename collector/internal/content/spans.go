package content

import (
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/contract"
)

// Traces strips the traces in place.
func (s *Stripper) Traces(traces ptrace.Traces) {
	var withErrors []ptrace.Span
	for _, resource := range traces.ResourceSpans().All() {
		s.stripShared(resource.Resource().Attributes(), ordinary)
		for _, scope := range resource.ScopeSpans().All() {
			from := s.stripScope(scope.Scope())
			for _, span := range scope.Spans().All() {
				it := item{Stripper: s, origin: originOfSpan(span, from), own: span.Attributes()}
				if it.origin != ordinary || !s.isPlain {
					it.stripSpan(span)
				}
				if it.origin == ordinary && s.rules.Content && hasError(span) {
					withErrors = append(withErrors, span)
				}
			}
		}
	}
	// A tool's exception rises through the application's own spans, and each one records it again.
	for _, span := range withErrors {
		if s.failed.has(span.TraceID()) && !isVerdict(span.Attributes()) {
			it := item{Stripper: s, origin: ai, own: span.Attributes()}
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

func originOfSpan(span ptrace.Span, scope origin) origin {
	isAI := scope == ai || namespaces.has(span.Name())
	for key, value := range span.Attributes().All() {
		if isAI = isAI || signsOfAI.has(key); contract.MarksTool(key, value) {
			return tool
		}
	}
	for _, event := range span.Events().All() {
		isAI = isAI || namespaces.has(event.Name()) || hasSignOfAI(event.Attributes())
	}
	for _, link := range span.Links().All() {
		isAI = isAI || hasSignOfAI(link.Attributes())
	}
	if isAI {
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

func (it *item) stripSpan(span ptrace.Span) {
	if it.origin == tool && it.hasAnyToRemove(it.own) {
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

// holdsContent reports whether a name is too long to be one, has a URI in it, quotes a text that
// was removed, or is a phrase out of one.
func (it *item) holdsContent(name string, texts []string) bool {
	if len(name) > longestName || strings.Contains(name, "://") {
		return true
	}
	return slices.ContainsFunc(texts, func(text string) bool {
		if len(text) >= shortestQuote && strings.Contains(name, text) {
			return !it.stillHas(text)
		}
		return strings.Count(name, " ") >= 3 && strings.Contains(text, name) && !it.stillHas(name)
	})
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

// failedTraces remembers the latest traces in which an AI's span had an error's text.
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
