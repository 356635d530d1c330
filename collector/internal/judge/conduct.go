package judge

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"otel-evidence.example/collector/internal/contract"
)

// checkConduct asks whether a call ran only while, and as often as, its decision allowed.
func (c *chain) checkConduct() {
	for _, event := range c.exercised {
		if (event.IsExecuted() || event.IsWrite()) && event.decision != nil && event.decision.Withholds() {
			c.flagUnder(event.decision, Finding{Rule: contract.DeniedAction, Stage: event.Stage})
		}
	}
	if len(c.decisions) > 1 {
		c.checkRevoked()
		c.checkRevived()
	}
	for _, decision := range c.receipts {
		c.checkExpiry(decision)
	}
	// A tool whose parent is unreadable could be a hop of one that seems to have none.
	if len(c.executed) > 1 && !anyMalformed(c.tools, contract.ParentID) {
		c.checkReuse()
	}
	c.checkWrites()
}

func anyMalformed(events []*node, fields ...contract.Field) bool {
	return slices.ContainsFunc(events, func(event *node) bool {
		return slices.ContainsFunc(fields, event.Malformed.Has)
	})
}

func (c *chain) checkRevoked() {
	revoking := slices.DeleteFunc(slices.Clone(c.decisions), func(decision *node) bool {
		return !decision.Has(contract.DecisionOutcome) || !decision.Has(contract.Time) ||
			decision.Text(contract.DecisionOutcome) == "allow"
	})
	ofProcess := map[string][]*node{}
	for _, decision := range revoking {
		ofProcess[processOf(decision)] = append(ofProcess[processOf(decision)], decision)
	}
	for _, tool := range c.executed {
		governing := tool.decision
		if governing == nil || !governing.Has(contract.Time) || !tool.Has(contract.Time) {
			continue
		}
		// The next of all may be excused by the skew, where the next on the tool's clock is not.
		for _, later := range [][]*node{revoking, ofProcess[processOf(tool)]} {
			next := sort.Search(len(later), func(i int) bool { return inOrder(later[i], governing) > 0 })
			if next < len(later) && tool.timeOr(0)-later[next].timeOr(0) > c.skew(later[next], tool) {
				c.flagUnder(governing, Finding{Rule: contract.DeniedAction, Stage: contract.StageTool})
				break
			}
		}
	}
}

// checkRevived finds a saved pause that was refused, and then resumed again with a yes.
func (c *chain) checkRevived() {
	denied := map[string]bool{}
	for _, decision := range c.decisions {
		if !decision.Has(contract.ApprovalID) || !decision.Has(contract.Time) {
			continue
		}
		if approval := decision.Text(contract.ApprovalID); decision.Text(contract.DecisionOutcome) == "deny" {
			denied[approval] = true
		} else if denied[approval] && decision.isReceipt && len(decision.governed) > 0 {
			c.flagUnder(decision, Finding{Rule: contract.DeniedAction, Stage: contract.StageTool})
		}
	}
}

// processOf is the process that the event's tally names, if it does. Its events share a clock.
func processOf(event *node) string {
	if process, _, hasDot := strings.Cut(event.Text(contract.TallyID), "."); hasDot {
		return process
	}
	return ""
}

func (c *chain) skew(decision, tool *node) int64 {
	if process := processOf(decision); process != "" && process == processOf(tool) {
		return 0
	}
	return c.policy.Skew
}

func (c *chain) checkExpiry(decision *node) {
	for _, tool := range decision.governed {
		if decision.Has(contract.DecisionExpires) && tool.timeOr(0)-decision.Number(contract.DecisionExpires) > c.skew(decision, tool) {
			c.flagUnder(decision, Finding{Rule: contract.ReceiptExpired, Stage: contract.StageTool})
		}
	}
}

// checkReuse counts over all receipts of one approval, such as the answers of a pause resumed twice.
func (c *chain) checkReuse() {
	uses, receipts := map[string][]*node{}, map[string][]*node{}
	for _, decision := range c.receipts {
		approval := cmp.Or(decision.Text(contract.ApprovalID), decision.ID())
		for _, tool := range decision.governed {
			if tool.Text(contract.ToolStatus) == "ok" && !tool.isParent {
				uses[approval] = append(uses[approval], tool)
				receipts[approval] = append(receipts[approval], decision)
			}
		}
	}
	for approval, tools := range uses {
		decisions := receipts[approval]
		if len(tools) > 1 && slices.ContainsFunc(decisions, c.isPrivileged) && !mayShareAKey(append(tools, decisions...)) {
			// A hop that is absent could show that one of them failed where it really ran.
			c.flagProvisional(contract.ReceiptReused, contract.StageTool)
		}
	}
}

