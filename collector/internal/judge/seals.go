package judge

import (
	"maps"
	"slices"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/policy"
)

// RunFindings are those that count against every action of a run.
type RunFindings struct {
	Findings   []Finding
	HasActions bool
}

// IsAnAction reports whether the run has findings and no action to bear them.
func (r RunFindings) IsAnAction() bool { return len(r.Findings) > 0 && !r.HasActions }

// isGap reports whether the finding says that a run's evidence may not be whole.
func isGap(found Finding) bool {
	return found.Rule == contract.EvidenceGap || found.Rule == contract.MissingSeal
}

// Ledger gathers what the producers of some runs emitted and sealed.
type Ledger map[string]*runEntries

type runEntries struct {
	hasEvents, hasActions bool
	rejected              []Finding
	producers             map[string]*producerEntries
}

type entry struct {
	id     string
	isSeal bool
}

type producerEntries struct {
	hasSeal bool
	// held says of each event and seal whether a seal must name it.
	held map[entry]bool
	// named has the time at which a seal first named it.
	named map[entry]int64
}

// Enter adds a graph's events.
func (l Ledger) Enter(graph *Graph, rules *policy.Policy) {
	for _, event := range graph.rejected {
		if IsOfRun(event.Event) {
			run := l.run(event)
			if found := findingOnOutsider(event.Event, rules); !slices.Contains(run.rejected, found) {
				run.rejected = append(run.rejected, found)
			}
		}
	}
	for _, event := range graph.standing {
		if event.Has(contract.RunID) {
			run := l.run(event)
			run.hasEvents, run.hasActions = true, run.hasActions || event.action != ""
			run.producer(event).held[entry{id: event.ID()}] = true
		}
	}
	for _, seal := range graph.seals {
		if !seal.Has(contract.Component) {
			continue
		}
		producer, own := l.run(seal).producer(seal), entry{seal.ID(), true}
		producer.hasSeal = true
		producer.held[own] = producer.held[own] || seal.Text(contract.SealState) == "open"
		for id := range seal.List(contract.SealEvents).All() {
			producer.name(entry{id: id}, seal.Arrived)
		}
		if seal.Has(contract.SealPrevious) {
			producer.name(entry{seal.Text(contract.SealPrevious), true}, seal.Arrived)
		}
	}
}

func (l Ledger) run(event *node) *runEntries {
	id := event.Text(contract.RunID)
	if l[id] == nil {
		l[id] = &runEntries{producers: map[string]*producerEntries{}}
	}
	return l[id]
}

func (r *runEntries) producer(event *node) *producerEntries {
	name := event.Text(contract.Component)
	if r.producers[name] == nil {
		r.producers[name] = &producerEntries{held: map[entry]bool{}, named: map[entry]int64{}}
	}
	return r.producers[name]
}

func (p *producerEntries) name(named entry, time int64) {
	if since, found := p.named[named]; !found || time < since {
		p.named[named] = time
	}
}

// Gap is an evidence_gap, and the time since when it has been known.
type Gap struct {
	Finding
	Since int64
}

// Balance is where one run's seals stand.
type Balance struct {
	RunID                 string
	HasEvents, HasActions bool
	// Rejected are the findings on prompts and seals that are not authentic.
	Rejected []Finding
	Gaps     []Gap
	// Unsealed are the missing_seal findings that hold if nothing more comes.
	Unsealed []Finding

	lacksAProducer bool
	// unlisted has the component and the id of each event that awaits its seal.
	unlisted [][2]string
}

// Forgotten reports whether a seal should be excused for naming an event or a seal that is not held.
type Forgotten func(component, id string) bool

// Balances returns that of each run, by id.
func (l Ledger) Balances(rules *policy.Policy, isForgotten Forgotten) []Balance {
	var balances []Balance
	for _, runID := range slices.Sorted(maps.Keys(l)) {
		run := l[runID]
		balance := Balance{RunID: runID, HasEvents: run.hasEvents, HasActions: run.hasActions, Rejected: run.rejected}
		names := slices.AppendSeq(slices.Collect(maps.Keys(rules.Producers)), maps.Keys(run.producers))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			entries, sealing := run.producers[name], rules.Producers[name].Seals
			if entries == nil && sealing == policy.Always && len(run.producers) > 0 {
				entries = &producerEntries{}
			}
			if entries != nil && (sealing != policy.Never || entries.hasSeal) {
				balance.add(name, entries, rules, isForgotten)
			}
		}
		slices.SortFunc(balance.unlisted, comparePairs)
		balances = append(balances, balance)
	}
	return balances
}

func (b *Balance) add(name string, entries *producerEntries, rules *policy.Policy, isForgotten Forgotten) {
	found := Finding{Rule: contract.EvidenceGap, Stage: rules.LastStageOf(name), Provisional: true}
	var absentSince []int64
	for named, since := range entries.named {
		if _, isHeld := entries.held[named]; !isHeld && !isForgotten(name, named.id) {
			absentSince = append(absentSince, since)
		}
	}
	if len(absentSince) > 0 {
		b.Gaps = append(b.Gaps, Gap{found, slices.Min(absentSince)})
	}
	if rules.Producers[name].Seals == policy.Never {
		return
	}
	isUnsealed := !entries.hasSeal
	for held, mustBeNamed := range entries.held {
		if _, isNamed := entries.named[held]; mustBeNamed && !isNamed {
			isUnsealed = true
			if !held.isSeal {
				b.unlisted = append(b.unlisted, [2]string{name, held.id})
			}
		}
	}
	if found.Rule = contract.MissingSeal; isUnsealed {
		b.Unsealed = append(b.Unsealed, found)
	}
	b.lacksAProducer = b.lacksAProducer || !entries.hasSeal && rules.Producers[name].Seals == policy.Always
}

// IsComplete reports whether the seals cover the run to its end.
func (b *Balance) IsComplete() bool { return len(b.Gaps)+len(b.Unsealed) == 0 }

// VouchesFor reports whether the events are sealed and nothing is known to be absent. The run may
// still go on.
func (b *Balance) VouchesFor(events []*contract.Event) bool {
	return !b.lacksAProducer && len(b.Gaps) == 0 && !slices.ContainsFunc(events, func(event *contract.Event) bool {
		_, isUnlisted := slices.BinarySearchFunc(b.unlisted, [2]string{event.Text(contract.Component), event.ID()}, comparePairs)
		return isUnlisted
	})
}

func comparePairs(a, b [2]string) int { return slices.Compare(a[:], b[:]) }
