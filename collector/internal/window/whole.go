package window

import (
	"maps"
	"slices"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
	"otel-evidence.example/collector/internal/policy"
)

const (
	// A run with more bytes is looked at as a whole after a wait, and not at each new event.
	smallRunBytes = 64 << 10
	wholeRunBytes = 400
)

// wholeRun is what follows from a run as a whole. Only one that is signed, sealed or has a gap
// needs it.
type wholeRun struct {
	// isStale says that the run has changed since its balances were drawn.
	isStale bool
	// isRestored says that the findings behind its last verdicts are not known: a store has none.
	isRestored bool
	hasSeals   bool
	balances   []judge.Balance
	// findings are those that count by now, by run id.
	findings map[string]judge.RunFindings
	// youngGaps has the time since when each gap of a tally has been known that does not count yet.
	youngGaps []int64
}

func (w *Window) wholeOf(r *run) *wholeRun {
	if r.whole == nil {
		r.whole = &wholeRun{isStale: true}
		w.chargeRun(r, wholeRunBytes)
	}
	return r.whole
}

func (w *Window) reviewSoon(r *run) {
	w.wholeOf(r).isStale = true
	w.touchRun(r)
}

// openRun returns the run's own group, in which it is judged if it has no action.
func (w *Window) openRun(runID string, isTally bool) *group {
	if d := w.groups[keyOf(idSpace, runID)]; d != nil && d.isOfRun && d.run == w.runs[keyOf(runSpace, runID)] {
		return d
	}
	placeholder := contract.Placeholder(runID, isTally)
	placeholder.Arrived = w.now
	d := w.fileEvent(&placeholder)
	w.touchRun(d.run)
	return d
}

// ownGroupOf is openRun for a run that is being judged, and so must not merge with another.
func (w *Window) ownGroupOf(r *run, a *account) *group {
	if d := w.groups[keyOf(idSpace, a.RunID)]; d != nil && d.run != r {
		return d
	}
	return w.openRun(a.RunID, a.IsOfNoRun)
}

func (r *run) hasOwnGroup() bool {
	d := r.groups.first
	for d != nil && !d.isOfRun {
		d = d.next
	}
	return d != nil
}

func (s *wholeRun) absorb(other *wholeRun) {
	s.isStale, s.isRestored, s.hasSeals = true, s.isRestored || other.isRestored, s.hasSeals || other.hasSeals
	if s.findings == nil {
		s.findings = map[string]judge.RunFindings{}
	}
	maps.Copy(s.findings, other.findings)
}

// isComplete reports whether the run awaits no seal, and no event that a tally has just listed.
func (s *wholeRun) isComplete() bool {
	return s == nil || len(s.youngGaps) == 0 && !slices.ContainsFunc(s.balances, func(b judge.Balance) bool { return !b.IsComplete() })
}

// bearsOnLaterActions reports whether the run has a finding that would count against those too.
func (s *wholeRun) bearsOnLaterActions() bool {
	if s == nil {
		return false
	}
	for _, run := range s.findings {
		if slices.ContainsFunc(run.Findings, judge.IsFromTally) {
			return true
		}
	}
	return slices.ContainsFunc(s.balances, func(b judge.Balance) bool { return len(b.Rejected)+len(b.Gaps) > 0 })
}

func (s *wholeRun) vouchesFor(action *judge.Action) bool {
	return s == nil || !slices.ContainsFunc(s.balances, func(b judge.Balance) bool {
		return b.RunID == action.RunID && !b.VouchesFor(action.Events)
	})
}

// lastYoungGap returns when the last of those became known that were known by the time, or 0.
func (s *wholeRun) lastYoungGap(by int64) (last int64) {
	if s != nil {
		for _, since := range s.youngGaps {
			if since <= by {
				last = max(last, since)
			}
		}
	}
	return last
}

// updateRunFindings applies what counts against all of a run's actions. A gap counts once it has
// lasted for a wait, and a missing seal only at the end, since a host seals when its run is over.
func (w *Window) updateRunFindings(r *run) {
	gaps := w.tallyGapsOf(r)
	if r.whole == nil && len(gaps) == 0 {
		return
	}
	whole := w.wholeOf(r)
	wasStale, hadYoungGaps := whole.isStale, len(whole.youngGaps) > 0
	w.drawBalances(r)
	updated := map[string]judge.RunFindings{}
	add := func(runID string, findings ...judge.Finding) {
		run := updated[runID]
		for _, found := range findings {
			if !slices.Contains(run.Findings, found) {
				run.Findings, run.HasActions = append(run.Findings, found), whole.balanceOf(runID).HasActions
				updated[runID] = run
			}
		}
	}
	for _, balance := range whole.balances {
		add(balance.RunID, balance.Rejected...)
		for _, gap := range balance.Gaps {
			if !gap.Provisional || w.hasLasted(gap, r) {
				add(balance.RunID, gap.Finding)
			}
		}
		if r.hasEnded {
			add(balance.RunID, balance.Unsealed...)
		}
	}
	hasNewDoubt := w.applyTallyGaps(r, gaps, add)
	hasChanged := hasNewDoubt || whole.isRestored || !maps.EqualFunc(updated, whole.findings, func(a, b judge.RunFindings) bool {
		return a.HasActions == b.HasActions && slices.Equal(a.Findings, b.Findings)
	})
	whole.findings, whole.isRestored = updated, false
	if hasChanged && slices.ContainsFunc(r.accounts, func(a account) bool { return a.IsHole }) {
		w.streams.haveChanged = true
	}
	if wasFilled := hadYoungGaps && len(whole.youngGaps) == 0; hasChanged || wasFilled || wasStale && whole.hasSeals {
		for d := range r.groups.members() {
			awaitsRun := d.isUnsettled && (d.timerSlot == 0 || wasFilled)
			if hasChanged && d.hasMoreThanPrompts || awaitsRun {
				w.reopen(d, w.now)
			}
		}
	}
	if !whole.hasSeals && len(gaps)+len(updated) == 0 {
		r.whole = nil
		w.chargeRun(r, -wholeRunBytes)
	}
}

