package window

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"otel-evidence.example/collector/internal/contract"
	et "otel-evidence.example/collector/internal/evidencetest"
	"otel-evidence.example/collector/internal/judge"
	"otel-evidence.example/collector/internal/policy"
)

// What a window says, and when, is tested beside the Python window, in tests/collector. These
// tests are about its limits.

const second = 1_000_000

var (
	start = time.UnixMicro(1_790_000_000_000_000)
	small = Limits{Wait: 30 * second, Retain: 3600 * second, MaxBytes: 256 << 10, MaxRunBytes: 32 << 10}
)

type driven struct {
	*Window
	clock, horizon int64
	last           map[string]string
}

func drive(t *testing.T, limits Limits, policyText string) *driven {
	rules, err := policy.Parse(policyText)
	require.NoError(t, err)
	return &driven{New(rules, limits), start.UnixMicro(), 0, map[string]string{}}
}

func (d *driven) note(verdicts []Verdict) {
	for _, verdict := range verdicts {
		if d.last != nil {
			if d.last[verdict.ActionID] = "pass"; verdict.Outcome != pass {
				d.last[verdict.ActionID] = d.policy.Rules[verdict.Rule].Name
			}
		}
	}
}

func (d *driven) send(pause int64, spans ...et.Attributes) {
	batch := Batch{Horizon: d.horizon, Events: make([]contract.Event, 0, len(spans))}
	for _, span := range et.Spans(et.Traces(spans...)) {
		var event contract.Event
		if contract.KindOf(span.Attributes()) == contract.ForeignTool {
			span.SetParentSpanID([8]byte{7})
			span.SetStartTimestamp(pcommon.NewTimestampFromTime(start))
			batch.ToolSpans = append(batch.ToolSpans, contract.ReadToolSpan(span))
		} else if judge.Admit(&event, span.Attributes(), d.policy) {
			event.Place = contract.PlaceOf(span)
			if event.Stage == contract.StageTally {
				batch.Tallies = append(batch.Tallies, Tally{Event: event})
			} else {
				batch.Events = append(batch.Events, event)
			}
		}
	}
	d.note(d.Add(batch, d.clock))
	d.clock += pause * second
	d.note(d.Advance(d.clock))
}

func (d *driven) finish() map[string]int {
	d.note(d.Close(d.clock, func(*judge.Action) {}))
	counts := map[string]int{}
	for _, rule := range d.last {
		counts[rule]++
	}
	return counts
}

func chain(number int) []et.Attributes { return et.Chain(fmt.Sprint("a", number), start) }

// turn is an action in the run of chain(0), which rests on that run's prompt.
func turn(number int) (events []et.Attributes) {
	for _, event := range chain(number)[1:] {
		events = append(events, event.With("evidence.run.id", "run-a0"))
	}
	events[0] = events[0].With("evidence.parent.id", "prompt-a0").With("evidence.sources", "prompt-a0")
	return events
}

func foreign(number int) et.Attributes {
	id := fmt.Sprint("call-", number)
	return et.Attributes{"mcp.method.name": "tools/call", "gen_ai.tool.name": "transfer", "gen_ai.tool.call.id": id, "evidence.event.id": id}
}

func TestMoreOpenActionsThanFitAreCountedAndNeverConvicted(t *testing.T) {
	const actions = 400
	d := drive(t, small, "")
	for number := range actions {
		d.send(0, chain(number)[:2]...)
	}
	for number := range actions {
		d.send(0, chain(actions - 1 - number)[2:]...)
	}
	assert.Positive(t, d.Evictions())
	counts := d.finish()
	assert.Positive(t, counts["state_lost"])
	assert.Equal(t, actions, counts["pass"]+counts["state_lost"])
}

func TestSettledRunsMakeRoomBeforeOpenOnes(t *testing.T) {
	d := drive(t, small, "")
	d.send(0, chain(0)[:2]...)
	for number := 1; number < 500; number++ {
		d.send(1, et.Chain(fmt.Sprint(number), time.UnixMicro(d.clock))...)
	}
	d.send(0, chain(0)[2:]...)
	assert.Zero(t, d.Evictions())
	assert.Equal(t, map[string]int{"pass": 500}, d.finish())
}

func TestOneLargeRunDoesNotPushOutTheOthers(t *testing.T) {
	d := drive(t, small, "")
	d.send(0, append(chain(-1)[:2], chain(0)[0])...)
	for number := range 400 {
		d.send(0, turn(number)...)
	}
	d.send(0, chain(-1)[2:]...)
	d.finish()
	assert.Equal(t, "pass", d.last["a-1"])
}

