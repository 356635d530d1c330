package live

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/policy"
	"otel-evidence.example/collector/internal/window"
)

const (
	// ScopeName is the instrumentation scope of the verdicts and of the component's own metrics.
	ScopeName = "otel-evidence.example/collector"
	// ServiceName is the service that the verdicts come from.
	ServiceName = "otel-evidence"

	verdictSpanName = "evidence verdict"
	allStages       = "prompt,decision,tool,effect"
	maxNameBytes    = 256
)

// outgoing is all that a verdict's span says, so it is the same span each time that it is offered,
// even after a restart under another policy.
type outgoing struct {
	contract.Place
	// Time is the span's, which lies within the action's own so as not to stretch its trace.
	Time pcommon.Timestamp
	// JudgedAt is in microseconds. A store of format 1 does not have it.
	JudgedAt                     int64
	ActionID, RunID, Operation   string
	Result, Rule, Stage, Message string `json:",omitempty"`
	Policy                       string `json:",omitempty"`
	Revision                     int32
}

func outgoingOf(verdict *window.Verdict, rules *policy.Policy, now int64) outgoing {
	n := outgoing{
		Place: placeUnder(verdict.Anchor), Time: pcommon.Timestamp(min(cmp.Or(verdict.Time, now), now) * 1000), JudgedAt: now,
		ActionID: safeName(verdict.ActionID), RunID: safeName(verdict.RunID), Operation: safeName(verdict.Operation),
		Result: verdict.Result(), Revision: verdict.Revision, Policy: rules.Identity,
	}
	if verdict.Level != contract.Note {
		rule := rules.Rules[verdict.Rule]
		n.Rule, n.Stage, n.Message = rule.Name, verdict.Stage.String(), rule.Brief
	}
	return n
}

// safeName keeps a name that a sender chose from making a backend refuse a request of verdicts.
func safeName(name string) string {
	return contract.Cut(strings.ToValidUTF8(name, "\uFFFD"), maxNameBytes)
}

func placeUnder(anchor contract.Place) (place contract.Place) {
	binary.BigEndian.PutUint64(place.SpanID[:], rand.Uint64()|1)
	if anchor.TraceID.IsEmpty() {
		binary.BigEndian.PutUint64(place.TraceID[:], rand.Uint64())
		binary.BigEndian.PutUint64(place.TraceID[8:], rand.Uint64()|1)
	} else {
		place.TraceID, place.ParentSpanID = anchor.TraceID, anchor.SpanID
	}
	return place
}

// verdictSpans renders verdicts as semconv/verdict.yaml describes.
func verdictSpans(bundles []bundle, count int) ptrace.Traces {
	traces := ptrace.NewTraces()
	resource := traces.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", ServiceName)
	scope := resource.ScopeSpans().AppendEmpty()
	scope.Scope().SetName(ScopeName)
	scope.Spans().EnsureCapacity(count)
	for _, each := range bundles {
		for position := range each.verdicts {
			each.verdicts[position].fill(scope.Spans().AppendEmpty())
		}
	}
	return traces
}

func (n *outgoing) fill(span ptrace.Span) {
	span.SetName(verdictSpanName)
	span.SetKind(ptrace.SpanKindInternal)
	span.SetStartTimestamp(n.Time)
	span.SetEndTimestamp(n.Time)
	span.SetTraceID(n.TraceID)
	span.SetSpanID(n.SpanID)
	span.SetParentSpanID(n.ParentSpanID)
	attributes := span.Attributes()
	attributes.EnsureCapacity(8)
	put := func(key, value string) {
		if value != "" {
			attributes.PutStr(key, value)
		}
	}
	put(contract.ActionID.Key(), n.ActionID)
	put(contract.RunID.Key(), n.RunID)
	put(contract.Operation.Key(), n.Operation)
	put(contract.KeyVerdictResult, n.Result)
	attributes.PutInt(contract.KeyVerdictRevision, int64(n.Revision))
	put(contract.KeyVerdictPolicy, n.Policy)
	put(contract.KeyVerdictStages, allStages)
	attributes.PutInt(contract.KeyVerdictTime, cmp.Or(n.JudgedAt, int64(n.Time/1000)))
	put(contract.KeyVerdictRule, n.Rule)
	put(contract.KeyVerdictStage, n.Stage)
	put(contract.KeyVerdictMessage, n.Message)
	if n.Result == contract.Violation.String() {
		span.Status().SetCode(ptrace.StatusCodeError)
		span.Status().SetMessage(n.Rule)
	}
}
