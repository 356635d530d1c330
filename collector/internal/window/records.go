package window

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"otel-evidence.example/collector/internal/contract"
)

// A window's state is a set of records, which a store keeps for it:
//
//	window               what it has forgotten, as JSON
//	layout               what the numbers in the other records stand for, as JSON
//	dossier/SERIAL       a line of JSON, then the packed events or spans
//	tombstones/GEN/N     pairs of a key and a value
const (
	windowRecord     = "window"
	layoutRecord     = "layout"
	dossierPrefix    = "dossier/"
	tombstonesPrefix = "tombstones/"
	tombstoneLength  = 16
)

// Record is one entry of the state. A nil value deletes it.
type Record struct {
	Key   string
	Value []byte
}

type savedWindow struct {
	Horizon    extent `json:"horizon"`
	LastLoss   int64  `json:"last_loss"`
	YoungUntil extent `json:"young_until"`
	OldUntil   extent `json:"old_until"`
	Generation uint64 `json:"generation"`
}

type savedDossier struct {
	Kind        kind           `json:"kind,omitempty"`
	FirstSeen   int64          `json:"first_seen"`
	Horizon     int64          `json:"horizon,omitempty"`
	Roused      int64          `json:"roused,omitempty"`
	IsPartial   bool           `json:"partial,omitempty"`
	IsSpoiled   bool           `json:"spoiled,omitempty"`
	IsUnsettled bool           `json:"unsettled,omitempty"`
	Sent        []savedVerdict `json:"sent,omitempty"`
}

type savedVerdict struct {
	ActionID  string         `json:"action"`
	RunID     string         `json:"run,omitempty"`
	Operation string         `json:"operation,omitempty"`
	Anchor    []byte         `json:"anchor,omitempty"`
	Level     contract.Level `json:"level"`
	Rule      contract.Rule  `json:"rule,omitempty"`
	Stage     contract.Stage `json:"stage,omitempty"`
	Revision  int32          `json:"revision"`
}

type tombstone struct {
	gone  key
	value int64
}

// journal is what has changed since the state was last saved. It is nil where there is no store.
type journal struct {
	// layout is set until the store has it.
	layout  []byte
	unsaved []*dossier
	deleted []string
	// buried is by generation, and records counts those of each generation in the store.
	buried  map[uint64][]byte
	records map[uint64]int
}

func (j *journal) noteTombstone(generation uint64, buried tombstone) {
	if j != nil {
		packed := binary.LittleEndian.AppendUint64(j.buried[generation], uint64(buried.gone))
		j.buried[generation] = binary.LittleEndian.AppendUint64(packed, uint64(buried.value))
	}
}

func (w *Window) markUnsaved(d *dossier) {
	if w.journal != nil && !d.isUnsaved {
		d.isUnsaved, w.journal.unsaved = true, append(w.journal.unsaved, d)
	}
}

func (w *Window) markDeleted(d *dossier) {
	if w.journal != nil {
		w.journal.deleted = append(w.journal.deleted, dossierKey(d.serial))
	}
}

// dossierKey sorts as the serials do, which keeps a store's writes close together.
func dossierKey(serial uint64) string { return fmt.Sprintf("%s%016x", dossierPrefix, serial) }

func tombstonesKey(generation uint64, number int) string {
	return fmt.Sprintf("%s%d/%d", tombstonesPrefix, generation, number)
}

// Changes returns what a store must do, in order, to hold the state as it is now. It is for a
// window that was restored.
func (w *Window) Changes() (records []Record) {
	j, f := w.journal, &w.forgotten
	if len(j.layout)+len(j.unsaved)+len(j.deleted)+len(j.buried) == 0 {
		return nil
	}
	if j.layout != nil {
		records, j.layout = append(records, Record{layoutRecord, j.layout}), nil
	}
	for _, name := range j.deleted {
		records = append(records, Record{Key: name})
	}
	for _, d := range j.unsaved {
		if d.isUnsaved {
			d.isUnsaved = false
			records = append(records, Record{dossierKey(d.serial), d.encode()})
		}
	}
	j.deleted, j.unsaved = nil, nil
	for generation, packed := range j.buried {
		records = append(records, Record{tombstonesKey(generation, j.records[generation]), packed})
		j.records[generation]++
	}
	clear(j.buried)
	for generation, count := range j.records {
		if generation+1 < f.generation {
			for number := range count {
				records = append(records, Record{Key: tombstonesKey(generation, number)})
			}
			delete(j.records, generation)
		}
	}
	own, _ := json.Marshal(savedWindow{f.horizon, f.lastLoss, f.youngUntil, f.oldUntil, f.generation})
	return append(records, Record{windowRecord, own})
}

func (d *dossier) encode() []byte {
	r := d.run
	saved := savedDossier{d.kind, r.firstSeen, r.horizon, d.roused, r.isPartial, r.isSpoiled, d.isUnsettled, nil}
	for _, last := range d.sent {
		entry := savedVerdict{
			ActionID: last.actionID, Revision: last.revision,
			Level: last.outcome.Level, Rule: last.outcome.Rule, Stage: last.outcome.Stage,
		}
		if verdict := last.verdict; verdict != nil {
			entry.RunID, entry.Operation = verdict.RunID, verdict.Operation
			entry.Anchor = slices.Concat(verdict.Anchor.TraceID[:], verdict.Anchor.SpanID[:])
		}
		saved.Sent = append(saved.Sent, entry)
	}
	// Nothing in it can fail to encode.
	head, _ := json.Marshal(saved)
	return slices.Concat(head, []byte("\n"), d.packed)
}
