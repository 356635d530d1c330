package live

import "time"

// A smaller change of the lead is only the time between two readings.
const smallestStep = int64(100 * time.Millisecond / time.Microsecond)

// clock gives a steady time, which starts as the wall clock's and does not follow its steps. Times
// are in microseconds.
type clock struct {
	wall    func() int64
	started time.Time
	base    int64
	// lead is how far the steady time was ahead of the wall clock at the last reading.
	lead int64
}

func newClock() clock {
	started := time.Now()
	return clock{wall: func() int64 { return time.Now().UnixMicro() }, started: started, base: started.UnixMicro()}
}

func (c *clock) read() (steady, lead int64) {
	steady = c.base + time.Since(c.started).Microseconds()
	if lead = steady - c.wall(); max(lead-c.lead, c.lead-lead) > smallestStep {
		c.lead = lead
	}
	return steady, c.lead
}

// catchUp makes the steady time no earlier than one that a store has kept.
func (c *clock) catchUp(stored int64) {
	steady, _ := c.read()
	c.base += max(stored-steady, 0)
}
