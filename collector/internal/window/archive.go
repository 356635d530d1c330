package window

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

const (
	archivePrefix = "archive/"
	// A page of this many tombstones is about one page of a database.
	tombstonesPerPage = 200
	// Each archive may take this many times the window's bytes, and at least minArchiveBytes.
	archiveShare    = 2
	minArchiveBytes = 64 << 20
	// A search reads one page of each generation that is late enough.
	maxArchivedGenerations = 1024
)

// Lookup reads one of the window's records from its store. It returns nil if there is none.
type Lookup func(key string) ([]byte, error)

// IsLookedUp reports whether the window reads the record only by its Lookup, so that Restore does
// not need it.
func IsLookedUp(key string) bool { return strings.HasPrefix(key, archivePrefix) }

// archive keeps in the store the generations of tombstones that no longer fit in memory. Each is a
// hash table, of which a record holds one page.
type archive struct {
	prefix   string
	lookup   Lookup
	maxPages int
	// generations are in order, the oldest first.
	generations []archived
	// unsaved are the pages that the store has yet to get, or with a nil value to delete.
	unsaved map[string][]byte
}

type archived struct {
	Generation uint64 `json:"generation"`
	Until      extent `json:"until"`
	Pages      int    `json:"pages"`
}

func newArchive(prefix string, lookup Lookup, windowBytes int) *archive {
	maxBytes := max(archiveShare*windowBytes, minArchiveBytes)
	return &archive{prefix: prefix, lookup: lookup, maxPages: maxBytes / (tombstonesPerPage * tombstoneLength), unsaved: map[string][]byte{}}
}

func (a *archive) pageKey(of archived, page int) string {
	return fmt.Sprintf("%s%s%016x/%d", archivePrefix, a.prefix, of.Generation, page)
}

func (a archived) pageOf(gone key) int { return int(gone % key(a.Pages)) }

// add archives a generation, and returns how far those reach that had to make room for it.
func (a *archive) add(generation uint64, tombstones map[key]int64, until extent) (dropped extent) {
	added := archived{generation, until, len(tombstones)/tombstonesPerPage + 1}
	pages := make([][]byte, added.Pages)
	for gone, value := range tombstones {
		pages[added.pageOf(gone)] = tombstone{gone, value}.pack(pages[added.pageOf(gone)])
	}
	for page, packed := range pages {
		// One byte more tells an empty page from a lost one.
		a.unsaved[a.pageKey(added, page)] = append(packed, 0)
	}
	a.generations = append(a.generations, added)
	for len(a.generations) > maxArchivedGenerations || a.pageCount() > a.maxPages {
		oldest := a.generations[0]
		for page := range oldest.Pages {
			a.unsaved[a.pageKey(oldest, page)] = nil
		}
		a.generations, dropped = a.generations[1:], oldest.Until
	}
	return dropped
}

func (a *archive) pageCount() (count int) {
	for _, each := range a.generations {
		count += each.Pages
	}
	return count
}

// find searches the generations that have events as late as since. A page that cannot be read may
// hold anything, so it gives the value that doubts the most.
func (a *archive) find(gone key, since int64) (value int64, found bool) {
	if a == nil {
		return 0, false
	}
	for _, each := range slices.Backward(a.generations) {
		if each.Until.Happened <= since {
			break
		}
		name := a.pageKey(each, each.pageOf(gone))
		page, isUnsaved := a.unsaved[name]
		var err error
		if !isUnsaved {
			page, err = a.lookup(name)
		}
		if err != nil || len(page)%tombstoneLength != 1 {
			return max(value, neverWhole), true
		}
		for packed := range slices.Chunk(page[:len(page)-1], tombstoneLength) {
			if next := unpackTombstone(packed); next.gone == gone {
				value, found = max(value, next.value), true
			}
		}
	}
	return value, found
}

func (t tombstone) pack(out []byte) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(out, uint64(t.gone)), uint64(t.value))
}

func unpackTombstone(packed []byte) tombstone {
	return tombstone{key(binary.LittleEndian.Uint64(packed)), int64(binary.LittleEndian.Uint64(packed[8:]))}
}
