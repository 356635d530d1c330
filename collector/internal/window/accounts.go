package window

import (
	"cmp"
	"slices"
	"strings"
	"unsafe"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
)

const (
	accountBytes = int(unsafe.Sizeof(account{})) + 48
	countedBytes = int(unsafe.Sizeof(counted{}))
	// A run with more accounts keeps only tombstones of the older ones that balance.
	maxBalancedAccounts = 64
)

// account sets what one tally lists for a run beside what has arrived. Events with no run, and
// holes, are accounted to a run that has the tally's id.
type account struct {
	Key    key    `json:"key"`
	RunID  string `json:"run"`
	Stream key    `json:"stream"`
	Number int64  `json:"number"`
	// Since is when the tally arrived, or 0 if it has not.
	Since int64 `json:"since,omitempty"`
	// UnsureUntil is the tally's time, if it counts events that may have gone and left no trace.
	UnsureUntil int64 `json:"unsure_until,omitempty"`
	// InHoleSince is set once a hole that bears on it is no longer followed, and so counts for good.
	InHoleSince int64 `json:"in_hole_since,omitempty"`
	Listed      int32 `json:"listed,omitempty"`
	// held counts the events that are in the window, and gone those that it has forgotten.
	held, gone int32
	Stage      contract.Stage `json:"stage"`
	IsLost     bool           `json:"lost,omitempty"`
	IsHole     bool           `json:"hole,omitempty"`
	IsOfNoRun  bool           `json:"no_run,omitempty"`
	// IsEarlyCopy says that its tally began before the window's input did, and that another validator keeps
	// track of the stream.
	IsEarlyCopy bool `json:"early_copy,omitempty"`
}

func (a *account) isShort() bool { return a.held+a.gone < a.Listed }

func (a *account) isBalanced() bool { return a.Listed > 0 && !a.isOpen() }

// isOpen reports whether it has more to say than counting the held events again would.
func (a *account) isOpen() bool { return a.isShort() || a.IsLost || a.IsHole || a.InHoleSince != 0 }

// counted is one event in one account.
type counted struct{ run, account, event key }

// runOfAccount returns the run that an event is accounted to.
func runOfAccount(event *contract.Event) string {
	return cmp.Or(event.Text(contract.RunID), event.Text(contract.TallyID))
}

func keyOfAccount(component, tallyName, runID string) key {
	return keyOf(accountSpace, component, tallyName, runID)
}

func (r *run) account(wanted key) *account {
	if r != nil {
		for position := len(r.accounts) - 1; position >= 0; position-- {
			if r.accounts[position].Key == wanted {
				return &r.accounts[position]
			}
		}
	}
	return nil
}

// goneFrom returns how many of an account's events were forgotten, none of which is before since.
func (w *Window) goneFrom(account key, since int64) int32 {
	if gone, _ := w.forgotten.ids.find(account, since); gone < neverWhole {
		return int32(gone)
	}
	return 0
}

// accountIn finds or opens an account. It is valid until the next is opened.
func (w *Window) accountIn(r *run, component, tallyName, runID string, since int64) *account {
	wanted := keyOfAccount(component, tallyName, runID)
	if found := r.account(wanted); found != nil {
		return found
	}
	if last := len(r.accounts) - 1; last >= 0 && r.accounts[last].RunID == runID {
		runID = r.accounts[last].RunID
	} else {
		runID = strings.Clone(runID)
	}
	var gone int32
	// Most runs are new, and a search of the tombstones is slow.
	if r.isPartial || len(r.accounts) >= maxBalancedAccounts/2 || since < w.forgotten.ids.inMemoryAfter() {
		gone = w.goneFrom(wanted, since)
	}
	stream, number := contract.SplitTallyName(tallyName)
	r.accounts = append(r.accounts, account{
		Key: wanted, RunID: runID, Stream: keyOf(streamSpace, component, stream), Number: number,
		Stage: w.policy.LastStageOf(component), IsOfNoRun: runID == tallyName, gone: gone,
	})
	w.chargeRun(r, accountBytes)
	return &r.accounts[len(r.accounts)-1]
}

// recount enters a group's events in their accounts. Its graph is built.
func (w *Window) recount(d *group) {
	w.newCounts = w.newCounts[:0]
	for event := range w.graph.Counted() {
		w.count(d, event)
	}
	w.replaceCounts(d)
}

// countPrompt is recount for a group that is one prompt, and spares building its graph.
func (w *Window) countPrompt(d *group) {
	if prompt := w.baseOf(d); len(d.counted) == 0 && prompt.Has(contract.TallyID) {
		w.newCounts = w.newCounts[:0]
		w.count(d, prompt)
		w.replaceCounts(d)
	}
}

