package judge

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"otel-evidence.example/collector/internal/contract"
)

// node is one copy of an event. The fields after `sortKey` are set only on a copy that stands.
type node struct {
	*contract.Event
	sortKey []byte

	// copies are the equal ones, once for each place in which they arrived.
	copies                []*node
	hasRival, redelivered bool
	// parent is set only where the edge holds, and decision is where the edges lead.
	parent, decision *node
	action           string
	reachedFrom      *node
	isParent         bool
	// isUsed says that a decision governs an executed tool.
	isUsed bool
	// repeats is another action's earlier write of the same target under the same idempotency key.
	repeats *node
	receipt
}

// Graph is the reconstruction of a set of events. Building it again reuses its memory.
type Graph struct {
	// With signed, an id is its producer's own: another's use of it displaces nothing.
	signed bool

	storage []node
	// copies take part, and standing are those of them that no other displaces. Both are by id.
	copies, standing []*node
	displaced        []*node
	rejected, seals  []*node
	// attributed is by action, and within one by inOrder.
	attributed []*node
}

// NewGraph returns an empty graph for a policy that lists producers, or one that does not.
func NewGraph(signed bool) *Graph { return &Graph{signed: signed} }

// Build reconstructs the events, which must not change while the graph is in use. Of events that
// are the same in every respect it keeps one, and marks that Repeated.
func (g *Graph) Build(events []contract.Event) {
	g.storage = slices.Grow(g.storage[:0], len(events))[:len(events)]
	g.copies, g.rejected, g.seals = g.copies[:0], g.rejected[:0], g.seals[:0]
	for position := range events {
		added := &g.storage[position]
		*added = node{Event: &events[position]}
		switch {
		case added.Is(contract.Rejected):
			g.rejected = append(g.rejected, added)
		case added.Stage >= contract.StageSeal:
			g.seals = append(g.seals, added)
		default:
			g.copies = append(g.copies, added)
		}
	}
	g.rejected, g.seals = distinct(g.rejected), distinct(g.seals)
	g.deduplicate()
	if g.recoverCarried() {
		g.deduplicate()
	}
	g.attribute()
}

func isPrompt(n *node) bool { return n.Stage == contract.StagePrompt }

func distinct(nodes []*node) []*node {
	slices.SortFunc(nodes, byIdentity)
	kept := nodes[:0]
	for _, next := range nodes {
		if last := len(kept) - 1; last >= 0 && kept[last].ID() == next.ID() && byIdentity(kept[last], next) == 0 {
			kept[last].Marks |= contract.Repeated
			kept[last].Arrived = min(kept[last].Arrived, next.Arrived)
		} else {
			kept = append(kept, next)
		}
	}
	return kept
}

// byIdentity puts the copies of an id together, and first the one that stands.
func byIdentity(a, b *node) int {
	if order := strings.Compare(a.ID(), b.ID()); order != 0 {
		return order
	}
	order := cmp.Compare(a.Marks&contract.Carried, b.Marks&contract.Carried)
	if order == 0 && !a.SaysTheSameAs(b.Event) {
		order = bytes.Compare(a.key(), b.key())
	}
	return cmp.Or(order, a.Place.Compare(&b.Place), cmp.Compare(a.Rejection, b.Rejection),
		strings.Compare(a.Carries(), b.Carries()), strings.Compare(a.Text(contract.TallyID), b.Text(contract.TallyID)))
}

func (n *node) key() []byte {
	if n.sortKey == nil {
		n.sortKey = n.SortKey()
	}
	return n.sortKey
}

func (g *Graph) deduplicate() {
	g.copies = distinct(g.copies)
	g.standing, g.displaced = g.standing[:0], g.displaced[:0]
	for sameID := range runsOf(g.copies, func(a, b *node) bool { return a.ID() == b.ID() }) {
		first, versions, redelivered := len(g.standing), 0, false
		for equal := range runsOf(sameID, func(a, b *node) bool { return a.SaysTheSameAs(b.Event) }) {
			version := equal[0]
			versions++
			redelivered = redelivered || !version.Is(contract.Carried) && (len(equal) > 1 || version.Is(contract.Repeated))
			if g.isTaken(g.standing[first:], version.Text(contract.Component)) {
				g.displaced = append(g.displaced, version)
			} else {
				version.copies = equal
				g.standing = append(g.standing, version)
			}
		}
		for _, version := range g.standing[first:] {
			version.hasRival, version.redelivered = versions > 1, redelivered && !version.Is(contract.Carried)
		}
	}
}

// isTaken reports whether one of the events that stand for an id keeps out the component's own.
func (g *Graph) isTaken(standing []*node, component string) bool {
	return slices.ContainsFunc(standing, func(n *node) bool {
		return !g.signed || n.Text(contract.Component) == component
	})
}

func (g *Graph) recoverCarried() (recovered bool) {
	var decision contract.Event
	for _, tool := range g.copies {
		if tool.CarriedDecision(&decision) && !g.isTaken(withID(g.standing, decision.ID()), decision.Text(contract.Component)) {
			g.copies, recovered = append(g.copies, &node{Event: new(decision)}), true
		}
	}
	return recovered
}

func withID(sorted []*node, id string) []*node {
	start, _ := slices.BinarySearchFunc(sorted, id, func(n *node, id string) int {
		return strings.Compare(n.ID(), id)
	})
	end := start
	for end < len(sorted) && sorted[end].ID() == id {
		end++
	}
	return sorted[start:end]
}

// reference is an event's mention of another, which must be of one of the stages first to last.
type reference struct {
	id, runID, component string
	first, last          contract.Stage
}

func referenceFrom(referrer *node, id string, first, last contract.Stage) reference {
	return reference{id, referrer.Text(contract.RunID), referrer.Text(contract.Component), first, last}
}

// find returns the event, of no other run, that a reference means. Where several producers use
// the id, that is not the referrer itself.
func (g *Graph) find(wanted reference, isReferrer func(*node) bool) *node {
	candidates := withID(g.standing, wanted.id)
	unfit := func(n *node) bool {
		return n.Stage < wanted.first || n.Stage > wanted.last || !inOneRun(n.Text(contract.RunID), wanted.runID)
	}
	if len(candidates) == 1 && !unfit(candidates[0]) {
		return candidates[0]
	}
	fitting := slices.DeleteFunc(slices.Clone(candidates), func(n *node) bool { return unfit(n) || isReferrer(n) })
	if slices.ContainsFunc(fitting, isDecision) {
		fitting = slices.DeleteFunc(fitting, func(n *node) bool { return !isDecision(n) })
	}
	if len(fitting) > 1 {
		fitting = slices.DeleteFunc(fitting, func(n *node) bool { return n.Text(contract.Component) != wanted.component })
	}
	if len(fitting) == 0 {
		return nil
	}
	return fitting[0]
}

// inOneRun goes by what two events say: either may have no run id.
func inOneRun(a, b string) bool { return a == b || a == "" || b == "" }

func isDecision(n *node) bool { return n.Stage == contract.StageDecision }

func (g *Graph) findParent(child *node, first contract.Stage) *node {
	wanted := referenceFrom(child, child.Text(contract.ParentID), first, contract.StageTool)
	return g.find(wanted, func(n *node) bool { return n == child })
}
