package classes

import (
	"context"
	"iter"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/live"
)

// Request is one request on its way through the processor.
type Request struct {
	keeper *Keeper
	items  []item
}

// item is a span of the evidence.
type item struct {
	live.Found
	facts
	tenant string
	// before is its size before it is stripped.
	before int
}

// NewRequest returns one with no evidence yet.
func (k *Keeper) NewRequest() *Request { return &Request{keeper: k} }

// Add takes a span before it is judged, so that no verdict on it can come before its tenant is known.
func (q *Request) Add(found live.Found) {
	k := q.keeper
	added := item{Found: found, tenant: k.tenantOf(found.Resource), before: sizer.SpanSize(found.Span)}
	if k.Copies || added.tenant != "" {
		added.facts = factsOf(found.Span, k.Rules)
		k.lock.Lock()
		now := time.Now()
		k.runs.open(added.run, added.tenant, now)
		for key := range added.listed {
			k.runs.open(key, added.tenant, now)
		}
		k.lock.Unlock()
	}
	q.items = append(q.items, added)
}

func (k *Keeper) tenantOf(resource ptrace.ResourceSpans) string {
	return text(resource.Resource().Attributes(), k.TenantKey)
}

// PassOn strips the traces, sends them on, and holds the evidence in case its run rises.
func (q *Request) PassOn(ctx context.Context, traces ptrace.Traces) error {
	k := q.keeper
	if len(q.items) > 0 && k.isBehind() {
		return errBacklog
	}
	k.meter.countLate(ctx, q.items)
	used := k.meter.stripAndMeasure(traces, q.items)
	return k.passOn(ctx, traces, q.items, used)
}

func (k *Keeper) isBehind() bool {
	k.lock.Lock()
	defer k.lock.Unlock()
	k.runs.trim()
	return k.runs.size > k.runs.maxBytes
}

// PassOnVerdicts gives each of a validator's verdicts its tenant, and raises its run.
func (k *Keeper) PassOnVerdicts(ctx context.Context, verdicts ptrace.Traces) error {
	given := verdicts.ResourceSpans().At(0)
	traces, byTenant := ptrace.NewTraces(), map[string]ptrace.ResourceSpans{}
	var items []item
	k.lock.Lock()
	for verdict := range spansOf(verdicts) {
		added := item{Found: live.Found{Span: verdict}, facts: facts{run: k.runOf(verdict), class: classOfVerdict(verdict)}}
		if r := k.runs.byKey[added.run]; r != nil {
			added.tenant = r.Tenant
		}
		if _, found := byTenant[added.tenant]; !found {
			resource := traces.ResourceSpans().AppendEmpty()
			if given.Resource().CopyTo(resource.Resource()); added.tenant != "" {
				resource.Resource().Attributes().PutStr(k.TenantKey, added.tenant)
			}
			given.ScopeSpans().At(0).Scope().CopyTo(resource.ScopeSpans().AppendEmpty().Scope())
			byTenant[added.tenant] = resource
		}
		items = append(items, added)
	}
	k.lock.Unlock()
	// The tenant was read before retention, which may be set to remove it.
	k.Strip(traces)
	used := usage{}
	for position := range items {
		each := &items[position]
		verdict := each.Span
		each.Resource = byTenant[each.tenant]
		each.Scope = each.Resource.ScopeSpans().At(0)
		each.Span = each.Scope.Spans().AppendEmpty()
		verdict.MoveTo(each.Span)
		each.before = sizer.SpanSize(each.Span)
		used.add(k.firstClass(), each.tenant, each.before, 0)
	}
	return k.passOn(ctx, traces, items, used)
}

// runOf needs the lock.
func (k *Keeper) runOf(verdict ptrace.Span) string {
	if runID := text(verdict.Attributes(), contract.RunID.Key()); runID != "" {
		return runPrefix + runID
	}
	// A gap in no run is named after its tally.
	if stream, _ := contract.SplitTallyName(text(verdict.Attributes(), contract.ActionID.Key())); k.runs.byKey[streamPrefix+stream] != nil {
		return streamPrefix + stream
	}
	return tracePrefix + verdict.TraceID().String()
}

// passOn holds nothing that will be offered again, so that retries take no room.
func (k *Keeper) passOn(ctx context.Context, traces ptrace.Traces, items []item, used usage) error {
	var chunks map[string]chunk
	if k.Copies && len(items) > 0 {
		chunks = k.chunksOf(items)
		for _, each := range items {
			each.Span.Attributes().PutStr(KeyClass, routine.String())
		}
	}
	err := k.Next(ctx, traces)
	if err == nil {
		k.meter.count(ctx, used)
	}
	if len(items) > 0 && (err == nil || consumererror.IsPermanent(err)) {
		if err := k.hold(ctx, items, chunks); err != nil {
			return err
		}
	}
	return err
}

// chunksOf returns each run's spans as a long-lived class keeps them.
func (k *Keeper) chunksOf(items []item) map[string]chunk {
	type building struct {
		traces ptrace.Traces
		// from is the scope that the last span came from, and to holds the copies of its spans.
		from   ptrace.ScopeSpans
		to     ptrace.SpanSlice
		before int
	}
	byRun := map[string]*building{}
	for _, each := range items {
		b := byRun[each.run]
		if b == nil {
			b = &building{traces: ptrace.NewTraces()}
			byRun[each.run] = b
		}
		if b.from != each.Scope {
			resource := b.traces.ResourceSpans().AppendEmpty()
			each.Resource.Resource().CopyTo(resource.Resource())
			scope := resource.ScopeSpans().AppendEmpty()
			each.Scope.Scope().CopyTo(scope.Scope())
			b.from, b.to = each.Scope, scope.Spans()
		}
		each.Span.CopyTo(b.to.AppendEmpty())
		b.before += each.before
	}
	chunks := make(map[string]chunk, len(byRun))
	for key, b := range byRun {
		k.longTerm.Traces(b.traces)
		built := chunk{spans: b.traces.SpanCount()}
		for span := range spansOf(b.traces) {
			built.stored += sizer.SpanSize(span)
		}
		// Encoding cannot fail.
		built.encoded, _ = sizer.MarshalTraces(b.traces)
		built.stripped = b.before - built.stored
		chunks[key] = built
	}
	return chunks
}

func (k *Keeper) hold(ctx context.Context, items []item, chunks map[string]chunk) error {
	k.lock.Lock()
	defer k.lock.Unlock()
	h, now := k.runs, time.Now()
	if k.Copies {
		for _, each := range items {
			r := h.byKey[each.run]
			if r == nil {
				r = h.open(each.run, each.tenant, now)
			}
			h.learn(r, &each.facts)
			for key, least := range each.listed {
				h.raise(h.open(key, each.tenant, now), least)
			}
		}
	}
	for key, added := range chunks {
		h.serial++
		added.serial = h.serial
		h.add(h.byKey[key], added)
		h.journal.setChunk(h.byKey[key], added)
		h.trimRun(h.byKey[key])
	}
	if h.trim(); len(h.owing) > 0 {
		select {
		case k.hasCopies <- struct{}{}:
		default:
		}
	}
	return h.journal.write(ctx, k.file)
}

func spansOf(traces ptrace.Traces) iter.Seq[ptrace.Span] {
	return func(yield func(ptrace.Span) bool) {
		for _, resource := range traces.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					if !yield(span) {
						return
					}
				}
			}
		}
	}
}
