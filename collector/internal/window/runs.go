package window

import (
	"maps"
	"slices"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
)

// A run with more bytes has its seals looked at after a wait, and not at each new event.
const smallRunBytes = 64 << 10

// sealState is what follows from a signed run as a whole.
type sealState struct {
	// isStale says that the run has changed since its balances were drawn.
	isStale bool
	// isRestored says that the findings behind its last verdicts are not known: a store has none.
	isRestored bool
	balances   []judge.Balance
	// findings are those that count by now, by run id.
	findings map[string]judge.RunFindings
}

func (w *Window) sealsOf(r *run) *sealState {
	if r.seals == nil {
		const sealStateBytes = 400
		r.seals = &sealState{isStale: true}
		w.chargeRun(r, sealStateBytes)
	}
	return r.seals
}

// openRun gives a signed run a group of its own, in which it is judged if it ends with no action.
func (w *Window) openRun(event *contract.Event) {
	runID := event.Text(contract.RunID)
	if runID != "" && kindOf(event) == ofEvents && w.runs[keyOf(runSpace, runID)] == nil {
		seal := contract.EmptySeal(runID)
		seal.Arrived = w.now
		w.fileEvent(&seal)
	}
}

func (s *sealState) absorb(other *sealState) {
	s.isStale, s.isRestored = true, s.isRestored || other.isRestored
	if s.findings == nil {
		s.findings = map[string]judge.RunFindings{}
	}
	maps.Copy(s.findings, other.findings)
}

func (s *sealState) isComplete() bool {
	return s == nil || !slices.ContainsFunc(s.balances, func(b judge.Balance) bool { return !b.IsComplete() })
}

// isAllInDoubt reports whether the run has a finding that would count against its later actions too.
func (s *sealState) isAllInDoubt() bool {
	return s != nil && slices.ContainsFunc(s.balances, func(b judge.Balance) bool { return len(b.Rejected)+len(b.Gaps) > 0 })
}

func (s *sealState) vouchesFor(action *judge.Action) bool {
	return s == nil || !slices.ContainsFunc(s.balances, func(b judge.Balance) bool {
		return b.RunID == action.RunID && !b.VouchesFor(action.Events)
	})
}

func (w *Window) scheduleRun(r *run) {
	due := r.active + w.limits.Retain
	if r.seals != nil && r.seals.isStale {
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
	if r.seals != nil {
		w.updateRunFindings(r)
	}
	w.rank(r)
}

// end sends all that the run still owes.
func (w *Window) end(r *run) {
	if r.hasEnded = true; r.seals != nil {
		w.updateRunFindings(r)
	}
	for d := range r.groups.members() {
		if d.isUnsettled {
			w.sendDue(d)
		}
	}
}

// updateRunFindings applies what counts against all of a run's actions. A gap counts once it has
// lasted for a wait, and a missing seal only at the end, since a host seals when its run is over.
func (w *Window) updateRunFindings(r *run) {
	w.drawBalances(r)
	var updated map[string]judge.RunFindings
	for _, balance := range r.seals.balances {
		findings := slices.Clone(balance.Rejected)
		for _, gap := range balance.Gaps {
			if due := gap.Since + w.limits.Wait; due <= w.now || r.hasEnded {
				findings = append(findings, gap.Finding)
			} else {
				w.timers.noLaterThan(timer{due: due, run: r})
			}
		}
		if r.hasEnded {
			findings = append(findings, balance.Unsealed...)
		}
		if len(findings) == 0 {
			continue
		}
		if updated == nil {
			updated = map[string]judge.RunFindings{}
		}
		updated[balance.RunID] = judge.RunFindings{Findings: findings, HasActions: balance.HasActions}
	}
	hasChanged := r.seals.isRestored || !maps.EqualFunc(updated, r.seals.findings, func(a, b judge.RunFindings) bool {
		return a.HasActions == b.HasActions && slices.Equal(a.Findings, b.Findings)
	})
	r.seals.findings, r.seals.isRestored = updated, false
	for d := range r.groups.members() {
		awaitsSeal := d.isUnsettled && d.timerSlot == 0
		if hasChanged && d.hasMoreThanPrompts || awaitsSeal {
			w.reopen(d, w.now)
		}
	}
}

func (w *Window) drawBalances(r *run) {
	if !r.seals.isStale {
		return
	}
	ledger := judge.Ledger{}
	for d := range r.groups.members() {
		w.events = d.events(w.events)
		w.graph.Build(w.events)
		ledger.Enter(w.graph, w.policy)
	}
	r.seals.balances, r.seals.isStale = ledger.Balances(w.policy), false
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
		if r.seals != nil {
			r.seals.isStale = true
		}
	}
	w.rank(r)
}

func (w *Window) evict(r *run) {
	if r.seals != nil {
		w.updateRunFindings(r)
	}
	isUnsealed := !r.seals.isComplete()
	for d := range r.groups.members() {
		if d.isUnsettled || isUnsealed {
			w.sendLost(d, isUnsealed)
		}
	}
	w.forget(r)
}

func (w *Window) forget(r *run) {
	for d := range r.groups.members() {
		w.drop(d)
	}
	w.buryRun(r, r.seals.isAllInDoubt())
	w.discardRun(r)
}

func (w *Window) drop(d *group) {
	w.events = w.events[:0]
	if d.kind != ofToolSpans {
		w.events = d.events(w.events)
	}
	w.buryGroup(d, w.events)
	w.keys = keysOf(w.keys[:0], d, w.events)
	for _, own := range w.keys {
		if w.groups[own] == d {
			delete(w.groups, own)
		}
	}
	w.removeTies(d)
	w.discard(d)
}
