package evidenceconnector

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/connector"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"otel-evidence.example/collector/internal/classes"
	"otel-evidence.example/collector/internal/live"
	"otel-evidence.example/collector/internal/policy"
)

// Totals go out this often even with no new verdict, or a scraper would take them for stale.
const metricsInterval = 15 * time.Second

type evidenceConnector struct {
	logger *zap.Logger
	// policy is the default one behind a processor.
	policy    *policy.Policy
	converted recent
	// Each of these three may be nil.
	validator *live.Validator
	logs      consumer.Logs
	counters  *counters

	// instances counts those that have yet to start.
	instances int
	stop      context.CancelFunc
	stopped   sync.WaitGroup
}

func newConnector(settings connector.Settings, config *Config) (c *evidenceConnector, err error) {
	c = &evidenceConnector{logger: settings.Logger}
	if !config.Judge {
		c.policy, err = config.Check()
		return c, err
	}
	owner := live.Owner{Kind: component.KindConnector, ID: settings.ID, Telemetry: settings.TelemetrySettings}
	if c.validator, err = live.NewValidator(config.Config, owner, c.convert); err != nil {
		return nil, err
	}
	c.policy = c.validator.Policy()
	return c, nil
}

func (i *instance) Capabilities() consumer.Capabilities {
	// A validator undoes a first tier's keying.
	return consumer.Capabilities{MutatesData: i.isFirst && i.shared.validator != nil}
}

func (i *instance) ConsumeTraces(ctx context.Context, traces ptrace.Traces) error {
	switch {
	case !i.isFirst:
		return nil
	case i.shared.validator != nil:
		if err := i.shared.validator.Judge(ctx, traces); err != nil {
			return err
		}
		return i.shared.validator.HoldCommit(ctx)
	default:
		return i.shared.convert(ctx, traces)
	}
}

// Start acts on the last instance, when the pipelines of both signals are running.
func (i *instance) Start(ctx context.Context, host component.Host) error {
	c := i.shared
	i.forget()
	if c.instances--; c.instances > 0 {
		return nil
	}
	if c.validator != nil {
		if err := c.validator.Start(ctx, host); err != nil {
			return err
		}
	}
	if c.counters != nil {
		ctx, c.stop = context.WithCancel(context.Background())
		c.stopped.Go(func() { c.repeatTotals(ctx) })
	}
	return nil
}

// Shutdown acts on the first instance, while the pipelines of both signals are still running.
func (i *instance) Shutdown(ctx context.Context) error {
	c := i.shared
	if i.forget(); c.stop != nil {
		c.stop()
		c.stopped.Wait()
	}
	if c.validator == nil {
		return nil
	}
	return c.validator.Shutdown(ctx)
}

func (c *evidenceConnector) repeatTotals(ctx context.Context) {
	ticker := time.NewTicker(metricsInterval)
	defer ticker.Stop()
	for {
		c.sendTotals(ctx)
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// sendTotals only logs a failure: the totals are cumulative, so the next ones make up for it.
func (c *evidenceConnector) sendTotals(ctx context.Context) {
	if err := c.counters.send(ctx, c.validator); err != nil {
		c.logger.Warn("The verdict counters were not taken", zap.Error(err))
	}
}

// convert turns the verdict spans among the traces into logs and counts.
func (c *evidenceConnector) convert(ctx context.Context, traces ptrace.Traces) (err error) {
	verdicts := c.converted.without(verdictsIn(traces))
	if len(verdicts) == 0 {
		return nil
	}
	if c.logs != nil {
		// Verdicts that will be offered again are counted then.
		if err = c.logs.ConsumeLogs(ctx, logsOf(verdicts)); err != nil && !consumererror.IsPermanent(err) {
			return err
		}
	}
	c.converted.add(verdicts)
	if c.counters != nil && !live.IsRepeat(ctx) {
		c.counters.add(verdicts)
		c.sendTotals(ctx)
	}
	return err
}

// verdictsIn leaves out copies, and the verdicts of `serve` and of an SDK, which would count an action twice.
func verdictsIn(traces ptrace.Traces) (verdicts []ptrace.Span) {
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			if scope.Scope().Name() != live.ScopeName {
				continue
			}
			for _, span := range scope.Spans().All() {
				if !classes.IsCopy(span) {
					verdicts = append(verdicts, span)
				}
			}
		}
	}
	return verdicts
}
