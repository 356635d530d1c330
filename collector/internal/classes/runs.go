package classes

import (
	"container/list"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
)

// These are estimates of the memory that each thing takes, beside its spans.
const (
	runBytes   = 400
	chunkBytes = 80
	linkBytes  = 160
	risenBytes = 64
	// The classes of forgotten runs may take one part in this many of the bytes.
	risenShare = 8
)

// chunk holds the spans of one run from one request.
type chunk struct {
	serial  uint64
	encoded []byte
	spans   int
	// stored and stripped are the bytes of its spans, and those that they have lost.
	stored, stripped int
}

// saved is what a run's record holds.
type saved struct {
	Key    string `json:"key"`
	Tenant string `json:"tenant,omitempty"`
	Class  class  `json:"class,omitempty"`
	// Copied has, for each class, the serial of the last chunk that it has taken.
	Copied [classCount]uint64 `json:"copied"`
	Active time.Time          `json:"active"`
}

type run struct {
	saved
	chunks []chunk
	links  map[link]role
	size   int
	place  *list.Element
}

type role uint8

const (
	provider role = 1 << iota
	needer
)

// sharers are the runs that have a link.
type sharers struct {
	count     int
	providers map[*run]struct{}
	// class is the highest of those that need it.
	class class
}

// risen is the class of a run that is no longer held.
type risen struct {
	serial, hash uint64
	class        class
}

// runs holds the spans of recent runs. It serves one caller at a time.
type runs struct {
	byKey map[string]*run
	// byAge has the run that has been idle for longest first.
	byAge  list.List
	shared map[link]*sharers
	// owing has the runs with spans that one of their classes has yet to take.
	owing map[*run]struct{}
	// risen lets a run that resumes after days go on in its class.
	risen      map[uint64]risen
	risenOrder []risen

	maxBytes, maxRunBytes int
	size                  int
	serial                uint64
	dropped               int64
	journal               *journal
}

func newRuns(maxBytes, maxRunBytes int) *runs {
	return &runs{
		byKey: map[string]*run{}, shared: map[link]*sharers{}, owing: map[*run]struct{}{}, risen: map[uint64]risen{},
		maxBytes: maxBytes - maxBytes/risenShare, maxRunBytes: maxRunBytes,
	}
}

// open returns the run, as one that has just been active. Its first tenant stays.
func (h *runs) open(key, tenant string, now time.Time) *run {
	r := h.byKey[key]
	if r == nil {
		r = &run{saved: saved{Key: key, Class: h.risen[xxhash.Sum64String(key)].class}}
		h.byKey[key], r.place = r, h.byAge.PushBack(r)
		h.charge(r, runBytes)
	}
	if r.Tenant == "" {
		r.Tenant = strings.Clone(tenant)
	}
	r.Active = now
	h.byAge.MoveToBack(r.place)
	h.journal.noteRun(r)
	return r
}

func (h *runs) charge(r *run, size int) {
	r.size, h.size = r.size+size, h.size+size
}

func (h *runs) add(r *run, added chunk) {
	r.chunks = append(r.chunks, added)
	h.charge(r, chunkBytes+len(added.encoded))
	h.noteDebt(r)
}

// learn applies what one of the run's spans says.
func (h *runs) learn(r *run, f *facts) {
	for _, provided := range f.provides {
		others := h.join(r, provided, provider)
		others.providers[r] = struct{}{}
		h.raise(r, others.class)
	}
	for _, needed := range f.needs {
		h.raiseEach(h.join(r, needed, needer).need(r.Class, nil), r.Class)
	}
	h.raise(r, f.class)
}

func (h *runs) join(r *run, shared link, as role) *sharers {
	others := h.shared[shared]
	if others == nil {
		others = &sharers{providers: map[*run]struct{}{}}
		h.shared[shared] = others
	}
	if r.links == nil {
		r.links = map[link]role{}
	}
	if r.links[shared] == 0 {
		others.count++
		h.charge(r, linkBytes)
	}
	r.links[shared] |= as
	return others
}

// need appends the providers that may have to rise.
func (s *sharers) need(to class, rising []*run) []*run {
	if to > s.class {
		s.class = to
		for each := range s.providers {
			rising = append(rising, each)
		}
	}
	return rising
}

func (h *runs) raise(r *run, to class) { h.raiseEach([]*run{r}, to) }