// applyTallyGaps adds those that count by now, and reports whether one has put actions in doubt.
func (w *Window) applyTallyGaps(r *run, gaps []tallyGap, add func(string, ...judge.Finding)) (hasNewDoubt bool) {
	whole := r.whole
	whole.youngGaps = nil
	for _, gap := range gaps {
		a := gap.account
		// A declared loss waits only for its run's first action, which it may have overtaken.
		mustWait := gap.Provisional || !a.IsOfNoRun && !whole.balanceOf(a.RunID).HasActions
		switch isUnsure := a.UnsureUntil != 0 && gap.Finding == judge.ShortCount(a.Stage); {
		case (gap.needsEvents || isUnsure) && !whole.balanceOf(a.RunID).HasEvents && (isUnsure || !r.isPartial):
		case mustWait && !w.hasLasted(gap.Gap, r):
			whole.youngGaps = append(whole.youngGaps, gap.Since)
			w.ownGroupOf(r, a)
		case isUnsure:
			// The absent events may have been lost or only forgotten, so all up to then is in doubt.
			hasNewDoubt = hasNewDoubt || a.UnsureUntil > r.horizons.Unseen
			r.horizons.Unseen = max(r.horizons.Unseen, a.UnsureUntil)
		default:
			w.ownGroupOf(r, a)
			add(a.RunID, gap.Finding)
		}
	}
	return hasNewDoubt
}

// applyYoungGaps is for a run that is evicted before its gaps have had their time to fill.
func (w *Window) applyYoungGaps(r *run) {
	for _, gap := range w.tallyGapsOf(r) {
		runID := gap.account.RunID
		if balance := r.whole.balanceOf(runID); balance.HasEvents || !gap.Provisional || !gap.needsEvents && gap.account.UnsureUntil == 0 {
			r.whole.findings[runID] = judge.RunFindings{Findings: append(r.whole.findings[runID].Findings, gap.Finding), HasActions: balance.HasActions}
			w.streams.haveChanged = w.streams.haveChanged || gap.account.IsHole
		}
	}
}

// applyOpenSeals is for a run that is evicted before its seals are complete, and has no action that
// could say so.
func (s *wholeRun) applyOpenSeals() {
	for _, balance := range s.balances {
		if balance.HasActions || balance.IsComplete() {
			continue
		}
		findings := slices.Concat(s.findings[balance.RunID].Findings, balance.Unsealed)
		for _, gap := range balance.Gaps {
			findings = append(findings, gap.Finding)
		}
		s.findings[balance.RunID] = judge.RunFindings{Findings: findings}
	}
}

// hasLasted reports whether a gap has had its wait. If not, it has the run looked at again when it does.
func (w *Window) hasLasted(gap judge.Gap, r *run) bool {
	due := gap.Since + w.limits.Wait
	if due > w.now && !r.hasEnded {
		w.timers.noLaterThan(timer{due: due, run: r})
		return false
	}
	return true
}

func (s *wholeRun) balanceOf(runID string) judge.Balance {
	if position := slices.IndexFunc(s.balances, func(b judge.Balance) bool { return b.RunID == runID }); position >= 0 {
		return s.balances[position]
	}
	return judge.Balance{}
}

func (w *Window) drawBalances(r *run) {
	whole := r.whole
	if !whole.isStale {
		return
	}
	whole.isStale = false
	// With no seals they say only that the run has actions, which a long run need not show again.
	isKnown := len(whole.balances) == len(r.ids) && !slices.ContainsFunc(whole.balances, func(b judge.Balance) bool { return !b.HasActions })
	if !whole.hasSeals && r.size > smallRunBytes && isKnown {
		return
	}
	ledger := judge.Ledger{}
	for d := range r.groups.members() {
		w.events = d.events(w.events)
		w.graph.Build(w.events)
		ledger.Enter(w.graph, w.policy)
	}
	whole.balances = ledger.Balances(w.policy, func(component, id string) bool {
		horizons := w.horizonsOf(r)
		// A seal that nobody asked for must not put in doubt each conversation that outlasts a restart.
		isBeyondKnowing := r.earliest < max(horizons.Unseen, horizons.IDs) && w.policy.Producers[component].Seals == policy.Never
		return isBeyondKnowing || w.forgotten.ids.has(keyOf(signedSpace, component, id), r.earliest)
	})
}
