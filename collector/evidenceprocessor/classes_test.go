package evidenceprocessor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/classes"
	et "otel-evidence.example/collector/internal/evidencetest"
)

// reading is a clean action that is not privileged.
func reading(action string) []et.Attributes {
	chain := et.Chain(action, time.Now())
	return []et.Attributes{chain[0], chain[1].With("evidence.writes.max", 0), chain[2]}
}

func inRun(run string, events []et.Attributes) (moved []et.Attributes) {
	for _, event := range events {
		moved = append(moved, event.With("evidence.run.id", run))
	}
	return moved
}

// inClass lists the events that went to a class by their ids, and the verdicts as ACTION=RESULT.
func inClass(sink *consumertest.TracesSink, class string) (names []string) {
	for _, span := range et.Spans(sink.AllTraces()...) {
		if all := span.Attributes().AsRaw(); all[classes.KeyClass] == class {
			name, isEvent := all["evidence.event.id"].(string)
			if result, isVerdict := all["evidence.verdict.result"].(string); isVerdict {
				name = all["evidence.action.id"].(string) + "=" + result
			} else if !isEvent {
				name = "foreign"
			}
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func awaitClass(t *testing.T, sink *consumertest.TracesSink, class, wanted string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.ElementsMatch(c, strings.Fields(wanted), inClass(sink, class))
	}, time.Minute, 5*time.Millisecond)
}

func send(t *testing.T, to consumer.Traces, spans ...et.Attributes) {
	t.Helper()
	require.NoError(t, to.ConsumeTraces(t.Context(), et.Traces(spans...)))
}

func TestARunRisesWholeAndEachClassGetsEachSpanOnce(t *testing.T) {
	var sink consumertest.TracesSink
	p := started(t, map[string]any{"classes": true, "wait": "50ms"}, &sink)
	send(t, p, slices.Concat(inRun("r", reading("a")), reading("other"))...)
	first := "prompt-a decision-a tool-a a=pass "
	awaitClass(t, &sink, "routine", first+"prompt-other decision-other tool-other other=pass")
	assert.Empty(t, inClass(&sink, "privileged"))

	send(t, p, inRun("r", et.Chain("b", time.Now()))...)
	second := first + "prompt-b decision-b tool-b effect-b b=pass "
	awaitClass(t, &sink, "privileged", second)
	assert.Empty(t, inClass(&sink, "violation"))

	send(t, p, inRun("r", et.Violation("c", time.Now()))...)
	third := second + "prompt-c decision-c tool-c effect-c c=violation "
	awaitClass(t, &sink, "violation", third)

	send(t, p, inRun("r", reading("d"))...)
	awaitClass(t, &sink, "violation", third+"prompt-d decision-d tool-d d=pass")
	awaitClass(t, &sink, "privileged", third+"prompt-d decision-d tool-d d=pass")
}

func TestARunTakesWithItThePromptsThatItRestsOn(t *testing.T) {
	var sink consumertest.TracesSink
	p := started(t, map[string]any{"classes": true, "wait": "1h"}, &sink)
	payment := et.Chain("a", time.Now())
	send(t, p, reading("early")[0], reading("other")[0])
	send(t, p, payment[0], payment[1].With("evidence.sources", "prompt-a,prompt-early,prompt-late"))
	send(t, p, reading("late")[0])
	awaitClass(t, &sink, "privileged", "prompt-a decision-a prompt-early prompt-late")
}

func TestALoggedRefusalTakesWithItTheSpanThatShowsThatItsCallRan(t *testing.T) {
	for outcome, wanted := range map[string]string{"deny": "refusal foreign", "allow": "refusal"} {
		var sink consumertest.TracesSink
		p := create(t, map[string]any{"classes": true, "wait": "1h"}, &sink)
		require.NoError(t, p.Start(t.Context(), et.NewStorage(nil)))
		logged := et.Attributes{
			"evidence.schema.version": 1, "evidence.stage": "decision", "evidence.logged": "claude-code", "evidence.component": "agent",
			"evidence.event.id": "refusal", "evidence.run.id": "r", "evidence.action.id": "a", "evidence.call.id": "c",
			"evidence.operation": "pay", "evidence.decision.outcome": outcome, "evidence.decision.reason": "user",
			"evidence.time": time.Now().UnixMicro(),
		}
		send(t, p, et.Attributes{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay", "gen_ai.tool.call.id": "c"})
		send(t, p, append(inRun("r", et.Violation("b", time.Now())), logged)...)
		awaitClass(t, &sink, "violation", wanted+" prompt-b decision-b tool-b effect-b b=violation")
		require.NoError(t, p.Shutdown(t.Context()))
	}
}

func TestEachClassGetsEachTallyAndATallyRaisesWhatItCallsPrivileged(t *testing.T) {
	var sink consumertest.TracesSink
	p := started(t, map[string]any{"classes": true, "wait": "1h"}, &sink)
	send(t, p, reading("a")[0], reading("b")[0], et.Tally("s", 1, "run-a=1!,run-b=1", time.Now()))
	awaitClass(t, &sink, "privileged", "prompt-a s:1")
	awaitClass(t, &sink, "violation", "s:1")
}

func TestACopyKeepsOnlyWhatValidatorsRead(t *testing.T) {
	var sink consumertest.TracesSink
	p := started(t, map[string]any{"classes": true, "wait": "10ms"}, &sink)
	send(t, p, et.Attributes{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay", "app.note": "x"})
	require.Eventually(t, func() bool { return len(inClass(&sink, "privileged")) == 2 }, time.Minute, time.Millisecond)
	for _, span := range et.Spans(sink.AllTraces()...) {
		if all := span.Attributes().AsRaw(); all["gen_ai.tool.name"] == "pay" {
			assert.Equal(t, !classes.IsCopy(span), all["app.note"] == "x")
		}
	}
}

func TestHeldSpansOutliveARestartAndARefusal(t *testing.T) {
	var sink consumertest.TracesSink
	var refusals atomic.Int32
	next, _ := consumer.NewTraces(func(ctx context.Context, traces ptrace.Traces) error {
		if classes.IsCopy(et.Spans(traces)[0]) && refusals.Add(1) < 3 {
			return errors.New("not now")
		}
		return sink.ConsumeTraces(ctx, traces)
	})
	host := et.NewStorage(nil)
	chain := et.Violation("a", time.Now())
	for _, events := range [][]et.Attributes{chain[:1], chain[1:]} {
		p := create(t, map[string]any{"classes": true, "wait": "100ms", "storage": "memory"}, next)
		require.NoError(t, p.Start(t.Context(), host))
		if send(t, p, events...); len(events) > 1 {
			awaitClass(t, &sink, "violation", "prompt-a decision-a tool-a effect-a a=violation")
		}
		require.NoError(t, p.Shutdown(t.Context()))
	}
}

func TestAForgottenRunGoesOnInItsClass(t *testing.T) {
	var sink consumertest.TracesSink
	host := et.NewStorage(nil)
	settings := map[string]any{"classes": true, "wait": "10ms", "retain": "10ms", "storage": "memory"}
	p := create(t, settings, &sink)
	require.NoError(t, p.Start(t.Context(), host))
	send(t, p, et.Chain("a", time.Now())...)
	require.Eventually(t, func() bool { return len(host.Named("classes").Records()) == 1 }, time.Minute, time.Millisecond)
	require.NoError(t, p.Shutdown(t.Context()))

	p = create(t, settings, &sink)
	require.NoError(t, p.Start(t.Context(), host))
	send(t, p, inRun("run-a", reading("b")[:1])...)
	require.NoError(t, p.Shutdown(t.Context()))
	assert.Contains(t, inClass(&sink, "privileged"), "prompt-b")
}

func TestAVerdictHasItsRunsTenantUnlessRetentionStripsThat(t *testing.T) {
	for wanted, stripped := range map[string][]any{"a": nil, "": {"service.namespace"}} {
		var sink consumertest.TracesSink
		p := started(t, map[string]any{"retention": map[string]any{"strip_attributes": stripped}}, &sink)
		traces := et.Traces(et.Violation("a", time.Now())...)
		traces.ResourceSpans().At(0).Resource().Attributes().PutStr("service.namespace", "a")
		require.NoError(t, p.ConsumeTraces(t.Context(), traces))
		et.AwaitVerdict(t, sink.AllTraces, "a", "target_mismatch")
		for _, request := range sink.AllTraces() {
			tenant, _ := request.ResourceSpans().At(0).Resource().Attributes().AsRaw()["service.namespace"].(string)
			assert.Equal(t, wanted, tenant)
		}
		assert.Empty(t, inClass(&sink, "routine"))
	}
}
