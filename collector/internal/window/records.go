package window

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
)

// A window's state is a set of records, which a store keeps for it:
//
//	window           its time and the state of its tables, as JSON
//	layout           what the numbers in the other records stand for, as JSON
//	dossier/SERIAL   a group: a line of JSON, then the packed events or spans
//	stream/KEY       the numbers of a stream's tallies, as JSON
//	watches/KEY      the watches of a kind of target, as JSON
//
// Each table of tombstones has these, where T is its prefix:
//
//	T tombstones/GENERATION/N   pairs of a key and a value
//	T archived                  the generations in its archive, as JSON
//	archive/T GENERATION/PAGE   the pairs that stay out of memory
const (
	windowRecord     = "window"
	layoutRecord     = "layout"
	archiveRecord    = "archived"
	groupPrefix      = "dossier/"
	streamPrefix     = "stream/"
	watchesPrefix    = "watches/"
	tombstonesPrefix = "tombstones/"
	tombstoneLength  = 16
)

// Record is one entry of the state. A nil value deletes it.
type Record struct {
	Key   string
	Value []byte
}

type savedWindow struct {
	tableState
	// A store of format 1 has only the table of ids.
	Writes   *tableState `json:"writes"`
	Doubts   tableState  `json:"doubts"`
	Pauses   tableState  `json:"pauses"`
	LastLoss int64       `json:"last_loss"`
	Now      int64       `json:"now"`
}

type savedGroup struct {
	horizons
	Kind           kind           `json:"kind,omitempty"`
	FirstSeen      int64          `json:"first_seen"`
	Earliest       int64          `json:"earliest"`
	ContextChanged int64          `json:"roused,omitempty"`
	IsPartial      bool           `json:"partial,omitempty"`
	IsAllInDoubt   bool           `json:"spoiled,omitempty"`
	IsUnsettled    bool           `json:"unsettled,omitempty"`
	Sent           []savedVerdict `json:"sent,omitempty"`
	// Accounts are the open ones of the run whose own group it is. The others are counted again.
	Accounts []account `json:"accounts,omitempty"`
}

type savedVerdict struct {
	ActionID  string         `json:"action"`
	RunID     string         `json:"run,omitempty"`
	Operation string         `json:"operation,omitempty"`
	Anchor    []byte         `json:"anchor,omitempty"`
	Time      int64          `json:"time,omitempty"`
	Level     contract.Level `json:"level"`
	Rule      contract.Rule  `json:"rule,omitempty"`
	Stage     contract.Stage `json:"stage,omitempty"`
	Revision  int32          `json:"revision"`
	IsPaused  bool           `json:"paused,omitempty"`
}

type tombstone struct {
	gone  key
	value int64
}

// journal is what has changed since the state was last saved. It is nil where there is no store.
type journal struct {
	// layout is set until the store has it.
	layout           []byte
	unsaved          []*group
	deleted          []string
	streams, watches []key
}

// tableJournal has the unsaved tombstones of each generation, and counts its records in the store.
type tableJournal struct {
	buried  map[uint64][]byte
	records map[uint64]int
}

func (j *journal) noteStream(changed key) {
	if j != nil {
		j.streams = append(j.streams, changed)
	}
}

func (j *journal) noteWatches(kind key) {
	if j != nil {
		j.watches = append(j.watches, kind)
	}
}

// appendLists appends a record for each of the keys, which deletes a list that is empty.
func appendLists[L ~[]T, T any](records []Record, prefix string, keys []key, listOf func(key) L) []Record {
	slices.Sort(keys)
	for _, each := range slices.Compact(keys) {
		record := Record{Key: fmt.Sprintf("%s%016x", prefix, uint64(each))}
		if list := listOf(each); len(list) > 0 {
			record.Value, _ = json.Marshal(list)
		}
		records = append(records, record)
	}
	return records
}

