// Package evidencepartitionprocessor prepares a copy of the evidence for several validators, behind
// anything that routes by trace id.
package evidencepartitionprocessor

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processorhelper"

	"otel-evidence.example/collector/internal/partition"
)

// NewFactory returns the factory of the `evidence_partition` processor.
func NewFactory() processor.Factory {
	return processor.NewFactory(component.MustNewType("evidence_partition"), createDefaultConfig,
		processor.WithTraces(createTraces, component.StabilityLevelBeta))
}

func createDefaultConfig() component.Config { return &Config{ForeignToolSpans: true} }

func createTraces(ctx context.Context, settings processor.Settings, given component.Config, next consumer.Traces) (processor.Traces, error) {
	config := given.(*Config)
	keyer := &partition.Keyer{WithToolSpans: config.ForeignToolSpans, Strips: config.Strip}
	process := func(_ context.Context, traces ptrace.Traces) (ptrace.Traces, error) {
		if keyer.Key(traces, time.Now().UnixMicro()); traces.ResourceSpans().Len() == 0 {
			return traces, processorhelper.ErrSkipProcessingData
		}
		return traces, nil
	}
	return processorhelper.NewTraces(ctx, settings, config, next, process,
		processorhelper.WithCapabilities(consumer.Capabilities{MutatesData: true}))
}
