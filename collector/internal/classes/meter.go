package classes

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"otel-evidence.example/collector/internal/content"
	"otel-evidence.example/collector/internal/live"
)

const (
	ordinaryLabel = "ordinary"
	// Measuring every ordinary span would slow the pipeline. Past this many in a second, their sizes
	// are taken to be those of the ones measured.
	measuredPerSecond = 4096
)

var sizer ptrace.ProtoMarshaler

type account struct{ class, tenant string }

type amount struct{ stored, stripped int }

// usage is the bytes of some spans.
type usage map[account]amount

func (u usage) add(class, tenant string, stored, stripped int) {
	sum := u[account{class, tenant}]
	u[account{class, tenant}] = amount{sum.stored + stored, sum.stripped + stripped}
}

// meter keeps the metrics of cost, which the Collector serves with its other internal metrics.
type meter struct {
	keeper                 *Keeper
	owner                  attribute.KeyValue
	stored, stripped, late metric.Int64Counter
	observer               metric.Registration

	lock sync.Mutex
	// sample is the ordinary spans that have been measured in the latest second that had any.
	sample sample
}

type sample struct {
	amount
	spans  int
	second int64
}

func newMeter(k *Keeper) (*meter, error) {
	from := k.Owner.Telemetry.MeterProvider.Meter(live.ScopeName)
	m := &meter{keeper: k, owner: attribute.String("component", k.Owner.Name())}
	var errs [6]error
	m.stored, errs[0] = from.Int64Counter("otelcol_evidence_stored_bytes",
		metric.WithUnit("By"), metric.WithDescription("OTLP bytes of the spans that were passed on."))
	m.stripped, errs[1] = from.Int64Counter("otelcol_evidence_stripped_bytes",
		metric.WithUnit("By"), metric.WithDescription("OTLP bytes that were stripped from them."))
	m.late, errs[2] = from.Int64Counter("otelcol_evidence_late_spans",
		metric.WithUnit("{span}"), metric.WithDescription("Evidence that came more than `wait` or `retain` after its end."))
	held, err := from.Int64ObservableGauge("otelcol_evidence_held_bytes",
		metric.WithUnit("By"), metric.WithDescription("An estimate of what is held in case its run rises."))
	errs[3] = err
	dropped, err := from.Int64ObservableCounter("otelcol_evidence_held_spans_dropped",
		metric.WithUnit("{span}"), metric.WithDescription("Held spans that had to go early, or whose copies were refused for good."))
	errs[4] = err
	m.observer, errs[5] = from.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		k.lock.Lock()
		defer k.lock.Unlock()
		observer.ObserveInt64(held, int64(k.runs.size), metric.WithAttributes(m.owner))
		observer.ObserveInt64(dropped, k.runs.dropped, metric.WithAttributes(m.owner))
		return nil
	}, held, dropped)
	return m, errors.Join(errs[:]...)
}

// firstClass is the label of the evidence that goes on at once.
func (k *Keeper) firstClass() string {
	if k.Copies {
		return routine.String()
	}
	return "evidence"
}

// stripAndMeasure applies the processor's retention to a request with that evidence in it.
func (m *meter) stripAndMeasure(traces ptrace.Traces, items []item) usage {
	k, used, second := m.keeper, usage{}, time.Now().Unix()
	m.lock.Lock()
	known := m.sample
	m.lock.Unlock()
	if len(items) == 0 && known.second == second && known.spans >= measuredPerSecond {
		for _, resource := range traces.ResourceSpans().All() {
			spans := 0
			for _, scope := range resource.ScopeSpans().All() {
				spans += scope.Spans().Len()
			}
			used.add(ordinaryLabel, k.tenantOf(resource), spans*known.stored/known.spans, spans*known.stripped/known.spans)
		}
		k.Strip(traces)
		return used
	}
	if len(items) == traces.SpanCount() {
		k.Strip(traces)
		for _, each := range items {
			after := each.sizeNow()
			used.add(k.firstClass(), each.tenant, after, each.before-after)
		}
		return used
	}
	tenants := make([]string, traces.ResourceSpans().Len())
	for position, resource := range traces.ResourceSpans().All() {
		tenants[position] = k.tenantOf(resource)
		used.add(ordinaryLabel, tenants[position], 0, bytesOf(resource))
	}
	k.Strip(traces)
	for position, resource := range traces.ResourceSpans().All() {
		after := bytesOf(resource)
		used.add(ordinaryLabel, tenants[position], after, -after)
	}
	for _, each := range items {
		after := each.sizeNow()
		used.add(k.firstClass(), each.tenant, after, each.before-after)
		used.add(ordinaryLabel, each.tenant, -after, after-each.before)
	}
	m.addSample(used, traces.SpanCount()-len(items), second)
	return used
}

// sizeNow measures only a span that says that it was stripped.
func (i *item) sizeNow() int {
	if _, wasStripped := i.Span.Attributes().Get(content.KeyStripped); wasStripped {
		return sizer.SpanSize(i.Span)
	}
	return i.before
}

func bytesOf(resource ptrace.ResourceSpans) (size int) {
	for _, scope := range resource.ScopeSpans().All() {
		for _, span := range scope.Spans().All() {
			size += sizer.SpanSize(span)
		}
	}
	return size
}

func (m *meter) addSample(used usage, spans int, second int64) {
	m.lock.Lock()
	defer m.lock.Unlock()
	if m.sample.second != second {
		m.sample = sample{second: second}
	}
	m.sample.spans += spans
	for of, bytes := range used {
		if of.class == ordinaryLabel {
			m.sample.amount = amount{m.sample.stored + bytes.stored, m.sample.stripped + bytes.stripped}
		}
	}
}

func (m *meter) count(ctx context.Context, used usage) {
	for of, bytes := range used {
		if bytes.stored > 0 {
			tenant := strings.ToValidUTF8(of.tenant, "\uFFFD")
			labels := metric.WithAttributes(m.owner, attribute.String("class", of.class), attribute.String("tenant", tenant))
			m.stored.Add(ctx, int64(bytes.stored), labels)
			// The note of what was stripped can be longer than that was.
			m.stripped.Add(ctx, int64(max(bytes.stripped, 0)), labels)
		}
	}
}

func (m *meter) countLate(ctx context.Context, items []item) {
	if len(items) == 0 {
		return
	}
	now, counts := time.Now(), map[string]int64{"wait": 0, "retain": 0}
	for _, each := range items {
		switch age := now.Sub(each.Span.EndTimestamp().AsTime()); {
		case age > m.keeper.Retain:
			counts["retain"]++
		case age > m.keeper.Wait:
			counts["wait"]++
		}
	}
	for past, count := range counts {
		m.late.Add(ctx, count, metric.WithAttributes(m.owner, attribute.String("past", past)))
	}
}
