package window

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
)

var errUnknownRecord = errors.New("it is not one that a validator keeps")

// storedDossier is a dossier's record, decoded.
type storedDossier struct {
	savedDossier
	serial uint64
	packed []byte
}

// Restore fills a new window from a store's records, and from then on tracks Changes. If it held
// anything, it begins with a Pause.
//
// It drops a damaged record, moves the horizon to now, and returns an error that names the record.
// The window is usable all the same.
func (w *Window) Restore(records []Record, now int64) (damage error) {
	w.now, w.journal = now, &journal{buried: map[uint64][]byte{}, records: map[uint64]int{}}
	check := func(key string, err error) {
		if err != nil {
			damage = fmt.Errorf("the record %s: %w", key, err)
			if key != layoutRecord {
				w.journal.deleted = append(w.journal.deleted, key)
			}
		}
	}
	layout, err := w.restoreLayout(records)
	check(layoutRecord, err)
	// Backwards, the window's own record comes before the tombstones, which need it.
	slices.SortFunc(records, func(a, b Record) int { return strings.Compare(b.Key, a.Key) })
	var dossiers []storedDossier
	for _, record := range records {
		if record.Key == layoutRecord {
			continue
		}
		if !strings.HasPrefix(record.Key, dossierPrefix) {
			check(record.Key, w.restoreForgotten(record))
		} else if stored, err := decodeDossier(record); err != nil {
			check(record.Key, err)
		} else {
			dossiers, w.serial = append(dossiers, stored), max(w.serial, stored.serial)
		}
	}
	// Foreign tool spans come last: how they join depends on the events.
	slices.SortFunc(dossiers, func(a, b storedDossier) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.serial, b.serial))
	})
	// A run keeps the horizon that it had, not the one that the window has come to since.
	horizon := w.forgotten.horizon
	w.forgotten.horizon = extent{}
	for _, stored := range dossiers {
		if stored.Kind == ofToolSpans {
			w.recallTouched()
		}
		check(dossierKey(stored.serial), w.restoreDossier(stored, layout))
	}
	w.recallTouched()
	if w.forgotten.horizon = horizon; damage != nil {
		w.forgotten.horizon, w.forgotten.lastLoss = extent{now, now}, now
	}
	runs := w.allRuns()
	slices.SortStableFunc(runs, func(a, b *run) int { return cmp.Compare(a.active, b.active) })
	for _, r := range runs {
		if damage != nil {
			r.horizon = now
		}
		if w.policy.IsSigned() {
			w.sealsOf(r).isRestored = true
		}
		w.timers.noLaterThan(timer{due: now, run: r})
		w.rank(r)
	}
	if len(runs) > 0 {
		w.Pause(now)
	}
	return damage
}

// restoreLayout returns the translation from the store's layout. If that is not the window's own,
// the next changes replace it, together with every record that uses it.
func (w *Window) restoreLayout(records []Record) (_ *contract.Translation, err error) {
	stored, own := layoutOfFormat1, contract.LayoutOf(w.policy.Rules)
	// Nothing in it can fail to encode.
	w.journal.layout, _ = json.Marshal(own)
	if position := slices.IndexFunc(records, func(record Record) bool { return record.Key == layoutRecord }); position >= 0 {
		stored = contract.Layout{}
		if err = json.Unmarshal(records[position].Value, &stored); bytes.Equal(records[position].Value, w.journal.layout) {
			w.journal.layout = nil
		}
	}
	return contract.NewTranslation(stored, own), err
}

// recallTouched works out again what the dossiers await and cover, and sends nothing.
func (w *Window) recallTouched() {
	for position := 0; position < len(w.touched); position++ {
		if d := w.touched[position]; d.run != nil {
			d.isTouched = false
			w.look(d, func(*judge.Action) {})
		}
	}
	w.touched = nil
}

func (w *Window) restoreForgotten(record Record) error {
	f := &w.forgotten
	if record.Key == windowRecord {
		var saved savedWindow
		err := json.Unmarshal(record.Value, &saved)
		f.horizon, f.lastLoss = saved.Horizon, saved.LastLoss
		f.youngUntil, f.oldUntil, f.generation = saved.YoungUntil, saved.OldUntil, saved.Generation
		return err
	}
	var generation uint64
	var number int
	_, err := fmt.Sscanf(record.Key, tombstonesPrefix+"%d/%d", &generation, &number)
	if err != nil || len(record.Value)%tombstoneLength != 0 {
		return errUnknownRecord
	}
	w.journal.records[generation] = max(w.journal.records[generation], number+1)
	into := f.young
	if generation != f.generation {
		into = f.old
	}
	for packed := range slices.Chunk(record.Value, tombstoneLength) {
		gone := key(binary.LittleEndian.Uint64(packed))
		into[gone] = max(into[gone], int64(binary.LittleEndian.Uint64(packed[8:])))
	}
	return nil
}

func decodeDossier(record Record) (stored storedDossier, err error) {
	head, packed, _ := bytes.Cut(record.Value, []byte("\n"))
	stored.packed = packed
	stored.serial, err = strconv.ParseUint(strings.TrimPrefix(record.Key, dossierPrefix), 16, 64)
	if err != nil || len(packed) == 0 {
		return stored, errUnknownRecord
	}
	return stored, json.Unmarshal(head, &stored.savedDossier)
}

func (w *Window) restoreDossier(stored storedDossier, layout *contract.Translation) error {
	lastSerial := w.serial
	d, count, err := w.refile(stored, layout)
	if err != nil {
		return err
	}
	d.roused = stored.Roused
	d.run.firstSeen, d.run.horizon = min(d.run.firstSeen, stored.FirstSeen), max(d.run.horizon, stored.Horizon)
	d.run.noteLoss(stored.IsPartial, stored.IsSpoiled)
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
		w.journal.deleted = append(w.journal.deleted, dossierKey(stored.serial))
	}
	return nil
}

// refile files a record's items as if they had just come, and returns the dossier of the last.
func (w *Window) refile(stored storedDossier, layout *contract.Translation) (d *dossier, count int, err error) {
	note := func(filed *dossier, arrived int64) {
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
		note(w.fileEvent(&events[position]), events[position].Arrived)
	}
	return d, count, err
}

func (v savedVerdict) restore(layout *contract.Translation) sent {
	last := sent{v.ActionID, pass, v.Revision, nil}
	if v.Level != contract.Note {
		last.outcome = Outcome{v.Level, layout.Rule(v.Rule), layout.Stage(v.Stage)}
		last.verdict = &Verdict{ActionID: v.ActionID, RunID: v.RunID, Operation: v.Operation}
		anchor := &last.verdict.Anchor
		copy(anchor.SpanID[:], v.Anchor[copy(anchor.TraceID[:], v.Anchor):])
	}
	return last
}