func (h *runs) raiseEach(rising []*run, to class) {
	for position := 0; position < len(rising); position++ {
		r := rising[position]
		if r.Class >= to {
			continue
		}
		r.Class = to
		h.noteDebt(r)
		h.journal.noteRun(r)
		for shared, as := range r.links {
			if as&needer != 0 {
				rising = h.shared[shared].need(to, rising)
			}
		}
	}
}

// owedTo returns the chunks that the class has yet to take.
func (r *run) owedTo(to class) []chunk {
	if to > r.Class {
		return nil
	}
	first := len(r.chunks)
	for first > 0 && r.chunks[first-1].serial > r.Copied[to] {
		first--
	}
	return r.chunks[first:]
}

func (r *run) isOwing() bool {
	for to := privileged; to <= r.Class && len(r.chunks) > 0; to++ {
		if r.chunks[len(r.chunks)-1].serial > r.Copied[to] {
			return true
		}
	}
	return false
}

func (h *runs) noteDebt(r *run) {
	if r.isOwing() {
		h.owing[r] = struct{}{}
	} else {
		delete(h.owing, r)
	}
}

// noteCopied lets go of the chunks that every class has taken.
func (h *runs) noteCopied(r *run, to class, serial uint64) {
	r.Copied[to] = serial
	for len(r.chunks) > 0 && r.chunks[0].serial <= slices.Min(r.Copied[privileged:]) {
		h.dropFirstChunk(r)
	}
	h.noteDebt(r)
	h.journal.noteRun(r)
}

func (h *runs) dropFirstChunk(r *run) (spans int) {
	first := r.chunks[0]
	r.chunks[0], r.chunks = chunk{}, r.chunks[1:]
	h.charge(r, -chunkBytes-len(first.encoded))
	h.journal.delete(chunkKey(first.serial))
	return first.spans
}

// trimRun drops the oldest spans of a run that is too large, unless a class is waiting for them.
func (h *runs) trimRun(r *run) {
	if r.size <= h.maxRunBytes || r.isOwing() {
		return
	}
	for r.size > h.maxRunBytes && len(r.chunks) > 0 {
		h.dropped += int64(h.dropFirstChunk(r))
	}
	if r.size > h.maxRunBytes {
		h.unlink(r)
	}
}

// trim forgets the runs that have been idle for longest, until the rest fit.
func (h *runs) trim() {
	for place := h.byAge.Front(); place != nil && h.size > h.maxBytes; {
		r := place.Value.(*run)
		if place = place.Next(); !r.isOwing() {
			h.dropped += int64(h.forget(r))
		}
	}
}

// idleSince returns the runs that have not been active since the time, and owe nothing.
func (h *runs) idleSince(since time.Time) (idle []*run) {
	for place := h.byAge.Front(); place != nil && place.Value.(*run).Active.Before(since); place = place.Next() {
		if r := place.Value.(*run); !r.isOwing() {
			idle = append(idle, r)
		}
	}
	return idle
}

func (h *runs) forget(r *run) (spans int) {
	for len(r.chunks) > 0 {
		spans += h.dropFirstChunk(r)
	}
	h.unlink(r)
	h.size -= r.size
	h.byAge.Remove(r.place)
	delete(h.byKey, r.Key)
	h.journal.deleteRun(r)
	if r.Class > routine && strings.HasPrefix(r.Key, runPrefix) {
		h.serial++
		kept := risen{h.serial, xxhash.Sum64String(r.Key), r.Class}
		h.journal.setRisen(kept)
		h.remember(kept)
	}
	return spans
}

func (h *runs) unlink(r *run) {
	for shared := range r.links {
		others := h.shared[shared]
		delete(others.providers, r)
		if others.count--; others.count == 0 {
			delete(h.shared, shared)
		}
	}
	h.charge(r, -len(r.links)*linkBytes)
	r.links = nil
}

func (h *runs) remember(kept risen) {
	h.risen[kept.hash], h.risenOrder = kept, append(h.risenOrder, kept)
	for len(h.risenOrder)*risenBytes > h.maxBytes/risenShare {
		oldest := h.risenOrder[0]
		if h.risenOrder = h.risenOrder[1:]; h.risen[oldest.hash] == oldest {
			delete(h.risen, oldest.hash)
		}
		h.journal.delete(risenKey(oldest.serial))
	}
}
