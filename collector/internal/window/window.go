// Package window judges live traffic: it takes events as they come, and says when each verdict can
// go out. It does no I/O and reads no clock, and it serves one caller at a time.
//
//   - A violation that no absent event could excuse goes out at once. Every other verdict goes out
//     once its action has been quiet for Wait, and a late event corrects it.
//   - What is held is judged as `check` judges it. Where something is no longer held that could
//     have mattered, the verdict is state_lost.
//   - Times are microseconds since the epoch. The time that it is given never goes back.
//
// It behaves as otel_evidence/live does, and both run the cases in tests/timelines.
package window

import (
	"cmp"
	"hash/maphash"
	"slices"
	"unique"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
	"otel-evidence.example/collector/internal/policy"
)

// A group with more items is judged again only once it has grown by an eighth, or after a wait.
const smallGroup = 64

// Limits say how long a window waits, and how much it holds.
type Limits struct {
	Wait, Retain          int64
	MaxBytes, MaxRunBytes int
}

// Batch is what arrives together. Its events are those that judge.Admit accepted.
type Batch struct {
	Events    []contract.Event
	ToolSpans []contract.ToolSpan
	Tallies   []Tally
	// Horizon is the time up to which earlier spans from the same source may have gone to another
	// window, such as the one before a restart. It is 0 if none did.
	Horizon int64
	// KeyedAt is the latest time at which a first tier keyed any of it, or 0.
	KeyedAt int64
	// Source names the Kafka partition that it came from, if any.
	Source string
}

// Len counts its spans.
func (b *Batch) Len() int { return len(b.Events) + len(b.ToolSpans) + len(b.Tallies) }

// Window holds the evidence of recent runs.
type Window struct {
	policy *policy.Policy
	limits Limits
	judge  *judge.Judge
	now    int64
	// lead is how far now is ahead of the wall clock, which the times in events follow.
	lead int64
	// resumeAt is when verdicts can come due again, after a Pause.
	resumeAt int64

	groups map[key]*group
	runs   map[key]*run
	// ties counts what events say about foreign tool spans. A collision here could cover a span, so
	// its hash has a secret seed.
	ties     map[key]int32
	tieSeed  maphash.Seed
	awaiting map[key]map[*run]struct{}
	// Every run is in one of these. One that owes no verdict is evicted first.
	settled, owing list[run, *run]
	timers         timers
	streams        streams
	watches        watches
	// countsFrom is set after a store of format 1, whose events do not name their tallies.
	countsFrom int64
	// source is that of the last batch.
	source unique.Handle[string]
	// firstKeyed is the earliest time at which a first tier keyed any of its input.
	firstKeyed  int64
	forgotten   forgotten
	size        int
	serial      uint64
	isRestoring bool
	journal     *journal

	touched     []*group
	touchedRuns []*run
	ready       []Verdict
	evictions   int64

	// Memory that each look reuses.
	judged           *group
	changed          int64
	graph            *judge.Graph
	events, lookedUp []contract.Event
	base, carried    contract.Event
	baseOwner        *group
	keys, newTies    []key
	newCounts        []counted
	scratch          []byte
}

// New returns an empty window.
func New(rules *policy.Policy, limits Limits) *Window {
	w := &Window{
		policy: rules, limits: limits, graph: judge.NewGraph(rules.IsSigned()), tieSeed: maphash.MakeSeed(),
		groups: map[key]*group{}, runs: map[key]*run{}, awaiting: map[key]map[*run]struct{}{},
		forgotten: newForgotten(limits.MaxBytes / tombstoneShare), streams: newStreams(limits.MaxBytes), watches: newWatches(),
		firstKeyed: never,
	}
	w.judge = judge.New(rules, w)
	return w
}

// SetLead says how far the times that it is given are ahead of the wall clock. A step of the wall
// clock changes only that, and so moves no wait.
func (w *Window) SetLead(lead int64) { w.lead = lead }

// Now returns the latest time that it was given, or that its store knew.
func (w *Window) Now() int64 { return w.now }

// Size is an estimate of the bytes held.
func (w *Window) Size() int { return w.size + w.forgotten.size() + len(w.streams.byKey)*streamBytes }

// Holds reports whether it has yet to forget the run.
func (w *Window) Holds(runID string) bool { return w.runs[keyOf(runSpace, runID)] != nil }

// Evictions counts the actions that had to go before their verdict was due.
func (w *Window) Evictions() int64 { return w.evictions }

