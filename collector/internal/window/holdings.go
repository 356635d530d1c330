package window

import (
	"slices"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
)

// fileEvent puts the event in the group of those that it must be judged with.
func (w *Window) fileEvent(event *contract.Event) *group {
	w.dropNeedlessReceipt(event)
	w.keys = slices.AppendSeq(w.keys[:0], keysOfEvent(event))
	d := w.unite(nil, w.keys, kindOf(event))
	_, runs := d.kind.spaces()
	if event.Has(contract.RunID) {
		w.placeInRun(d, keyOf(runs, event.Text(contract.RunID)), event.Arrived)
	}
	if event.CarriedDecision(&w.carried) {
		w.placeInRun(d, keyOf(runs, w.carried.Text(contract.RunID)), event.Arrived)
	}
	if d.run == nil {
		w.attach(d, w.newRun(event.Arrived))
	}
	w.noteAge(d.run, min(contract.TimeInID(event.Text(contract.RunID)), contract.TimeInID(event.Text(contract.ActionID))))
	if event.Has(contract.Time) {
		w.noteAge(d.run, event.Number(contract.Time))
	}
	if event.CarriedDecision(&w.carried) {
		w.noteAge(d.run, w.carried.Number(contract.Time))
	}
	isPrompt := isAdmittedPrompt(event)
	if d.count > 0 && (d.hasPrompt || isPrompt) {
		d.run.lineage = nil
	}
	d.hasPrompt, d.hasMoreThanPrompts = d.hasPrompt || isPrompt, d.hasMoreThanPrompts || !isPrompt
	d.isOfRun = d.isOfRun || judge.IsOfRun(event)
	if isSeal := event.Stage == contract.StageSeal && event.Has(contract.Component); d.kind == ofEvents && (isSeal || w.policy.IsSigned()) {
		w.wholeOf(d.run).hasSeals = true
	}
	if event.List(contract.SourceDerivedFrom) != "" {
		w.charge(d, lineageBytes)
	}
	w.pack(d, event)
	w.index(d, w.keys)
	for _, arrived := range w.keys {
		w.notifyAwaiting(arrived)
	}
	return d
}

// dropNeedlessReceipt saves the memory of a carried decision in the usual case, where the decision
// itself has come first and begins a group.
func (w *Window) dropNeedlessReceipt(tool *contract.Event) {
	carried := &w.carried
	if !tool.CarriedDecision(carried) {
		return
	}
	ids, _ := kindOf(tool).spaces()
	d := w.groups[keyOf(ids, carried.ID())]
	if d == nil || d.kind != kindOf(tool) {
		return
	}
	first := w.baseOf(d)
	isHeld := first.ID() == carried.ID() && first.Text(contract.Component) == carried.Text(contract.Component)
	// Only the tool's own action is sure to be held for as long as the tool is.
	if isHeld && !first.Is(contract.Rejected) && first.Stage == contract.StageDecision &&
		first.Text(contract.ActionID) == tool.Text(contract.ActionID) {
		tool.Carry(nil)
	}
}

// fileSpan puts a foreign tool span in the group of its attempt, and of sibling unless that is nil.
func (w *Window) fileSpan(span *contract.ToolSpan, sibling *group) *group {
	w.trackTies()
	keys := keysOfSpan(span)
	if span.CallID != "" && judge.IsCallIDReused(span, w) {
		keys = keys[:len(keys)-1]
	}
	parent := keyOfLink(judge.ParentLink(span))
	_, hasParent := w.groups[parent]
	if hasParent = hasParent && !span.ParentSpanID.IsEmpty(); hasParent {
		keys = append(keys, parent)
	}
	d := w.unite(sibling, keys, ofToolSpans)
	for _, link := range judge.OwnLinks(span) {
		for _, child := range w.takeAwaiting(keyOfLink(link)) {
			if !child.isGone {
				d = w.merge(d, child.groups.first)
			}
		}
	}
	if d.run == nil {
		w.attach(d, w.newRun(span.Arrived))
	}
	if !hasParent && !span.ParentSpanID.IsEmpty() {
		w.await(d.run, parent)
	}
	w.scratch = span.Pack(w.scratch[:0])
	w.grow(d, w.scratch)
	w.index(d, keys)
	return d
}

// unite merges a group, which may be nil, with those that have the keys. If there is none at all,
// it returns a new one with no run yet.
func (w *Window) unite(united *group, keys []key, wanted kind) *group {
	for _, shared := range keys {
		if d := w.groups[shared]; d != nil && d.kind == wanted {
			united = w.merge(united, d)
		}
	}
	if united == nil {
		w.serial++
		united = &group{kind: wanted, serial: w.serial, size: groupBytes}
	}
	return united
}

func (w *Window) index(d *group, keys []key) {
	before := len(w.groups)
	for _, own := range keys {
		w.groups[own] = d
	}
	w.charge(d, (len(w.groups)-before)*keyBytes)
}

// keysOf appends all that may lead to the group.
func keysOf(keys []key, d *group, events []contract.Event) []key {
	if d.kind == ofToolSpans {
		for _, span := range d.spans() {
			keys = append(keys, keysOfSpan(&span)...)
		}
		return keys
	}
	for position := range events {
		keys = slices.AppendSeq(keys, keysOfEvent(&events[position]))
	}
	return keys
}

// baseOf returns a group's first event, or nil. The next event is often for the same group.
func (w *Window) baseOf(d *group) *contract.Event {
	if d.count == 0 {
		w.baseOwner = nil
		return nil
	}
	if w.baseOwner != d {
		w.baseOwner = d
		_, _ = w.base.Unpack(d.packed, nil)
	}
	return &w.base
}

