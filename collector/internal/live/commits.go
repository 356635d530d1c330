package live

import (
	"context"
	"slices"
	"time"
)

// A Kafka receiver commits every message whose call has returned, at each rebalance at the latest.
// That is long before the verdicts are out. But where it makes several calls at once, it commits
// nothing past a call that is still under way. So a validator keeps one message of each partition
// waiting until all that came after it is judged, and a second one to take over from the first.

const (
	maxHoldsPerPartition = 2
	// This is how long a message waits for the one before it, which may have gone to another validator.
	turnWait = 2 * time.Second
	// The receiver keeps each message that is not committed, with about this much beside its spans.
	messageOverhead = 512
)

// hold is a waiting message. It stands for those from there to the partition's next hold.
type hold struct {
	offset int64
	// since and until are when the first and the last of those arrived.
	since, until int64
	bytes        int
	released     chan struct{}
	// revoked is closed once the partition has been taken away.
	revoked <-chan struct{}
}

// commits holds back the commits of each partition. It needs the validator's lock.
type commits struct {
	holds map[string][]*hold
	bytes int
	// turns has a channel for each partition in which a message waits for an earlier one.
	turns map[string]chan struct{}
}

func newCommits() *commits {
	return &commits{holds: map[string][]*hold{}, turns: map[string]chan struct{}{}}
}

// releaseWhile releases a partition's holds, the oldest first.
func (c *commits) releaseWhile(partition string, mayGo func(*hold) bool) {
	for holds := c.holds[partition]; len(holds) > 0 && mayGo(holds[0]); holds = holds[1:] {
		close(holds[0].released)
		c.bytes, c.holds[partition] = c.bytes-holds[0].bytes, holds[1:]
	}
}

func (h *hold) isRevoked() bool {
	select {
	case <-h.revoked:
		return true
	default:
		return false
	}
}

// awaitTurn puts the receiver's calls back in order, so that a jump in the offsets is a real one.
func (v *Validator) awaitTurn(ctx context.Context, at position) {
	var deadline <-chan time.Time
	for {
		v.lock.Lock()
		isNext, turn := at.offset <= v.sources[at.partition].Next, v.commits.turns[at.partition]
		if !isNext && turn == nil {
			turn = make(chan struct{})
			v.commits.turns[at.partition] = turn
		}
		v.lock.Unlock()
		if isNext {
			return
		}
		if deadline == nil {
			deadline = time.After(turnWait)
		}
		select {
		case <-turn:
		case <-deadline:
			return
		case <-ctx.Done():
			return
		}
	}
}

// cover puts a message under a hold, or makes it one. It needs the lock.
func (v *Validator) cover(ctx context.Context, at position, size int) {
	c, now := v.commits, v.now()
	if turn := c.turns[at.partition]; turn != nil {
		close(turn)
		delete(c.turns, at.partition)
	}
	c.releaseWhile(at.partition, (*hold).isRevoked)
	if c.bytes > v.config.MaxBytes/2 {
		oldest := c.holds[at.partition]
		c.releaseWhile(at.partition, func(h *hold) bool { return h == oldest[0] })
	}
	holds := c.holds[at.partition]
	if len(holds) == 0 || len(holds) < maxHoldsPerPartition && holds[0].since+v.config.Wait.Microseconds() <= now && holds[0].offset < at.offset {
		holds = append(holds, &hold{offset: at.offset, since: now, released: make(chan struct{}), revoked: ctx.Done()})
		c.holds[at.partition] = holds
	}
	last := holds[len(holds)-1]
	last.until, last.bytes, c.bytes = now, last.bytes+size+messageOverhead, c.bytes+size+messageOverhead
}

// releaseJudged needs the lock. A new owner doubts what began within the skew of its first message,
// so the commits stay that much further back.
func (v *Validator) releaseJudged() {
	if v.commits == nil || v.commits.bytes == 0 || v.outbox.length > 0 {
		return
	}
	judgedUntil := v.window.OpenSince() - v.policy.Skew
	for partition := range v.commits.holds {
		v.commits.releaseWhile(partition, func(h *hold) bool { return h.until < judgedUntil && !h.isRevoked() })
	}
}

// HoldCommit returns once Kafka may commit the request. It is called after Judge.
func (v *Validator) HoldCommit(ctx context.Context) error {
	at, isFromKafka := positionOf(ctx)
	if v.commits == nil || !isFromKafka {
		return nil
	}
	v.lock.Lock()
	holds := v.commits.holds[at.partition]
	v.lock.Unlock()
	own := slices.IndexFunc(holds, func(h *hold) bool { return h.offset == at.offset })
	if own < 0 {
		return nil
	}
	select {
	case <-holds[own].released:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		// The next owner reads these messages again. A verdict on a part of them must not follow its own.
		v.lock.Lock()
		defer v.lock.Unlock()
		v.queue(ctx, v.window.EvictSource(at.partition, v.now()))
	}
	return ctx.Err()
}
