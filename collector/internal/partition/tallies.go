package partition

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/contract"
)

const (
	// A first tier does not know the partitions, but a copy for each bucket reaches all that have a run.
	bucketCount = 256
	// While a witness is busy, its watch goes to every bucket this often, in microseconds.
	spreadInterval = 5_000_000
	maxWitnesses   = 4096
)

type watch struct{ since, until int64 }

func bucketOf(runID string) int64 { return int64(xxhash.Sum64String(runID) % bucketCount) }

func keyOfBucket(bucket int64) pcommon.TraceID {
	return traceIDFrom("bucket:" + strconv.FormatInt(bucket, 10))
}

func speakerFor(bucket int64, stream string) func(runID string) bool {
	return func(runID string) bool { return bucketOf(cmp.Or(runID, stream)) == bucket }
}

// keyTally sends the tally to its stream's bucket, where a hole shows. A copy goes to the bucket of
// each run that it names, and with a watch to all.
func (k *Keyer) keyTally(span ptrace.Span, siblings ptrace.SpanSlice) {
	var tally contract.Event
	tally.Read(span.Attributes())
	entries := map[int64][]string{}
	if tally.Malformed == 0 {
		for entry := range tally.List(contract.TallyRuns).All() {
			if runID, _, _ := contract.ReadCount(entry); runID != "" {
				entries[bucketOf(runID)] = append(entries[bucketOf(runID)], entry)
			}
		}
	}
	buckets := slices.Collect(maps.Keys(entries))
	for runID := range tally.List(contract.TallyLostRuns).All() {
		buckets = append(buckets, bucketOf(runID))
	}
	if k.mustSpread(&tally) {
		for bucket := range int64(bucketCount) {
			buckets = append(buckets, bucket)
		}
	}
	home := bucketOf(text(span.Attributes(), contract.TallyStream.Key()))
	span.SetTraceID(keyOfBucket(home))
	span.Attributes().PutInt(keyBucket, home)
	_, isSigned := span.Attributes().Get(contract.Signature.Key())
	slices.Sort(buckets)
	for _, bucket := range slices.Compact(buckets) {
		if bucket == home {
			continue
		}
		copied := siblings.AppendEmpty()
		span.CopyTo(copied)
		copied.SetTraceID(keyOfBucket(bucket))
		if copied.Attributes().PutInt(keyBucket, bucket); !isSigned {
			copied.Attributes().PutStr(contract.TallyRuns.Key(), strings.Join(entries[bucket], ","))
		}
	}
}

// mustSpread reports whether the tally has a watch that should go to every bucket. One that does
// not is outdated by a later one.
func (k *Keyer) mustSpread(tally *contract.Event) bool {
	if tally.List(contract.TallyWatchKinds) == "" || tally.Malformed != 0 {
		return false
	}
	k.lock.Lock()
	defer k.lock.Unlock()
	stream := tally.Text(contract.TallyStream)
	own := watch{tally.Number(contract.TallyWatchSince), tally.Number(contract.TallyWatchUntil)}
	last, isKnown := k.spread[stream]
	if isKnown && tally.Has(contract.TallyRuns) && last.since == own.since && last.until < own.until && own.until < last.until+spreadInterval {
		return false
	}
	if k.spread == nil || len(k.spread) >= maxWitnesses {
		k.spread = map[string]watch{}
	}
	k.spread[strings.Clone(stream)] = own
	return true
}
