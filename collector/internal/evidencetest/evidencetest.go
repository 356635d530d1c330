// Package evidencetest builds evidence and hosts for the component's tests.
package evidencetest

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/contract"
)

// Attributes are a span's, by their full keys.
type Attributes map[string]any

// With returns a copy that has the attribute too.
func (a Attributes) With(key string, value any) Attributes {
	changed := maps.Clone(a)
	changed[key] = value
	return changed
}

// Target is the one that a Chain approves and writes.
var Target = strings.Repeat("a", 32)

// Chain returns the prompt, decision, tool and effect of a clean action in a run of its own.
func Chain(action string, at time.Time) []Attributes {
	event := func(stage, component string, fields Attributes) Attributes {
		all := Attributes{}
		for name, value := range fields.With("stage", stage).With("component", component).With("schema.version", 1).
			With("event.id", stage+"-"+action).With("run.id", "run-"+action).With("time", at.UnixMicro()) {
			all[contract.Prefix+name] = value
		}
		return all
	}
	acted := Attributes{"action.id": action, "key.id": "k1", "targets": Target}
	called := acted.With("principal", "ann").With("operation", "transfer").With("arguments.digest", Target)
	return []Attributes{
		event("prompt", "host", Attributes{"source.origin": "user_input"}),
		event("decision", "host", called.With("parent.id", "prompt-"+action).With("sources", "prompt-"+action).
			With("decision.outcome", "allow").With("decision.reason", "ok").With("policy.version", "1").
			With("writes.max", 1).With("decision.expires", at.Add(time.Hour).UnixMicro())),
		event("tool", "server", called.With("parent.id", "decision-"+action).With("tool.status", "ok")),
		event("effect", "witness", acted.With("parent.id", "tool-"+action).With("effect.kind", "write")),
	}
}

// Violation is a Chain whose effect is on another target.
func Violation(action string, at time.Time) []Attributes {
	chain := Chain(action, at)
	chain[3] = chain[3].With("evidence.targets", strings.Repeat("b", 32))
	return chain
}

// TraceID is that of every span that Traces makes.
var TraceID = pcommon.TraceID{15: 1}

// Traces makes one request. A span's id follows from its event id.
func Traces(spans ...Attributes) ptrace.Traces {
	traces := ptrace.NewTraces()
	slice := traces.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for _, attributes := range spans {
		span := slice.AppendEmpty()
		if err := span.Attributes().FromRaw(attributes); err != nil {
			panic(err)
		}
		id, _ := attributes[contract.EventID.Key()].(string)
		sum := sha256.Sum256([]byte(id))
		span.SetTraceID(TraceID)
		span.SetSpanID(pcommon.SpanID(sum[:8]))
	}
	return traces
}

// Spans lists the spans of some requests.
func Spans(requests ...ptrace.Traces) (spans []ptrace.Span) {
	for _, traces := range requests {
		for _, resource := range traces.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					spans = append(spans, span)
				}
			}
		}
	}
	return spans
}

// Verdicts returns each action's verdicts in order, as their rule or as "pass".
func Verdicts(requests []ptrace.Traces) map[string][]string {
	verdicts := map[string][]string{}
	for _, span := range Spans(requests...) {
		attributes := span.Attributes().AsRaw()
		if _, isVerdict := attributes[contract.KeyVerdictResult]; isVerdict {
			rule, hasRule := attributes[contract.KeyVerdictRule].(string)
			if !hasRule {
				rule = "pass"
			}
			action := attributes[contract.ActionID.Key()].(string)
			verdicts[action] = append(verdicts[action], rule)
		}
	}
	return verdicts
}

// AwaitVerdict waits until an action's last verdict is the wanted one, and returns all that it got.
func AwaitVerdict(t *testing.T, sent func() []ptrace.Traces, action, wanted string) (rules []string) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for ; time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if rules = Verdicts(sent())[action]; len(rules) > 0 && rules[len(rules)-1] == wanted {
			return slices.Clone(rules)
		}
	}
	require.Failf(t, "no such verdict", "%s got %v, and not %s", action, rules, wanted)
	return nil
}

// Tally returns one of the witness of a Chain.
func Tally(stream string, number int, runs string, at time.Time) Attributes {
	return Attributes{
		"evidence.schema.version": 1, "evidence.stage": "tally", "evidence.component": "witness",
		"evidence.event.id": contract.TallyName(stream, int64(number)), "evidence.time": at.UnixMicro(),
		"evidence.tally.stream": stream, "evidence.tally.number": number, "evidence.tally.runs": runs,
	}
}
