package evidenceprocessor

import (
	"context"
	"errors"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/classes"
	"otel-evidence.example/collector/internal/live"
)

type evidenceProcessor struct {
	*live.Validator
	keeper *classes.Keeper
	forget func()
	// The Collector does not know that a logs pipeline feeds this one, so it may start that one
	// first and stop it last.
	lock      sync.RWMutex
	isRunning bool
}

func (*evidenceProcessor) Capabilities() consumer.Capabilities {
	return consumer.Capabilities{MutatesData: true}
}

func (p *evidenceProcessor) Start(ctx context.Context, host component.Host) error {
	if err := p.keeper.Start(ctx, host); err != nil {
		return err
	}
	err := p.Validator.Start(ctx, host)
	p.setRunning(err == nil)
	return err
}

func (p *evidenceProcessor) Shutdown(ctx context.Context) error {
	p.setRunning(false)
	p.forget()
	return errors.Join(p.Validator.Shutdown(ctx), p.keeper.Shutdown(ctx))
}

func (p *evidenceProcessor) setRunning(isRunning bool) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.isRunning = isRunning
}

func (p *evidenceProcessor) consumeFromLogs(ctx context.Context, events ptrace.Traces) error {
	p.lock.RLock()
	defer p.lock.RUnlock()
	if !p.isRunning {
		return errNotRunning
	}
	return p.ConsumeTraces(ctx, events)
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
