package window

import (
	"slices"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
)

func (r *run) noteLoss(isPartial, isAllInDoubt bool) {
	r.isPartial, r.isAllInDoubt = r.isPartial || isPartial, r.isAllInDoubt || isAllInDoubt
}

// horizons are the times before which a run's events may have gone and left no tombstone.
type horizons struct {
	// Unseen is for those that went to another window, such as the one before a restart.
	Unseen int64 `json:"unseen,omitempty"`
	IDs    int64 `json:"horizon,omitempty"`
	Writes int64 `json:"writes,omitempty"`
	Doubts int64 `json:"doubts,omitempty"`
}

func (h horizons) with(other horizons) horizons {
	return horizons{max(h.Unseen, other.Unseen), max(h.IDs, other.IDs), max(h.Writes, other.Writes), max(h.Doubts, other.Doubts)}
}

func (w *Window) horizons() horizons {
	if w.isRestoring {
		// A run keeps those that it had, and not those that the window has come to since.
		return horizons{}
	}
	f := &w.forgotten
	return horizons{IDs: f.ids.Horizon.Happened, Writes: f.writes.Horizon.Happened, Doubts: f.doubts.Horizon.Happened}
}

func (w *Window) horizonsOf(r *run) horizons {
	if r.isPartial || len(r.ids) == 0 {
		// The tombstones of its lost part may have gone since it began. With no id, it cannot tell
		// whether it has such a part.
		return r.horizons.with(w.horizons())
	}
	return r.horizons
}

// noteAge keeps the earliest time of a run. A resumed run sends its prompts again, and so shows how
// far back its forgotten part may lie.
func (w *Window) noteAge(r *run, time int64) {
	if time >= r.earliest {
		return
	}
	before := r.earliest
	r.earliest = time
	for _, horizon := range [...]int64{r.horizons.Unseen, w.forgotten.ids.inMemoryAfter(), w.forgotten.writes.inMemoryAfter(), r.horizons.Doubts} {
		if time < horizon && horizon <= before && !w.isRestoring {
			w.touchAll(r)
			return
		}
	}
}

// isInDoubt reports whether what is gone could change the action's verdict.
func (w *Window) isInDoubt(action *judge.Action, r *run) bool {
	f := &w.forgotten
	if f.lastLoss == 0 && r.horizons.Unseen == 0 {
		return false
	}
	for _, id := range r.ids {
		_, isPartial := f.ids.archive.find(id, r.earliest)
		r.noteLoss(isPartial, r.earliest < r.horizons.Doubts || f.doubts.has(id, r.earliest))
	}
	standsForRun := action.ID == action.RunID && !action.RestsOnTalliesAlone()
	if r.isAllInDoubt || standsForRun && w.mayLackSome(r) || w.mayBeCut(action, r) {
		return true
	}
	if !action.HangsOnWhatIsAbsent() {
		return false
	}
	if len(r.ids) == 0 {
		return w.now < max(f.lastLoss, r.horizons.Unseen+w.lead)+w.limits.Retain
	}
	return w.mayLackSome(r)
}

// mayLackSome reports whether what the run's events name may have been forgotten, and not lost on
// its way. Either is a quarantine, so this only chooses the rule.
func (w *Window) mayLackSome(r *run) bool {
	if r.isPartial || r.earliest < max(r.horizons.Unseen, r.horizons.IDs) {
		return true
	}
	horizon := w.forgotten.ids.Horizon.Arrived
	if r.horizons.Unseen != 0 {
		horizon = max(horizon, r.horizons.Unseen+w.lead)
	}
	return horizon != 0 && r.firstSeen < horizon+w.limits.Retain
}

// mayBeCut reports whether some of the action's own events may have gone, or a write that it
// repeats, however whole it looks.
func (w *Window) mayBeCut(action *judge.Action, r *run) bool {
	f, horizons, since := &w.forgotten.ids, w.horizonsOf(r), r.earliest
	horizon := horizons.Unseen
	if !w.forgotten.isPaused(action.ID) {
		horizon = max(horizon, horizons.IDs)
	}
	wholeFrom, found := f.find(keyOf(idSpace, action.ID), since)
	if found && (wholeFrom >= neverWhole || !action.IsDecidedSince(wholeFrom)) {
		return true
	}
	if action.Began(since) < horizon {
		return true
	}
	for _, event := range action.Events {
		if f.has(keyOf(childSpace, event.ID()), since) {
			return true
		}
	}
	mayRepeatKey := func(event *contract.Event) bool {
		used, hasKey := keyOfIdempotency(event)
		return hasKey && (since < max(horizons.Unseen, horizons.Writes) || w.forgotten.writes.has(used, since))
	}
	if action.HasActed() && slices.ContainsFunc(action.Events, mayRepeatKey) {
		return true
	}
	return slices.ContainsFunc(action.ToolSpans, func(span contract.ToolSpan) bool {
		since := span.Time - w.policy.Skew
		followsLoss := func(place key) bool {
			lastGone, found := f.find(place, since)
			return found && since <= lastGone
		}
		return span.Time < horizon || followsLoss(keyOfTrace(span.Place)) || followsLoss(keyOf(callSpace, span.Tool, span.CallID)) ||
			f.has(keyOf(idSpace, span.ActionID), since) || f.has(keyOf(coverIDSpace, span.ActionID), since)
	})
}