// Add takes a batch, and returns the violations that it proves. The window keeps none of its memory.
func (w *Window) Add(batch Batch, now int64) []Verdict {
	w.now, w.firstKeyed = now, min(w.firstKeyed, cmp.Or(batch.KeyedAt, never))
	w.source = unique.Make(batch.Source)
	for position := range batch.Events {
		event := &batch.Events[position]
		event.Arrived = now
		w.openRunsOf(event)
		d := w.fileEvent(event)
		w.noteArrival(d, batch.Horizon)
		w.checkAgainstForgotten(event, d.run)
	}
	// The events may cover the tool spans, and be what the tallies count.
	w.lookAtTouched()
	for position := range batch.Tallies {
		w.fileTally(&batch.Tallies[position], batch.Horizon)
	}
	for _, span := range batch.ToolSpans {
		span.Arrived = now
		w.noteArrival(w.fileSpan(&span, nil), batch.Horizon)
	}
	w.lookAtTouched()
	w.afterActivity()
	return w.takeReady()
}

func (w *Window) openRunsOf(event *contract.Event) {
	switch runID := event.Text(contract.RunID); {
	case kindOf(event) != ofEvents:
	case runID == "" && event.Has(contract.TallyID):
		r := w.openRun(event.Text(contract.TallyID), true).run
		r.active = w.now
	case runID != "" && w.policy.IsSigned() && w.runs[keyOf(runSpace, runID)] == nil:
		w.openRun(runID, false)
	}
}

func (w *Window) noteArrival(d *group, horizon int64) {
	r := d.run
	r.source = w.source
	r.active, r.horizons.Unseen = max(r.active, w.now), max(r.horizons.Unseen, horizon)
	r.groups.remove(d)
	r.groups.append(d)
	if r.whole != nil {
		r.whole.isStale = true
	}
	w.touch(d)
}

func (w *Window) touch(d *group) {
	if !d.isTouched {
		d.isTouched, w.touched = true, append(w.touched, d)
	}
}

func (w *Window) touchRun(r *run) {
	if !r.isTouched {
		r.isTouched, w.touchedRuns = true, append(w.touchedRuns, r)
	}
}

// touchAll has each group of the run judged again, after a wait.
func (w *Window) touchAll(r *run) {
	for d := range r.groups.members() {
		d.contextChanged = w.now
		w.touch(d)
	}
}

// lookAtTouched sends what is proven already, and sets the timers for the rest.
func (w *Window) lookAtTouched() {
	// A look can touch others.
	for position := 0; position < len(w.touched); position++ {
		d := w.touched[position]
		if d.run == nil {
			continue
		}
		d.isTouched = false
		w.touchRun(d.run)
		if d.kind != ofCover && (d.hasMoreThanPrompts || !d.hasPrompt) {
			w.reopen(d, w.now+w.limits.Wait)
		}
		if d.count == 1 && d.hasPrompt {
			w.countPrompt(d)
		} else if d.count <= smallGroup || d.count > d.lookedAt+d.lookedAt/8 {
			w.sendProven(d)
		}
	}
	clear(w.touched)
	w.touched = w.touched[:0]
}

func (w *Window) afterActivity() {
	for _, r := range w.touchedRuns {
		w.saveOpenAccounts(r)
		if r.isTouched = false; !r.isGone {
			w.scheduleRun(r)
			w.trim(r)
		}
	}
	clear(w.touchedRuns)
	w.touchedRuns = w.touchedRuns[:0]
	for w.size > w.limits.MaxBytes-w.limits.MaxBytes/tombstoneShare {
		if w.settled.first != nil {
			w.evict(w.settled.first)
		} else {
			w.evict(w.owing.first)
		}
	}
}

// Pause is for when evidence could not get in. What is missing may only be waiting at its sender,
// so for one wait no verdict comes due and no run expires.
func (w *Window) Pause(now int64) { w.resumeAt = now + w.limits.Wait }

func (w *Window) isPaused() bool { return w.now < w.resumeAt }

// Advance returns the verdicts that have come due, and forgets the runs that have been idle.
func (w *Window) Advance(now int64) []Verdict {
	if w.now = now; w.isPaused() {
		return nil
	}
	w.lookAtTouched()
	for {
		w.reviewRunsOfChangedStreams()
		due, found := w.timers.popDue(now)
		if !found {
			break
		}
		if due.group != nil {
			w.reviewGroup(due.group)
		} else {
			w.reviewRun(due.run)
		}
		w.lookAtTouched()
	}
	w.afterActivity()
	return w.takeReady()
}

func (w *Window) allRuns() []*run {
	return slices.AppendSeq(slices.Collect(w.settled.members()), w.owing.members())
}

func (w *Window) takeReady() []Verdict {
	ready := w.ready
	w.ready = nil
	return ready
}
