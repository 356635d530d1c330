package live

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	et "otel-evidence.example/collector/internal/evidencetest"
)

// receiver calls a validator as a Kafka receiver does that has several messages under way.
type receiver struct {
	*running
	ctx     context.Context
	revoke  context.CancelFunc
	results map[int]chan error
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{running: unstarted(t, usual, nil), results: map[int]chan error{}}
	r.commits = newCommits()
	require.NoError(t, r.Start(t.Context(), nil))
	r.ctx, r.revoke = context.WithCancel(t.Context())
	return r
}

func (r *receiver) read(offset int, spans ...et.Attributes) {
	result := make(chan error, 1)
	r.results[offset] = result
	go func() {
		ctx := fromKafka(r.ctx, 0, offset)
		assert.NoError(r.t, r.Judge(ctx, et.Traces(spans...)))
		result <- r.HoldCommit(ctx)
	}()
	synctest.Wait()
}

func (r *receiver) committed() (count int) {
	for synctest.Wait(); len(r.results[count]) > 0; count++ {
	}
	return count
}

func TestNoMessageIsCommittedBeforeItsVerdictIsTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		for offset := range 100 {
			r.read(offset, et.Chain(fmt.Sprint(offset), time.Now())...)
			time.Sleep(5 * time.Second)
			require.LessOrEqual(t, r.committed(), len(r.verdicts()))
			r.refusing.Store(offset >= 70)
		}
		assert.Greater(t, r.committed(), 30)
		r.refusing.Store(false)
		time.Sleep(3 * usual)
		assert.Equal(t, 100, r.committed())
	})
}

func TestARevokedPartitionIsLeftUncommittedAndNotJudgedInPart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		r.read(0, et.Chain("a", time.Now())[:2]...)
		r.revoke()
		assert.ErrorIs(t, <-r.results[0], context.Canceled)
		time.Sleep(2 * time.Hour)
		assert.Equal(t, map[string][]string{"a": {"state_lost"}}, r.verdicts())
	})
}

func TestCallsThatOvertakeEachOtherAreNoJump(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		r.read(1, et.Chain("second", time.Now())...)
		r.read(0, et.Chain("first", time.Now())...)
		r.read(7, et.Chain("after-a-jump", time.Now())...)
		time.Sleep(2 * usual)
		assert.Equal(t, map[string][]string{"first": {"pass"}, "second": {"pass"}, "after-a-jump": {"state_lost"}}, r.verdicts())
	})
}

func TestWhatIsHeldBackIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		r.lock.Lock()
		r.config.MaxBytes = minBytes
		r.lock.Unlock()
		for offset := range 100 {
			r.read(offset, et.Chain(fmt.Sprint(offset), time.Now())...)
		}
		assert.Greater(t, r.committed(), 70)
	})
}
