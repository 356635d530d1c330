package judge

import (
	"slices"
	"strings"

	"otel-evidence.example/collector/internal/contract"
)

// checkEffects asks whether each approved change was made, no other, and none too often.
func (c *chain) checkEffects() {
	for _, decision := range c.decisions {
		decision.approval = approvalOf(decision)
	}
	for _, effect := range c.effects {
		if decision := c.governing(effect); permits(decision) {
			c.checkChange(decision, effect)
		}
	}
	if len(c.writes) > 1 {
		c.checkWriteCounts()
	}
	isInDoubt := len(c.effects) > len(c.writes) && c.checkUnknownEffects()
	for _, decision := range c.receipts {
		if decision.hasBadPairs {
			c.flagUnverifiable(decision, contract.Pairs)
		}
		if decision.Number(contract.WritesMax) > 0 && len(decision.governed) > 0 && !isInDoubt {
			c.checkOutcome(decision)
		}
	}
}

func (c *chain) flagUnverifiable(decision *node, field contract.Field) {
	c.flagUnder(decision, Finding{Rule: contract.UnverifiableBinding, Stage: contract.StageEffect, Field: field.String()})
}

func (c *chain) checkChange(decision, effect *node) {
	var met map[pair]bool
	if effect.IsWrite() {
		met = pairsMet(decision, effect)
	}
	isPaired := len(met) > 0
	for target := range effect.List(contract.Targets).All() {
		isPaired = isPaired && decision.pairs[target] != nil
	}
	if len(met) > 0 && isTangled(effect) {
		isPaired = false
		c.flagUnverifiable(decision, contract.Pairs)
	}
	needsNone, isMisplaced := isPaired, false
	for each := range met {
		needsNone = needsNone && each.change == anyChange
		isMisplaced = isMisplaced || each.change == misplaced
	}
	approved := decision.List(contract.Changes)
	if effect.IsWrite() && approved != "" && effect.List(contract.Changes) == "" && !needsNone {
		c.flagUnverifiable(decision, contract.Changes)
	}
	if !effect.Has(contract.Changes) || !decision.Has(contract.Changes) || !haveSameKey(decision, effect) {
		return
	}
	c.noteCompared(decision, contract.Changes.String())
	// What a target already held is no change, and an unusable field could have excused one.
	if isOfKind(effect, "none") || decision.hasBadPairs || effect.Malformed.Has(contract.ChangeVerbatim) {
		return
	}
	if isMisplaced || !isPaired && !changesOf(decision, effect).Within(approved) {
		c.flagUnder(decision, Finding{
			Rule: contract.ChangeMismatch, Stage: contract.StageEffect, Field: contract.Changes.String(),
			Provisional: effect.decision == nil,
		})
	}
}

func isOfKind(effect *node, kind string) bool { return effect.Text(contract.EffectKind) == kind }

func (c *chain) checkWriteCounts() {
	// A place is a target under a key, or a pair of a decision.
	type place struct {
		decision *node
		key      string
		pair
	}
	blurred := anyMalformed(c.nodes, contract.ParentID, contract.DecisionOutcome, contract.ToolStatus, contract.EffectKind)
	general, limits, counts := int64(1), map[place]int64{}, map[place]int64{}
	for _, decision := range c.decisions {
		if !decision.isReceipt && (!blurred || decision.Withholds()) {
			continue
		}
		if !decision.Has(contract.WritesMax) || decision.hasBadPairs {
			return // a field of the wrong form could have raised the limit
		}
		general = max(general, decision.Number(contract.WritesMax))
		for target, approved := range decision.pairs {
			var most int64
			for change, count := range approved {
				most += count.most
				limits[place{decision: decision, pair: pair{target, change}}] = max(1, count.most)
			}
			whole := place{key: decision.Text(contract.KeyID), pair: pair{target: target}}
			limits[whole] = max(limits[whole], most)
		}
	}
	// A write of a target's whole change has made each of its pairs `least` times.
	wholes := map[place]bool{}
	isExceeded := false
	for _, write := range c.writes {
		for target := range write.List(contract.Targets).All() {
			if write.Has(contract.KeyID) {
				whole := place{key: write.Text(contract.KeyID), pair: pair{target: target}}
				counts[whole]++
				isExceeded = isExceeded || counts[whole] > max(general, limits[whole])
			}
		}
		if decision := c.governing(write); decision != nil {
			for met := range pairsMet(decision, write) {
				own := place{decision: decision, pair: met}
				counts[own]++
				isExceeded = isExceeded || limits[own] > 0 && counts[own] > limits[own]
				if met.change == wholeBatch && write.List(contract.Changes) != "" && !isTangled(write) {
					wholes[own] = true
				}
			}
		}
	}
	for whole := range wholes {
		for change, count := range whole.decision.pairs[whole.target] {
			own := place{decision: whole.decision, pair: pair{whole.target, change}}
			isExceeded = isExceeded || counts[own] > 0 && counts[own]+count.least > limits[own]
		}
	}
	if isExceeded {
		c.flag(Finding{
			Rule: contract.DuplicateEffect, Stage: contract.StageEffect, Field: contract.WritesMax.String(),
			// An event that leads to no decision may belong to a receipt that approves more.
			Provisional: slices.ContainsFunc(c.nodes, func(event *node) bool { return event.decision == nil }),
		})
	}
}

