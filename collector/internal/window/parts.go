package window

import (
	"encoding/binary"
	"iter"
	"unique"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/judge"
)

// What the parts take beside their slices, with their share of the maps and the timer heap.
const (
	groupBytes   = int(unsafe.Sizeof(group{})) + 32
	runBytes     = int(unsafe.Sizeof(run{})) + 80
	keyBytes     = 32
	tieBytes     = 40
	sentBytes    = int(unsafe.Sizeof(sent{})) + 48
	awaitedBytes = 200
	lineageBytes = 160
)

// key is a hash. Two that collide only make more things be judged together, or doubted together.
type key uint64

// space keeps apart keys that mean different things. Stores keep some, so the values are fixed.
// The blank ones are of format 1.
type space uint64

const (
	idSpace space = iota
	coverIDSpace
	runSpace
	coverRunSpace
	_
	traceSpace
	linkSpace
	_
	callSpace
	childSpace
	promptSpace
	idempotencySpace
	accountSpace
	streamSpace
	watchSpace
	signedSpace
)

func keyOf(in space, parts ...string) key {
	const odd = 0x9e3779b97f4a7c15
	sum := uint64(in)
	for _, part := range parts {
		sum = sum*odd + xxhash.Sum64String(part)
	}
	return key(sum)
}

func keyOfLink(link judge.Link) key {
	return keyOf(linkSpace, link.Tool, link.CallID, string(link.TraceID[:])) + key(binary.LittleEndian.Uint64(link.SpanID[:]))
}

// kind says what a group holds.
type kind uint8

const (
	ofEvents kind = iota
	// ofCover groups hold copies that only cover foreign tool spans.
	ofCover
	ofToolSpans
)

func kindOf(event *contract.Event) kind {
	if event.Is(contract.CoverOnly) {
		return ofCover
	}
	return ofEvents
}

func (k kind) spaces() (ids, runs space) {
	if k == ofCover {
		return coverIDSpace, coverRunSpace
	}
	return idSpace, runSpace
}

// group holds what must be judged together: as a rule one action, one prompt, or the foreign
// tool spans of one attempt. Groups merge, and never split.
type group struct {
	links[group]
	run *run
	// packed is only ever appended to or replaced, since unpacked strings point into it. Its first
	// event is the base of the others.
	packed []byte
	// ties are the hashes of those that it adds to Window.ties.
	ties []key
	sent []sent
	// counted are its events in the accounts of tallies.
	counted []counted
	// askedAbout has the kinds of target of which a watch would change its verdict.
	askedAbout []key
	// contextChanged is when evidence outside it that it rests on last changed.
	contextChanged int64
	// openedAt is since when it has been unsettled.
	openedAt int64
	// absentPrompt is the key of a prompt that it awaits, or 0.
	absentPrompt key
	// serial names its record in a store.
	serial uint64

	size                       int
	count, lookedAt, timerSlot int32
	kind                       kind
	// isUnsettled says that a verdict on it is still to come.
	isUnsettled, isTouched, isUnsaved bool
	hasPrompt, hasMoreThanPrompts     bool
	// isOfRun says that it has seals or rejected prompts, which bear on every action of its run.
	isOfRun bool
	// wasCovered says that events covered all its spans when it was last looked at.
	wasCovered bool
	// wasContested says that one of its prompts had a rival then.
	wasContested bool
	// asksAboutSpans says that a foreign tool span could change its verdict.
	asksAboutSpans bool
}

// run is the unit of expiry and eviction. Runs merge when they share a group. What has no run
// id is a run of its own.
type run struct {
	links[run]
	groups   list[group, *group]
	ids      []key
	awaited  []key
	lineage  judge.Lineage
	whole    *wholeRun
	accounts []account
	source   unique.Handle[string]

	firstSeen, active int64
	// earliest is when it is known to have been under way.
	earliest int64
	// horizons are the window's when it began to hold the run.
	horizons horizons

	size                 int
	unsettled, timerSlot int32
	// usesOtherRuns says that it looked up a prompt of another run.
	usesOtherRuns bool
	// isPartial says that some of it has been forgotten, and isAllInDoubt that this could count against
	// any of its actions. They outlast its tombstone.
	isPartial, isAllInDoubt              bool
	isOwing, isTouched, isGone, hasEnded bool
}

