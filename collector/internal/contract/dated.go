package contract

import (
	"math"
	"strconv"
	"strings"
)

// A time before 2020 or after 2100 shows that an id only looks dated.
const earliestMillis, latestMillis = 1_577_836_800_000, 4_102_444_800_000

// Undated is the time of an id that has none. It is later than any other.
const Undated = math.MaxInt64

// TimeInID returns when a run or an action began, in microseconds, if its id is a version 7 UUID.
// The recorder puts the random half of such an id first, and an application may leave it last.
func TimeInID(id string) int64 {
	if id = strings.ReplaceAll(id, "-", ""); len(id) != 32 || !IsDigest(id) {
		return Undated
	}
	for _, halves := range [...][2]string{{id[16:], id[:16]}, {id[:16], id[16:]}} {
		dated, random := halves[0], halves[1]
		if dated[12] != '7' || strings.IndexByte("89ab", random[0]) < 0 {
			continue
		}
		if millis, _ := strconv.ParseInt(dated[:12], 16, 64); millis >= earliestMillis && millis < latestMillis {
			fraction, _ := strconv.ParseInt(dated[13:], 16, 64)
			return millis*1000 + fraction*1000/4096
		}
	}
	return Undated
}
