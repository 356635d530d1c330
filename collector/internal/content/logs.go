package content

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
)

// Logs strips the logs in place.
func (s *Stripper) Logs(logs plog.Logs) {
	for _, resource := range logs.ResourceLogs().All() {
		s.stripShared(resource.Resource().Attributes(), ordinary)
		for _, scope := range resource.ScopeLogs().All() {
			from := s.stripScope(scope.Scope())
			for _, record := range scope.LogRecords().All() {
				it := item{Stripper: s, origin: from, own: record.Attributes()}
				if isAIs(record) {
					it.origin = ai
				}
				if it.origin != ordinary || !s.isPlain {
					it.stripRecord(record)
				}
			}
		}
	}
}

func isAIs(record plog.LogRecord) bool {
	for key, value := range record.Attributes().All() {
		if signsOfAI.has(key) || key == "event.name" && namespaces.has(value.Str()) {
			return true
		}
	}
	return namespaces.has(record.EventName()) || namesAnEvent(record.Body())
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
