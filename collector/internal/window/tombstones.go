package window

import (
	"github.com/cespare/xxhash/v2"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
)

const (
	// Tombstones may take one part in this many of the window's bytes.
	tombstoneShare = 8
	tombstoneBytes = 36

	// An action's tombstone holds the time from which a decision makes it whole again, or one of these.
	neverWhole = never - 1
	convicted  = never

	// In a store of format 1, a run's holds this in place of one among the doubts.
	allInDoubt = 1

	// A pause's holds one of these.
	paused  = 1
	resumed = 2
)

// forgotten is what a window knows of what it no longer holds. The rare things that matter for a
// long time have tables of their own, which ordinary traffic does not flush.
type forgotten struct {
	// ids has a tombstone for each run, prompt, action and call.
	ids table
	// writes has one for each idempotency key that may have been used.
	writes table
	// doubts has one for each run with a finding that would count against its later actions too.
	doubts table
	// pauses has one for each action that was waiting for an answer.
	pauses   table
	lastLoss int64
}

func newForgotten(maxBytes int) forgotten {
	share := maxBytes / 8
	return forgotten{
		ids: newTable("", 5*share), writes: newTable("writes/", share), doubts: newTable("doubts/", share), pauses: newTable("pauses/", share),
	}
}

func (f *forgotten) tables() [4]*table { return [...]*table{&f.ids, &f.writes, &f.doubts, &f.pauses} }

func (f *forgotten) size() int {
	return f.ids.size() + f.writes.size() + f.doubts.size() + f.pauses.size()
}

func (f *forgotten) wasConvicted(actionID string, since int64) bool {
	time, _ := f.ids.find(keyOf(idSpace, actionID), since)
	return time == convicted
}

func (f *forgotten) isPaused(actionID string) bool {
	state, _ := f.pauses.find(keyOf(idSpace, actionID), never)
	return state == paused
}

func (w *Window) bury(gone key, value int64, reach extent) {
	w.forgotten.lastLoss = w.now
	w.forgotten.ids.add(gone, value, reach)
}

func (w *Window) buryRun(r *run, isAllInDoubt bool) {
	r.noteLoss(true, isAllInDoubt)
	for _, id := range r.ids {
		if w.bury(id, 0, extent{Arrived: r.active}); r.isAllInDoubt {
			w.forgotten.doubts.add(id, 0, w.reachOf(r.earliest, r.active))
		}
	}
}

func (w *Window) buryGroup(d *group, events []contract.Event) {
	if d.wasContested {
		w.buryRun(d.run, true)
	}
	for position := range events {
		w.buryEvent(&events[position], d)
	}
	if d.kind == ofToolSpans {
		for _, span := range d.spans() {
			w.buryPlaces(span.Place, span.Tool, span.CallID, span.Time, span.Arrived)
		}
	}
	for _, last := range d.sent {
		if last.isPaused && !d.isUnsettled {
			w.forgotten.pauses.add(keyOf(idSpace, last.actionID), paused, extent{})
		} else if w.forgotten.isPaused(last.actionID) {
			w.forgotten.pauses.add(keyOf(idSpace, last.actionID), resumed, extent{})
		}
		if last.outcome.Level == contract.Violation {
			w.bury(keyOf(idSpace, last.actionID), convicted, extent{})
		}
	}
}

func (w *Window) buryEvent(event *contract.Event, d *group) {
	time := min(event.Number(contract.Time), neverWhole-1)
	reach := w.reachOf(time, event.Arrived)
	if mayBeSealed := event.Is(contract.HasSignature) || d.run.whole != nil && d.run.whole.hasSeals; mayBeSealed && !event.Is(contract.Rejected) {
		w.bury(keyOf(signedSpace, event.Text(contract.Component), event.ID()), 0, reach)
	}
	if isAdmittedPrompt(event) {
		w.bury(keyOf(promptSpace, event.ID()), w.fingerprintOf(event), reach)
	}
	if event.Stage == contract.StagePrompt || event.Stage >= contract.StageSeal {
		return
	}
	w.buryPlaces(event.Place, event.Text(contract.Operation), event.Text(contract.CallID), time, event.Arrived)
	w.buryKey(event, reach)
	if event.CarriedDecision(&w.carried) && event.IsExecuted() {
		w.buryKey(&w.carried, reach)
	}
	// A rejected event marks its action too, which must not be forgotten into a pass.
	if last := d.lastSent(event.Text(contract.ActionID)); last != nil && last.isPaused && !d.isUnsettled {
		time = 0
	} else if event.Stage != contract.StageDecision || event.Is(contract.Rejected) || event.Has(contract.Logged) {
		// No later decision takes the place of a logged one.
		time = neverWhole
	}
	if ids, _ := kindOf(event).spaces(); event.Has(contract.ActionID) {
		w.bury(keyOf(ids, event.Text(contract.ActionID)), time, reach)
	} else if event.Stage != contract.StageDecision && event.Has(contract.ParentID) {
		w.bury(keyOf(childSpace, event.Text(contract.ParentID)), neverWhole, reach)
	}
}

func (w *Window) buryKey(event *contract.Event, reach extent) {
	if used, hasKey := keyOfIdempotency(event); hasKey && judge.MayUseItsKey(event) {
		w.forgotten.writes.add(used, 0, reach)
	}
}

// reachOf does not let a clock that is ahead by more than the skew move the horizon into the future.
func (w *Window) reachOf(time, arrived int64) extent {
	return extent{min(time, arrived-w.lead+w.policy.Skew) + 1, arrived}
}

// buryPlaces marks where a foreign tool span would have looked for what is gone.
func (w *Window) buryPlaces(place contract.Place, tool, callID string, time, arrived int64) {
	w.bury(keyOfTrace(place), time, w.reachOf(time, arrived))
	if callID != "" {
		w.bury(keyOf(callSpace, tool, callID), time, w.reachOf(time, arrived))
	}
}

func keyOfTrace(place contract.Place) key {
	return key(xxhash.Sum64(place.TraceID[:])) + key(traceSpace)
}

// fingerprintOf is equal for copies that say the same, in any release.
func (w *Window) fingerprintOf(event *contract.Event) int64 {
	w.scratch = event.AppendFields(w.scratch[:0])
	return int64(xxhash.Sum64(w.scratch) >> 1)
}

// checkAgainstForgotten puts in doubt the whole run of a prompt whose forgotten copy said something else.
func (w *Window) checkAgainstForgotten(event *contract.Event, r *run) {
	if !isAdmittedPrompt(event) {
		return
	}
	if fingerprint, found := w.forgotten.ids.find(keyOf(promptSpace, event.ID()), event.Number(contract.Time)); found && fingerprint != w.fingerprintOf(event) {
		w.buryRun(r, true)
	}
}

func isAdmittedPrompt(event *contract.Event) bool {
	return event.Stage == contract.StagePrompt && !event.Is(contract.Rejected)
}
