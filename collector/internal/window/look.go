package window

import (
	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
)

// look judges a group as `check` would among all that is held, and shows each action to visit.
// It returns when the group last got an item.
func (w *Window) look(d *group, visit func(*judge.Action)) (changed int64) {
	w.judged = d
	if d.kind == ofToolSpans {
		return w.lookAtSpans(d, visit)
	}
	w.dropQuestions(d)
	w.events = d.events(w.events)
	w.graph.Build(w.events)
	var count int32
	w.changed = 0
	for event := range w.graph.Distinct() {
		count, w.changed = count+1, max(w.changed, event.Arrived)
	}
	if count < d.count {
		w.repack(d)
	}
	if count != d.lookedAt {
		w.noteGrowth(d)
	}
	if d.kind == ofCover {
		return w.changed
	}
	var absent key
	for action := range w.judge.Actions(w.graph) {
		if action.AbsentPrompt != "" {
			absent += keyOf(idSpace, action.AbsentPrompt)
		}
		visit(action)
	}
	if d.absentPrompt != 0 && d.absentPrompt != absent {
		d.contextChanged = w.now
	}
	d.absentPrompt = absent
	return w.changed
}

// repack drops the events that arrived twice. The group's graph is built.
func (w *Window) repack(d *group) {
	w.charge(d, -cap(d.packed))
	d.packed, d.count = nil, 0
	for event := range w.graph.Distinct() {
		w.pack(d, event)
	}
}

// noteGrowth passes on what a group's new events mean to others. Its graph is built.
func (w *Window) noteGrowth(d *group) {
	d.lookedAt = d.count
	w.noteTies(d)
	w.recount(d)
	if len(w.awaiting) > 0 {
		ids, _ := d.kind.spaces()
		for id := range w.graph.ActionIDs() {
			w.notifyAwaiting(keyOf(ids, id))
		}
	}
	if isContested := w.graph.HasContestedPrompt(); isContested || d.wasContested {
		d.wasContested, d.run.lineage = isContested, nil
		w.touchAll(d.run)
	}
}

// Around implements judge.Held.
func (w *Window) Around(id string) []contract.Event {
	d := w.groups[keyOf(idSpace, id)]
	if d == nil || !d.hasPrompt {
		return nil
	}
	if d.run != w.judged.run {
		// A change to it reaches only its own run, unless another awaits it.
		w.judged.run.usesOtherRuns = true
		w.Await(id)
	}
	d.run.groups.remove(d)
	d.run.groups.append(d)
	w.lookedUp = d.events(w.lookedUp)
	return w.lookedUp
}

// Await implements judge.Held.
func (w *Window) Await(id string) { w.await(w.judged.run, keyOf(idSpace, id)) }

// Lineage implements judge.Held.
func (w *Window) Lineage() judge.Lineage {
	if w.judged.run.lineage == nil {
		w.judged.run.lineage = judge.Lineage{}
	}
	return w.judged.run.lineage
}

// OfRun implements judge.Held.
func (w *Window) OfRun(runID string) judge.RunFindings {
	if whole := w.judged.run.whole; whole != nil {
		return whole.findings[runID]
	}
	return judge.RunFindings{}
}
