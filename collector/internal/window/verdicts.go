package window

import (
	"slices"
	"strings"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
)

// A receipt that never expires must not hold its verdict back for good.
const longestReceipt = 24 * 3600 * 1_000_000

// Outcome is a verdict's result, rule and stage. On a pass the level is Note, and the rest is zero.
type Outcome struct {
	Level contract.Level
	Rule  contract.Rule
	Stage contract.Stage
}

var pass = Outcome{Level: contract.Note}

// Result is "violation", "quarantine" or "pass".
func (o Outcome) Result() string {
	if o == pass {
		return "pass"
	}
	return o.Level.String()
}

// OutcomeOf returns the outcome of findings that have the deciding one first.
func OutcomeOf(findings []judge.Finding) Outcome {
	if len(findings) == 0 || findings[0].Level == contract.Note {
		return pass
	}
	return Outcome{findings[0].Level, findings[0].Rule, findings[0].Stage}
}

// Verdict is what goes out on an action.
type Verdict struct {
	Outcome
	ActionID, RunID, Operation string
	Anchor                     contract.Place
	// Time is that of the action's latest event, or 0 if its evidence does not say.
	Time int64
	// Revision counts from 1. A later one corrects an earlier one.
	Revision int32
}

// sent is the last verdict on an action.
type sent struct {
	actionID string
	outcome  Outcome
	revision int32
	// isPaused says that it passed as an action that waits for an answer.
	isPaused bool
	// verdict is kept unless it was a pass, so that it can be taken back.
	verdict *Verdict
}

func (w *Window) reopen(d *group, due int64) {
	if !d.isUnsettled {
		d.isUnsettled, d.openedAt = true, w.now
		d.run.unsettled++
		w.markUnsaved(d)
	}
	w.timers.noLaterThan(timer{due: due, group: d})
}

func (w *Window) settle(d *group) {
	if d.isUnsettled {
		d.isUnsettled = false
		d.run.unsettled--
		w.markUnsaved(d)
	}
	w.timers.cancel(d.timerSlot)
}

func (w *Window) reviewGroup(d *group) {
	r := d.run
	if r.whole != nil && r.whole.isStale || len(r.accounts) > 0 {
		w.updateRunFindings(r)
	}
	due, isOwing := w.sendDue(d)
	switch {
	case !isOwing:
		if w.settle(d); r.unsettled == 0 {
			w.rank(r)
		}
	case d.count > smallGroup:
		w.reopen(d, max(due, w.now+w.limits.Wait))
	default:
		w.reopen(d, due)
	}
}

func (w *Window) sendProven(d *group) {
	w.look(d, func(action *judge.Action) { w.sendIfProven(action, d) })
}

// sendDue returns when more is due, which is never if that depends on a seal.
func (w *Window) sendDue(d *group) (next int64, isOwing bool) {
	next = never
	present := map[string]bool{}
	changed := w.look(d, func(action *judge.Action) {
		present[action.ID] = true
		if due := w.dueOf(action, d); due > w.now && !d.run.hasEnded {
			w.sendIfProven(action, d)
			next, isOwing = min(next, due), true
		} else {
			w.sendFinal(action, d)
		}
	})
	isGone := func(last sent) bool { return last.verdict != nil && !present[last.actionID] }
	if !slices.ContainsFunc(d.sent, isGone) {
		return next, isOwing
	}
	if due := max(changed, d.contextChanged) + w.limits.Wait; due > w.now && !d.run.hasEnded {
		return min(next, due), true
	}
	w.takeBack(d, isGone)
	return next, isOwing
}

// takeBack passes what stood alone and has turned out to belong to another action.
func (w *Window) takeBack(d *group, isGone func(sent) bool) {
	for position, last := range d.sent {
		if isGone(last) {
			corrected := *last.verdict
			corrected.Outcome, corrected.Revision = pass, last.revision+1
			w.ready = append(w.ready, corrected)
			d.sent[position] = sent{actionID: last.actionID, outcome: pass, revision: corrected.Revision}
		}
	}
	w.markUnsaved(d)
}

// sendLost is for a group that goes before its time.
func (w *Window) sendLost(d *group, isUnsealed bool) {
	w.look(d, func(action *judge.Action) {
		if !isUnsealed && !w.isPaused() && w.dueOf(action, d) <= w.now {
			w.sendFinal(action, d)
			return
		}
		w.evictions++
		w.send(action, action.AsLost(w.policy), d)
	})
}

