package classes

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"otel-evidence.example/collector/internal/content"
	"otel-evidence.example/collector/internal/live"
	"otel-evidence.example/collector/internal/policy"
	"otel-evidence.example/collector/internal/statefile"
)

// A request of copies stays well under gRPC's usual limit of 4 MiB.
const bytesPerRequest = 1 << 20

var errBacklog = errors.New("the next component is not taking the copies for the classes, so no more evidence is taken")

// Settings are what a Keeper needs.
type Settings struct {
	live.Config
	Owner live.Owner
	Rules *policy.Policy
	// Copies is false for a keeper that only gives verdicts their tenant, and measures.
	Copies bool
	// TenantKey is the resource attribute that names a tenant.
	TenantKey string
	// Keep has patterns of the attributes that a copy keeps, beside those that validators read.
	Keep []string
	// Strip applies the processor's retention.
	Strip func(ptrace.Traces)
	// MayJudge reports whether a verdict on the run can still come.
	MayJudge func(runID string) bool
	Next     consumer.ConsumeTracesFunc
}

// Keeper stands between a validator and the next component.
type Keeper struct {
	Settings
	logger    *zap.Logger
	longTerm  *content.Stripper
	meter     *meter
	startedAt time.Time

	hasCopies chan struct{}
	stopping  chan struct{}
	// abort ends a delivery that is under way.
	abort   context.CancelFunc
	stopped sync.WaitGroup

	lock sync.Mutex
	runs *runs
	file *statefile.File
}

// New returns a keeper that holds nothing.
func New(settings Settings) *Keeper {
	limits := settings.Limits()
	return &Keeper{
		Settings: settings, logger: settings.Owner.Telemetry.Logger, hasCopies: make(chan struct{}, 1),
		longTerm: content.New(content.Rules{KeepOnly: true, Keep: append([]string{settings.TenantKey}, settings.Keep...)}),
		runs:     newRuns(limits.MaxBytes, limits.MaxRunBytes),
	}
}

// Start implements component.Component.
func (k *Keeper) Start(ctx context.Context, host component.Host) (err error) {
	if k.Storage != nil {
		if k.file, err = k.OpenStorage(ctx, host, k.Owner, "classes"); err != nil {
			return err
		}
		damaged, err := k.runs.restore(ctx, k.file, k.Rules)
		if err != nil {
			return err
		}
		if len(damaged) > 0 {
			k.logger.Error("Some held spans are damaged, and will reach no further class", zap.Strings("records", damaged))
		}
	}
	if k.meter, err = newMeter(k); err != nil {
		return err
	}
	k.stopping, k.startedAt = make(chan struct{}), time.Now()
	ctx, k.abort = context.WithCancel(context.Background())
	k.stopped.Go(func() { k.copyUntilStopped(ctx) })
	// Expiry has a goroutine of its own, so that it never waits for the next component.
	k.stopped.Go(func() { k.expireOnTicks(ctx) })
	return nil
}

func (k *Keeper) copyUntilStopped(ctx context.Context) {
	for {
		hasCopies := k.hasCopies
		var retry <-chan time.Time
		if !k.sendCopies(ctx) {
			hasCopies, retry = nil, time.After(k.Tick())
		}
		select {
		case <-k.stopping:
			return
		case <-hasCopies:
		case <-retry:
		}
	}
}

// owed is a chunk on its way to a class.
type owed struct {
	chunk
	run    *run
	tenant string
	to     class
}

// nextCopies returns what the next request takes.
func (k *Keeper) nextCopies() (copies []owed) {
	k.lock.Lock()
	defer k.lock.Unlock()
	size := 0
	for r := range k.runs.owing {
		for to := privileged; to < classCount; to++ {
			for _, each := range r.owedTo(to) {
				if size += len(each.encoded); size > bytesPerRequest && len(copies) > 0 {
					return copies
				}
				copies = append(copies, owed{each, r, r.Tenant, to})
			}
		}
	}
	return copies
}

// sendCopies reports whether every class has taken what it is owed.
func (k *Keeper) sendCopies(ctx context.Context) bool {
	for copies := k.nextCopies(); len(copies) > 0; copies = k.nextCopies() {
		err := k.Next(ctx, tracesOf(copies))
		if err != nil && !consumererror.IsPermanent(err) {
			k.logger.Warn("Copies for the classes were not taken, and will be offered again", zap.Error(err))
			return false
		}
		if err != nil {
			k.logger.Error("Copies for the classes were refused for good", zap.Error(err))
		}
		used := usage{}
		k.lock.Lock()
		for _, each := range copies {
			if k.runs.noteCopied(each.run, each.to, each.serial); err == nil {
				used.add(each.to.String(), each.tenant, each.stored, each.stripped)
			} else {
				k.runs.dropped += int64(each.spans)
			}
		}
		for _, each := range copies {
			k.runs.trimRun(each.run)
		}
		k.lock.Unlock()
		k.meter.count(ctx, used)
	}
	return true
}

func tracesOf(copies []owed) ptrace.Traces {
	all := ptrace.NewTraces()
	for _, each := range copies {
		// A chunk was encoded here, or has been read once since it was stored.
		traces, _ := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(each.encoded)
		for span := range spansOf(traces) {
			span.Attributes().PutStr(KeyClass, each.to.String())
		}
		traces.ResourceSpans().MoveAndAppendTo(all.ResourceSpans())
	}
	return all
}

func (k *Keeper) expireOnTicks(ctx context.Context) {
	ticker := time.NewTicker(k.Tick())
	defer ticker.Stop()
	for {
		select {
		case <-k.stopping:
			return
		case <-ticker.C:
			if err := k.expire(ctx); err != nil {
				k.logger.Error("Evidence is refused until it can be stored", zap.Error(err))
			}
		}
	}
}

// expire forgets the runs that can no longer rise.
func (k *Keeper) expire(ctx context.Context) error {
	k.lock.Lock()
	defer k.lock.Unlock()
	for _, r := range k.runs.idleSince(time.Now().Add(-k.Retain)) {
		// What stands in for a run has no id to ask by, and gets its verdict after a wait.
		// A restart begins that anew.
		runID, isRun := strings.CutPrefix(r.Key, runPrefix)
		hasWaited := min(time.Since(r.Active)-k.Retain, time.Since(k.startedAt)) > k.Wait+2*k.Tick()
		if (isRun || hasWaited) && !k.MayJudge(runID) {
			k.runs.forget(r)
		}
	}
	k.runs.trim()
	return k.runs.journal.write(ctx, k.file)
}

// Shutdown implements component.Component. It comes after the validator's, which may raise runs.
func (k *Keeper) Shutdown(ctx context.Context) (err error) {
	if abort := k.abort; abort != nil {
		k.abort = nil
		defer abort()
		defer context.AfterFunc(ctx, abort)()
		close(k.stopping)
		k.stopped.Wait()
		if !k.sendCopies(ctx) && k.file == nil {
			k.logger.Error("Copies for the classes were not delivered before shutdown")
		}
		err = k.meter.Close()
	}
	k.lock.Lock()
	defer k.lock.Unlock()
	if k.file != nil {
		err = errors.Join(err, k.runs.journal.write(ctx, k.file), k.file.Close(ctx))
		k.file, k.runs.journal = nil, nil
	}
	return err
}
