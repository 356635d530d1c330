package judge

import (
	"regexp"
	"slices"
	"strconv"

	"otel-evidence.example/collector/internal/contract"
)

// These stand in place of a change.
const (
	// anyChange is that of a pair which approves any.
	anyChange = ""
	// wholeBatch is that of an effect which stands for all the pairs of its target.
	wholeBatch = "*"
	// misplaced is that of an effect which fits no pair of its target.
	misplaced = "!"
)

var pairForm = regexp.MustCompile(`^([0-9]{1,9}):([0-9]{0,9}):([0-9]{1,9}):([0-9]{1,9})$`)

type pair struct{ target, change string }

type count struct{ least, most int64 }

// approval says which change a decision approves for which target, and how often.
type approval struct {
	// pairs is by target and change. It is nil if the decision has none, or unusable ones.
	pairs       map[string]map[string]count
	unpaired    map[string]bool
	hasBadPairs bool
}

func approvalOf(decision *node) *approval {
	if !decision.Has(contract.Pairs) {
		if decision.Malformed.Has(contract.Pairs) {
			return &withBadPairs
		}
		return &withNoPairs
	}
	targets := slices.Collect(decision.List(contract.Targets).All())
	changes := slices.Collect(decision.List(contract.Changes).All())
	read := &approval{pairs: map[string]map[string]count{}, unpaired: map[string]bool{}}
	for _, change := range changes {
		read.unpaired[change] = true
	}
	for item := range decision.List(contract.Pairs).All() {
		parts := pairForm.FindStringSubmatch(item)
		if parts == nil {
			return &withBadPairs
		}
		var numbers [4]int
		for position := range numbers {
			numbers[position], _ = strconv.Atoi(parts[position+1])
		}
		if numbers[0] >= len(targets) || parts[2] != "" && numbers[1] >= len(changes) {
			return &withBadPairs
		}
		target, change := targets[numbers[0]], anyChange
		if parts[2] != "" {
			change = changes[numbers[1]]
		}
		if _, isRepeated := read.pairs[target][change]; isRepeated {
			return &withBadPairs
		}
		if read.pairs[target] == nil {
			read.pairs[target] = map[string]count{}
		}
		read.pairs[target][change] = count{int64(numbers[2]), int64(numbers[3])}
		delete(read.unpaired, change)
	}
	if len(targets) == 0 || len(read.pairs) != len(targets) {
		return &withBadPairs
	}
	return read
}

var withNoPairs, withBadPairs = approval{}, approval{hasBadPairs: true}

// changesOf allows for a decision that has bound the change as it stood.
func changesOf(decision, effect *node) contract.List {
	verbatim := contract.List(effect.Text(contract.ChangeVerbatim))
	isBound := !decision.Has(contract.Pairs) || decision.pairs != nil && !decision.unpaired[string(verbatim)]
	if isBound && verbatim.Meets(decision.List(contract.Changes)) {
		return verbatim
	}
	return effect.List(contract.Changes)
}

// pairsMet returns each of the effect's targets that has pairs, with the change of the one that fits.
func pairsMet(decision, effect *node) map[pair]bool {
	if decision.pairs == nil || !haveSameKey(decision, effect) {
		return nil
	}
	changes := slices.Collect(changesOf(decision, effect).All())
	if len(changes) == 0 || isTangled(effect) {
		changes = []string{anyChange}
	}
	met := map[pair]bool{}
	for target := range effect.List(contract.Targets).All() {
		if approved := decision.pairs[target]; approved != nil {
			for _, change := range changes {
				met[pair{target, decision.fitting(approved, change)}] = true
			}
		}
	}
	return met
}

func (a *approval) fitting(approved map[string]count, change string) string {
	for _, fit := range [...]string{change, anyChange} {
		if _, found := approved[fit]; found {
			return fit
		}
	}
	if change == anyChange || a.unpaired[change] {
		return wholeBatch
	}
	return misplaced
}

// isTangled reports whether the effect leaves open which of its changes went to which of its targets.
func isTangled(effect *node) bool {
	hasSeveral := func(list contract.List) bool { return list != "" && !list.IsSingle() }
	return hasSeveral(effect.List(contract.Targets)) && hasSeveral(effect.List(contract.Changes))
}
