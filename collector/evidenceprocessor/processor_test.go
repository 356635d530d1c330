package evidenceprocessor

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processortest"

	et "otel-evidence.example/collector/internal/evidencetest"
	"otel-evidence.example/collector/internal/partition"
)

func configured(t *testing.T, settings map[string]any) *Config {
	config := createDefaultConfig().(*Config)
	require.NoError(t, confmap.NewFromStringMap(settings).Unmarshal(config))
	return config
}

func create(t *testing.T, settings map[string]any, next consumer.Traces) processor.Traces {
	factory, config := NewFactory(), configured(t, settings)
	require.NoError(t, config.Validate())
	created, err := factory.CreateTraces(t.Context(), processortest.NewNopSettings(factory.Type()), config, next)
	require.NoError(t, err)
	return created
}

func started(t *testing.T, settings map[string]any, next consumer.Traces) processor.Traces {
	created := create(t, settings, next)
	require.NoError(t, created.Start(t.Context(), componenttest.NewNopHost()))
	t.Cleanup(func() { assert.NoError(t, created.Shutdown(context.Background())) })
	return created
}

func TestLifecycle(t *testing.T) {
	assert.Equal(t, "evidence", NewFactory().Type().String())
	require.NoError(t, componenttest.CheckConfigStruct(createDefaultConfig()))
	require.NoError(t, create(t, nil, consumertest.NewNop()).Shutdown(t.Context()))
	require.NoError(t, started(t, nil, consumertest.NewNop()).Shutdown(t.Context()))
}

func TestBadSettingsAreRefused(t *testing.T) {
	for cause, settings := range map[string]map[string]any{
		"wait: must be":          {"wait": 0},
		"retain: must be":        {"retain": "1s"},
		"max_bytes: must be":     {"max_bytes": 256},
		"max_run_bytes: must be": {"max_run_bytes": 1 << 30},
		"absent.toml":            {"policy": "absent.toml"},
		"retention: without":     {"retention": map[string]any{"strip_personal": true}},
	} {
		assert.ErrorContains(t, configured(t, settings).Validate(), cause)
	}
}

func TestSpansGoOnAtOnceAndAViolationIsNoError(t *testing.T) {
	var sink consumertest.TracesSink
	spans := append(et.Violation("a", time.Now()), et.Attributes{"http.route": "/"})
	traces := et.Traces(spans...)
	require.NoError(t, started(t, map[string]any{"wait": "1h"}, &sink).ConsumeTraces(t.Context(), traces))
	assert.GreaterOrEqual(t, sink.SpanCount(), len(spans))

	et.AwaitVerdict(t, sink.AllTraces, "a", "target_mismatch")
	require.Equal(t, len(spans)+1, sink.SpanCount())
	for _, span := range et.Spans(sink.AllTraces()...) {
		if span.Name() != "evidence verdict" {
			continue
		}
		tool := et.Spans(traces)[2]
		assert.Equal(t, []any{tool.TraceID(), tool.SpanID()}, []any{span.TraceID(), span.ParentSpanID()})
		assert.Equal(t, ptrace.StatusCodeError, span.Status().Code())
		judged, _ := span.Attributes().Get("evidence.verdict.time")
		acted, _ := tool.Attributes().Get("evidence.time")
		assert.Equal(t, acted.Int(), span.EndTimestamp().AsTime().UnixMicro())
		assert.Greater(t, judged.Int(), acted.Int())
		assert.Equal(t, map[string]any{
			"evidence.verdict.stages": "prompt,decision,tool,effect", "evidence.verdict.time": judged.Int(),
			"evidence.action.id": "a", "evidence.run.id": "run-a", "evidence.operation": "transfer",
			"evidence.verdict.result": "violation", "evidence.verdict.rule": "target_mismatch",
			"evidence.verdict.stage": "effect", "evidence.verdict.revision": int64(1), "evidence.verdict.policy": "1048e2aeb121",
			"evidence.verdict.message": "It reached a target that was not approved.",
		}, span.Attributes().AsRaw())
		return
	}
	t.Error("there is no span named `evidence verdict`")
}

func TestFieldsAreJudgedBeforeTheyAreStripped(t *testing.T) {
	var sink consumertest.TracesSink
	retention := map[string]any{"strip_personal": true, "give_up_rules": []any{"principal_mismatch", "foreign_memory"}}
	created := started(t, map[string]any{"retention": retention}, &sink)
	chain := et.Chain("a", time.Now())
	require.NoError(t, created.ConsumeTraces(t.Context(), et.Traces(chain[:2]...)))
	require.NoError(t, created.ConsumeTraces(t.Context(), et.Traces(chain[2].With("evidence.principal", "bob"))))

	et.AwaitVerdict(t, sink.AllTraces, "a", "principal_mismatch")
	for _, span := range et.Spans(sink.AllTraces()...) {
		assert.NotContains(t, []any{"ann", "bob"}, span.Attributes().AsRaw()["evidence.principal"])
	}
}

func TestTheNextComponentsErrorReachesTheSender(t *testing.T) {
	full := errors.New("the queue is full")
	created := started(t, nil, consumertest.NewErr(full))
	assert.ErrorIs(t, created.ConsumeTraces(t.Context(), et.Traces(et.Attributes{})), full)
}

func TestAFirstTiersKeyingIsUndone(t *testing.T) {
	var sink consumertest.TracesSink
	created := started(t, map[string]any{"wait": "1h"}, &sink)
	original, keyed := et.Traces(et.Chain("a", time.Now())...), ptrace.NewTraces()
	original.CopyTo(keyed)
	(&partition.Keyer{WithToolSpans: true}).Key(keyed, 1)
	require.NoError(t, created.ConsumeTraces(t.Context(), keyed))

	forwarded := et.Spans(sink.AllTraces()...)
	require.Len(t, forwarded, original.SpanCount())
	for position, span := range et.Spans(original) {
		assert.Equal(t, span.TraceID(), forwarded[position].TraceID())
		assert.Equal(t, span.Attributes().AsRaw(), forwarded[position].Attributes().AsRaw())
	}
}
