package evidenceprocessor

import (
	"context"
	"errors"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/classes"
	"otel-evidence.example/collector/internal/live"
)

type evidenceProcessor struct {
	*live.Validator
	keeper *classes.Keeper
}

func (*evidenceProcessor) Capabilities() consumer.Capabilities {
	return consumer.Capabilities{MutatesData: true}
}

func (p *evidenceProcessor) Start(ctx context.Context, host component.Host) error {
	if err := p.keeper.Start(ctx, host); err != nil {
		return err
	}
	return p.Validator.Start(ctx, host)
}

func (p *evidenceProcessor) Shutdown(ctx context.Context) error {
	return errors.Join(p.Validator.Shutdown(ctx), p.keeper.Shutdown(ctx))
}

func (p *evidenceProcessor) ConsumeTraces(ctx context.Context, traces ptrace.Traces) error {
	request := p.keeper.NewRequest()
	if err := p.ShowAndJudge(ctx, traces, request.Add); err != nil {
		return err
	}
	if traces.ResourceSpans().Len() > 0 {
		if err := request.PassOn(ctx, traces); err != nil {
			return err
		}
	}
	return p.HoldCommit(ctx)
}