// keysOfEvent yields what the event shares with those that it must be judged with.
func keysOfEvent(event *contract.Event) iter.Seq[key] {
	return func(yield func(key) bool) {
		ids, _ := kindOf(event).spaces()
		if judge.IsOfRun(event) {
			// A run with no action is an action with the run's id.
			yield(keyOf(ids, event.Text(contract.RunID)))
			return
		}
		names := [...]string{event.ID(), event.Text(contract.ActionID), event.Text(contract.ParentID), "", ""}
		if names[0] == "" {
			names[0] = event.Name()
		}
		if event.Stage == contract.StageDecision {
			names[2] = ""
		}
		if event.Carries() != "" {
			var decision contract.Event
			event.CarriedDecision(&decision)
			names[3], names[4] = decision.ID(), decision.Text(contract.ActionID)
			if !yieldIdempotencyKey(&decision, yield) {
				return
			}
		}
		for _, name := range names {
			if name != "" && !yield(keyOf(ids, name)) {
				return
			}
		}
		yieldIdempotencyKey(event, yield)
	}
}

func yieldIdempotencyKey(event *contract.Event, yield func(key) bool) bool {
	shared, hasKey := keyOfIdempotency(event)
	return !hasKey || yield(shared)
}

func keyOfIdempotency(event *contract.Event) (key, bool) {
	if !event.Has(contract.IdempotencyKey) || !event.Has(contract.RunID) || kindOf(event) != ofEvents {
		return 0, false
	}
	return keyOf(idempotencySpace, event.Text(contract.RunID), event.Text(contract.IdempotencyKey)), true
}

// keysOfSpan are those under which a foreign tool span may be filed. The last of a span with a
// call id joins across traces.
func keysOfSpan(span *contract.ToolSpan) []key {
	// With no tool, it gathers all that would give an action the same id.
	keys := []key{keyOfLink(judge.Link{TraceID: span.TraceID, SpanID: span.SpanID})}
	for _, link := range judge.OwnLinks(span) {
		keys = append(keys, keyOfLink(link))
	}
	if span.CallID != "" {
		keys = append(keys, keyOfLink(judge.CallLink(span, true)), keyOfLink(judge.CallLink(span, false)))
	}
	return keys
}

type unpackFunc func(event *contract.Event, packed []byte, base *contract.Event) ([]byte, error)

// unpackEvents reads packed events into the memory of a slice.
func unpackEvents(into []contract.Event, packed []byte, unpack unpackFunc) (_ []contract.Event, err error) {
	events := into[:0]
	for len(packed) > 0 && err == nil {
		if len(events) == cap(events) {
			events = append(events, contract.Event{})[:len(events)]
		}
		events = events[:len(events)+1]
		var base *contract.Event
		if len(events) > 1 {
			base = &events[0]
		}
		packed, err = unpack(&events[len(events)-1], packed, base)
	}
	return events, err
}

func unpackSpans(packed []byte) (spans []contract.ToolSpan, err error) {
	for len(packed) > 0 && err == nil {
		var span contract.ToolSpan
		packed, err = span.Unpack(packed)
		spans = append(spans, span)
	}
	return spans, err
}

// events and spans cannot fail: the window packed these bytes, or checked them on restoring.
func (d *group) events(into []contract.Event) []contract.Event {
	events, _ := unpackEvents(into, d.packed, (*contract.Event).Unpack)
	return events
}

func (d *group) spans() []contract.ToolSpan {
	spans, _ := unpackSpans(d.packed)
	return spans
}

// add wastes no memory on a small group, and no time on a large one.
func (d *group) add(packed []byte) {
	const small = 4096
	if size := len(d.packed) + len(packed); size > cap(d.packed) && size < small {
		d.packed = append(make([]byte, 0, size), d.packed...)
	}
	d.packed = append(d.packed, packed...)
	d.count++
}