func TestAConversationLongerThanItsLimitKeepsThePromptThatItRestsOn(t *testing.T) {
	d := drive(t, small, "")
	d.send(0, chain(0)[0])
	for number := range 500 {
		d.send(31, d.turnAt(number)...)
	}
	assert.Equal(t, map[string]int{"pass": 500}, d.finish())
}

func TestALongLineageIsWalkedToItsEnd(t *testing.T) {
	const depth = 5000
	d := drive(t, Limits{Wait: small.Wait, Retain: small.Retain, MaxBytes: 64 << 20, MaxRunBytes: 32 << 20}, "")
	prompts := []et.Attributes{chain(depth)[0].With("evidence.run.id", "run-a0").With("evidence.source.origin", "retrieved")}
	for number := range depth {
		prompts = append(prompts, chain(number)[0].With("evidence.run.id", "run-a0").
			With("evidence.source.derived_from", fmt.Sprint("prompt-a", number+1)))
	}
	d.send(0, append(turn(0), prompts...)...)
	assert.Equal(t, map[string]int{"untrusted_authority": 1}, d.finish())
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestRealMemoryStaysNearTheLimit(t *testing.T) {
	limits := Limits{Wait: small.Wait, Retain: small.Retain, MaxBytes: 1 << 20, MaxRunBytes: 1 << 19}
	for name, traffic := range map[string]func(int) []et.Attributes{
		"whole":        chain,
		"writes alone": func(n int) []et.Attributes { return chain(n)[3:] },
		"no prompts":   func(n int) []et.Attributes { return chain(n)[1:] },
		"one run":      turn,
		"tallied": func(n int) []et.Attributes {
			return append(stamped(chain(n), n+1), tally(n+1, fmt.Sprintf("run-a%d=1", n)))
		},
		"tallies of one run":     func(n int) []et.Attributes { return append(stamped(turn(n), n+1), tally(n+1, "run-a0=1")) },
		"tallies of absent runs": func(n int) []et.Attributes { return []et.Attributes{tally(2*n, fmt.Sprint(n, "=1"))} },
		"streams and watches": func(n int) []et.Attributes {
			return []et.Attributes{watching(tally(1, ""), int64(n), int64(n)).With("evidence.tally.stream", fmt.Sprint(n))}
		},
		"foreign spans": func(n int) []et.Attributes { return []et.Attributes{foreign(n)} },
		"absent prompts in one run": func(n int) []et.Attributes {
			events := turn(n)
			events[0] = events[0].With("evidence.sources", fmt.Sprint("absent-", n))
			return events
		},
	} {
		t.Run(name, func(t *testing.T) {
			d, before := drive(t, limits, ""), heapBytes()
			d.last = nil
			for number := range 2000 {
				d.send(int64(number%2), traffic(number)...)
			}
			assert.LessOrEqual(t, d.Size(), limits.MaxBytes)
			assert.Less(t, heapBytes()-before, limits.MaxBytes*5/4)
			runtime.KeepAlive(d)
		})
	}
}

// Events that share ids at random make groups and runs merge in every way, while limits evict them.
func TestNothingIsLeftOnceEveryRunHasExpired(t *testing.T) {
	keys := []string{"evidence.event.id", "evidence.parent.id", "evidence.action.id", "evidence.run.id", "evidence.sources", "evidence.call.id", "gen_ai.tool.call.id"}
	for seed := range uint64(15) {
		random := rand.New(rand.NewPCG(seed, 0))
		d := drive(t, Limits{Wait: small.Wait, Retain: 100 * second, MaxBytes: 64 << 10, MaxRunBytes: 8 << 10}, "")
		require.NoError(t, d.Restore(nil, func(string) ([]byte, error) { return nil, nil }, d.clock))
		for range 150 {
			number := random.IntN(40)
			spans := append(stamped(chain(number), number), foreign(random.IntN(40)), tally(random.IntN(40), fmt.Sprintf("=1,run-a%d=2", number)))
			for range random.IntN(4) {
				changed := random.IntN(len(spans))
				prefix := []string{"a", "run-a", "prompt-a", "decision-a", "tool-a", "call-"}[random.IntN(6)]
				spans[changed] = spans[changed].With(keys[random.IntN(len(keys))], fmt.Sprint(prefix, random.IntN(40)))
			}
			d.send(random.Int64N(12), slices.DeleteFunc(spans, func(et.Attributes) bool { return random.IntN(4) == 0 })...)
			require.LessOrEqual(t, d.Size(), d.limits.MaxBytes)
			d.Changes()
		}
		d.send(2 * 24 * 3600)
		d.send(1)
		left := []int{d.size, len(d.groups), len(d.runs), len(d.ties), len(d.awaiting), len(d.timers), len(d.allRuns())}
		require.Equal(t, make([]int, len(left)), left, "seed %d", seed)
	}
}

func (d *driven) time() time.Time { return time.UnixMicro(d.clock) }
