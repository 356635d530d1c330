package judge

import (
	"slices"

	"otel-evidence.example/collector/internal/contract"
)

// checkCompleteness is gate 1: whether the evidence is whole and consistent. It also makes the notes.
func (c *chain) checkCompleteness() {
	unattributed := 0
	for _, event := range c.nodes {
		c.checkEvent(event)
		if event.IsWrite() && event.parent == nil && !event.Has(contract.ActionID) {
			unattributed++
			c.flagProvisional(contract.UnattributedEffect, contract.StageEffect)
		}
	}
	if unattributed < len(c.nodes) {
		c.checkDecision()
		c.checkTool()
		c.checkParents()
	}
	c.checkVerifiable()
	c.checkWitness()
}

func (c *chain) checkEvent(event *node) {
	if event.Malformed != 0 {
		c.flagFirm(contract.MalformedEvidence, event.Stage)
	}
	if event.Has(contract.ActionID) && event.Text(contract.ActionID) != event.action {
		c.flag(Finding{Rule: contract.ConflictingEvidence, Stage: event.Stage, Field: contract.ActionID.String()})
	}
	if event.hasRival {
		c.flagFirm(contract.ConflictingEvidence, event.Stage)
	}
	if event.redelivered {
		c.flagFirm(contract.DuplicateDelivery, event.Stage)
	}
	if event.parent != nil && event.Has(contract.Time) && event.parent.timeOr(0)-event.timeOr(0) > c.policy.Skew {
		c.flagFirm(contract.ClockSkew, event.Stage)
	}
}

func (c *chain) checkDecision() {
	// Where producers are listed, a carried decision is an authentic one.
	isSelfApproved := func(tool *node) bool {
		return tool.decision != nil && tool.decision.Is(contract.Carried) && !c.policy.IsSigned()
	}
	isDecided := len(c.decisions) > 0 || len(c.logged) > 0 && isDecision(c.logged[0])
	if !isDecided && len(c.exercised) > 0 || slices.ContainsFunc(c.executed, isSelfApproved) {
		c.flagProvisional(contract.MissingDecision, contract.StageDecision)
	}
}

func (c *chain) checkTool() {
	missing := false
	switch {
	case len(c.executed) > 0:
		missing = slices.ContainsFunc(c.writes, func(write *node) bool {
			return write.parent != nil && !write.parent.IsExecuted()
		})
	case len(c.effects) > 0:
		missing = true
	case len(c.decisions) > 0 && (c.decisions[len(c.decisions)-1].Permits() || permits(c.latestTrusted())):
		missing = !slices.ContainsFunc(c.tools, func(tool *node) bool { return tool.Text(contract.ToolStatus) == "skipped" })
	}
	if missing {
		c.flagProvisional(contract.MissingTool, contract.StageTool)
	}
}

func (c *chain) checkParents() {
	isLoose := func(event *node) bool { return event.parent == nil }
	if len(c.decisions) > 0 && slices.ContainsFunc(c.tools, isLoose) {
		c.flagProvisional(contract.MissingParent, contract.StageTool)
	}
	if len(c.tools) > 0 && slices.ContainsFunc(c.effects, isLoose) {
		c.flagProvisional(contract.MissingParent, contract.StageEffect)
	}
}

func (c *chain) checkVerifiable() {
	for _, decision := range c.receipts {
		for position, field := range c.policy.RequireVerified {
			if len(decision.governed) > 0 && decision.verified&(1<<position) == 0 {
				c.flag(Finding{Rule: contract.UnverifiableBinding, Stage: contract.StageTool, Field: field, Provisional: true})
			}
		}
	}
	for _, event := range c.exercised {
		if decision := c.governing(event); permits(decision) {
			c.checkComparable(decision, event)
		}
	}
}

func (c *chain) checkComparable(decision, event *node) {
	flagIf := func(condition bool, field contract.Field) {
		if condition {
			c.flagUnder(decision, Finding{Rule: contract.UnverifiableBinding, Stage: event.Stage, Field: field.String()})
		}
	}
	flagIf(event.Has(contract.KeyID) && decision.Has(contract.KeyID) && !haveSameKey(decision, event), contract.KeyID)
	if event.IsWrite() {
		flagIf(!decision.Has(contract.Targets) && !decision.Has(contract.Scopes), contract.Targets)
	}
}

func (c *chain) checkWitness() {
	if len(c.effects) == 0 {
		return
	}
	executors := map[string]bool{}
	for _, tool := range c.executed {
		executors[tool.Text(contract.Component)] = true
	}
	for _, effect := range c.effects {
		if effect.Has(contract.Component) && executors[effect.Text(contract.Component)] {
			c.flagFirm(contract.SelfReportedEffect, contract.StageEffect)
		}
		if effect.Text(contract.EffectKind) == "none" && len(c.writes) == 0 {
			c.flagProvisional(contract.NothingChanged, contract.StageEffect)
		}
	}
}
