package live

import (
	"context"

	"go.opentelemetry.io/otel/attribute"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/policy"
	"otel-evidence.example/collector/internal/window"
)

// telemetry holds a validator's own metrics.
type telemetry struct {
	*Metrics
	verdicts, undelivered Counter
}

func newTelemetry(owner Owner, observe func() (size, evictions int64)) (*telemetry, error) {
	t := &telemetry{Metrics: NewMetrics(owner)}
	t.verdicts = t.Counter(Metric{"verdicts", "{verdict}", "Verdicts reached, corrections included."})
	t.undelivered = t.Counter(Metric{"verdicts_dropped", "{verdict}", "Verdicts that the next component never took."})
	return t, t.Observe(
		Metric{"state_size", "By", "An estimate of the state's size."},
		Metric{"evictions", "{action}", "Actions forgotten before their verdict was due."}, observe)
}

func (t *telemetry) count(ctx context.Context, verdicts []window.Verdict, rules *policy.Policy) {
	counts := map[window.Outcome]int64{}
	for position := range verdicts {
		counts[verdicts[position].Outcome]++
	}
	for outcome, count := range counts {
		labels := []attribute.KeyValue{attribute.String(contract.KeyVerdictResult, outcome.Result())}
		if outcome.Level != contract.Note {
			labels = append(labels, attribute.String(contract.KeyVerdictRule, rules.Rules[outcome.Rule].Name))
		}
		t.verdicts(ctx, count, labels...)
	}
}

func (t *telemetry) countDropped(ctx context.Context, count int) {
	t.undelivered(ctx, int64(count))
}
