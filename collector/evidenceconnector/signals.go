package evidenceconnector

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/live"
	"otel-evidence.example/collector/internal/policy"
)

// Past this many series, and for a longer name, a rule counts as "other": spans that claim to be
// verdicts can say anything.
const (
	maxSeries         = 256
	maxRuleNameLength = 64
	otherRule         = "other"
)

const instanceKey = "service.instance.id"

var severities = map[string]plog.SeverityNumber{
	"violation": plog.SeverityNumberError, "quarantine": plog.SeverityNumberWarn, "pass": plog.SeverityNumberInfo,
}

func text(span ptrace.Span, key string) string {
	if value, found := span.Attributes().Get(key); found {
		return value.Str()
	}
	return ""
}

func logsOf(verdicts []ptrace.Span) plog.Logs {
	logs := plog.NewLogs()
	resource := logs.ResourceLogs().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", live.ServiceName)
	scope := resource.ScopeLogs().AppendEmpty()
	scope.Scope().SetName(live.ScopeName)
	for _, verdict := range verdicts {
		record := scope.LogRecords().AppendEmpty()
		record.SetEventName("evidence.verdict")
		judged := verdict.StartTimestamp()
		if micros, found := verdict.Attributes().Get(contract.KeyVerdictTime); found {
			judged = pcommon.Timestamp(micros.Int() * 1000)
		}
		record.SetTimestamp(judged)
		record.SetObservedTimestamp(judged)
		record.SetTraceID(verdict.TraceID())
		record.SetSpanID(verdict.SpanID())
		record.SetSeverityNumber(severities[text(verdict, contract.KeyVerdictResult)])
		record.SetSeverityText(strings.ToUpper(record.SeverityNumber().String()))
		record.Body().SetStr(text(verdict, contract.KeyVerdictMessage))
		verdict.Attributes().CopyTo(record.Attributes())
	}
	return logs
}

type series struct {
	result, rule string
	total        int64
}

// counters are cumulative from the connector's start.
type counters struct {
	next    consumer.Metrics
	started pcommon.Timestamp
	// instance keeps apart the totals of several Collectors.
	instance string

	// lock is held while totals are sent, so that none overtakes a lower one.
	lock   sync.Mutex
	series []series
}

func newCounters(next consumer.Metrics, own pcommon.Resource, rules *policy.Policy) *counters {
	c := &counters{next: next, started: pcommon.NewTimestampFromTime(time.Now()), series: []series{{result: "pass"}}}
	if instance, found := own.Attributes().Get(instanceKey); found {
		c.instance = instance.AsString()
	}
	// A series that begins at 1 shows no increase, so an alert would miss the first violation.
	for position, rule := range rules.Rules {
		for _, level := range rules.LevelsOf(contract.Rule(position)) {
			if level != contract.Note {
				c.seriesOf(level.String(), rule.Name)
			}
		}
	}
	return c
}

func (c *counters) add(verdicts []ptrace.Span) {
	c.lock.Lock()
	defer c.lock.Unlock()
	for _, verdict := range verdicts {
		result := text(verdict, contract.KeyVerdictResult)
		if _, isResult := severities[result]; isResult {
			c.seriesOf(result, text(verdict, contract.KeyVerdictRule)).total++
		}
	}
}

func (c *counters) seriesOf(result, rule string) *series {
	position := slices.IndexFunc(c.series, func(s series) bool { return s.result == result && s.rule == rule })
	if position >= 0 {
		return &c.series[position]
	}
	if rule != otherRule && (len(c.series) >= maxSeries || len(rule) > maxRuleNameLength) {
		return c.seriesOf(result, otherRule)
	}
	c.series = append(c.series, series{result: result, rule: rule})
	return &c.series[len(c.series)-1]
}

// send includes the validator's evictions, unless that is nil.
func (c *counters) send(ctx context.Context, validator *live.Validator) error {
	c.lock.Lock()
	defer c.lock.Unlock()
	metrics := pmetric.NewMetrics()
	resource := metrics.ResourceMetrics().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", live.ServiceName)
	if c.instance != "" {
		resource.Resource().Attributes().PutStr(instanceKey, c.instance)
	}
	scope := resource.ScopeMetrics().AppendEmpty()
	scope.Scope().SetName(live.ScopeName)
	verdicts := newSum(scope, "evidence.verdicts", "{verdict}", "Verdicts sent, corrections included.")
	for _, each := range c.series {
		labels := c.addPoint(verdicts, each.total)
		if labels.PutStr(contract.KeyVerdictResult, each.result); each.rule != "" {
			labels.PutStr(contract.KeyVerdictRule, each.rule)
		}
	}
	if validator != nil {
		_, evictions := validator.Stats()
		c.addPoint(newSum(scope, "evidence.evictions", "{action}", "Actions forgotten before their verdict was due."), evictions)
	}
	return c.next.ConsumeMetrics(ctx, metrics)
}

func newSum(scope pmetric.ScopeMetrics, name, unit, description string) pmetric.Sum {
	metric := scope.Metrics().AppendEmpty()
	metric.SetName(name)
	metric.SetUnit(unit)
	metric.SetDescription(description)
	sum := metric.SetEmptySum()
	sum.SetIsMonotonic(true)
	sum.SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
	return sum
}

func (c *counters) addPoint(sum pmetric.Sum, total int64) (labels pcommon.Map) {
	point := sum.DataPoints().AppendEmpty()
	point.SetStartTimestamp(c.started)
	point.SetTimestamp(pcommon.NewTimestampFromTime(time.Now()))
	point.SetIntValue(total)
	return point.Attributes()
}
