package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"otel-evidence.example/collector/internal/policy"
	"otel-evidence.example/collector/internal/window"
)

var errBacklog = errors.New("the next component is not taking verdicts, so no more evidence is taken")

// Owner is the component that a validator serves.
type Owner struct {
	Kind      component.Kind
	ID        component.ID
	Telemetry component.TelemetrySettings
}

// Name is the owner's label on its metrics.
func (o Owner) Name() string { return strings.ToLower(o.Kind.String()) + "/" + o.ID.String() }

// Validator judges the traces that it is shown, and sends verdict spans on.
type Validator struct {
	config Config
	policy *policy.Policy
	owner  Owner
	logger *zap.Logger
	next   consumer.ConsumeTracesFunc

	telemetry   *telemetry
	hasVerdicts chan struct{}
	stopping    chan struct{}
	// abort ends a delivery that is under way.
	abort      context.CancelFunc
	stopped    sync.WaitGroup
	hasStarted atomic.Bool

	// Each request shares reading, so that no verdict comes due on a part of one. It is taken before lock.
	reading sync.RWMutex

	lock    sync.Mutex
	window  *window.Window
	clock   clock
	sources sources
	// Each of these two is nil unless the settings ask for it.
	store   *store
	commits *commits
	outbox  outbox
	// startedAt is the horizon of a validator with no store, and otherwise 0.
	startedAt int64
	// isRefusing says that evidence was refused, and that the cause is not known to have ended.
	isRefusing bool
}

// NewValidator checks the settings and reads the policy.
func NewValidator(config Config, owner Owner, next consumer.ConsumeTracesFunc) (*Validator, error) {
	rules, err := config.Check()
	if err != nil {
		return nil, err
	}
	v := &Validator{
		config: config, policy: rules, owner: owner, logger: owner.Telemetry.Logger, next: next,
		hasVerdicts: make(chan struct{}, 1), window: window.New(rules, config.Limits()), sources: sources{},
		clock: newClock(),
	}
	if config.HoldKafkaCommits {
		v.commits = newCommits()
	}
	return v, nil
}

// Policy returns the policy that it judges by.
func (v *Validator) Policy() *policy.Policy { return v.policy }

// Start implements component.Component.
func (v *Validator) Start(ctx context.Context, host component.Host) (err error) {
	if v.config.Storage == nil {
		v.startedAt = v.now()
	} else if err := v.restore(ctx, host); err != nil {
		return err
	}
	if v.telemetry, err = newTelemetry(v.owner, v.Stats); err != nil {
		return err
	}
	v.hasStarted.Store(true)
	v.stopping = make(chan struct{})
	ctx, v.abort = context.WithCancel(context.Background())
	// Judging has a goroutine of its own, so that it never waits for the next component.
	v.stopped.Go(func() { v.judgeOnTicks(ctx) })
	v.stopped.Go(func() { v.deliverUntilStopped(ctx) })
	return nil
}

func (v *Validator) restore(ctx context.Context, host component.Host) error {
	file, err := v.config.OpenStorage(ctx, host, v.owner, "")
	if err != nil {
		return err
	}
	opened := &store{client: file}
	saved, err := opened.load(ctx)
	if err != nil {
		return errors.Join(fmt.Errorf("storage: %s: %w", v.config.Storage, err), opened.client.Close(ctx))
	}
	if damage := v.window.Restore(saved.records, opened.lookUp, v.now()); damage != nil {
		v.logger.Error("Part of the stored state is damaged, so actions under way will be state_lost", zap.Error(damage))
	}
	v.clock.catchUp(v.window.Now())
	if saved.damage != nil {
		v.logger.Error("Some stored verdicts are damaged, and will not go out again", zap.Error(saved.damage))
	}
	for _, unconfirmed := range saved.bundles {
		v.outbox.add(unconfirmed)
	}
	if v.store = opened; saved.Sources != nil {
		v.sources = saved.Sources
	}
	v.store.stage(v.window.Changes())
	return v.store.write(ctx, v.sources)
}

func (v *Validator) judgeOnTicks(ctx context.Context) {
	ticker := time.NewTicker(v.config.Tick())
	defer ticker.Stop()
	for {
		select {
		case <-v.stopping:
			return
		case <-ticker.C:
			v.advance(ctx)
		}
	}
}

func (v *Validator) deliverUntilStopped(ctx context.Context) {
	for {
		hasVerdicts := v.hasVerdicts
		var retry <-chan time.Time
		if !v.deliver(ctx) {
			hasVerdicts, retry = nil, time.After(v.config.Tick())
		}
		select {
		case <-v.stopping:
			return
		case <-hasVerdicts:
		case <-retry:
		}
	}
}

func (v *Validator) advance(ctx context.Context) {
	v.reading.Lock()
	defer v.reading.Unlock()
	v.lock.Lock()
	defer v.lock.Unlock()
	if v.isRefusing {
		v.noteRefusal(v.whyRefusing(ctx))
	}
	v.releaseJudged()
	v.queue(ctx, v.window.Advance(v.now()))
	if v.store != nil {
		v.store.confirm(time.Now().Add(-v.config.KeepVerdicts))
	}
	if err := v.save(ctx); err != nil {
		v.logger.Error("Evidence is refused until its state can be stored", zap.Error(err))
	}
}

