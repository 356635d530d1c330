package window

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
)

var errUnknownRecord = errors.New("it is not one that a validator keeps")

// storedGroup is a group's record, decoded.
type storedGroup struct {
	savedGroup
	serial uint64
	packed []byte
}

// Restore fills a new window from a store's records, and from then on tracks Changes. If it held
// anything, it begins with a Pause. If the store's time is later than now, it goes on from that.
//
// It drops a damaged record, moves the horizon to now, and returns an error that names the record.
// The window is usable all the same.
func (w *Window) Restore(records []Record, lookup Lookup, now int64) (damage error) {
	w.now, w.journal, w.isRestoring = now, &journal{}, true
	f, wall := &w.forgotten, now-w.lead
	for _, each := range f.tables() {
		each.journal = &tableJournal{map[uint64][]byte{}, map[uint64]int{}}
	}
	for _, each := range [...]*table{&f.ids, &f.writes, &f.doubts} {
		each.archive = newArchive(each.prefix, lookup, w.limits.MaxBytes)
	}
	check := func(key string, err error) {
		if err != nil {
			damage, w.journal.deleted = fmt.Errorf("the record %s: %w", key, err), append(w.journal.deleted, key)
		}
	}
	layout, damage := w.restoreLayout(records)
	if value, found := valueOf(records, windowRecord); found {
		check(windowRecord, w.restoreWindow(value))
	}
	w.lead = w.now - wall
	var groups []storedGroup
	for _, record := range records {
		switch name := record.Key; {
		case name == layoutRecord, name == windowRecord, IsLookedUp(name):
		case strings.HasPrefix(name, groupPrefix):
			stored, err := decodeGroup(record)
			if check(name, err); err == nil {
				groups, w.serial = append(groups, stored), max(w.serial, stored.serial)
			}
		case strings.HasPrefix(name, streamPrefix):
			check(name, restoreList(record, w.restoreStream))
		case strings.HasPrefix(name, watchesPrefix):
			check(name, restoreList(record, func(kind key, list []judge.Watch) { w.watches.byKind[kind] = list }))
		default:
			owner := f.tableOf(name)
			check(name, owner.restore(name[len(owner.prefix):], record.Value))
		}
	}
	// Foreign tool spans come last: how they join depends on the events.
	slices.SortFunc(groups, func(a, b storedGroup) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.serial, b.serial))
	})
	for _, stored := range groups {
		if stored.Kind == ofToolSpans {
			w.recallTouched()
		}
		check(groupKey(stored.serial), w.restoreGroup(stored, layout))
	}
	w.recallTouched()
	if w.isRestoring = false; damage != nil {
		w.doubtAllBefore(wall)
	}
	w.resumeRuns()
	return damage
}

func restoreList[L ~[]T, T any](record Record, take func(key, L)) error {
	_, digits, _ := strings.Cut(record.Key, "/")
	owner, err := strconv.ParseUint(digits, 16, 64)
	var list L
	if err != nil || json.Unmarshal(record.Value, &list) != nil || len(list) == 0 {
		return errUnknownRecord
	}
	take(key(owner), list)
	return nil
}

func (w *Window) restoreStream(restored key, numbers judge.Numbers) {
	w.useStream(restored).numbers = numbers
}

// restoreAccounts comes before the run's events are counted again.
func (w *Window) restoreAccounts(r *run, accounts []account, layout *contract.Translation) {
	for _, a := range accounts {
		a.Stage, a.gone = layout.Stage(a.Stage), w.goneFrom(a.Key, 0)
		r.accounts = append(r.accounts, a)
		w.chargeRun(r, accountBytes)
	}
}

// noteBalancedAccounts is for those that were not stored, although their tally had arrived.
func (w *Window) noteBalancedAccounts(r *run) {
	for position := range r.accounts {
		a := &r.accounts[position]
		if _, hasArrived := w.streams.numbersOf(a.Stream).Find(a.Number); hasArrived && a.Since == 0 {
			a.Since, a.Listed = w.now, a.held+a.gone
		}
	}
}

func (f *forgotten) tableOf(recordKey string) *table {
	for _, each := range f.tables() {
		if each.prefix != "" && strings.HasPrefix(recordKey, each.prefix) {
			return each
		}
	}
	return &f.ids
}

func valueOf(records []Record, key string) ([]byte, bool) {
	position := slices.IndexFunc(records, func(record Record) bool { return record.Key == key })
	if position < 0 {
		return nil, false
	}
	return records[position].Value, true
}

func (w *Window) doubtAllBefore(time int64) {
	f := &w.forgotten
	f.ids.Horizon, f.writes.Horizon, f.lastLoss = extent{time, w.now}, extent{time, w.now}, w.now
	for _, pauses := range [...]map[key]int64{f.pauses.young, f.pauses.old} {
		for _, action := range slices.Collect(maps.Keys(pauses)) {
			f.pauses.add(action, resumed, extent{})
		}
	}
	for _, r := range w.allRuns() {
		r.horizons.Unseen = time
		for d := range r.groups.members() {
			w.markUnsaved(d)
		}
	}
}

func (w *Window) resumeRuns() {
	runs := w.allRuns()
	slices.SortStableFunc(runs, func(a, b *run) int { return cmp.Compare(a.active, b.active) })
	for _, r := range runs {
		if w.noteBalancedAccounts(r); r.whole != nil || r.hasOwnGroup() || len(w.tallyGapsOf(r)) > 0 {
			w.wholeOf(r).isRestored = true
		}
		w.timers.noLaterThan(timer{due: w.now, run: r})
		w.rank(r)
	}
	if len(runs) > 0 {
		w.Pause(w.now)
	}
}

