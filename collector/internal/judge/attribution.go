package judge

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"otel-evidence.example/collector/internal/contract"
)

// attribute gives each event its action and the decision that its edges lead to.
func (g *Graph) attribute() {
	for _, child := range g.standing {
		switch child.Stage {
		case contract.StageTool:
			child.parent = g.findParent(child, contract.StageDecision)
		case contract.StageEffect:
			child.parent = g.findParent(child, contract.StageTool)
		}
		if child.parent != nil && (child.Has(contract.Logged) || child.parent.Has(contract.Logged)) {
			child.parent = nil
		}
	}
	g.breakCycles()
	g.attributed = g.attributed[:0]
	for _, event := range g.standing {
		if !isPrompt(event) && inherit(event) {
			g.attributed = append(g.attributed, event)
			if event.decision != nil && event.IsExecuted() {
				event.decision.isUsed = true
			}
		}
	}
	slices.SortFunc(g.attributed, func(a, b *node) int {
		if a.action != b.action {
			return strings.Compare(a.action, b.action)
		}
		return inOrder(a, b)
	})
}

func (g *Graph) breakCycles() {
	for _, start := range g.standing {
		at := start
		for at != nil && at.reachedFrom == nil {
			at.reachedFrom, at = start, at.parent
		}
		if at != nil && at.reachedFrom == start {
			for at != nil {
				at.parent, at = nil, at.parent
			}
		}
	}
}

// inherit gives the event, and those above it that lack them, an action and a decision. It
// reports false for an effect that belongs to no action.
func inherit(event *node) bool {
	top := event
	for top.action == "" && top.parent != nil {
		top = top.parent
	}
	if top.action == "" {
		top.action = top.Text(contract.ActionID)
		if top.action == "" && (top.Malformed != 0 || top.IsWrite() || isOfKind(top, "unknown")) {
			top.action = top.ID()
		}
		if isDecision(top) {
			top.decision = top
		}
	}
	for below := event; below != top; below = below.parent {
		below.action, below.decision = top.action, top.decision
	}
	return event.action != ""
}

// actions yields the events of each action.
func (g *Graph) actions() iter.Seq[[]*node] {
	return runsOf(g.attributed, func(a, b *node) bool { return a.action == b.action })
}

// inOrder sorts by stage, then earliest first. An event with no usable time counts as the earliest.
func inOrder(a, b *node) int {
	if a.Stage != b.Stage {
		return cmp.Compare(a.Stage, b.Stage)
	}
	return cmp.Or(
		cmp.Compare(a.timeOr(-1), b.timeOr(-1)),
		strings.Compare(a.ID(), b.ID()),
		strings.Compare(a.Text(contract.Component), b.Text(contract.Component)),
	)
}

func (n *node) timeOr(otherwise int64) int64 {
	if n.Has(contract.Time) {
		return n.Number(contract.Time)
	}
	return otherwise
}

// runsOf yields the stretches of a sorted slice whose members belong together.
func runsOf[T any](sorted []T, together func(a, b T) bool) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for start, end := 0, 1; start < len(sorted); start, end = end, end+1 {
			for end < len(sorted) && together(sorted[start], sorted[end]) {
				end++
			}
			if !yield(sorted[start:end]) {
				return
			}
		}
	}
}
