package judge

import (
	"slices"
	"strings"

	"otel-evidence.example/collector/internal/contract"
)

// ancestry is what holds for some prompt among those that a receipt rests on.
type ancestry struct {
	untrusted, isMemory, taintedMemory, conflicting bool
	// absent is the least id of an absent prompt.
	absent string
	// owners are those of private memories. Two are enough: a principal can be only one of them.
	owners [2]string
}

func (a *ancestry) include(other ancestry) {
	a.untrusted = a.untrusted || other.untrusted
	a.taintedMemory = a.taintedMemory || other.taintedMemory
	a.conflicting = a.conflicting || other.conflicting
	if a.absent == "" || other.absent != "" && other.absent < a.absent {
		a.absent = other.absent
	}
	for _, owner := range other.owners {
		if free := slices.Index(a.owners[:], ""); free >= 0 && !slices.Contains(a.owners[:], owner) {
			a.owners[free] = owner
		}
	}
}

// Lineage remembers the ancestry of a run's derived prompts, so that each is walked once however
// many receipts rest on it. Discard it when an absent prompt arrives, or a held one is contested.
type Lineage map[[2]string]*derivedPrompt

// Forget drops what it knows of prompts that are no longer held.
func (l Lineage) Forget(events []contract.Event) {
	for position := range events {
		delete(l, [2]string{events[position].ID(), events[position].Text(contract.Component)})
	}
}

// derivedPrompt is a vertex in Tarjan's algorithm: the prompts on a cycle share one ancestry.
type derivedPrompt struct {
	ancestry
	// depth is its position on the path, and low the least that it reaches, until it is done.
	depth, low int
	done       bool
}

// restsOn returns the ancestry of the prompts that a decision or a tool names: of those that are
// proven to be its sources, and of all.
func (j *Judge) restsOn(event *node) (proven, all ancestry) {
	include := func(id string, isProven bool) {
		prompt, _ := j.walk(referenceFrom(event, id, contract.StagePrompt, contract.StagePrompt), "")
		if all.include(prompt); isProven {
			proven.include(prompt)
		}
	}
	parentID := ""
	if isDecision(event) && event.Has(contract.ParentID) {
		parentID = event.Text(contract.ParentID)
		include(parentID, true)
	}
	unproven := unprovenSources(event)
	for id := range event.List(contract.Sources).All() {
		if id != parentID {
			include(id, !unproven[id] && !event.Malformed.Has(contract.SourcesTrail))
		}
	}
	return proven, all
}

// unprovenSources is true for each prompt that the trail names, and only in ways that prove nothing.
func unprovenSources(event *node) map[string]bool {
	if !event.Has(contract.SourcesTrail) {
		return nil
	}
	unproven := map[string]bool{}
	for item := range event.List(contract.SourcesTrail).All() {
		how, rest, _ := strings.Cut(item, " ")
		id, _, _ := strings.Cut(rest, " ")
		soFar, isNamed := unproven[id]
		unproven[id] = (soFar || !isNamed) && (how == "unclassed" || how == "unread" || how == "named" || how == "word" || how == "undeclared")
	}
	return unproven
}

// walk returns a prompt's ancestry, and its vertex if it has a lineage. The referrer's id is set
// if that is a prompt too.
func (j *Judge) walk(wanted reference, referrerID string) (ancestry, *derivedPrompt) {
	j.lookedUp.Build(j.held.Around(wanted.id))
	prompt := j.lookedUp.find(wanted, func(n *node) bool {
		return n.ID() == referrerID && n.Text(contract.Component) == wanted.component
	})
	if prompt == nil {
		j.held.Await(wanted.id)
		return ancestry{absent: wanted.id}, nil
	}
	own, parents := j.ownAncestry(prompt), prompt.List(contract.SourceDerivedFrom)
	if parents == "" {
		return own, nil
	}
	lineage, identity := j.held.Lineage(), [2]string{wanted.id, prompt.Text(contract.Component)}
	if known, found := lineage[identity]; found {
		return known.ancestry, known
	}
	vertex := &derivedPrompt{ancestry: own, depth: len(j.path), low: len(j.path)}
	lineage[identity], j.path = vertex, append(j.path, vertex)
	// The next Build overwrites the prompt.
	next := referenceFrom(prompt, "", contract.StagePrompt, contract.StagePrompt)
	for id := range parents.All() {
		next.id = id
		inherited, parent := j.walk(next, wanted.id)
		vertex.include(inherited)
		if parent != nil && !parent.done {
			vertex.low = min(vertex.low, parent.low)
		}
	}
	if vertex.low == vertex.depth {
		j.closeCycle(vertex)
	}
	return vertex.ancestry, vertex
}

// closeCycle finishes the vertex and those after it on the path, all of which it has included.
func (j *Judge) closeCycle(first *derivedPrompt) {
	members := j.path[first.depth:]
	for _, member := range members {
		first.taintedMemory = first.taintedMemory || member.isMemory && first.untrusted
	}
	for _, member := range members {
		member.ancestry, member.done = first.ancestry, true
	}
	j.path = j.path[:first.depth]
}

func (j *Judge) ownAncestry(prompt *node) ancestry {
	own := ancestry{isMemory: prompt.Has(contract.MemoryOwner), conflicting: prompt.hasRival}
	switch origin := prompt.Text(contract.SourceOrigin); {
	case origin == "user_input", origin == "system":
	case origin == "agent_generated" && prompt.List(contract.SourceDerivedFrom) != "":
	case prompt.Has(contract.SourceID) && j.policy.TrustedSources.Matches(prompt.Text(contract.SourceID)):
	default:
		own.untrusted, own.taintedMemory = true, own.isMemory
	}
	if owner := prompt.Text(contract.MemoryOwner); own.isMemory && !j.policy.SharedMemoryOwners.Matches(owner) {
		own.owners[0] = owner
	}
	return own
}
