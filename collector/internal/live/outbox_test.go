package live

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	et "otel-evidence.example/collector/internal/evidencetest"
)

// Inside synctest.Test, time.Sleep moves a fake clock.

const usual = 30 * time.Second

func (r *running) verdicts() map[string][]string {
	synctest.Wait()
	return et.Verdicts(r.sink.AllTraces())
}

func TestAVerdictThatWasNeverTakenOutlivesARestart(t *testing.T) {
	for name, isCrash := range map[string]bool{"crash": true, "shutdown": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := et.NewStorage(nil)
				before := start(t, usual, store)
				before.refusing.Store(true)
				before.send(et.Violation("a", time.Now())...)
				time.Sleep(10 * time.Minute)
				before.send(et.Chain("b", time.Now())[0])
				if !isCrash {
					require.NoError(t, before.Shutdown(t.Context()))
				}
				after := start(t, usual, et.NewStorage(store.Records()))
				time.Sleep(2 * usual)
				assert.Equal(t, map[string][]string{"a": {"target_mismatch"}}, after.verdicts())
			})
		})
	}
}

func TestAShutdownSoonAfterACrashStillRepeatsItsVerdicts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := et.NewStorage(nil)
		crashed := start(t, usual, store)
		crashed.send(et.Violation("a", time.Now())...)
		synctest.Wait()
		store = et.NewStorage(store.Records())
		brief := start(t, usual, store)
		require.NoError(t, brief.Shutdown(t.Context()))
		assert.Equal(t, crashed.sink.AllTraces(), brief.sink.AllTraces())
	})
}

func TestACrashRepeatsTheVerdictOnAnEvictedAction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := et.NewStorage(nil)
		huge := et.Chain("a", time.Now())[1].With("evidence.target.label", strings.Repeat("x", 17<<20))
		start(t, usual, store).send(huge)
		after := start(t, usual, et.NewStorage(store.Records()))
		time.Sleep(2 * usual)
		assert.Equal(t, map[string][]string{"a": {"state_lost"}}, after.verdicts())
	})
}

func TestADeliveredVerdictLeavesTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := et.NewStorage(nil)
		start(t, usual, store).send(et.Violation("a", time.Now())...)
		time.Sleep(2 * NewDefaultConfig().KeepVerdicts)
		after := start(t, usual, et.NewStorage(store.Records()))
		time.Sleep(2 * usual)
		assert.Empty(t, after.verdicts())
	})
}

func TestRefusedEvidenceIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, chain := et.NewStorage(nil), et.Chain("a", time.Now())
		r := start(t, usual, store)
		r.send(chain[0], chain[2], chain[3])
		time.Sleep(usual - 1500*time.Millisecond)
		// The failure begins and ends between two ticks.
		store.Fail(errors.New("the disk is full"))
		require.Error(t, r.Judge(t.Context(), et.Traces(et.Chain("b", time.Now())[0])))
		require.Error(t, r.Judge(t.Context(), et.Traces(chain[1])))
		store.Fail(nil)
		time.Sleep(usual / 2)
		r.send(chain[1])
		time.Sleep(2 * usual)
		assert.Equal(t, []string{"pass"}, r.verdicts()["a"])
	})
}

func TestEvidenceRefusedBehindABlockedExporterIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, chain, unblocked := unstarted(t, usual, et.NewStorage(nil)), et.Chain("a", time.Now()), make(chan struct{})
		r.config.MaxBytes = minBytes
		r.next = func(ctx context.Context, traces ptrace.Traces) error {
			<-unblocked
			return r.sink.ConsumeTraces(ctx, traces)
		}
		require.NoError(t, r.Start(t.Context(), et.NewStorage(nil)))
		r.send(chain[0], chain[2], chain[3])
		for number := range minOutboxLength + 1 {
			r.send(et.Violation(strconv.Itoa(number), time.Now())...)
		}
		assert.ErrorIs(t, r.Judge(t.Context(), et.Traces(chain[1])), errBacklog)
		time.Sleep(5 * usual)
		close(unblocked)
		time.Sleep(usual / 2)
		r.send(chain[1])
		time.Sleep(2 * usual)
		assert.Equal(t, []string{"pass"}, r.verdicts()["a"])
	})
}

