package classes

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWhatIsHeldStaysWithinItsBoundsAndWhatIsOwedStays(t *testing.T) {
	h := newRuns(64<<10, 8<<10)
	hold := func(key string, least class) *run {
		r := h.open(runPrefix+key, "", time.Now())
		h.serial++
		h.learn(r, &facts{class: least, provides: []link{link(h.serial)}})
		h.add(r, chunk{serial: h.serial, encoded: make([]byte, 1000), spans: 1})
		h.trimRun(r)
		h.trim()
		return r
	}
	owing := hold("owing", privileged)
	for number := range 1000 {
		hold(strconv.Itoa(number), routine)
		assert.LessOrEqual(t, hold("endless", routine).size, 8<<10)
		assert.LessOrEqual(t, h.size, 64<<10)
	}
	assert.Len(t, owing.owedTo(privileged), 1)

	h.noteCopied(owing, privileged, owing.chunks[0].serial)
	held := 0
	for _, r := range h.idleSince(time.Now().Add(time.Hour)) {
		held += h.forget(r)
	}
	assert.EqualValues(t, 2001, int64(held)+h.dropped)
	assert.Zero(t, h.size)
	assert.Empty(t, h.shared)
}
