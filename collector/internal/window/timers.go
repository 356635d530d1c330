package window

import (
	"container/heap"
	"math"
)

const never = math.MaxInt64

// timer says when a group or a run, whichever is set, is next looked at.
type timer struct {
	due   int64
	group *group
	run   *run
}

// slot is where a timer's owner keeps its position in the heap, from 1. 0 is no timer.
func (t timer) slot() *int32 {
	if t.group != nil {
		return &t.group.timerSlot
	}
	return &t.run.timerSlot
}

// timers is a heap, the earliest first.
type timers []timer

func (t timers) Len() int           { return len(t) }
func (t timers) Less(a, b int) bool { return t[a].due < t[b].due }

func (t timers) Swap(a, b int) {
	t[a], t[b] = t[b], t[a]
	*t[a].slot(), *t[b].slot() = int32(a+1), int32(b+1)
}

// Push is not used: noLaterThan appends a timer itself, which saves an allocation.
func (t *timers) Push(any) {}

func (t *timers) Pop() any {
	last := len(*t) - 1
	*(*t)[last].slot(), (*t)[last] = 0, timer{}
	*t = (*t)[:last]
	return nil
}

func (t timers) dueAt(slot int32) int64 {
	if slot == 0 {
		return never
	}
	return t[slot-1].due
}

func (t *timers) noLaterThan(wanted timer) {
	slot := wanted.slot()
	if wanted.due >= t.dueAt(*slot) {
		return
	}
	if *slot == 0 {
		*t = append(*t, wanted)
		*slot = int32(len(*t))
	}
	(*t)[*slot-1].due = wanted.due
	heap.Fix(t, int(*slot-1))
}

func (t *timers) cancel(slot int32) {
	if slot != 0 {
		heap.Remove(t, int(slot-1))
	}
}

func (t *timers) popDue(now int64) (timer, bool) {
	if len(*t) == 0 || (*t)[0].due > now {
		return timer{}, false
	}
	first := (*t)[0]
	heap.Pop(t)
	return first, true
}
