package contract

import (
	"math"
	"strconv"
	"strings"
)

// An earlier time than 2020 shows that the id only looks like one of the recorder's.
const earliestMillis = 1_577_836_800_000

// Undated is the time of an id that has none. It is later than any other.
const Undated = math.MaxInt64

// TimeInID returns when a run or an action began, in microseconds, if its id is a version 7 UUID as
// the recorder makes them.
func TimeInID(id string) int64 {
	if len(id) == 32 && id[12] == '7' && strings.IndexByte("89ab", id[16]) >= 0 && IsDigest(id) {
		if millis, _ := strconv.ParseInt(id[:12], 16, 64); millis >= earliestMillis {
			fraction, _ := strconv.ParseInt(id[13:16], 16, 64)
			return millis*1000 + (fraction*1000+4095)/4096
		}
	}
	return Undated
}
