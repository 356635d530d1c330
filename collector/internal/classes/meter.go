package classes

import (
	"context"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"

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

// meter keeps the metrics of cost.
type meter struct {
	*live.Metrics
	keeper                 *Keeper
	stored, stripped, late live.Counter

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
	m := &meter{keeper: k, Metrics: live.NewMetrics(k.Owner)}
	m.stored = m.Counter(live.Metric{Name: "stored_bytes", Unit: "By", Description: "OTLP bytes of the spans that were passed on."})
	m.stripped = m.Counter(live.Metric{Name: "stripped_bytes", Unit: "By", Description: "OTLP bytes that were stripped from them."})
	m.late = m.Counter(live.Metric{Name: "late_spans", Unit: "{span}", Description: "Evidence that came more than `wait` or `retain` after its end."})
	held := live.Metric{Name: "held_bytes", Unit: "By", Description: "An estimate of what is held in case its run rises."}
	dropped := live.Metric{Name: "held_spans_dropped", Unit: "{span}", Description: "Held spans that had to go early, or whose copies were refused for good."}
	return m, m.Observe(held, dropped, func() (size, losses int64) {
		k.lock.Lock()
		defer k.lock.Unlock()
		return int64(k.runs.size), k.runs.dropped
	})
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
			labels := []attribute.KeyValue{attribute.String("class", of.class), attribute.String("tenant", tenant)}
			m.stored(ctx, int64(bytes.stored), labels...)
			// The note of what was stripped can be longer than that was.
			m.stripped(ctx, int64(max(bytes.stripped, 0)), labels...)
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
		m.late(ctx, count, attribute.String("past", past))
	}
}
