package window

// await notes that the run must be looked at again when something with the key arrives.
func (w *Window) await(r *run, awaited key) {
	if _, isAwaiting := w.awaiting[awaited][r]; isAwaiting {
		return
	}
	if w.awaiting[awaited] == nil {
		w.awaiting[awaited] = map[*run]struct{}{}
	}
	w.awaiting[awaited][r], r.awaited = struct{}{}, append(r.awaited, awaited)
	w.chargeRun(r, awaitedBytes)
}

// takeAwaiting returns the runs that awaited the key, and no longer do.
func (w *Window) takeAwaiting(arrived key) (runs []*run) {
	for r := range w.awaiting[arrived] {
		runs = append(runs, r)
		// Its place in r.awaited stays.
		w.chargeRun(r, 8-awaitedBytes)
	}
	delete(w.awaiting, arrived)
	return runs
}

// notifyAwaiting has the groups that awaited the key looked at again.
func (w *Window) notifyAwaiting(arrived key) {
	for _, r := range w.takeAwaiting(arrived) {
		r.lineage = nil
		for d := range r.groups.members() {
			if d.kind == ofToolSpans && len(d.sent) > 0 {
				d.contextChanged = w.now
			}
			if d.absentPrompt != 0 || r.usesOtherRuns || d.asksAboutSpans || d.kind == ofToolSpans {
				w.touch(d)
			}
		}
	}
}
