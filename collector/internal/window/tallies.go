package window

import (
	"cmp"
	"slices"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
)

const (
	// Streams may take one part in this many of the window's bytes.
	streamShare = 64
	streamBytes = 256
	minStreams  = 64
	// Past this, a stream's oldest hole is no longer followed.
	maxStretches = 32
)

// Tally is a tally that judge.Admit accepted, or a copy of one that speaks only for some runs.
type Tally struct {
	contract.Event
	// SpeaksFor is nil unless it is such a copy. The run "" stands for the stream itself.
	SpeaksFor func(runID string) bool
}

func (t *Tally) speaksFor(runID string) bool { return t.SpeaksFor == nil || t.SpeaksFor(runID) }

type stream struct {
	links[stream]
	key     key
	numbers judge.Numbers
}

// streams knows which tallies of each stream have arrived.
type streams struct {
	byKey    map[key]*stream
	byUse    list[stream, *stream]
	capacity int
	// haveChanged says that a hole or the start of a stream has changed, which may bear on any run.
	haveChanged bool
}

func newStreams(maxBytes int) streams {
	return streams{byKey: map[key]*stream{}, capacity: max(maxBytes/streamShare/streamBytes, minStreams)}
}

func (s *streams) numbersOf(wanted key) judge.Numbers {
	if found := s.byKey[wanted]; found != nil {
		return found.numbers
	}
	return nil
}

// useStream finds or adds a stream. One that has to make room leaves its last number in a tombstone.
func (w *Window) useStream(wanted key) *stream {
	s := &w.streams
	used := s.byKey[wanted]
	if used != nil {
		s.byUse.remove(used)
	} else {
		used = &stream{key: wanted}
		s.byKey[wanted] = used
	}
	if s.byUse.append(used); len(s.byKey) > s.capacity {
		oldest := s.byUse.first
		w.keepHoles(oldest, never)
		w.bury(oldest.key, min(oldest.numbers[len(oldest.numbers)-1].Last, neverWhole-1), extent{})
		s.byUse.remove(oldest)
		delete(s.byKey, oldest.key)
		w.journal.noteStream(oldest.key)
	}
	return used
}

func (w *Window) fileTally(tally *Tally, horizon int64) {
	if tally.speaksFor("") {
		w.noteNumber(&tally.Event, horizon)
	}
	w.noteWatch(&tally.Event)
	for runID, count := range tally.Counts() {
		if tally.speaksFor(runID) && tally.Number(contract.TallySince) >= w.countsFrom {
			w.enter(tally, runID, count, false, horizon)
		}
	}
	for runID := range tally.List(contract.TallyLostRuns).All() {
		if tally.speaksFor(runID) {
			w.enter(tally, runID, 0, true, horizon)
		}
	}
	if tally.List(contract.TallyLostCauses) != "" && tally.speaksFor("") {
		w.enter(tally, "", 0, true, horizon)
	}
}

// enter puts what a tally says of one run in its account.
func (w *Window) enter(tally *Tally, runID string, count int32, isLost bool, horizon int64) {
	component, number := tally.Text(contract.Component), tally.Number(contract.TallyNumber)
	name := contract.TallyName(tally.Text(contract.TallyStream), number)
	runID = cmp.Or(runID, name)
	since := cmp.Or(tally.Number(contract.TallySince), tally.Number(contract.Time))
	r := w.runs[keyOf(runSpace, runID)]
	wanted := keyOfAccount(component, name, runID)
	a := r.account(wanted)
	if a == nil && !isLost && w.goneFrom(wanted, since) >= count {
		return
	}
	if a == nil || isLost || a.held+a.gone < count {
		r = w.openRun(runID, runID == name).run
		a = w.accountIn(r, component, name, runID, since)
	}
	a.Since, a.Listed, a.IsLost = cmp.Or(a.Since, w.now), max(a.Listed, count), a.IsLost || isLost
	a.IsEarlyCopy = !tally.speaksFor("") && number > 1 && since-w.policy.Skew <= w.firstKeyed
	if since < max(horizon, r.horizons.Unseen, w.forgotten.ids.Horizon.Happened) {
		a.UnsureUntil = w.reachOf(tally.Number(contract.Time), w.now).Happened
	}
	if a.isShort() || isLost {
		r.active = max(r.active, w.now)
	}
	if a.isOpen() || len(w.streams.numbersOf(a.Stream)) > 1 {
		w.reviewSoon(r)
	}
	w.closeOldAccounts(r)
}

func (w *Window) noteNumber(tally *contract.Event, horizon int64) {
	component, name := tally.Text(contract.Component), tally.Text(contract.TallyStream)
	number, time := tally.Number(contract.TallyNumber), tally.Number(contract.Time)
	s := w.useStream(keyOf(streamSpace, component, name))
	if len(s.numbers) == 0 && number > 1 {
		if last, found := w.forgotten.ids.find(s.key, 0); found && last < neverWhole {
			s.numbers = judge.Numbers{{First: min(1, last), Last: last, LastTime: time}}
		}
	}
	if _, isRepeat := s.numbers.Find(number); isRepeat {
		return
	}
	holeSince, wasInOrder := s.numbers.HoleAt(number), len(s.numbers) == 0 || number > s.numbers[0].First
	if !wasInOrder && s.numbers[0].First > 1 || holeSince != 0 && holeSince+w.limits.Wait <= w.now {
		w.streams.haveChanged = true
	}
	before := slices.Collect(s.numbers.Holes())
	s.numbers.Add(number, time, horizon, w.now)
	if len(s.numbers) > maxStretches {
		w.keepHoles(s, s.numbers[1].First)
		s.numbers[1].First, s.numbers[1].HoleSince = s.numbers[0].First, 0
		s.numbers = slices.Delete(s.numbers, 0, 1)
	}
	w.journal.noteStream(s.key)
	for first := range s.numbers.Holes() {
		if !slices.Contains(before, first) {
			w.openHole(component, contract.TallyName(name, first))
		}
	}
}

// keepHoles is for the holes below a number that a stream is about to forget, which must not look
// as if they had been filled.
func (w *Window) keepHoles(s *stream, below int64) {
	if len(s.numbers) < 2 {
		return
	}
	for _, r := range w.allRuns() {
		for _, gap := range w.tallyGapsOf(r) {
			if a := gap.account; a.Stream == s.key && a.Number <= below && gap.Finding == judge.AbsentTally(a.Stage) {
				a.InHoleSince = gap.Since
				w.markUnsaved(w.ownGroupOf(r, a))
			}
		}
	}
}

func (w *Window) openHole(component, tallyName string) {
	d := w.openRun(tallyName, true)
	w.accountIn(d.run, component, tallyName, tallyName, never).IsHole = true
	d.run.active = max(d.run.active, w.now)
	w.markUnsaved(d)
	w.reviewSoon(d.run)
}

// reviewRunsOfChangedStreams takes time in step with what is held, but only after a lost or very
// late tally.
func (w *Window) reviewRunsOfChangedStreams() {
	if !w.streams.haveChanged {
		return
	}
	w.streams.haveChanged = false
	for _, r := range w.allRuns() {
		if len(r.accounts) > 0 && (r.whole != nil || len(w.tallyGapsOf(r)) > 0) {
			w.timers.noLaterThan(timer{due: w.now, run: r})
		}
	}
}