func (w *Window) sendFinal(action *judge.Action, d *group) {
	findings := action.Findings
	if w.isInDoubt(action, d.run) {
		findings = action.AsLost(w.policy)
	}
	w.send(action, findings, d)
	if last := d.lastSent(action.ID); last != nil {
		last.isPaused = last.outcome == pass && action.IsPaused()
	}
}

func (w *Window) dueOf(action *judge.Action, d *group) int64 {
	if len(action.Events) == 0 && action.RestsOnTalliesAlone() {
		// Its gaps have had their wait.
		return w.now
	}
	changed := w.changed
	if !w.graph.IsOneAction() || d.kind == ofToolSpans {
		changed = lastArrivalOf(action, changed)
	}
	due := max(changed, d.contextChanged) + w.limits.Wait
	if expires, isAwaited := action.AwaitsToolUntil(); isAwaited {
		return max(due, min(expires, changed+longestReceipt-w.lead)+w.lead+w.policy.Skew+w.limits.Wait)
	}
	if !needsWholeRun(action) {
		return due
	}
	if !d.run.whole.vouchesFor(action) {
		return never
	}
	return max(due, d.run.whole.lastYoungGap(due)+w.limits.Wait)
}

func lastArrivalOf(action *judge.Action, otherwise int64) (last int64) {
	for _, event := range action.Events {
		last = max(last, event.Arrived)
	}
	for _, span := range action.ToolSpans {
		last = max(last, span.Arrived)
	}
	if last == 0 {
		return otherwise
	}
	return last
}

// needsWholeRun reports whether a gap or a missing seal would change the verdict's result.
func needsWholeRun(action *judge.Action) bool {
	return OutcomeOf(action.Findings).Level != contract.Quarantine && !slices.ContainsFunc(action.Findings, judge.IsProven)
}

func (w *Window) sendIfProven(action *judge.Action, d *group) {
	findings := action.Findings
	if !slices.ContainsFunc(findings, judge.IsProven) {
		return
	}
	if last := d.lastSent(action.ID); last != nil && last.outcome.Level == contract.Violation {
		return
	}
	if w.isInDoubt(action, d.run) {
		findings = action.AsLost(w.policy)
	}
	if first := slices.IndexFunc(findings, judge.IsProven); first >= 0 {
		w.send(action, findings[first:], d)
	}
}

func (d *group) findSent(actionID string) (position int, found bool) {
	return slices.BinarySearchFunc(d.sent, actionID, func(last sent, id string) int {
		return strings.Compare(last.actionID, id)
	})
}

func (d *group) lastSent(actionID string) *sent {
	if position, found := d.findSent(actionID); found {
		return &d.sent[position]
	}
	return nil
}

// remember keeps d.sent sorted by action id.
func (d *group) remember(last sent) *sent {
	position, _ := d.findSent(last.actionID)
	d.sent = slices.Insert(d.sent, position, last)
	return &d.sent[position]
}

func (w *Window) send(action *judge.Action, findings []judge.Finding, d *group) {
	outcome, last := OutcomeOf(findings), d.lastSent(action.ID)
	if last != nil && last.outcome == outcome {
		return
	}
	isLost := slices.ContainsFunc(findings, func(found judge.Finding) bool { return found.Rule == contract.StateLost })
	if isLost && outcome.Level != contract.Violation &&
		(last != nil && last.outcome.Level == contract.Violation || w.forgotten.wasConvicted(action.ID, d.run.earliest)) {
		return
	}
	if last == nil {
		last = d.remember(sent{actionID: strings.Clone(action.ID)})
		w.charge(d, sentBytes)
	}
	verdict := Verdict{outcome, last.actionID, action.RunID, action.Operation, action.Anchor, action.LastTime(), last.revision + 1}
	*last = sent{actionID: last.actionID, outcome: outcome, revision: verdict.Revision}
	if outcome != pass {
		kept := verdict
		kept.RunID, kept.Operation = strings.Clone(kept.RunID), strings.Clone(kept.Operation)
		last.verdict = &kept
	}
	w.ready = append(w.ready, verdict)
	w.markUnsaved(d)
}
