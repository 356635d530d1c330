package contract

import (
	"iter"
	"strconv"
	"strings"
)

const maxCountDigits = 9

// TallyName is the id that the events of a tally carry.
func TallyName(stream string, number int64) string {
	return stream + ":" + strconv.FormatInt(number, 10)
}

// SplitTallyName is the inverse of TallyName. The number is 0 if the id has none.
func SplitTallyName(name string) (stream string, number int64) {
	colon := strings.LastIndexByte(name, ':')
	if number, isNumber := ParseNumber(name[colon+1:]); isNumber {
		return name[:max(colon, 0)], number
	}
	return name, 0
}

// ReadCount reads an entry of `tally.runs`. The run id is empty for the events that have none.
func ReadCount(entry string) (runID string, count int32, isValid bool) {
	runID, digits, _ := strings.Cut(strings.TrimSuffix(entry, "!"), "=")
	number, isNumber := ParseNumber(digits)
	return runID, int32(number), isNumber && len(digits) <= maxCountDigits && (runID == "" || isID(runID))
}

// Counts yields how many events of each run a well-formed tally counts.
func (e *Event) Counts() iter.Seq2[string, int32] {
	return func(yield func(string, int32) bool) {
		for entry := range e.List(TallyRuns).All() {
			if runID, count, _ := ReadCount(entry); !yield(runID, count) {
				return
			}
		}
	}
}

func (e *Event) checkCounts() {
	for entry := range e.List(TallyRuns).All() {
		if _, _, isValid := ReadCount(entry); !isValid {
			e.Malformed.Add(TallyRuns)
		}
	}
}
