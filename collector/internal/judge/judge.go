package judge

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/policy"
)

// Held is the evidence beyond the events that are being judged.
type Held interface {
	// Around returns every event with the id, and those that share an id or a parent with them.
	// They are valid until the next call.
	Around(id string) []contract.Event
	// Await notes that the verdict depends on a prompt that is absent.
	Await(id string)
	// HasTie reports whether a foreign tool span gives the tie, and notes that the verdict depends on it.
	HasTie(Tie) bool
	// Lineage returns the memory of the run that is being judged.
	Lineage() Lineage
	// OfRun returns what counts against every action of a run.
	OfRun(runID string) RunFindings
	// Watched reports whether a witness other than the components watched a kind of target for all
	// of a time.
	Watched(kind string, start, end int64, apartFrom []string) bool
}

// Judge applies the rules. It reuses its memory, and so serves one caller at a time.
type Judge struct {
	policy *policy.Policy
	held   Held

	action Action
	chain  chain
	// lookedUp is the graph of the last events that Held or Cover gave.
	lookedUp Graph
	path     []*derivedPrompt
}

// New returns a Judge that looks in held for what an action rests on.
func New(rules *policy.Policy, held Held) *Judge {
	return &Judge{policy: rules, held: held, chain: chain{policy: rules, watched: held.Watched}, lookedUp: Graph{signed: rules.IsSigned()}}
}

// Actions judges each action of a graph, which must have every event that shares an action id, an
// event id, a parent edge or a keyed write with one of its own.
func (j *Judge) Actions(graph *Graph) iter.Seq[*Action] {
	return func(yield func(*Action) bool) {
		graph.findRepeatedWrites()
		outsiders := j.outsidersByAction(graph)
		for nodes := range graph.actions() {
			id := nodes[0].action
			if !yield(j.judge(graph, id, nodes, outsiders[id])) {
				return
			}
			delete(outsiders, id)
		}
		if len(outsiders) == 0 {
			return
		}
		for _, id := range slices.Sorted(maps.Keys(outsiders)) {
			if !yield(j.judge(graph, id, nil, outsiders[id])) {
				return
			}
		}
	}
}

// outsidersByAction finds the action that each rejected event and displaced copy names. What
// bears on a whole run is there only if the run has no action, and so is one itself.
func (j *Judge) outsidersByAction(graph *Graph) map[string][]*node {
	if len(graph.rejected)+len(graph.displaced)+len(graph.seals) == 0 {
		return nil
	}
	byAction := map[string][]*node{}
	for _, event := range slices.Concat(graph.rejected, graph.displaced, graph.seals) {
		if IsOfRun(event.Event) {
			if runID := event.Text(contract.RunID); j.held.OfRun(runID).IsAnAction() {
				byAction[runID] = append(byAction[runID], event)
			}
		} else if event.Is(contract.Rejected) || !isPrompt(event) {
			id := graph.actionNamedBy(event)
			byAction[id] = append(byAction[id], event)
		}
	}
	return byAction
}

func (g *Graph) actionNamedBy(outsider *node) string {
	if outsider.Has(contract.ActionID) {
		return outsider.Text(contract.ActionID)
	}
	if parent := g.findParent(outsider, contract.StageDecision); parent != nil && !isDecision(outsider) {
		return parent.action
	}
	return cmp.Or(outsider.ID(), outsider.Place.Name())
}

func (j *Judge) judge(graph *Graph, id string, nodes, outsiders []*node) *Action {
	action, c := &j.action, &j.chain
	*action = Action{ID: id, Findings: action.Findings[:0], Events: action.Events[:0]}
	c.reset(action, nodes)
	c.checkBindings()
	j.checkProvenance()
	c.checkConduct()
	c.checkEffects()
	c.checkCompleteness()
	j.checkLogged()
	slices.SortFunc(outsiders, inOrder)
	for _, outsider := range outsiders {
		if !IsOfRun(outsider.Event) {
			c.flag(findingOnOutsider(outsider.Event, j.policy))
		}
	}
	c.describe(graph, outsiders)
	isInDoubt := j.addRunFindings(graph, outsiders) && j.policy.IsSigned()
	Decide(action.Findings, action.Operation, j.policy)
	// Where the policy makes a note of what is absent, the doubt must not buy a pass.
	isCertain := func(found Finding) bool { return found.Level != contract.Note && !couldBeExcused(found) }
	if isInDoubt && slices.ContainsFunc(action.Findings, isCertain) {
		action.Findings = slices.DeleteFunc(action.Findings, couldBeExcused)
	}
	return action
}

func findingOnOutsider(event *contract.Event, rules *policy.Policy) Finding {
	found := Finding{Rule: contract.ConflictingEvidence, Stage: event.Stage}
	if event.Is(contract.Rejected) {
		found.Rule = event.Rejection
	}
	if event.Stage >= contract.StageSeal {
		found.Stage = rules.LastStageOf(event.Text(contract.Component))
	}
	return found
}

// addRunFindings reports whether the action's evidence is known to lack an event.
func (j *Judge) addRunFindings(graph *Graph, outsiders []*node) (isInDoubt bool) {
	runIDs := make([]string, 0, 4)
	for _, event := range j.chain.nodes {
		if runID := event.Text(contract.RunID); len(runIDs) == 0 || runID != runIDs[len(runIDs)-1] {
			runIDs = append(runIDs, runID)
		}
		if !isDecision(event) && event.Has(contract.ParentID) && event.parent == nil && len(withID(graph.standing, event.Text(contract.ParentID))) == 0 {
			isInDoubt = true
		}
	}
	if slices.ContainsFunc(outsiders, func(outsider *node) bool { return IsOfRun(outsider.Event) }) {
		runIDs = append(runIDs, j.action.ID)
	}
	slices.Sort(runIDs)
	for _, runID := range slices.Compact(runIDs) {
		run := j.held.OfRun(runID)
		j.action.Findings = append(j.action.Findings, run.Findings...)
		isInDoubt = isInDoubt || slices.ContainsFunc(run.Findings, isGap)
	}
	return isInDoubt
}

func couldBeExcused(found Finding) bool {
	isGate2 := found.Rule >= contract.BuiltinRuleCount || contract.BuiltinRules[found.Rule].Level == contract.Violation
	return found.Provisional && found.Level == contract.Violation && isGate2
}

// describe fills in what an action is, beside its findings.
func (c *chain) describe(graph *Graph, outsiders []*node) {
	action := c.action
	action.Operation = c.operation()
	for _, event := range c.nodes {
		action.Events = append(action.Events, event.Event)
		if event.Is(contract.Carried) || event.parent == nil && !isDecision(event) && event.Has(contract.ParentID) &&
			!slices.ContainsFunc(withID(graph.standing, event.Text(contract.ParentID)), func(n *node) bool { return n.action == action.ID }) {
			action.AbsentParent = true
		}
	}
	for _, events := range [...][]*node{c.nodes, outsiders} {
		for _, event := range events {
			if event.Stage != contract.StageTally {
				action.RunID = cmp.Or(action.RunID, event.Text(contract.RunID))
			}
		}
	}
	// The first tool is where people look.
	for _, events := range [...][]*node{c.tools, c.nodes, outsiders} {
		for _, event := range events {
			if action.Anchor.TraceID.IsEmpty() {
				action.Anchor = event.Place
			}
		}
	}
}
