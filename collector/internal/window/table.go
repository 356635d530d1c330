package window

// extent is how far some forgotten spans reach, by their own times and by when they arrived. The
// two differ behind a backlog.
type extent struct {
	Happened int64 `json:"happened"`
	Arrived  int64 `json:"arrived"`
}

func (e extent) with(other extent) extent {
	return extent{max(e.Happened, other.Happened), max(e.Arrived, other.Arrived)}
}

// table holds tombstones: two generations in memory, and any older ones in its archive.
type table struct {
	tableState
	// prefix starts the keys of its records in a store.
	prefix     string
	young, old map[key]int64
	capacity   int
	// These are nil where there is no store.
	archive *archive
	journal *tableJournal
}

type tableState struct {
	// Horizon is how far the tombstones reached that are gone even from the archive.
	Horizon    extent `json:"horizon"`
	YoungUntil extent `json:"young_until"`
	OldUntil   extent `json:"old_until"`
	Generation uint64 `json:"generation"`
}

func newTable(prefix string, maxBytes int) table {
	return table{prefix: prefix, young: map[key]int64{}, old: map[key]int64{}, capacity: maxBytes / tombstoneBytes / 2}
}

func (t *table) size() int { return (len(t.young) + len(t.old)) * tombstoneBytes }

// inMemoryAfter returns the time from which every tombstone is in memory.
func (t *table) inMemoryAfter() int64 {
	if t.archive == nil || len(t.archive.generations) == 0 {
		return t.Horizon.Happened
	}
	return max(t.Horizon.Happened, t.archive.generations[len(t.archive.generations)-1].Until.Happened)
}

// find returns the value of a tombstone. What is sought happened no earlier than since.
func (t *table) find(gone key, since int64) (int64, bool) {
	young, isYoung := t.young[gone]
	old, isOld := t.old[gone]
	older, isOlder := t.archive.find(gone, since)
	return max(young, old, older), isYoung || isOld || isOlder
}

func (t *table) has(gone key, since int64) bool {
	_, found := t.find(gone, since)
	return found
}

// add leaves a tombstone. Of two values for one key, the greater stays.
func (t *table) add(gone key, value int64, reach extent) {
	t.young[gone], t.YoungUntil = max(value, t.young[gone]), t.YoungUntil.with(reach)
	if t.journal != nil {
		t.journal.buried[t.Generation] = tombstone{gone, value}.pack(t.journal.buried[t.Generation])
	}
	if len(t.young) < t.capacity {
		return
	}
	dropped := t.OldUntil
	if t.archive != nil && len(t.old) > 0 {
		dropped = t.archive.add(t.Generation-1, t.old, t.OldUntil)
	}
	clear(t.old)
	t.old, t.young = t.young, t.old
	t.Horizon, t.OldUntil = t.Horizon.with(dropped), t.YoungUntil
	t.Generation++
}
