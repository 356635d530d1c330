package contract

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// excused are the fields that a logged event need not have.
var excused = func() (set FieldSet) {
	for _, name := range excusedNames {
		field, _ := FieldNamed(name)
		set.Add(field)
	}
	return set
}()

// Log returns the kind of log that the event was made from, or a row of zeros.
func (e *Event) Log() AgentLog {
	if row := slices.IndexFunc(agentLogs, func(log AgentLog) bool { return log.Name == e.Text(Logged) }); row >= 0 {
		return agentLogs[row]
	}
	return AgentLog{}
}

// SpansOfLogs makes an event of each record of a decision, or of a call's end.
// otel_evidence/contract/agent_logs.py makes the same spans.
func SpansOfLogs(logs plog.Logs) ptrace.Traces {
	traces := ptrace.NewTraces()
	for _, resource := range logs.ResourceLogs().All() {
		spans := ptrace.NewSpanSlice()
		service := firstText(resource.Resource().Attributes(), []string{"service.name"})
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				if log, name := knownName(record); log != nil {
					log.convert(record, name, service, spans.AppendEmpty())
				}
			}
		}
		if spans.Len() > 0 {
			group := traces.ResourceSpans().AppendEmpty()
			resource.Resource().CopyTo(group.Resource())
			spans.MoveAndAppendTo(group.ScopeSpans().AppendEmpty().Spans())
		}
	}
	return traces
}

func knownName(record plog.LogRecord) (*AgentLog, string) {
	for _, name := range [...]string{record.EventName(), loggedText(record, "event.name"), record.Body().Str()} {
		for row := range agentLogs {
			if log := &agentLogs[row]; name != "" && (name == log.Decided || name == log.Ended) {
				return log, name
			}
		}
	}
	return nil, ""
}

func loggedText(record plog.LogRecord, key string) string {
	value, found := record.Attributes().Get(key)
	if found && key != "" && (value.Type() == pcommon.ValueTypeStr || value.Type() == pcommon.ValueTypeBool) {
		return value.AsString()
	}
	return ""
}

func (log *AgentLog) convert(record plog.LogRecord, name, service string, span ptrace.Span) {
	session, callID, tool := loggedText(record, log.Session), loggedText(record, log.CallID), loggedText(record, log.Tool)
	word, source, success := loggedText(record, log.Outcome), loggedText(record, log.Source), loggedText(record, log.Success)
	time, traceID := cmp.Or(record.Timestamp(), record.ObservedTimestamp()), record.TraceID().String()
	said := hashOf(name, strconv.FormatUint(uint64(time), 10), session, callID, tool, word, source, success)
	scope := cmp.Or(session, traceID)
	if NewPatterns(log.SessionlessTools).Matches(tool) {
		scope = ""
	}
	actionID := hashOf(log.Name, scope, cmp.Or(callID, said))[:24]
	runID := cmp.Or(asID(session), traceID, "session-"+actionID)

	attributes := span.Attributes()
	put := func(field Field, text string) {
		if text != "" {
			attributes.PutStr(field.Key(), text)
		}
	}
	stage, outcome := StageTool, ""
	if name == log.Decided {
		stage, outcome = StageDecision, log.outcomeOf(word)
		put(DecisionOutcome, outcome)
		put(DecisionReason, cmp.Or(asID(source), "logged"))
	} else {
		put(ToolStatus, map[string]string{"true": "ok", "false": "error"}[success])
	}
	// Of decisions with one time, the event id puts the question first and the refusal last.
	eventID := cmp.Or(map[string]string{"ask": "0", "allow": "1"}[outcome], "2") + hashOf(actionID, said)[:23]
	attributes.PutInt(SchemaVersion.Key(), 1)
	attributes.PutInt(Time.Key(), int64(time/1000))
	put(StageField, stage.String())
	put(Logged, log.Name)
	put(EventID, eventID)
	if put(Component, log.Name); log.NamedByService {
		put(Component, service)
	}
	put(RunID, runID)
	put(ActionID, actionID)
	put(CallID, callID)
	put(Operation, tool)

	span.SetName(strings.TrimRight("evidence "+stage.String()+" "+tool, " "))
	span.SetKind(ptrace.SpanKindInternal)
	span.SetStartTimestamp(time)
	span.SetEndTimestamp(time)
	span.SetTraceID(pcommon.TraceID(bytesOf(cmp.Or(traceID, hashOf(runID)))))
	span.SetSpanID(pcommon.SpanID(bytesOf(eventID[8:])))
	if traceID != "" {
		span.SetParentSpanID(record.SpanID())
	}
}

// outcomeOf gives none for a word that the table lacks, and the decision is then malformed.
func (log *AgentLog) outcomeOf(word string) string {
	switch {
	case NewPatterns(log.Deny).Matches(word):
		return "deny"
	case NewPatterns(log.Ask).Matches(word):
		return "ask"
	case NewPatterns(log.Allow).Matches(word):
		return "allow"
	}
	return ""
}

func asID(text string) string {
	if _, usable := readText(RunID, scalarOf(pcommon.NewValueStr(text))); !usable {
		return ""
	}
	return text
}

func hashOf(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:])
}

// bytesOf cannot fail, since the digits are those of an id or a hash.
func bytesOf(digits string) []byte {
	decoded, _ := hex.DecodeString(digits)
	return decoded
}