// checkUnknownEffects reports whether a request's outcome stays unknown. A replay of it shows that
// it took effect once.
func (c *chain) checkUnknownEffects() bool {
	requestOf := func(effect *node, target string) [3]string {
		return [3]string{effect.Text(contract.KeyID), effect.Text(contract.IdempotencyKey), target}
	}
	replayed := map[[3]string]int64{}
	for _, effect := range c.effects {
		if isOfKind(effect, "none") && effect.List(contract.Changes) == "" {
			for target := range effect.List(contract.Targets).All() {
				replayed[requestOf(effect, target)] = effect.timeOr(0)
			}
		}
	}
	isUnknown := false
	for _, effect := range c.effects {
		if isOfKind(effect, "unknown") {
			isUnknown = isUnknown || effect.List(contract.Targets) == ""
			for target := range effect.List(contract.Targets).All() {
				time, found := replayed[requestOf(effect, target)]
				isUnknown = isUnknown || !found || time < effect.timeOr(0)
			}
		}
	}
	if isUnknown {
		c.flagProvisional(contract.OutcomeUnknown, contract.StageEffect)
	}
	return isUnknown
}

func (c *chain) checkOutcome(decision *node) {
	seen := seen{keys: map[string]bool{}, targets: map[string]bool{}}
	c.fillSeen(&seen, decision)
	var failed []*node
	asked := watchQuestion{chain: c, decision: decision}
	for _, tool := range decision.governed {
		switch {
		case !seen.lacksSomething(decision, tool):
		case tool.Text(contract.ToolStatus) == "ok":
			if !namesNothing(decision, tool) || !asked.covers(tool) {
				c.flagProvisional(contract.MissingEffect, contract.StageEffect)
			}
		case !tool.isParent: // The last hop knows best how the call ended.
			failed = append(failed, tool)
		}
	}
	if len(failed) == 0 {
		return
	}
	hasWritten := slices.ContainsFunc(c.writes, func(write *node) bool { return c.governing(write) == decision })
	for _, tool := range failed {
		if !asked.covers(tool) {
			c.flagProvisional(contract.OutcomeUnknown, contract.StageEffect)
		} else if hasWritten {
			c.flagProvisional(contract.MissingEffect, contract.StageEffect)
		}
	}
}

// namesNothing holds for an empty batch, which approves no write and so needs only a witness that saw none.
func namesNothing(decision, tool *node) bool {
	return decision.Malformed == 0 && tool.Malformed == 0 &&
		!decision.Has(contract.Targets) && !decision.Has(contract.Scopes) && !tool.Has(contract.Targets)
}

// watchQuestion asks whether a witness would have seen what a receipt's tools wrote.
type watchQuestion struct {
	chain    *chain
	decision *node
	// The first question fills these in, since most actions ask none.
	kinds, own []string
}

func (q *watchQuestion) covers(tool *node) bool {
	if q.own == nil {
		for _, each := range q.decision.governed {
			q.kinds = append(q.kinds, kindsOf(each)...)
		}
		for _, each := range q.chain.executed {
			q.own = append(q.own, each.Text(contract.Component))
		}
		slices.Sort(q.kinds)
		slices.Sort(q.own)
		q.kinds, q.own = slices.Compact(q.kinds), slices.Compact(q.own)
	}
	start := tool.timeOr(0)
	end := max(start, tool.Number(contract.ToolEnded))
	isUnwatched := func(kind string) bool { return !q.chain.watched(kind, start, end, q.own) }
	return len(q.kinds) > 0 && !slices.ContainsFunc(q.kinds, isUnwatched)
}

// kindsOf falls back on the label of a lone target, where a producer says nothing of a failure.
func kindsOf(tool *node) []string {
	label := tool.Text(contract.TargetLabel)
	if !tool.Has(contract.TargetKinds) && !tool.Has(contract.ToolEnded) && label != "" && tool.List(contract.Targets).IsSingle() {
		kind, _, _ := strings.Cut(label, ":")
		return []string{kind}
	}
	return slices.Collect(tool.List(contract.TargetKinds).All())
}

// seen is what the action's effects show of the changes that one receipt approves.
type seen struct {
	keys, targets map[string]bool
	lacksAPair    bool
}

// fillSeen takes its caller's maps, which can then stay on the stack.
func (c *chain) fillSeen(found *seen, decision *node) {
	met := map[pair]int64{}
	for _, effect := range c.effects {
		if effect.IsWrite() || isOfKind(effect, "none") && mayHoldAChange(decision, effect) {
			found.keys[effect.Text(contract.KeyID)] = true
			for target := range effect.List(contract.Targets).All() {
				found.targets[target] = true
			}
			for each := range pairsMet(decision, effect) {
				met[each]++
			}
		}
	}
	for target, approved := range decision.pairs {
		for change, count := range approved {
			if met[pair{target, change}] < count.least && met[pair{target, wholeBatch}] == 0 {
				found.lacksAPair = true
			}
		}
	}
}

func mayHoldAChange(decision, effect *node) bool {
	approved := decision.List(contract.Changes)
	return decision.pairs != nil || effect.List(contract.Changes) == "" || approved == "" ||
		changesOf(decision, effect).Meets(approved) || !haveSameKey(decision, effect)
}

func (s *seen) lacksSomething(decision, tool *node) bool {
	if len(s.keys) == 0 {
		return true
	}
	if len(s.keys) > 1 || !tool.Has(contract.KeyID) || !s.keys[tool.Text(contract.KeyID)] {
		return false // Digests under two keys cannot be compared, which has its own finding.
	}
	lacks := s.lacksAPair && haveSameKey(decision, tool)
	for target := range tool.List(contract.Targets).All() {
		lacks = lacks || !s.targets[target]
	}
	return lacks
}