func TestNoSenderIsAcknowledgedByAnothersFailedWrite(t *testing.T) {
	// Each request has a whole batch of evidence, and then spans that take a while to pass over.
	spans := slices.Concat(slices.Repeat(et.Chain("a", time.Now())[:1], batchLength), slices.Repeat([]et.Attributes{{}}, 20_000))
	requests := []ptrace.Traces{et.Traces(spans...), et.Traces(spans[0])}
	for range 50 {
		store := et.NewStorage(nil)
		r := start(t, never, store)
		store.Fail(errors.New("the disk is full"))
		var senders sync.WaitGroup
		senders.Go(func() { assert.Error(t, r.Judge(t.Context(), requests[0])) })
		for size := int64(0); size == 0; size, _ = r.Stats() {
		}
		assert.Error(t, r.Judge(t.Context(), requests[1]))
		senders.Wait()
		store.Fail(nil)
	}
}

func TestRefusedRequestsTakeNoMemory(t *testing.T) {
	store := et.NewStorage(nil)
	r := start(t, never, store)
	store.Fail(errors.New("the disk is full"))
	for range 100 {
		require.Error(t, r.Judge(t.Context(), et.Traces(et.Chain("a", time.Now())[0])))
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	assert.Less(t, len(r.store.unwritten), 5)
	store.Fail(nil)
}

func TestShutdownGivesUpOnABlockedExporterAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := et.NewStorage(nil)
		before := unstarted(t, usual, store)
		before.next = func(ctx context.Context, _ ptrace.Traces) error {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(time.Hour):
				return nil
			}
		}
		require.NoError(t, before.Start(t.Context(), store))
		before.send(et.Violation("a", time.Now())...)
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.NoError(t, before.Shutdown(ctx))
		assert.Equal(t, map[string][]string{"a": {"target_mismatch"}}, start(t, usual, store).verdicts())
	})
}

// A backend that refuses one span refuses the other verdicts of its request too.
func TestASendersNamesCannotMakeAVerdictUndeliverable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, odd := start(t, usual, nil), strings.Repeat("a\xff", 1<<10)
		r.send(et.Attributes{
			"mcp.method.name": "tools/call", "gen_ai.tool.name": odd, "gen_ai.tool.call.id": odd,
			"evidence.action.id": odd, "evidence.run.id": odd,
		})
		time.Sleep(2 * usual)
		require.Len(t, r.verdicts(), 1)
		for value := range maps.Values(et.Spans(r.sink.AllTraces()...)[0].Attributes().AsRaw()) {
			if text, isText := value.(string); isText {
				assert.True(t, utf8.ValidString(text) && len(text) <= maxNameBytes, "%.20q", text)
			}
		}
	})
}

func TestAStepOfTheWallClockMovesNoWait(t *testing.T) {
	for _, step := range []time.Duration{2 * time.Hour, -2 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			store := et.NewStorage(nil)
			r := start(t, usual, store)
			wall := func() time.Time { return time.Now().Add(step) }
			slow := et.Chain("slow", wall())
			r.send(et.Chain("before", time.Now())...)
			r.lock.Lock()
			r.clock.wall = func() int64 { return wall().UnixMicro() }
			r.lock.Unlock()
			r.send(slow[0], slow[1], slow[3])
			time.Sleep(usual / 2)
			assert.Empty(t, r.verdicts())
			time.Sleep(20 * usual)
			assert.Equal(t, map[string][]string{"before": {"pass"}}, r.verdicts())
			time.Sleep(time.Hour)
			assert.Equal(t, []string{"missing_tool"}, r.verdicts()["slow"])
		})
	}
}

func TestAStoreWrittenWhileTheClockWasAheadStallsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := et.NewStorage(nil)
		ahead := unstarted(t, usual, store)
		ahead.clock.base += (2 * time.Hour).Microseconds()
		require.NoError(t, ahead.Start(t.Context(), store))
		ahead.send(et.Chain("a", time.Now())...)
		require.NoError(t, ahead.Shutdown(t.Context()))
		after := start(t, usual, store)
		time.Sleep(2 * usual)
		assert.Equal(t, []string{"pass"}, after.verdicts()["a"])
	})
}
