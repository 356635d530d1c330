package evidenceprocessor

import (
	"context"
	"errors"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.uber.org/zap"

	"otel-evidence.example/collector/internal/contract"
)

var (
	errSeveralValidators = errors.New("to judge logs, list this processor in only one traces pipeline; to strip them alone, set `judge: false`")
	errNotRunning        = errors.New("the traces pipeline that judges these logs is not running")
)

// validators has the processors of traces pipelines, by the settings that they share with those of
// logs pipelines.
type validators struct {
	lock     sync.Mutex
	byConfig map[*Config][]*evidenceProcessor
}

func (v *validators) add(config *Config, added *evidenceProcessor) {
	v.lock.Lock()
	defer v.lock.Unlock()
	v.byConfig[config] = append(v.byConfig[config], added)
	added.forget = func() {
		v.lock.Lock()
		defer v.lock.Unlock()
		delete(v.byConfig, config)
	}
}

func (v *validators) of(config *Config) []*evidenceProcessor {
	v.lock.Lock()
	defer v.lock.Unlock()
	return v.byConfig[config]
}

// logsJudge puts the events in agents' logs into the traces pipeline, which judges and stores them.
type logsJudge struct {
	logsStripper
	candidates func() []*evidenceProcessor
	traces     *evidenceProcessor
	logger     *zap.Logger
}

func (p *logsJudge) Start(context.Context, component.Host) error {
	switch found := p.candidates(); len(found) {
	case 0:
		p.logger.Warn("this processor is in no traces pipeline, so it strips logs and judges none; set `judge: false` if that is meant")
	case 1:
		p.traces = found[0]
	default:
		return errSeveralValidators
	}
	return nil
}

func (p *logsJudge) ConsumeLogs(ctx context.Context, logs plog.Logs) error {
	if p.traces == nil {
		return p.logsStripper.ConsumeLogs(ctx, logs)
	}
	if events := contract.SpansOfLogs(logs); events.SpanCount() > 0 {
		if err := p.traces.consumeFromLogs(ctx, events); err != nil {
			return err
		}
	}
	return p.logsStripper.ConsumeLogs(ctx, logs)
}
