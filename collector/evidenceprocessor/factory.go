// Package evidenceprocessor judges the Evidence Contract on the spans that pass through it, adds
// a verdict span for each action, and limits what spans and logs keep.
package evidenceprocessor

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"

	"otel-evidence.example/collector/internal/classes"
	"otel-evidence.example/collector/internal/live"
	"otel-evidence.example/collector/internal/retention"
)

// NewFactory returns the factory of the `evidence` processor.
func NewFactory() processor.Factory {
	v := &validators{byConfig: map[*Config][]*evidenceProcessor{}}
	return processor.NewFactory(component.MustNewType("evidence"), createDefaultConfig,
		processor.WithTraces(v.createTraces, component.StabilityLevelBeta),
		processor.WithLogs(v.createLogs, component.StabilityLevelBeta))
}

func createDefaultConfig() component.Config {
	return &Config{Config: live.NewDefaultConfig(), Judge: true, Retention: retention.Config{StripContent: true}, TenantAttribute: defaultTenantAttribute}
}

func (v *validators) createTraces(_ context.Context, settings processor.Settings, given component.Config, next consumer.Traces) (processor.Traces, error) {
	config := given.(*Config)
	limits, err := newRetention(config, settings)
	if err != nil {
		return nil, err
	}
	if !config.Judge {
		return &tracesStripper{stripper{retention: limits}, next}, nil
	}
	owner := live.Owner{Kind: component.KindProcessor, ID: settings.ID, Telemetry: settings.TelemetrySettings}
	p := &evidenceProcessor{}
	p.Validator, err = live.NewValidator(config.Config, owner, func(ctx context.Context, verdicts ptrace.Traces) error {
		return p.keeper.PassOnVerdicts(ctx, verdicts)
	})
	if err != nil {
		return nil, err
	}
	p.keeper = classes.New(classes.Settings{
		Config: config.Config, Owner: owner, Rules: p.Policy(), Copies: config.Classes, TenantKey: config.TenantAttribute,
		Keep: config.Retention.KeepAttributes, Strip: limits.Apply, MayJudge: p.MayJudge, Next: next.ConsumeTraces,
	})
	v.add(config, p)
	return p, nil
}

func (v *validators) createLogs(_ context.Context, settings processor.Settings, given component.Config, next consumer.Logs) (processor.Logs, error) {
	config := given.(*Config)
	strips := logsStripper{stripper{retention: retention.New(config.Retention, settings.Logger)}, next}
	if !config.Judge {
		return &strips, nil
	}
	return &logsJudge{logsStripper: strips, logger: settings.Logger, candidates: func() []*evidenceProcessor { return v.of(config) }}, nil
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
