package live

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Metrics makes a component's own metrics, which the Collector serves with its other internal ones.
// It gathers the errors in making them, and Observe returns those.
type Metrics struct {
	meter    metric.Meter
	owner    attribute.KeyValue
	err      error
	observer metric.Registration
}

// Metric describes one. Its name follows `otelcol_evidence_`.
type Metric struct{ Name, Unit, Description string }

const metricPrefix = "otelcol_evidence_"

// Counter adds an amount, under the labels and that of the component.
type Counter func(ctx context.Context, amount int64, labels ...attribute.KeyValue)

// NewMetrics returns a set with no metric yet.
func NewMetrics(owner Owner) *Metrics {
	return &Metrics{meter: owner.Telemetry.MeterProvider.Meter(ScopeName), owner: attribute.String("component", owner.Name())}
}

// Counter makes one.
func (m *Metrics) Counter(of Metric) Counter {
	counter, err := m.meter.Int64Counter(metricPrefix+of.Name, metric.WithUnit(of.Unit), metric.WithDescription(of.Description))
	m.err = errors.Join(m.err, err)
	return func(ctx context.Context, amount int64, labels ...attribute.KeyValue) {
		counter.Add(ctx, amount, metric.WithAttributes(append(labels, m.owner)...))
	}
}

// Observe comes last. Until Close, it reads the size of what is held, and how much of that has had
// to go early.
func (m *Metrics) Observe(size, losses Metric, read func() (size, losses int64)) error {
	gauge, gaugeErr := m.meter.Int64ObservableGauge(metricPrefix+size.Name,
		metric.WithUnit(size.Unit), metric.WithDescription(size.Description))
	counter, counterErr := m.meter.Int64ObservableCounter(metricPrefix+losses.Name,
		metric.WithUnit(losses.Unit), metric.WithDescription(losses.Description))
	observer, err := m.meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		held, lost := read()
		observer.ObserveInt64(gauge, held, metric.WithAttributes(m.owner))
		observer.ObserveInt64(counter, lost, metric.WithAttributes(m.owner))
		return nil
	}, gauge, counter)
	m.observer = observer
	return errors.Join(m.err, gaugeErr, counterErr, err)
}

// Close ends what Observe began.
func (m *Metrics) Close() error { return m.observer.Unregister() }
