package judge

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"otel-evidence.example/collector/internal/contract"
)

// Link is what the foreign tool spans of one attempt share.
type Link struct {
	Tool, CallID string
	TraceID      pcommon.TraceID
	SpanID       pcommon.SpanID
	start        int64
}

// OwnLinks are those by which the span's children find it.
func OwnLinks(span *contract.ToolSpan) []Link {
	if span.SpanID.IsEmpty() {
		return nil
	}
	links := []Link{{Tool: span.Tool, TraceID: span.TraceID, SpanID: span.SpanID}}
	if span.Delegate != "" {
		links = append(links, Link{Tool: span.Delegate, TraceID: span.TraceID, SpanID: span.SpanID})
	}
	return links
}

// ParentLink joins only if some span has it as its own: most parents are an agent's, which all of
// its calls share.
func ParentLink(span *contract.ToolSpan) Link {
	return Link{Tool: span.Tool, TraceID: span.TraceID, SpanID: span.ParentSpanID}
}

// CallLink joins the spans with one call id, in one trace or in all.
func CallLink(span *contract.ToolSpan, inOneTrace bool) Link {
	if inOneTrace {
		return Link{Tool: span.Tool, CallID: span.CallID, TraceID: span.TraceID}
	}
	return Link{Tool: span.Tool, CallID: span.CallID}
}

// Uncovered yields an action for each attempt, or call of an attempt, that no action covers.
func (j *Judge) Uncovered(spans []contract.ToolSpan, cover Cover) iter.Seq[*Action] {
	return func(yield func(*Action) bool) {
		var ids []string
		byID := map[string][]contract.ToolSpan{}
		slices.SortFunc(spans, compareSpans)
		byCallID := func(span *contract.ToolSpan) Link { return CallLink(span, IsCallIDReused(span, cover)) }
		for _, attempt := range joined(spans, byCallID) {
			calls := joined(attempt, byOverlap())
			bare := j.uncoveredCalls(calls, cover)
			if len(bare) == len(calls) {
				bare = []call{attempt}
			}
			for _, group := range bare {
				outermostFirst(group)
				id := group[0].Name()
				if byID[id] == nil {
					ids = append(ids, id)
				}
				byID[id] = append(byID[id], group...)
			}
		}
		for _, id := range ids {
			if !yield(j.withoutEvidence(id, byID[id])) {
				return
			}
		}
	}
}

func (j *Judge) withoutEvidence(id string, spans []contract.ToolSpan) *Action {
	action := &Action{
		ID: id, Operation: spans[0].Tool, Anchor: spans[0].Place, ToolSpans: spans,
		Findings: []Finding{{Rule: contract.MissingDecision, Stage: contract.StageDecision, Provisional: true}},
	}
	for _, span := range spans {
		action.RunID = cmp.Or(action.RunID, span.RunID)
	}
	Decide(action.Findings, action.Operation, j.policy)
	return action
}

// byOverlap links the spans of a call id that overlap, as those of two instrumentations do. It
// must be given the earliest first.
func byOverlap() func(*contract.ToolSpan) Link {
	type period struct{ start, end int64 }
	periods := map[Link]period{}
	return func(span *contract.ToolSpan) Link {
		link := CallLink(span, true)
		current, found := periods[link]
		if !found || span.Time != current.start && span.Time >= current.end {
			current.start = span.Time
		}
		current.end = max(current.end, span.End)
		periods[link] = current
		link.start = current.start
		return link
	}
}

// joined groups spans of one tool with their parents, and those that have call ids with all of an
// equal link. Groups keep the order of the spans.
func joined(spans []contract.ToolSpan, linkOfCall func(*contract.ToolSpan) Link) []call {
	if len(spans) == 1 {
		return []call{spans}
	}
	leaders, holders := make([]int, len(spans)), map[Link]int{}
	leaderOf := func(span int) int {
		for leaders[span] != span {
			span, leaders[span] = leaders[span], leaders[leaders[span]]
		}
		return span
	}
	join := func(span int, link Link) bool {
		holder, found := holders[link]
		if found {
			a, b := leaderOf(span), leaderOf(holder)
			leaders[max(a, b)] = min(a, b)
		}
		return found
	}
	for position := range spans {
		span := &spans[position]
		leaders[position] = position
		links := OwnLinks(span)
		if span.CallID != "" {
			links = append(links, linkOfCall(span))
		}
		for _, link := range links {
			if !join(position, link) {
				holders[link] = position
			}
		}
	}
	for position := range spans {
		join(position, ParentLink(&spans[position]))
	}
	groups := make([]call, len(spans))
	for position, span := range spans {
		leader := leaderOf(position)
		groups[leader] = append(groups[leader], span)
	}
	return slices.DeleteFunc(groups, func(group call) bool { return group == nil })
}

func outermostFirst(attempt []contract.ToolSpan) {
	inside := map[contract.Place]bool{}
	for _, span := range attempt {
		inside[contract.Place{TraceID: span.TraceID, ParentSpanID: span.SpanID}] = true
	}
	isInner := func(span contract.ToolSpan) bool {
		return inside[contract.Place{TraceID: span.TraceID, ParentSpanID: span.ParentSpanID}]
	}
	slices.SortFunc(attempt, func(a, b contract.ToolSpan) int {
		return cmp.Or(compareFlags(isInner(a), isInner(b)), compareSpans(a, b))
	})
}

func compareSpans(a, b contract.ToolSpan) int {
	return cmp.Or(cmp.Compare(a.Time, b.Time), a.Place.Compare(&b.Place), strings.Compare(a.Tool, b.Tool), strings.Compare(a.CallID, b.CallID))
}
