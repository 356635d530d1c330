package window

import (
	"cmp"
	"slices"
	"strings"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
)

// Past these, the watches that ended first are forgotten. That can only leave an outcome unknown.
const (
	maxWatchedKinds   = 1024
	maxWatchesPerKind = 64
	questionBytes     = 120
)

// watches knows when witnesses watched each kind of target, and which groups have asked in vain.
type watches struct {
	byKind map[key][]judge.Watch
	asking map[key]map[*group][]question
}

type question struct {
	start, end int64
	apartFrom  []string
}

func newWatches() watches {
	return watches{map[key][]judge.Watch{}, map[key]map[*group][]question{}}
}

func (q question) isAnsweredBy(watch judge.Watch) bool {
	return watch.Covers(q.start, q.end, q.apartFrom)
}

// Watched implements judge.Held. If nobody has watched, a later watch has the group judged again.
func (w *Window) Watched(kind string, start, end int64, apartFrom []string) bool {
	asked, d, of := question{start, end, apartFrom}, w.judged, keyOf(watchSpace, kind)
	if slices.ContainsFunc(w.watches.byKind[of], asked.isAnsweredBy) {
		return true
	}
	if w.watches.asking[of] == nil {
		w.watches.asking[of] = map[*group][]question{}
	}
	asked.apartFrom = slices.Clone(apartFrom)
	w.watches.asking[of][d], d.askedAbout = append(w.watches.asking[of][d], asked), append(d.askedAbout, of)
	w.charge(d, questionBytes)
	return false
}

func (w *Window) dropQuestions(d *group) {
	for _, kind := range d.askedAbout {
		if delete(w.watches.asking[kind], d); len(w.watches.asking[kind]) == 0 {
			delete(w.watches.asking, kind)
		}
	}
	w.charge(d, -len(d.askedAbout)*questionBytes)
	d.askedAbout = nil
}

func (w *Window) noteWatch(tally *contract.Event) {
	watch, hasWatch := w.judge.WatchOf(tally)
	if !hasWatch {
		return
	}
	watch.Witness = strings.Clone(watch.Witness)
	for name := range tally.List(contract.TallyWatchKinds).All() {
		kind := keyOf(watchSpace, name)
		w.addWatch(kind, watch)
		for d, questions := range w.watches.asking[kind] {
			if slices.ContainsFunc(questions, func(asked question) bool { return asked.isAnsweredBy(watch) }) {
				// The effects that the witness has counted may still be on their way.
				w.reopen(d, w.now+w.limits.Wait)
			}
		}
	}
}

func (w *Window) addWatch(kind key, added judge.Watch) {
	byKind := w.watches.byKind
	known := slices.DeleteFunc(byKind[kind], func(each judge.Watch) bool {
		isSame := each.Witness == added.Witness && each.Since == added.Since
		if isSame {
			added.Until = max(added.Until, each.Until)
		}
		return isSame
	})
	position, _ := slices.BinarySearchFunc(known, added, func(a, b judge.Watch) int { return cmp.Compare(a.Until, b.Until) })
	known = slices.Insert(known, position, added)
	byKind[kind] = known[max(len(known)-maxWatchesPerKind, 0):]
	w.journal.noteWatches(kind)
	if len(byKind) > maxWatchedKinds {
		stalest, until := kind, int64(never)
		for other, each := range byKind {
			if last := each[len(each)-1].Until; last < until {
				stalest, until = other, last
			}
		}
		delete(byKind, stalest)
		w.journal.noteWatches(stalest)
	}
}