func mayShareAKey(events []*node) bool {
	bySpelling := map[string]string{}
	for _, event := range events {
		if event.Malformed.Has(contract.IdempotencyKey) {
			continue
		}
		key := event.Text(contract.IdempotencyKey)
		if shared, found := bySpelling[spelling(key)]; key == "" || found && key != shared {
			return false
		}
		bySpelling[spelling(key)] = key
	}
	return true
}

func (c *chain) checkWrites() {
	for _, write := range c.writes {
		decision := c.governing(write)
		if permits(decision) && decision.Has(contract.WritesMax) && decision.Number(contract.WritesMax) == 0 {
			c.flagUnder(decision, Finding{Rule: contract.UnapprovedWrite, Stage: contract.StageEffect, Provisional: write.decision == nil})
		}
		if write.repeats != nil {
			c.flag(Finding{
				Rule: contract.DuplicateEffect, Stage: contract.StageEffect, Field: contract.IdempotencyKey.String(),
				Provisional: write.decision == nil || write.repeats.decision == nil,
			})
		}
	}
}

// IsKeyedWrite reports whether the event could repeat another action's write by a key of its own.
func IsKeyedWrite(event *contract.Event) bool {
	return event.Has(contract.IdempotencyKey) && isComparableWrite(event)
}

func isComparableWrite(event *contract.Event) bool {
	return event.IsWrite() && event.Has(contract.RunID) && event.Has(contract.KeyID) && event.Has(contract.Time)
}

// findRepeatedWrites finds the writes that repeat one of another action under an idempotency key.
func (g *Graph) findRepeatedWrites() {
	var keyed []*node
	for _, event := range g.attributed {
		isDeclared := event.decision != nil && event.decision.Has(contract.IdempotencyKey)
		if (isDeclared || event.Has(contract.IdempotencyKey)) && isComparableWrite(event.Event) {
			keyed = append(keyed, event)
		}
	}
	if len(keyed) < 2 {
		return
	}
	slices.SortFunc(keyed, inOrder)
	// The first write of each of the first two actions: any write is of another action than one.
	earliest := map[writtenKey][]*node{}
	for _, write := range keyed {
		for _, key := range writtenOnce(write) {
			seen := earliest[key]
			other := slices.IndexFunc(seen, func(earlier *node) bool { return earlier.action != write.action })
			if other >= 0 && write.repeats == nil {
				write.repeats = seen[other]
			}
			if len(seen) == 0 || len(seen) == 1 && other == 0 {
				earliest[key] = append(seen, write)
			}
		}
	}
}

type writtenKey struct{ run, keyID, how, key, operation, target string }

// writtenOnce is what no other action may write, by the key that the witness saw or the tool declared.
func writtenOnce(write *node) (keys []writtenKey) {
	add := func(how, key, operation string, targets []string) {
		for _, target := range targets {
			keys = append(keys, writtenKey{write.Text(contract.RunID), write.Text(contract.KeyID), how, key, operation, target})
		}
	}
	targets := slices.Collect(write.List(contract.Targets).All())
	if write.Has(contract.IdempotencyKey) {
		add("seen", write.Text(contract.IdempotencyKey), "", targets)
	}
	decision := write.decision
	if decision == nil || !decision.Has(contract.IdempotencyKey) {
		return keys
	}
	key, operation := decision.Text(contract.IdempotencyKey), decision.Text(contract.Operation)
	approved := slices.Sorted(decision.List(contract.Targets).All())
	named := slices.DeleteFunc(targets, func(target string) bool {
		_, isApproved := slices.BinarySearch(approved, target)
		return !isApproved
	})
	// A row that is inserted twice has two generated ids, so the write need not name an approved target.
	switch {
	case len(named) > 0:
		add("declared", key, operation, named)
	case len(approved) > 0:
		add("in scope", key, operation, approved)
	default:
		add("in scope", key, operation, []string{""})
	}
	return keys
}
