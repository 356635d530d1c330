package window

import (
	"hash/maphash"
	"slices"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
)

// trackTies is called for each foreign tool span. Until the first, nobody pays for ties.
func (w *Window) trackTies() {
	if w.ties != nil {
		return
	}
	w.ties = map[key]int32{}
	for _, r := range w.allRuns() {
		for d := range r.groups.members() {
			if d.hasMoreThanPrompts {
				w.events = d.events(w.events)
				w.graph.Build(w.events)
				w.noteTies(d)
			}
		}
	}
}

// noteTies needs the group's graph to be built.
func (w *Window) noteTies(d *group) {
	if w.ties != nil {
		w.newTies = w.newTies[:0]
		w.graph.Ties(w.addTie)
		w.replaceTies(d)
	}
}

func (w *Window) lookAtSpans(d *group, visit func(*judge.Action)) (changed int64) {
	spans := d.spans()
	if d.count != d.lookedAt {
		spans = w.noteSpans(d, spans)
	}
	w.changed = 0
	for _, span := range spans {
		w.changed = max(w.changed, span.Arrived)
	}
	isCovered := true
	for action := range w.judge.Uncovered(spans, w) {
		if d.wasCovered && w.isInDoubt(action, d.run) {
			// What covered it has been forgotten since.
			continue
		}
		isCovered = false
		for position := range action.ToolSpans {
			w.awaitCover(d.run, &action.ToolSpans[position])
		}
		visit(action)
	}
	for position := range spans {
		// A later denial can take back the cover of a call that returned.
		if span := &spans[position]; span.Outcome == contract.Returned && span.CallID != "" && span.ActionID == "" {
			w.awaitCover(d.run, span)
		}
	}
	d.wasCovered = isCovered
	return w.changed
}

// noteSpans drops the spans that arrived twice, and returns the others.
func (w *Window) noteSpans(d *group, spans []contract.ToolSpan) []contract.ToolSpan {
	seen := map[contract.ToolSpan]bool{}
	spans = slices.DeleteFunc(spans, func(span contract.ToolSpan) bool {
		span.Arrived = 0
		isRepeat := seen[span]
		seen[span] = true
		return isRepeat
	})
	if len(spans) < int(d.count) {
		w.charge(d, -cap(d.packed))
		d.packed, d.count = nil, 0
		for _, span := range spans {
			w.grow(d, span.Pack(nil))
		}
	}
	d.lookedAt, d.wasCovered = d.count, d.wasCovered && len(spans) == int(d.lookedAt)
	w.newTies = w.newTies[:0]
	for _, span := range spans {
		w.addTie(judge.TieOfToolSpan(span.Place))
		if span.CallID != "" {
			w.addTie(judge.TieOfOutcome(span.TraceID, span.CallID, span.Outcome))
		}
	}
	w.replaceTies(d)
	return spans
}

func (w *Window) awaitCover(r *run, span *contract.ToolSpan) {
	for tie := range judge.TiesThatCover(span) {
		w.await(r, w.keyOfTie(tie))
	}
	if span.ActionID != "" {
		w.await(r, keyOf(idSpace, span.ActionID))
		w.await(r, keyOf(coverIDSpace, span.ActionID))
	}
}

func (w *Window) keyOfTie(tie judge.Tie) key { return key(maphash.Comparable(w.tieSeed, tie)) }

func (w *Window) addTie(tie judge.Tie) {
	added := w.keyOfTie(tie)
	// Most repeats are near each other, and the rest do no harm.
	if recent := w.newTies[max(0, len(w.newTies)-8):]; tie.IsCounted() || !slices.Contains(recent, added) {
		w.newTies = append(w.newTies, added)
	}
}

// replaceTies makes w.newTies those of the group.
func (w *Window) replaceTies(d *group) {
	if slices.Equal(d.ties, w.newTies) {
		return
	}
	for _, tie := range w.newTies {
		w.ties[tie]++
		w.notifyAwaiting(tie)
	}
	w.removeTies(d)
	d.ties = slices.Clone(w.newTies)
	w.charge(d, len(d.ties)*tieBytes)
}

func (w *Window) removeTies(d *group) {
	for _, tie := range d.ties {
		if count := w.ties[tie]; count > 1 {
			w.ties[tie] = count - 1
		} else {
			delete(w.ties, tie)
		}
	}
	w.charge(d, -len(d.ties)*tieBytes)
}

// Count implements judge.Cover.
func (w *Window) Count(tie judge.Tie) int { return int(w.ties[w.keyOfTie(tie)]) }

// HasTie implements judge.Held.
func (w *Window) HasTie(tie judge.Tie) bool {
	w.judged.asksAboutSpans = true
	w.await(w.judged.run, w.keyOfTie(tie))
	return w.Count(tie) > 0
}

// Covering implements judge.Cover.
func (w *Window) Covering(actionID string) []contract.Event {
	for _, ids := range [...]space{coverIDSpace, idSpace} {
		if d := w.groups[keyOf(ids, actionID)]; d != nil && d.kind != ofToolSpans {
			w.lookedUp = d.events(w.lookedUp)
			return w.lookedUp
		}
	}
	return nil
}