func (w *Window) pack(d *group, event *contract.Event) {
	w.scratch = event.Pack(w.scratch[:0], w.baseOf(d))
	w.grow(d, w.scratch)
}

func (w *Window) grow(d *group, packed []byte) {
	before := cap(d.packed)
	d.add(packed)
	w.charge(d, cap(d.packed)-before)
	w.markUnsaved(d)
}

func (w *Window) charge(d *group, size int) {
	d.size += size
	w.chargeRun(d.run, size)
}

func (w *Window) chargeRun(r *run, size int) {
	r.size += size
	w.size += size
}

// merge moves the smaller group into the larger, and returns that. The first may be nil or new.
func (w *Window) merge(kept, other *group) *group {
	if kept == nil || kept == other || kept.run == nil {
		return other
	}
	if kept.count < other.count {
		kept, other = other, kept
	}
	w.mergeRuns(kept.run, other.run)
	var events []contract.Event
	if other.kind == ofToolSpans {
		w.grow(kept, other.packed)
		kept.count += other.count - 1
	} else {
		events = other.events(nil)
		for position := range events {
			w.pack(kept, &events[position])
		}
	}
	for _, own := range keysOf(nil, other, events) {
		if w.groups[own] == other {
			w.groups[own] = kept
			w.charge(kept, keyBytes)
		}
	}
	for _, last := range other.sent {
		kept.remember(last)
	}
	kept.ties, kept.absentPrompt = append(kept.ties, other.ties...), kept.absentPrompt+other.absentPrompt
	kept.counted = append(kept.counted, other.counted...)
	w.charge(kept, len(other.counted)*countedBytes)
	kept.wasContested = kept.wasContested || other.wasContested
	w.charge(kept, len(other.sent)*sentBytes+len(other.ties)*tieBytes)
	kept.hasPrompt = kept.hasPrompt || other.hasPrompt
	kept.hasMoreThanPrompts = kept.hasMoreThanPrompts || other.hasMoreThanPrompts
	kept.isOfRun = kept.isOfRun || other.isOfRun
	kept.wasCovered = kept.wasCovered && other.wasCovered
	w.discard(other)
	return kept
}

// discard takes the group out of its run, but not out of the maps.
func (w *Window) discard(d *group) {
	w.settle(d)
	w.dropQuestions(d)
	w.chargeRun(d.run, -d.size)
	d.run.groups.remove(d)
	w.markDeleted(d)
	*d = group{}
}

func (w *Window) newRun(now int64) *run {
	r := &run{firstSeen: now, active: now, source: w.source, earliest: never, horizons: w.horizons(), isOwing: true}
	w.owing.append(r)
	w.chargeRun(r, runBytes)
	return r
}

func (w *Window) attach(d *group, r *run) {
	d.run = r
	r.groups.append(d)
	w.chargeRun(r, d.size)
}

func (w *Window) placeInRun(d *group, id key, now int64) {
	r := w.runs[id]
	if r == nil {
		if r = d.run; r == nil {
			r = w.newRun(now)
		}
		w.runs[id], r.ids = r, append(r.ids, id)
		w.chargeRun(r, keyBytes)
		value, wasForgotten := w.forgotten.ids.find(id, never)
		r.noteLoss(wasForgotten, value == allInDoubt)
	}
	if d.run == nil {
		w.attach(d, r)
	}
	w.mergeRuns(r, d.run)
}

func (w *Window) mergeRuns(kept, other *run) {
	if kept == other {
		return
	}
	if kept.size < other.size {
		kept, other = other, kept
	}
	for d := range other.groups.members() {
		other.groups.remove(d)
		w.chargeRun(other, -d.size)
		w.attach(d, kept)
	}
	for _, id := range other.ids {
		w.runs[id] = kept
	}
	kept.ids, other.ids = append(kept.ids, other.ids...), nil
	for _, awaited := range other.awaited {
		if _, isAwaiting := w.awaiting[awaited][other]; isAwaiting {
			w.await(kept, awaited)
		}
	}
	kept.firstSeen, kept.horizons = min(kept.firstSeen, other.firstSeen), kept.horizons.with(other.horizons)
	kept.active, kept.usesOtherRuns = max(kept.active, other.active), kept.usesOtherRuns || other.usesOtherRuns
	w.noteAge(kept, other.earliest)
	kept.unsettled += other.unsettled
	kept.noteLoss(other.isPartial, other.isAllInDoubt)
	kept.lineage, kept.accounts = nil, append(kept.accounts, other.accounts...)
	w.chargeRun(kept, len(other.accounts)*accountBytes)
	if other.whole != nil {
		w.wholeOf(kept).absorb(other.whole)
	}
	w.discardRun(other)
}

// discardRun takes out a run that has no group left.
func (w *Window) discardRun(r *run) {
	for _, id := range r.ids {
		delete(w.runs, id)
	}
	for _, awaited := range r.awaited {
		if delete(w.awaiting[awaited], r); len(w.awaiting[awaited]) == 0 {
			delete(w.awaiting, awaited)
		}
	}
	w.queueOf(r).remove(r)
	w.timers.cancel(r.timerSlot)
	w.size -= r.size
	*r = run{isGone: true}
}

func (w *Window) queueOf(r *run) *list[run, *run] {
	if r.isOwing {
		return &w.owing
	}
	return &w.settled
}

// rank puts the run last in the queue that fits it now.
func (w *Window) rank(r *run) {
	w.queueOf(r).remove(r)
	r.isOwing = r.unsettled > 0 || !r.whole.isComplete()
	w.queueOf(r).append(r)
}
