package contract

import (
	"math"
	"strconv"
	"strings"
)

// An earlier time than 2020 shows that the id only looks like one of the recorder's.
const earliestRunMillis = 1_577_836_800_000

// TimeInRunID returns when a run began, in microseconds, if its id is a version 7 UUID as the
// recorder makes them. Otherwise it returns the greatest time.
func TimeInRunID(id string) int64 {
	if len(id) == 32 && id[12] == '7' && strings.IndexByte("89ab", id[16]) >= 0 && IsDigest(id) {
		if millis, _ := strconv.ParseInt(id[:12], 16, 64); millis >= earliestRunMillis {
			return millis * 1000
		}
	}
	return math.MaxInt64
}
