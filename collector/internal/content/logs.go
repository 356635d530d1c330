package content

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
)

// Logs strips the logs in place.
func (s *Stripper) Logs(logs plog.Logs) {
	keys := s.caches.Get().(*keyCache)
	defer s.caches.Put(keys)
	for _, resource := range logs.ResourceLogs().All() {
		keys.stripShared(resource.Resource().Attributes(), ordinary)
		for _, scope := range resource.ScopeLogs().All() {
			from := keys.stripScope(scope.Scope())
			for _, record := range scope.LogRecords().All() {
				own := keys.traitsOf(record.Attributes())
				it := keys.item(from, record.Attributes())
				if isAIs(record, own) {
					it.origin = ai
				}
				if it.origin == ai || own.takesFrom(ordinary) || s.rules.KeepOnly {
					it.stripRecord(record)
				}
			}
		}
	}
}

func isAIs(record plog.LogRecord, own traits) bool {
	if own&mayNameEvent != 0 {
		if name, _ := record.Attributes().Get(eventNameKey); namespaces.has(name.Str()) {
			return true
		}
	}
	return own&isSignOfAI != 0 || namespaces.has(record.EventName()) || namesAnEvent(record.Body())
}

// namesAnEvent is true of a body such as Claude Code's, which is `claude_code.tool_decision`.
func namesAnEvent(body pcommon.Value) bool {
	return namespaces.has(body.Str()) && isIdentifier(body.Str())
}

func (it *item) stripRecord(record plog.LogRecord) {
	it.strip(it.own)
	body := record.Body()
	hasBody := body.Type() != pcommon.ValueTypeEmpty && (body.Type() != pcommon.ValueTypeStr || it.losesText(body.Str()))
	if hasBody && !namesAnEvent(body) && it.hasSuspectTexts() {
		pcommon.NewValueEmpty().MoveTo(body)
		it.removed |= asContent
	}
	it.mark()
}
