package live

import (
	"slices"
	"sync"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
	"otel-evidence.example/collector/internal/partition"
	"otel-evidence.example/collector/internal/policy"
	"otel-evidence.example/collector/internal/window"
)

// batchLength bounds the memory that reading a request takes, and how long it holds the lock. An
// action is judged after each batch that adds to it, so a usual request should fit in one.
const batchLength = 1024

var batches = sync.Pool{New: func() any { return new(window.Batch) }}

// Found is an event, a seal, a tally or a foreign tool span, with where it stands in its request.
type Found struct {
	Resource ptrace.ResourceSpans
	Scope    ptrace.ScopeSpans
	Span     ptrace.Span
}

// Read shows take the evidence in the traces, a batch at a time. It undoes a first tier's
// work, and so may change the traces.
func Read(traces ptrace.Traces, rules *policy.Policy, take func(window.Batch)) {
	read(traces, rules, func(Found) {}, take)
}

// read calls show with each span that will stay in the traces, before take gets it.
func read(traces ptrace.Traces, rules *policy.Policy, show func(Found), take func(window.Batch)) {
	batch := batches.Get().(*window.Batch)
	defer batches.Put(batch)
	var lastKeyed int64
	flush := func() {
		if batch.Len() > 0 {
			batch.KeyedAt = lastKeyed
			take(*batch)
			batch.Events, batch.ToolSpans, batch.Tallies = batch.Events[:0], batch.ToolSpans[:0], batch.Tallies[:0]
		}
	}
	var extras map[ptrace.Span]bool
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				kind := contract.KindOf(span.Attributes())
				if kind == contract.Ordinary {
					continue
				}
				keyed := partition.Restore(span)
				if lastKeyed = max(lastKeyed, keyed.At); keyed.IsExtra {
					if extras == nil {
						extras = map[ptrace.Span]bool{}
					}
					extras[span] = true
				} else {
					show(Found{resource, scope, span})
				}
				if admit(batch, span, kind, keyed, rules); batch.Len() == batchLength {
					flush()
				}
			}
		}
	}
	flush()
	if extras != nil {
		partition.RemoveSpans(traces, func(span ptrace.Span) bool { return extras[span] })
	}
}

func admit(batch *window.Batch, span ptrace.Span, kind contract.Kind, keyed partition.Keyed, rules *policy.Policy) {
	if contract.IsCanary(span) {
		return
	}
	if kind == contract.ForeignTool {
		batch.ToolSpans = append(batch.ToolSpans, contract.ReadToolSpan(span))
		return
	}
	events := slices.Grow(batch.Events, 1)[:len(batch.Events)+1]
	event := &events[len(events)-1]
	if !judge.Admit(event, span.Attributes(), rules) {
		return
	}
	event.Place, event.Marks = contract.PlaceOf(span), event.Marks|keyed.Marks
	switch {
	case event.Stage == contract.StageTally && !event.Is(contract.Rejected):
		batch.Tallies = append(batch.Tallies, window.Tally{Event: *event, SpeaksFor: keyed.SpeaksFor})
	case event.Stage != contract.StageTally || !keyed.IsExtra:
		batch.Events = events
	}
}
