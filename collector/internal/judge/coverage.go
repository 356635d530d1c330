package judge

import (
	"iter"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"otel-evidence.example/collector/internal/contract"
)

const (
	maxPrefixParts = 16
	// An action covers by at most this many call ids, in as many traces: each pair takes memory.
	maxPerAction = 64
	maxResults   = 16
	// An agent's log need not name a tool as its spans do. No name that is read is a mask.
	anyTool = "*"
)

type tieKind uint8

const (
	callInTrace tieKind = iota
	callOfAction
	resultOfCall
	insideSpan
	isToolSpan
	operationOfRun
	outcomeOfCall
)

// Tie is something that an action's events say, and by which a foreign tool span may be covered.
type Tie struct {
	kind            tieKind
	outcome         contract.Outcome
	traceID         pcommon.TraceID
	spanID          pcommon.SpanID
	name, operation string
}

// IsCounted reports whether it matters how many times the tie is held.
func (t Tie) IsCounted() bool { return t.kind == callOfAction || t.kind == resultOfCall }

// TieOfToolSpan says that a span is some tool's.
func TieOfToolSpan(place contract.Place) Tie {
	return Tie{kind: isToolSpan, traceID: place.TraceID, spanID: place.SpanID}
}

// TieOfOutcome says how a span with the call id ended.
func TieOfOutcome(traceID pcommon.TraceID, callID string, outcome contract.Outcome) Tie {
	return Tie{kind: outcomeOfCall, traceID: traceID, name: callID, outcome: outcome}
}

// Ties calls add with those of each action. Some come more than once, but one that is counted
// comes as often as it counts.
func (g *Graph) Ties(add func(Tie)) {
	for nodes := range g.actions() {
		if !nodes[0].Is(contract.CoversElsewhere) {
			if slices.ContainsFunc(nodes, g.isIdleReceipt) {
				nodes = slices.DeleteFunc(slices.Clone(nodes), g.isIdleReceipt)
			}
			if slices.ContainsFunc(nodes, isLogged) {
				tiesOfLogged(nodes, add)
				nodes = slices.DeleteFunc(slices.Clone(nodes), isLogged)
			}
			tiesOfPlaces(nodes, add)
			g.tiesOfCalls(nodes, add)
		}
	}
}

// isIdleReceipt reports whether the event covers nothing. An unverified carried decision may cover
// a call only where it is `missing_decision` too.
func (g *Graph) isIdleReceipt(event *node) bool {
	return !g.signed && event.Is(contract.Carried) && !event.isUsed
}

func isLogged(event *node) bool { return event.Has(contract.Logged) }

func tiesOfLogged(nodes []*node, add func(Tie)) {
	seen := map[Tie]bool{}
	for _, event := range nodes {
		call := Tie{kind: callInTrace, traceID: event.TraceID, name: event.Text(contract.CallID), operation: anyTool}
		if isLogged(event) && call.name != "" && !call.traceID.IsEmpty() && !seen[call] {
			seen[call] = true
			add(call)
			call.kind = resultOfCall
			add(call)
		}
	}
}

func tiesOfPlaces(nodes []*node, add func(Tie)) {
	for _, event := range nodes {
		operation := event.Text(contract.Operation)
		if operation == "" {
			continue
		}
		add(Tie{kind: operationOfRun, name: event.Text(contract.RunID), operation: operation})
		for _, arrived := range event.copies {
			if !arrived.TraceID.IsEmpty() && event.Stage == contract.StageTool {
				add(TieOfToolSpan(arrived.Place))
			}
			if !arrived.TraceID.IsEmpty() && !arrived.ParentSpanID.IsEmpty() {
				add(Tie{kind: insideSpan, traceID: arrived.TraceID, spanID: arrived.ParentSpanID, operation: operation})
			}
		}
	}
}

func (g *Graph) tiesOfCalls(nodes []*node, add func(Tie)) {
	calls, traces := make([]Tie, 0, 4), make([]pcommon.TraceID, 0, 4)
	for _, event := range nodes {
		calls = withCallOf(event, calls)
		for _, arrived := range event.copies {
			if !arrived.TraceID.IsEmpty() && len(traces) < maxPerAction && !slices.Contains(traces, arrived.TraceID) {
				traces = append(traces, arrived.TraceID)
			}
		}
	}
	results := resultsAccountedFor(nodes)
	for _, call := range calls {
		add(call)
		for _, traceID := range traces {
			add(Tie{kind: callInTrace, traceID: traceID, name: call.name, operation: call.operation})
			for range results {
				add(Tie{kind: resultOfCall, traceID: traceID, name: call.name, operation: call.operation})
			}
		}
	}
	// A displaced copy covers nothing, but still shows reuse: spans may have been filed apart by it.
	covering := len(calls)
	for _, event := range nodes {
		for _, rival := range withID(g.displaced, event.ID()) {
			if !rival.Is(contract.Carried) {
				calls = withCallOf(rival, calls)
			}
		}
	}
	for _, call := range calls[covering:] {
		add(call)
	}
}

