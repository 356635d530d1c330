package judge

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"otel-evidence.example/collector/internal/contract"
)

// A call is the spans of one try at a tool, the earliest first.
type call []contract.ToolSpan

func (c call) shows(outcome contract.Outcome) bool {
	return slices.ContainsFunc(c, func(span contract.ToolSpan) bool { return span.Outcome == outcome })
}

// uncoveredCalls takes the calls of one attempt.
func (j *Judge) uncoveredCalls(calls []call, cover Cover) []call {
	var covered, untied, others []call
	claimed := map[Link]int{}
	// Those that are tied to an action have the first claim on its results.
	for _, each := range calls {
		if slices.ContainsFunc(each, func(span contract.ToolSpan) bool { return j.isTied(&span, cover) }) {
			each.claimCallID(claimed, cover)
			covered = append(covered, each)
		} else {
			untied = append(untied, each)
		}
	}
	for _, each := range untied {
		if each.claimCallID(claimed, cover) {
			covered = append(covered, each)
		} else {
			others = append(others, each)
		}
	}
	if len(covered) == 0 || len(others) == 0 {
		return others
	}
	return withoutPauses(others, covered)
}

// claimCallID reports whether its call id covers the call. One with a result uses up one of those
// that the events account for.
func (c call) claimCallID(claimed map[Link]int, cover Cover) (isCovered bool) {
	hasResult, seen := c.shows(contract.Returned), map[Link]bool{}
	for position := range c {
		span := &c[position]
		if link := CallLink(span, true); !hasResult {
			isCovered = isCovered || countOfCall(callInTrace, span, cover) > 0
		} else if !seen[link] {
			seen[link] = true
			claimed[link]++
			isCovered = isCovered || claimed[link] <= countOfCall(resultOfCall, span, cover)
		}
	}
	return isCovered
}

func withoutPauses(calls, covered []call) (bare []call) {
	traces, resumed := map[pcommon.TraceID]bool{}, int64(0)
	for _, each := range covered {
		traces[each[0].TraceID], resumed = true, max(resumed, each[0].Time)
	}
	var unexplained []call
	for _, each := range calls {
		switch {
		case each.shows(contract.Returned):
			bare = append(bare, each)
		case traces[each[0].TraceID] || each.shows(contract.Paused):
		case each[0].Time <= resumed && !each.shows(contract.Failed):
			unexplained = append(unexplained, each)
		default:
			bare = append(bare, each)
		}
	}
	// Not every library marks a pause. Several such calls show that the model reuses its ids.
	if len(unexplained) > 1 {
		return append(bare, unexplained...)
	}
	return bare
}