// replaceCounts makes w.newCounts those of the group. The old ones go last, since an account that
// is short for even a moment has its whole run looked at.
func (w *Window) replaceCounts(d *group) {
	for _, entry := range d.counted {
		w.changeCount(entry, -1)
	}
	w.charge(d, (len(w.newCounts)-len(d.counted))*countedBytes)
	d.counted = append([]counted(nil), w.newCounts...)
}

func (w *Window) count(d *group, event *contract.Event) {
	runID, time := runOfAccount(event), event.Number(contract.Time)
	id := keyOf(runSpace, runID)
	r := w.runs[id]
	if r == nil || d.kind != ofEvents {
		return
	}
	a := w.accountIn(r, event.Text(contract.Component), event.Text(contract.TallyID), runID, time)
	entry := counted{id, a.Key, a.Key + keyOf(idSpace, event.ID())}
	if isRepeat := a.gone > 0 && w.forgotten.ids.has(entry.event, time); !isRepeat {
		w.newCounts = append(w.newCounts, entry)
		w.changeCount(entry, 1)
	}
}

func (w *Window) changeCount(entry counted, change int32) {
	r := w.runs[entry.run]
	if a := r.account(entry.account); a != nil {
		if a.held += change; a.isShort() || a.Listed > 0 && r.whole != nil {
			w.reviewSoon(r)
		}
	}
}

// saveOpenAccounts is needed because a count can also fall, when a copy displaces another.
func (w *Window) saveOpenAccounts(r *run) {
	for position := 0; w.journal != nil && position < len(r.accounts); position++ {
		if a := &r.accounts[position]; a.isOpen() {
			w.markUnsaved(w.ownGroupOf(r, a))
		}
	}
}

// buryCounts keeps the counts of a group that is forgotten, for the tallies that are still to come.
func (w *Window) buryCounts(d *group) {
	for _, entry := range d.counted {
		r := w.runs[entry.run]
		a := r.account(entry.account)
		if a == nil {
			continue
		}
		a.held, a.gone = a.held-1, a.gone+1
		if w.bury(a.Key, int64(a.gone), extent{}); !a.isBalanced() {
			// If the event comes again, it must not make up for another.
			w.bury(entry.event, 0, extent{})
		}
		if a.held <= 0 && a.Since == 0 {
			w.closeAccounts(r, func(each *account) bool { return each.Key == entry.account })
		}
	}
}

func (w *Window) closeAccounts(r *run, isClosed func(*account) bool) {
	kept := r.accounts[:0]
	for position := range r.accounts {
		if a := &r.accounts[position]; !isClosed(a) {
			kept = append(kept, *a)
		} else if w.chargeRun(r, -accountBytes); a.held > 0 {
			w.bury(a.Key, int64(a.held+a.gone), extent{})
		}
	}
	r.accounts = kept
}

// closeOldAccounts keeps the work for a span from growing with its conversation.
func (w *Window) closeOldAccounts(r *run) {
	if len(r.accounts) > maxBalancedAccounts && len(r.accounts)%(maxBalancedAccounts/2) == 1 {
		old := len(r.accounts) - maxBalancedAccounts/2
		w.closeAccounts(r, func(a *account) bool {
			old--
			return old >= 0 && a.isBalanced()
		})
	}
}

// tallyGap is a gap that an account shows.
type tallyGap struct {
	judge.Gap
	account *account
	// needsEvents says that it counts only if some event of the run has arrived.
	needsEvents bool
}

func (w *Window) tallyGapsOf(r *run) (gaps []tallyGap) {
	for position := range r.accounts {
		a := &r.accounts[position]
		numbers := w.streams.numbersOf(a.Stream)
		add := func(found judge.Finding, since int64, needsEvents bool) {
			if since != 0 {
				gaps = append(gaps, tallyGap{judge.Gap{Finding: found, Since: since}, a, needsEvents})
			}
		}
		if a.IsLost {
			add(judge.DeclaredLoss(a.Stage), a.Since, false)
		}
		if a.isShort() {
			add(judge.ShortCount(a.Stage), a.Since, a.IsEarlyCopy || numbers.StartsAt(a.Number))
		}
		if add(judge.AbsentTally(a.Stage), a.InHoleSince, !a.IsHole); len(numbers) < 2 {
			continue
		}
		switch {
		case a.IsHole && slices.Contains(slices.Collect(numbers.Holes()), a.Number):
			add(judge.AbsentTally(a.Stage), numbers.HoleAt(a.Number), false)
		case a.IsOfNoRun:
		case a.Listed > 0:
			add(judge.AbsentTally(a.Stage), numbers.HoleAt(a.Number-1), true)
			add(judge.AbsentTally(a.Stage), numbers.HoleAt(a.Number+1), true)
		case a.held+a.gone > 0:
			add(judge.AbsentTally(a.Stage), numbers.HoleAt(a.Number), true)
		}
	}
	return gaps
}
