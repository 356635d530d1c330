package window

import (
	"slices"
	"unique"

	"otel-evidence.example/collector/internal/judge"
)

// Close is for when nothing more will come. It returns what is outstanding, as `check` would judge
// it, and forgets everything. Before that it shows each action to report.
func (w *Window) Close(now int64, report func(*judge.Action)) []Verdict {
	w.now = now
	runs := w.allRuns()
	for _, r := range runs {
		for d := range r.groups.members() {
			if d.count != d.lookedAt || d.kind == ofToolSpans {
				w.reopen(d, now)
				w.sendProven(d)
			}
		}
	}
	w.lookAtTouched()
	for _, r := range runs {
		w.end(r)
		for d := range r.groups.members() {
			w.look(d, report)
		}
	}
	for _, r := range runs {
		w.forget(r)
	}
	return w.takeReady()
}

// EvictAll is for when more may come, and will not be joined with what is held.
func (w *Window) EvictAll(now int64) []Verdict {
	w.now = now
	for _, r := range w.allRuns() {
		w.evict(r)
	}
	return w.takeReady()
}

// EvictSource is EvictAll for the runs whose spans last came from one Kafka partition.
func (w *Window) EvictSource(source string, now int64) []Verdict {
	w.now = now
	for _, r := range w.allRuns() {
		if r.source == unique.Make(source) {
			w.evict(r)
		}
	}
	return w.takeReady()
}

// OpenSince returns the time before which all that arrived has had its verdict.
func (w *Window) OpenSince() int64 {
	since := w.now
	for r := w.owing.first; r != nil; r = r.next {
		for d := r.groups.first; d != nil; d = d.next {
			if d.isUnsettled {
				since = min(since, d.openedAt)
			}
		}
		if r.whole != nil && len(r.whole.youngGaps) > 0 {
			since = min(since, slices.Min(r.whole.youngGaps))
		}
	}
	return since
}
