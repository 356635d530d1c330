package evidenceprocessor

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/retention"
)

// stripper is the processor where it applies retention and judges nothing.
type stripper struct {
	component.StartFunc
	component.ShutdownFunc
	retention *retention.Retention
}

func (*stripper) Capabilities() consumer.Capabilities {
	return consumer.Capabilities{MutatesData: true}
}

type tracesStripper struct {
	stripper
	next consumer.Traces
}

func (s *tracesStripper) ConsumeTraces(ctx context.Context, traces ptrace.Traces) error {
	s.retention.Apply(traces)
	return s.next.ConsumeTraces(ctx, traces)
}

type logsStripper struct {
	stripper
	next consumer.Logs
}

func (s *logsStripper) ConsumeLogs(ctx context.Context, logs plog.Logs) error {
	s.retention.ApplyToLogs(logs)
	return s.next.ConsumeLogs(ctx, logs)
}
