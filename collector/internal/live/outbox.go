package live

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.uber.org/zap"

	"otel-evidence.example/collector/internal/window"
)

const (
	// A request of this many verdicts stays well under gRPC's usual limit of 4 MiB.
	verdictsPerRequest = 2048
	// The outbox may take about a quarter as much memory again as the state.
	bytesPerQueuedVerdict = 4 * 1024
	minOutboxLength       = 2 * verdictsPerRequest
)

// bundle holds verdicts that were reached together, and that fit in one request.
type bundle struct {
	// serial names its record, if there is a store.
	serial   uint64
	verdicts []outgoing
	// wasCounted says that it goes out again only because an exporter may have dropped it.
	wasCounted bool
}

type repeatKey struct{}

// IsRepeat reports whether the verdicts of a request were delivered before an orderly shutdown.
func IsRepeat(ctx context.Context) bool { return ctx.Value(repeatKey{}) == true }

// outbox holds the verdicts that the next component has yet to take, the earliest first.
type outbox struct {
	bundles []bundle
	length  int
}

func (o *outbox) add(added bundle) {
	o.bundles, o.length = append(o.bundles, added), o.length+len(added.verdicts)
}

// front returns the bundles of the next request, and how many verdicts they hold.
func (o *outbox) front() (bundles []bundle, count int) {
	for position, next := range o.bundles {
		if position > 0 && (count+len(next.verdicts) > verdictsPerRequest || next.wasCounted != o.bundles[0].wasCounted) {
			return o.bundles[:position], count
		}
		count += len(next.verdicts)
	}
	return o.bundles, count
}

func (o *outbox) removeFront(bundles []bundle, count int) {
	clear(o.bundles[:len(bundles)])
	o.bundles, o.length = o.bundles[len(bundles):], o.length-count
}

// queue needs the lock. Verdicts leave in the order that they were reached, from one goroutine.
func (v *Validator) queue(ctx context.Context, verdicts []window.Verdict) {
	if len(verdicts) == 0 {
		return
	}
	v.telemetry.count(ctx, verdicts, v.policy)
	now := v.clock.wall()
	for some := range slices.Chunk(verdicts, verdictsPerRequest) {
		added := bundle{verdicts: make([]outgoing, len(some))}
		for position := range some {
			added.verdicts[position] = outgoingOf(&some[position], v.policy, now)
		}
		if v.store != nil {
			added.serial = v.store.keep(added.verdicts)
		}
		v.outbox.add(added)
	}
	select {
	case v.hasVerdicts <- struct{}{}:
	default:
	}
}

// isOutboxFull needs the lock.
func (v *Validator) isOutboxFull() bool {
	return v.outbox.length > max(v.config.MaxBytes/bytesPerQueuedVerdict, minOutboxLength)
}

// deliver sends what is in the outbox, and reports whether that is all gone. What the next
// component refuses for now stays.
func (v *Validator) deliver(ctx context.Context) bool {
	for {
		v.lock.Lock()
		bundles, count := v.outbox.front()
		v.lock.Unlock()
		if len(bundles) == 0 {
			return true
		}
		err := v.next(context.WithValue(ctx, repeatKey{}, bundles[0].wasCounted), verdictSpans(bundles, count))
		if err != nil && !consumererror.IsPermanent(err) {
			v.logger.Warn("Verdicts were not taken, and will be offered again", zap.Error(err))
			return false
		}
		if err != nil {
			v.logger.Error("Verdicts were refused for good", zap.Int("count", count), zap.Error(err))
			v.telemetry.countDropped(ctx, count)
		}
		v.lock.Lock()
		if v.store != nil {
			v.store.noteDelivered(bundles, time.Now())
		}
		v.outbox.removeFront(bundles, count)
		v.lock.Unlock()
	}
}
