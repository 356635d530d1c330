// Package evidenceprocessor judges the Evidence Contract on the spans that pass through it, adds
// a verdict span for each action, and limits what spans and logs keep.
package evidenceprocessor

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/processor"

	"otel-evidence.example/collector/internal/live"
	"otel-evidence.example/collector/internal/retention"
)

// NewFactory returns the factory of the `evidence` processor.
func NewFactory() processor.Factory {
	return processor.NewFactory(component.MustNewType("evidence"), createDefaultConfig,
		processor.WithTraces(createTraces, component.StabilityLevelBeta),
		processor.WithLogs(createLogs, component.StabilityLevelBeta))
}

func createDefaultConfig() component.Config {
	return &Config{Config: live.NewDefaultConfig(), Judge: true, Retention: retention.Config{StripContent: true}}
}

func createTraces(_ context.Context, settings processor.Settings, given component.Config, next consumer.Traces) (processor.Traces, error) {
	config := given.(*Config)
	limits, err := newRetention(config, settings)
	if err != nil {
		return nil, err
	}
	if !config.Judge {
		return &tracesStripper{stripper{retention: limits}, next}, nil
	}
	owner := live.Owner{Kind: component.KindProcessor, ID: settings.ID, Telemetry: settings.TelemetrySettings}
	validator, err := live.NewValidator(config.Config, owner, next.ConsumeTraces)
	if err != nil {
		return nil, err
	}
	return &evidenceProcessor{validator, limits, next}, nil
}

func createLogs(_ context.Context, settings processor.Settings, given component.Config, next consumer.Logs) (processor.Logs, error) {
	config := given.(*Config)
	return &logsStripper{stripper{retention: retention.New(config.Retention, settings.Logger)}, next}, nil
}

func newRetention(config *Config, settings processor.Settings) (*retention.Retention, error) {
	rules, err := config.Check()
	if err != nil {
		return nil, err
	}
	limits := retention.New(config.Retention, settings.Logger)
	if rules.IsSigned() {
		limits.WarnOfSigned()
	}
	return limits, nil
}
