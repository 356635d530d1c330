package judge

import (
	"cmp"
	"iter"
	"slices"

	"otel-evidence.example/collector/internal/contract"
)

// Counted yields the events that have arrived for a tally: each that stands, once for each tally
// that one of its equal copies names.
func (g *Graph) Counted() iter.Seq[*contract.Event] {
	return func(yield func(*contract.Event) bool) {
		for _, event := range g.standing {
			for position, arrived := range event.copies {
				name := arrived.Text(contract.TallyID)
				isFirst := !slices.ContainsFunc(event.copies[:position], func(n *node) bool { return n.Text(contract.TallyID) == name })
				if name != "" && isFirst && !yield(arrived.Event) {
					return
				}
			}
		}
	}
}

// ShortCount is the finding where fewer events have arrived than a tally lists.
func ShortCount(stage contract.Stage) Finding { return gapIn(contract.TallyRuns, stage, true) }

// DeclaredLoss is the finding where a tally says that something was lost.
func DeclaredLoss(stage contract.Stage) Finding { return gapIn(contract.TallyLostRuns, stage, false) }

// AbsentTally is the finding where a stream's numbers have a hole.
func AbsentTally(stage contract.Stage) Finding { return gapIn(contract.TallyNumber, stage, true) }

func gapIn(field contract.Field, stage contract.Stage, isProvisional bool) Finding {
	return Finding{Rule: contract.EvidenceGap, Stage: stage, Field: field.String(), Provisional: isProvisional}
}

// IsFromTally reports whether the finding is one of those three.
func IsFromTally(found Finding) bool { return found.Rule == contract.EvidenceGap && found.Field != "" }

// Numbers are those of a stream's tallies that have arrived, as stretches with no hole, in order.
type Numbers []Stretch

// Stretch is some tallies in a row.
type Stretch struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
	// LastTime is the time of its last tally.
	LastTime int64 `json:"last_time"`
	// HoleSince is when the hole below it became known, or 0 if that hole is no finding.
	HoleSince int64 `json:"hole_since,omitempty"`
}

// Find returns the position of the stretch that has the number, or else of the next one.
func (n Numbers) Find(number int64) (position int, hasArrived bool) {
	position, _ = slices.BinarySearchFunc(n, number, func(s Stretch, number int64) int { return cmp.Compare(s.Last, number) })
	return position, position < len(n) && n[position].First <= number
}

// Add notes a tally. If its time is before the horizon, the next ones may have gone to another
// validator, so a hole after it is no finding.
func (n *Numbers) Add(number, time, horizon, now int64) {
	position, hasArrived := n.Find(number)
	if hasArrived {
		return
	}
	all, added := *n, Stretch{First: number, Last: number, LastTime: time}
	switch isLast := position == len(all); {
	case position > 0 && !isLast:
		added.HoleSince = all[position].HoleSince
	case position > 0 && all[position-1].LastTime >= horizon:
		added.HoleSince = now
	case position == 0 && !isLast && time >= horizon:
		all[0].HoleSince = now
	}
	all = slices.Insert(all, position, added)
	for _, upper := range [...]int{position + 1, position} {
		if upper > 0 && upper < len(all) && all[upper-1].Last+1 == all[upper].First {
			all[upper-1].Last, all[upper-1].LastTime = all[upper].Last, all[upper].LastTime
			all = slices.Delete(all, upper, upper+1)
		}
	}
	*n = all
}

// HoleAt returns since when the number has been known to be absent, or 0.
func (n Numbers) HoleAt(number int64) (since int64) {
	if position, hasArrived := n.Find(number); !hasArrived && position > 0 && position < len(n) {
		return n[position].HoleSince
	}
	return 0
}

// Holes yields the first number of each hole that is a finding.
func (n Numbers) Holes() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for position := 1; position < len(n); position++ {
			if n[position].HoleSince != 0 && !yield(n[position-1].Last+1) {
				return
			}
		}
	}
}

// StartsAt reports whether the input begins in the middle of the stream, with this tally.
func (n Numbers) StartsAt(number int64) bool { return len(n) > 0 && n[0].First == number && number > 1 }

// Watch says that a witness has reported every write to a kind of target between two times.
type Watch struct {
	Witness string `json:"witness"`
	Since   int64  `json:"since"`
	Until   int64  `json:"until"`
}

// Covers reports whether it lasted all that time, and is by none of the components.
func (w Watch) Covers(start, end int64, apartFrom []string) bool {
	return w.Since <= start && end <= w.Until && !slices.Contains(apartFrom, w.Witness)
}

// WatchOf returns a tally's watch, if it has one that counts.
func (j *Judge) WatchOf(tally *contract.Event) (Watch, bool) {
	watch := Watch{tally.Text(contract.Component), tally.Number(contract.TallyWatchSince), tally.Number(contract.TallyWatchUntil)}
	producer, isListed := j.policy.Producers[watch.Witness]
	mayWatch := !isListed || slices.Contains(producer.Stages, contract.StageEffect)
	return watch, mayWatch && tally.Has(contract.TallyWatchSince) && tally.Has(contract.TallyWatchUntil)
}
