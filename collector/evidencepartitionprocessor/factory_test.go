package evidencepartitionprocessor

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/processor/processortest"

	et "otel-evidence.example/collector/internal/evidencetest"
)

// groups returns how many spans get each key, in the order of the keys' first use.
func groups(t *testing.T, config *Config, spans ...et.Attributes) (sizes []int) {
	var sink consumertest.TracesSink
	factory := NewFactory()
	created, err := factory.CreateTraces(t.Context(), processortest.NewNopSettings(factory.Type()), config, &sink)
	require.NoError(t, err)
	require.NoError(t, created.Start(t.Context(), componenttest.NewNopHost()))
	require.NoError(t, created.ConsumeTraces(t.Context(), et.Traces(spans...)))
	require.NoError(t, created.Shutdown(t.Context()))
	positions := map[pcommon.TraceID]int{}
	for _, span := range et.Spans(sink.AllTraces()...) {
		if _, seen := positions[span.TraceID()]; !seen {
			positions[span.TraceID()], sizes = len(sizes), append(sizes, 0)
		}
		sizes[positions[span.TraceID()]]++
	}
	return sizes
}

func TestEventsAreKeyedByRunAndToolSpansByTool(t *testing.T) {
	require.NoError(t, componenttest.CheckConfigStruct(createDefaultConfig()))
	foreign := et.Attributes{"mcp.method.name": "tools/call", "gen_ai.tool.name": "bank_transfer"}
	spans := append(et.Chain("a", time.Now()), et.Chain("b", time.Now())[0], foreign, et.Attributes{"http.route": "/"})

	assert.Equal(t, []int{4, 1, 3}, groups(t, createDefaultConfig().(*Config), spans...))
	assert.Equal(t, []int{4, 1}, groups(t, &Config{}, spans...))
	assert.Empty(t, groups(t, &Config{}, foreign))
}

func TestATallyGoesToItsStreamAndItsRunsAndAWatchToEveryBucket(t *testing.T) {
	now := time.Now()
	counting := et.Tally("w", 1, "run-a=1,run-b=1", now)
	watching := func(until time.Duration) et.Attributes {
		return counting.With("evidence.tally.watch.kinds", "account").With("evidence.tally.watch.since", 1).
			With("evidence.tally.watch.until", now.Add(until).UnixMicro())
	}
	assert.Equal(t, []int{5, 1, 1}, groups(t, &Config{}, append(et.Chain("a", now), counting)...))

	sizes := groups(t, &Config{}, watching(0), watching(time.Second), watching(time.Minute))
	assert.Len(t, sizes, 256)
	assert.Equal(t, []int{3, 2}, []int{slices.Max(sizes), slices.Min(sizes)})
}