func (w *Window) markUnsaved(d *group) {
	if w.journal != nil && !d.isUnsaved {
		d.isUnsaved, w.journal.unsaved = true, append(w.journal.unsaved, d)
	}
}

func (w *Window) markDeleted(d *group) {
	if w.journal != nil {
		w.journal.deleted = append(w.journal.deleted, groupKey(d.serial))
	}
}

// groupKey sorts as the serials do, which keeps a store's writes close together.
func groupKey(serial uint64) string { return fmt.Sprintf("%s%016x", groupPrefix, serial) }

func (t *table) recordKey(generation uint64, number int) string {
	return fmt.Sprintf("%s%s%d/%d", t.prefix, tombstonesPrefix, generation, number)
}

// Changes returns what a store must do, in order, to hold the state as it is now. It is for a
// window that was restored.
func (w *Window) Changes() (records []Record) {
	j, f := w.journal, &w.forgotten
	if j.layout != nil {
		records = append(records, Record{layoutRecord, j.layout})
	}
	for _, name := range j.deleted {
		records = append(records, Record{Key: name})
	}
	for _, d := range j.unsaved {
		if d.isUnsaved {
			d.isUnsaved = false
			records = append(records, Record{groupKey(d.serial), w.encode(d)})
		}
	}
	records = appendLists(records, streamPrefix, j.streams, w.streams.numbersOf)
	records = appendLists(records, watchesPrefix, j.watches, func(kind key) []judge.Watch { return w.watches.byKind[kind] })
	*j = journal{}
	for _, each := range f.tables() {
		records = each.appendChanges(records)
	}
	if records == nil {
		return nil
	}
	own, _ := json.Marshal(savedWindow{f.ids.tableState, &f.writes.tableState, f.doubts.tableState, f.pauses.tableState, f.lastLoss, w.now})
	return append(records, Record{windowRecord, own})
}

func (t *table) appendChanges(records []Record) []Record {
	j := t.journal
	for generation, packed := range j.buried {
		records = append(records, Record{t.recordKey(generation, j.records[generation]), packed})
		j.records[generation]++
	}
	clear(j.buried)
	for generation, count := range j.records {
		if generation+1 < t.Generation {
			for number := range count {
				records = append(records, Record{Key: t.recordKey(generation, number)})
			}
			delete(j.records, generation)
		}
	}
	if t.archive == nil || len(t.archive.unsaved) == 0 {
		return records
	}
	for _, name := range slices.Sorted(maps.Keys(t.archive.unsaved)) {
		records = append(records, Record{name, t.archive.unsaved[name]})
	}
	clear(t.archive.unsaved)
	listed, _ := json.Marshal(t.archive.generations)
	return append(records, Record{t.prefix + archiveRecord, listed})
}

func (w *Window) encode(d *group) []byte {
	r := d.run
	saved := savedGroup{r.horizons, d.kind, r.firstSeen, r.earliest, d.contextChanged, r.isPartial, r.isAllInDoubt, d.isUnsettled, nil, nil}
	for position := 0; d.isOfRun && position < len(r.accounts); position++ {
		if a := &r.accounts[position]; a.isOpen() && w.groups[keyOf(idSpace, a.RunID)] == d {
			saved.Accounts = append(saved.Accounts, *a)
		}
	}
	for _, last := range d.sent {
		entry := savedVerdict{
			ActionID: last.actionID, Revision: last.revision, IsPaused: last.isPaused,
			Level: last.outcome.Level, Rule: last.outcome.Rule, Stage: last.outcome.Stage,
		}
		if verdict := last.verdict; verdict != nil {
			entry.RunID, entry.Operation, entry.Time = verdict.RunID, verdict.Operation, verdict.Time
			entry.Anchor = slices.Concat(verdict.Anchor.TraceID[:], verdict.Anchor.SpanID[:])
		}
		saved.Sent = append(saved.Sent, entry)
	}
	// Nothing in it can fail to encode.
	head, _ := json.Marshal(saved)
	return slices.Concat(head, []byte("\n"), d.packed)
}