// Judge takes the evidence in the traces. It undoes a first tier's keying, and changes nothing else.
// An error never stands for a finding: it says that the sender must try again.
func (v *Validator) Judge(ctx context.Context, traces ptrace.Traces) error {
	return v.ShowAndJudge(ctx, traces, func(Found) {})
}

// ShowAndJudge is Judge, and calls show with each span of the evidence before that is judged.
func (v *Validator) ShowAndJudge(ctx context.Context, traces ptrace.Traces, show func(Found)) (err error) {
	at, isFromKafka := positionOf(ctx)
	var size int
	if isFromKafka && v.commits != nil {
		size = new(ptrace.ProtoMarshaler).TracesSize(traces)
		v.awaitTurn(ctx, at)
	}
	hasEvidence := false
	read(traces, v.policy, show, func(batch window.Batch) {
		if !hasEvidence {
			v.reading.RLock()
		}
		v.lock.Lock()
		defer v.lock.Unlock()
		now := v.now()
		if isFromKafka {
			// Offsets show exactly whether anything was missed, a restart included.
			batch.Source, batch.Horizon = at.partition, v.sources.take(at, cmp.Or(batch.KeyedAt, v.clock.wall())+v.policy.Skew)
		} else if v.startedAt != 0 {
			batch.Horizon = v.startedAt - v.clock.lead
		}
		if !hasEvidence {
			if isFromKafka && v.commits != nil {
				v.cover(ctx, at, size)
			}
			hasEvidence, err = true, v.whyRefusing(ctx)
			v.noteRefusal(err)
		}
		if err == nil {
			v.queue(ctx, v.window.Add(batch, now))
		}
	})
	if hasEvidence {
		v.reading.RUnlock()
	}
	if err != nil || !hasEvidence && !isFromKafka {
		return err
	}
	v.lock.Lock()
	defer v.lock.Unlock()
	if !hasEvidence {
		if v.sources.take(at, v.clock.wall()+v.policy.Skew); v.commits != nil {
			v.cover(ctx, at, size)
		}
	}
	if err = v.save(ctx); err != nil {
		v.noteRefusal(err)
	}
	return err
}

// now returns the window's time, and tells the window how that stands to the wall clock. It needs the lock.
func (v *Validator) now() int64 {
	steady, lead := v.clock.read()
	v.window.SetLead(lead)
	return steady
}

// whyRefusing needs the lock.
func (v *Validator) whyRefusing(ctx context.Context) error {
	if v.isOutboxFull() {
		return errBacklog
	}
	if v.store != nil && v.store.isFailing {
		return v.save(ctx)
	}
	return nil
}

// noteRefusal pauses the window from a refusal until a wait after its cause ends. It needs the lock.
func (v *Validator) noteRefusal(cause error) {
	if v.isRefusing || cause != nil {
		v.window.Pause(v.now())
	}
	v.isRefusing = cause != nil
}

// save returns nil only once all that the window has taken is stored, whoever brought it. It needs
// the lock.
func (v *Validator) save(ctx context.Context) error {
	if v.store == nil {
		return nil
	}
	if v.store.stage(v.window.Changes()); len(v.store.unwritten) == 0 {
		return nil
	}
	return v.store.write(ctx, v.sources)
}

// MayJudge reports whether a verdict on the run can still come out.
func (v *Validator) MayJudge(runID string) bool {
	if !v.hasStarted.Load() {
		return true
	}
	v.lock.Lock()
	defer v.lock.Unlock()
	return v.outbox.length > 0 || v.window.Holds(runID)
}

// Stats returns an estimate of the state's bytes, and how many actions were evicted before their time.
func (v *Validator) Stats() (size, evictions int64) {
	v.lock.Lock()
	defer v.lock.Unlock()
	return int64(v.window.Size()), v.window.Evictions()
}

// Shutdown implements component.Component. With no store, what is still open becomes state_lost.
func (v *Validator) Shutdown(ctx context.Context) (err error) {
	if abort := v.abort; abort != nil {
		v.abort = nil
		defer abort()
		// A delivery may finish, unless the caller runs out of time.
		defer context.AfterFunc(ctx, abort)()
		close(v.stopping)
		v.stopped.Wait()
		v.flush(ctx)
		err = v.telemetry.Close()
	}
	v.lock.Lock()
	defer v.lock.Unlock()
	if v.store != nil {
		v.store.confirm(time.Now().Add(-v.config.KeepVerdicts))
		v.store.markCounted()
		v.store.stage(v.window.Changes())
		err = errors.Join(err, v.store.write(ctx, v.sources), v.store.client.Close(ctx))
		v.store = nil
	}
	return err
}

func (v *Validator) flush(ctx context.Context) {
	if v.store == nil {
		v.lock.Lock()
		v.queue(ctx, v.window.EvictAll(v.now()))
		v.lock.Unlock()
	}
	if !v.deliver(ctx) && v.store == nil {
		v.logger.Error("Verdicts were not delivered before shutdown", zap.Int("count", v.outbox.length))
		v.telemetry.countDropped(ctx, v.outbox.length)
	}
}
