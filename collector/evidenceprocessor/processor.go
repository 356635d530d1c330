package evidenceprocessor

import (
	"context"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/live"
	"otel-evidence.example/collector/internal/retention"
)

type evidenceProcessor struct {
	*live.Validator
	retention *retention.Retention
	next      consumer.Traces
}

func (*evidenceProcessor) Capabilities() consumer.Capabilities {
	return consumer.Capabilities{MutatesData: true}
}

func (p *evidenceProcessor) ConsumeTraces(ctx context.Context, traces ptrace.Traces) error {
	if err := p.Judge(ctx, traces); err != nil {
		return err
	}
	if traces.ResourceSpans().Len() > 0 {
		p.retention.Apply(traces)
		if err := p.next.ConsumeTraces(ctx, traces); err != nil {
			return err
		}
	}
	return p.HoldCommit(ctx)
}
