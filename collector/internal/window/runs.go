package window

func (w *Window) scheduleRun(r *run) {
	due := r.active + w.limits.Retain
	if r.whole != nil && r.whole.isStale {
		if due = w.now; r.size > smallRunBytes {
			due += w.limits.Wait
		}
	}
	w.timers.noLaterThan(timer{due: due, run: r})
}

func (w *Window) reviewRun(r *run) {
	end := r.active + w.limits.Retain
	for d := range r.groups.members() {
		if d.timerSlot != 0 {
			end = max(end, w.timers.dueAt(d.timerSlot), w.now+1)
		}
	}
	if end <= w.now {
		w.end(r)
		w.forget(r)
		return
	}
	w.timers.noLaterThan(timer{due: end, run: r})
	w.updateRunFindings(r)
	w.rank(r)
}

// end sends all that the run still owes.
func (w *Window) end(r *run) {
	r.hasEnded = true
	w.updateRunFindings(r)
	for d := range r.groups.members() {
		if d.isUnsettled {
			w.sendDue(d)
		}
	}
}

// trim keeps the run within its limit, by forgetting what it has used least recently. What bears on
// the whole run stays, or its other actions would pass without it.
func (w *Window) trim(r *run) {
	for r.size > w.limits.MaxRunBytes {
		d := r.groups.first
		for d != nil && d.isOfRun {
			d = d.next
		}
		if d == nil || r.groups.first == r.groups.last {
			w.evict(r)
			return
		}
		if d.isUnsettled {
			w.sendLost(d, false)
		}
		if d.hasPrompt {
			r.lineage.Forget(d.events(nil))
		}
		w.drop(d)
		w.buryRun(r, false)
		if r.whole != nil {
			r.whole.isStale = true
		}
	}
	w.rank(r)
}

func (w *Window) evict(r *run) {
	w.updateRunFindings(r)
	isUnsealed := !r.whole.isComplete()
	if r.whole != nil && len(r.whole.youngGaps) > 0 {
		// A run with no action is judged only if it has a finding.
		w.applyYoungGaps(r)
	}
	if isUnsealed {
		r.whole.applyOpenSeals()
	}
	for d := range r.groups.members() {
		if d.isUnsettled || isUnsealed {
			w.sendLost(d, isUnsealed)
		}
	}
	w.forget(r)
}

func (w *Window) forget(r *run) {
	isAllInDoubt := r.whole.bearsOnLaterActions()
	for d := range r.groups.members() {
		w.drop(d)
	}
	w.buryRun(r, isAllInDoubt)
	w.closeAccounts(r, func(*account) bool { return true })
	w.discardRun(r)
}

func (w *Window) drop(d *group) {
	w.events = w.events[:0]
	if d.kind != ofToolSpans {
		w.events = d.events(w.events)
	}
	w.buryGroup(d, w.events)
	w.buryCounts(d)
	w.keys = keysOf(w.keys[:0], d, w.events)
	for _, own := range w.keys {
		if w.groups[own] == d {
			delete(w.groups, own)
		}
	}
	w.removeTies(d)
	w.discard(d)
}