// restoreLayout returns the translation from the store's layout. If that is not the window's own,
// the next changes replace it, together with every record that uses it.
func (w *Window) restoreLayout(records []Record) (_ *contract.Translation, err error) {
	stored, own := layoutOfFormat1, contract.LayoutOf(w.policy.Rules)
	// Nothing in it can fail to encode.
	w.journal.layout, _ = json.Marshal(own)
	if value, found := valueOf(records, layoutRecord); found {
		stored = contract.Layout{}
		if err = json.Unmarshal(value, &stored); bytes.Equal(value, w.journal.layout) {
			w.journal.layout = nil
		}
	} else if len(records) > 0 {
		w.countsFrom = w.now - w.lead
	}
	return contract.NewTranslation(stored, own), err
}

// recallTouched works out again what the groups await and cover, and sends nothing.
func (w *Window) recallTouched() {
	for position := 0; position < len(w.touched); position++ {
		if d := w.touched[position]; d.run != nil {
			d.isTouched = false
			w.look(d, func(*judge.Action) {})
		}
	}
	w.touched = nil
}

func (w *Window) restoreWindow(value []byte) error {
	var saved savedWindow
	err := json.Unmarshal(value, &saved)
	f := &w.forgotten
	f.ids.tableState, f.pauses.tableState, f.lastLoss, w.now = saved.tableState, saved.Pauses, saved.LastLoss, max(w.now, saved.Now)
	if f.doubts.tableState = saved.Doubts; saved.Writes != nil {
		f.writes.tableState = *saved.Writes
	} else {
		f.writes.Horizon = saved.YoungUntil
	}
	return err
}

func (t *table) restore(name string, value []byte) error {
	if name == archiveRecord && t.archive != nil {
		return json.Unmarshal(value, &t.archive.generations)
	}
	var generation uint64
	var number int
	_, err := fmt.Sscanf(name, tombstonesPrefix+"%d/%d", &generation, &number)
	if err != nil || len(value)%tombstoneLength != 0 {
		return errUnknownRecord
	}
	t.journal.records[generation] = max(t.journal.records[generation], number+1)
	into := t.young
	if generation != t.Generation {
		into = t.old
	}
	for packed := range slices.Chunk(value, tombstoneLength) {
		next := unpackTombstone(packed)
		into[next.gone] = max(into[next.gone], next.value)
	}
	return nil
}

func decodeGroup(record Record) (stored storedGroup, err error) {
	head, packed, _ := bytes.Cut(record.Value, []byte("\n"))
	stored.packed, stored.Earliest = packed, -1
	stored.serial, err = strconv.ParseUint(strings.TrimPrefix(record.Key, groupPrefix), 16, 64)
	if err != nil || len(packed) == 0 {
		return stored, errUnknownRecord
	}
	if err = json.Unmarshal(head, &stored.savedGroup); stored.isOfFormat1() {
		// It has one horizon for all.
		stored.Unseen = max(stored.Unseen, stored.IDs)
	}
	return stored, err
}

func (w *Window) restoreGroup(stored storedGroup, layout *contract.Translation) error {
	lastSerial := w.serial
	d, count, err := w.refile(stored, layout)
	if err != nil {
		return err
	}
	d.contextChanged = stored.ContextChanged
	d.run.firstSeen, d.run.horizons = min(d.run.firstSeen, stored.FirstSeen), d.run.horizons.with(stored.horizons)
	if !stored.isOfFormat1() {
		d.run.earliest = min(d.run.earliest, stored.Earliest)
	}
	w.restoreAccounts(d.run, stored.Accounts, layout)
	d.run.noteLoss(stored.IsPartial, stored.IsAllInDoubt)
	for _, entry := range stored.Sent {
		d.remember(entry.restore(layout))
		w.charge(d, sentBytes)
	}
	if stored.IsUnsettled {
		w.reopen(d, w.now)
	}
	if isAsStored := d.serial > lastSerial && int(d.count) == count; isAsStored {
		d.serial, d.isUnsaved = stored.serial, w.journal.layout != nil
	} else {
		w.journal.deleted = append(w.journal.deleted, groupKey(stored.serial))
	}
	return nil
}

// refile files a record's items as if they had just come, and returns the group of the last.
func (w *Window) refile(stored storedGroup, layout *contract.Translation) (d *group, count int, err error) {
	note := func(filed *group, arrived int64) {
		d, filed.run.active = filed, max(filed.run.active, arrived)
		count++
		w.touch(d)
	}
	if stored.Kind == ofToolSpans {
		spans, err := unpackSpans(stored.packed)
		for position := 0; position < len(spans) && err == nil; position++ {
			note(w.fileSpan(&spans[position], d), spans[position].Arrived)
		}
		return d, count, err
	}
	events, err := unpackEvents(nil, stored.packed, layout.Unpack)
	for position := 0; position < len(events) && err == nil; position++ {
		if stored.isOfFormat1() {
			assumeSigned(&events[position])
		}
		judge.Readmit(&events[position], w.policy)
		note(w.fileEvent(&events[position]), events[position].Arrived)
	}
	return d, count, err
}

func (v savedVerdict) restore(layout *contract.Translation) sent {
	last := sent{v.ActionID, pass, v.Revision, v.IsPaused, nil}
	if v.Level != contract.Note {
		last.outcome = Outcome{v.Level, layout.Rule(v.Rule), layout.Stage(v.Stage)}
		last.verdict = &Verdict{ActionID: v.ActionID, RunID: v.RunID, Operation: v.Operation, Time: v.Time}
		anchor := &last.verdict.Anchor
		copy(anchor.SpanID[:], v.Anchor[copy(anchor.TraceID[:], v.Anchor):])
	}
	return last
}
