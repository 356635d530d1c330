package evidenceprocessor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumertest"

	et "otel-evidence.example/collector/internal/evidencetest"
)

func TestItStripsWithoutJudging(t *testing.T) {
	var sink consumertest.TracesSink
	created := started(t, map[string]any{"judge": false}, &sink)
	spans := append(et.Violation("a", time.Now()), et.Attributes{"input.value": "secret"})
	require.NoError(t, created.ConsumeTraces(t.Context(), et.Traces(spans...)))
	require.NoError(t, created.Shutdown(t.Context()))

	stored := et.Spans(sink.AllTraces()...)
	require.Len(t, stored, len(spans))
	assert.Equal(t, map[string]any{"otel_evidence.stripped": "content"}, stored[len(stored)-1].Attributes().AsRaw())
}

func TestTheValidatorsSettingsAreRefusedWhereNothingIsJudged(t *testing.T) {
	assert.ErrorContains(t, configured(t, map[string]any{"judge": false, "wait": "1s"}).Validate(), "no effect")
}
