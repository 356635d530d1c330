package window

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	et "otel-evidence.example/collector/internal/evidencetest"
)

// stamped has the witness's tally of that number count the effect, which is the last event.
func stamped(events []et.Attributes, number int) []et.Attributes {
	events[len(events)-1] = events[len(events)-1].With("evidence.tally.id", fmt.Sprint("w:", number))
	return events
}

func tally(number int, runs string) et.Attributes { return et.Tally("w", number, runs, start) }

func watching(tally et.Attributes, since, until int64) et.Attributes {
	return tally.With("evidence.tally.watch.kinds", "account").
		With("evidence.tally.watch.since", since).With("evidence.tally.watch.until", until)
}

// mishaps are what may happen to a window between an event and its tally.
var mishaps = map[string]func(*stored){
	"nothing":  func(*stored) {},
	"expiry":   func(d *stored) { d.send(2 * 3600) },
	"eviction": func(d *stored) { d.note(d.EvictAll(d.clock)) },
	"restart":  func(d *stored) { d.restartAfter(60) },
	"much else": func(d *stored) {
		d.pauseForHours()
		d.restartAfter(0)
	},
}

func (d *driven) outcomes() []string { return []string{d.last["a0"], d.last["run-a0"]} }

func TestALateTallyShowsALossAndNothingElse(t *testing.T) {
	for name, mishap := range mishaps {
		for runs, isWhole := range map[string]bool{"run-a0=1": true, "run-a0=2": false} {
			d := driveStored(t, small, "")
			d.send(31, stamped(chain(0), 1)...)
			mishap(d)
			d.send(31, tally(1, runs), tally(1, runs))
			if isWhole {
				assert.Equal(t, []string{"pass", ""}, d.outcomes(), name)
			} else {
				assert.Contains(t, d.outcomes(), "evidence_gap", name)
			}
		}
	}
}

func TestAnEventThatComesAgainAfterAnEvictionMakesUpForNoOther(t *testing.T) {
	d := drive(t, small, "")
	prompt := stamped(chain(0)[:1], 1)[0].With("evidence.component", "witness")
	d.send(0, prompt)
	d.note(d.EvictAll(d.clock))
	d.send(31, append(turn(0), prompt, tally(1, "run-a0=2"))...)
	assert.Equal(t, "evidence_gap", d.last["a0"])
}

func TestATallyThatOvertakesItsEventsIsWaitedFor(t *testing.T) {
	d := driveStored(t, small, "")
	d.send(20, tally(1, "run-a0=1"))
	d.restartAfter(600)
	d.send(20)
	assert.Empty(t, d.last)
	d.send(31, stamped(chain(0), 1)...)
	assert.Equal(t, map[string]string{"a0": "pass"}, d.last)
}

func TestAPassWaitsForWhatItsTallyLists(t *testing.T) {
	d := drive(t, small, "")
	d.send(5, stamped(chain(0), 1)...)
	d.send(26, tally(1, "run-a0=2"))
	assert.Empty(t, d.last)
	d.send(5)
	assert.Equal(t, map[string]string{"a0": "evidence_gap"}, d.last)
}

func TestATallyFromBeforeARestartWithNoStoreIsNoLoss(t *testing.T) {
	d := drive(t, small, "")
	d.clock += second
	d.horizon = d.clock
	d.send(31, tally(1, "run-a7=1"))
	d.send(31, append(d.turnAt(0), chain(0)[0], tally(3, "").With("evidence.time", d.clock))...)
	assert.Equal(t, map[string]string{"a0": "pass"}, d.last)
}

func TestAHoleMarksItsNeighboursUntilItIsFilled(t *testing.T) {
	d := driveStored(t, small, "")
	d.send(31, append(stamped(chain(0), 1), tally(1, "run-a0=1"))...)
	d.restartAfter(0)
	d.send(31, tally(3, ""))
	assert.Equal(t, map[string]string{"a0": "evidence_gap", "w:2": "evidence_gap"}, d.last)
	d.restartAfter(0)
	d.send(31, tally(2, ""))
	assert.Equal(t, map[string]string{"a0": "pass", "w:2": "pass"}, d.last)
}

func TestAHoleShowsInAStreamThatHadToMakeRoom(t *testing.T) {
	d := drive(t, small, "")
	d.send(0, tally(1, ""))
	for number := range 2 * minStreams {
		d.send(0, tally(1, "").With("evidence.tally.stream", fmt.Sprint(number)))
	}
	d.send(31, tally(3, ""))
	assert.Equal(t, map[string]string{"w:2": "evidence_gap"}, d.last)
}

func TestAHoleThatIsNoLongerFollowedIsNotTakenBack(t *testing.T) {
	for name, next := range map[string]func(int) et.Attributes{
		"more holes":   func(n int) et.Attributes { return tally(5+2*n, "") },
		"more streams": func(n int) et.Attributes { return tally(1, "").With("evidence.tally.stream", fmt.Sprint(n)) },
	} {
		d := driveStored(t, small, "")
		d.send(31, append(stamped(chain(0), 1), tally(1, "run-a0=1"), tally(3, ""))...)
		for number := range 2 * minStreams {
			d.send(1, next(number))
		}
		d.restartAfter(0)
		d.finish()
		assert.Equal(t, []string{"evidence_gap", "evidence_gap"}, []string{d.last["a0"], d.last["w:2"]}, name)
	}
}

func TestALongTalliedConversationPassesAndStillShowsALoss(t *testing.T) {
	d := driveStored(t, Limits{small.Wait, small.Retain, 4 << 20, 256 << 10}, "")
	for number := range 400 {
		counted := et.Tally("w", number+1, "run-a0=1", d.time())
		if d.send(31, append(stamped(d.turnAt(number), number+1), chain(0)[0], counted)...); number%150 == 0 {
			d.restartAfter(0)
		}
	}
	assert.Less(t, len(d.runs[keyOf(runSpace, "run-a0")].accounts), 2*maxBalancedAccounts)
	d.send(31, tally(1, "run-a0=1"))
	for action, rule := range d.last {
		assert.Equal(t, "pass", rule, action)
	}
	d.send(31, et.Tally("w", 401, "run-a0=1", d.time()))
	assert.Equal(t, "evidence_gap", d.last["a399"])
}

func TestALateWatchCorrectsAnUnknownOutcome(t *testing.T) {
	d, began := driveStored(t, small, ""), start.UnixMicro()
	events := chain(0)[:3]
	events[2] = events[2].With("evidence.tool.status", "error").With("evidence.target.kinds", "account").With("evidence.tool.ended", began+second)
	d.send(31, events...)
	d.restartAfter(0)
	d.send(31, watching(tally(1, ""), began-3600*second, began))
	assert.Equal(t, "outcome_unknown", d.last["a0"])
	d.send(31, watching(tally(2, ""), began-3600*second, began+3600*second))
	assert.Equal(t, "pass", d.last["a0"])
	d.restartAfter(0)
	d.send(31, events[0])
	assert.Equal(t, map[string]int{"pass": 1}, d.finish())
}
