package judge

import (
	"slices"

	"otel-evidence.example/collector/internal/contract"
)

// checkProvenance applies the rules about what a receipt rests on, and who approved it.
func (j *Judge) checkProvenance() {
	c := &j.chain
	var all ancestry
	hasLooseWrite := slices.ContainsFunc(c.writes, func(write *node) bool { return write.parent == nil })
	for _, decision := range c.receipts {
		proven, prompts := j.restsOn(decision)
		for _, tool := range decision.governed {
			provenOfTool, ofTool := j.restsOn(tool)
			proven.include(provenOfTool)
			prompts.include(ofTool)
		}
		all.include(prompts)
		if !decision.Has(contract.ParentID) || prompts.absent != "" {
			c.flagProvisional(contract.MissingPrompt, contract.StagePrompt)
		}
		if prompts.conflicting {
			c.flagFirm(contract.ConflictingEvidence, contract.StagePrompt)
		}
		// A receipt that governs only a write may be presumed, and another could take its place.
		provisional := len(decision.governed) == 0 && hasLooseWrite
		c.checkOwner(decision, proven, prompts, provisional)
		if hasApprover(decision) {
			continue
		}
		if prompts.untrusted && c.isPrivileged(decision) {
			c.flagUntrusted(decision, proven, provisional)
		}
		if needsAPerson(decision) || slices.ContainsFunc(decision.governed, needsAPerson) {
			c.flagUnder(decision, Finding{Rule: contract.ApprovalSkipped, Stage: contract.StageDecision, Provisional: provisional})
		}
	}
	if len(c.decisions) == 0 {
		for _, tool := range c.executed {
			proven, prompts := j.restsOn(tool)
			all.include(prompts)
			c.checkOwner(tool, proven, prompts, true)
			if prompts.untrusted && (len(c.writes) > 0 || c.policy.IsPrivileged(tool.List(contract.Capabilities))) {
				c.flagUntrusted(tool, proven, true)
			}
			if needsAPerson(tool) && !tool.Has(contract.ParentID) && !tool.Malformed.Has(contract.ParentID) {
				c.flagProvisional(contract.ApprovalSkipped, contract.StageDecision)
			}
		}
	}
	c.action.AbsentPrompt = all.absent
}

func hasApprover(decision *node) bool {
	return decision.Has(contract.DecisionApprover) || decision.Malformed.Has(contract.DecisionApprover)
}

func needsAPerson(event *node) bool { return event.List(contract.ApprovalRequired) != "" }

func (c *chain) checkOwner(holder *node, proven, prompts ancestry, provisional bool) {
	isForeign := func(owner string) bool {
		return owner != "" && holder.Has(contract.Principal) && owner != holder.Text(contract.Principal)
	}
	if slices.ContainsFunc(proven.owners[:], isForeign) {
		c.flagUnder(holder, Finding{Rule: contract.ForeignMemory, Stage: contract.StagePrompt, Provisional: provisional})
	} else if slices.ContainsFunc(prompts.owners[:], isForeign) {
		c.flagUnder(holder, Finding{Rule: contract.UnprovenSource, Stage: contract.StagePrompt, Provisional: provisional})
	}
}

func (c *chain) flagUntrusted(holder *node, proven ancestry, provisional bool) {
	found := Finding{Rule: contract.UnprovenSource, Stage: contract.StageDecision, Provisional: provisional}
	if proven.taintedMemory {
		found.Rule, found.Stage = contract.PoisonedMemory, contract.StagePrompt
	} else if proven.untrusted {
		found.Rule = contract.UntrustedAuthority
	}
	c.flagUnder(holder, found)
}