func withCallOf(event *node, calls []Tie) []Tie {
	call := Tie{kind: callOfAction, name: event.Text(contract.CallID), operation: event.Text(contract.Operation)}
	if call.name == "" || call.operation == "" || len(calls) >= maxPerAction || slices.Contains(calls, call) {
		return calls
	}
	return append(calls, call)
}

func resultsAccountedFor(nodes []*node) (ended int) {
	var latest *node
	for _, event := range nodes {
		if event.Stage == contract.StageTool && event.Text(contract.ToolStatus) != "pending" {
			ended++
		} else if event.Stage == contract.StageDecision {
			latest = event
		}
	}
	if ended == 0 && permits(latest) {
		// An approval with no tool event is `missing_tool` already.
		return 1
	}
	return min(ended, maxResults)
}

// Cover is what the held events say about foreign tool spans.
type Cover interface {
	// Count is how many times the tie is held.
	Count(Tie) int
	// Covering returns the events around an action id that may cover a span. They are valid until
	// the next call.
	Covering(actionID string) []contract.Event
}

// TiesThatCover yields each tie that could cover the span by itself.
func TiesThatCover(span *contract.ToolSpan) iter.Seq[Tie] {
	return func(yield func(Tie) bool) {
		if !yield(Tie{kind: insideSpan, traceID: span.TraceID, spanID: span.SpanID, operation: span.Tool}) {
			return
		}
		for operation := range operationsOf(span.Tool) {
			if span.CallID == "" || !yield(Tie{kind: callInTrace, traceID: span.TraceID, name: span.CallID, operation: operation}) {
				return
			}
		}
	}
}

// IsCallIDReused reports whether several actions have the span's call id. Scripted and local
// models number their calls from the start in every run.
func IsCallIDReused(span *contract.ToolSpan, cover Cover) bool {
	for operation := range withoutPrefixes(span.Tool) {
		if cover.Count(Tie{kind: callOfAction, name: span.CallID, operation: operation}) > 1 {
			return true
		}
	}
	return false
}

// countOfCall counts the ties of one kind that the span's call id has in its trace.
func countOfCall(kind tieKind, span *contract.ToolSpan, cover Cover) (count int) {
	for operation := range operationsOf(span.Tool) {
		count += cover.Count(Tie{kind: kind, traceID: span.TraceID, name: span.CallID, operation: operation})
	}
	return count
}

// isTied reports whether the span names an action, or has one of its events inside it.
func (j *Judge) isTied(span *contract.ToolSpan, cover Cover) bool {
	if cover.Count(Tie{kind: insideSpan, traceID: span.TraceID, spanID: span.SpanID, operation: span.Tool}) > 0 {
		return true
	}
	if span.ActionID == "" {
		return false
	}
	j.lookedUp.Build(cover.Covering(span.ActionID))
	var named []*node
	for _, event := range j.lookedUp.attributed {
		if event.action == span.ActionID && event.Has(contract.Operation) && !isLogged(event) && !j.lookedUp.isIdleReceipt(event) {
			named = append(named, event)
		}
	}
	for operation := range withoutPrefixes(span.Tool) {
		if slices.ContainsFunc(named, func(event *node) bool { return event.Text(contract.Operation) == operation }) {
			return operation == span.Tool || !isAnotherTool(span, named, cover)
		}
	}
	return false
}

// isAnotherTool tells `delete_note`, called inside an action on `note`, from a prefixed name.
func isAnotherTool(span *contract.ToolSpan, events []*node, cover Cover) bool {
	hasCalls, hasThisCall := false, false
	for _, event := range events {
		hasCalls = hasCalls || event.Has(contract.CallID)
		hasThisCall = hasThisCall || event.Text(contract.CallID) == span.CallID
		if cover.Count(Tie{kind: operationOfRun, name: event.Text(contract.RunID), operation: span.Tool}) > 0 {
			return true
		}
	}
	return span.CallID != "" && hasCalls && !hasThisCall ||
		cover.Count(Tie{kind: isToolSpan, traceID: span.TraceID, spanID: span.ParentSpanID}) > 0
}

// operationsOf yields those under which a call id can cover the tool's span.
func operationsOf(tool string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for operation := range withoutPrefixes(tool) {
			if operation != anyTool && !yield(operation) {
				return
			}
		}
		yield(anyTool)
	}
}

// withoutPrefixes yields the name itself, and what follows each separator in it.
func withoutPrefixes(tool string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for parts := 0; yield(tool) && parts < maxPrefixParts; parts++ {
			separator := strings.IndexAny(tool, contract.ToolPrefixSeparators)
			if separator < 0 {
				return
			}
			tool = tool[separator+1:]
		}
	}
}
