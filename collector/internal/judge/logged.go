package judge

import (
	"slices"
	"sort"

	"otel-evidence.example/collector/internal/contract"
)

// checkLogged has the rules for what an agent logged of a call: whether it was allowed, and
// whether it ran.
func (j *Judge) checkLogged() {
	c := &j.chain
	if len(c.logged) == 0 {
		return
	}
	decisions := c.logged[:sort.Search(len(c.logged), func(i int) bool { return !isDecision(c.logged[i]) })]
	ofRun := map[string][]*node{}
	for _, decision := range decisions {
		ofRun[decision.Text(contract.RunID)] = append(ofRun[decision.Text(contract.RunID)], decision)
	}
	for _, tool := range c.logged[len(decisions):] {
		outcome := inForce(ofRun[tool.Text(contract.RunID)], tool.timeOr(0), 0)
		mayBeTheRefusal := tool.Text(contract.ToolStatus) != "ok" && tool.Log().FailsRefusals
		if !mayBeTheRefusal || outcome != "deny" {
			c.checkRan(outcome, contract.StageTool)
		}
	}
	if len(decisions) == 0 {
		return
	}
	for _, event := range slices.Concat(c.executed, c.writes) {
		c.checkRan(inForce(decisions, event.timeOr(0), c.policy.Skew), event.Stage)
	}
	if latest := decisions[len(decisions)-1]; !latest.Permits() && j.hasSpanThatRan(latest) {
		c.checkRan(latest.Text(contract.DecisionOutcome), contract.StageTool)
	}
	if len(c.decisions) == 0 {
		c.checkBound(decisions)
	}
}

// inForce returns the outcome of the latest decision by that time, or else of the first, unless that
// is a yes which came too late.
func inForce(decisions []*node, time, skew int64) string {
	if len(decisions) == 0 {
		return ""
	}
	later := sort.Search(len(decisions), func(i int) bool { return decisions[i].timeOr(0)-time > skew })
	if later == 0 && decisions[0].Permits() {
		return ""
	}
	return decisions[max(later-1, 0)].Text(contract.DecisionOutcome)
}

func (j *Judge) hasSpanThatRan(decision *node) bool {
	has := func(outcome contract.Outcome) bool {
		return j.held.HasTie(TieOfOutcome(decision.TraceID, decision.Text(contract.CallID), outcome))
	}
	return decision.Has(contract.CallID) && (has(contract.Returned) || !decision.Log().TracesRefusals && has(contract.NoOutcome))
}

// checkRan's findings are provisional, since the record of a later yes may be yet to come.
func (c *chain) checkRan(outcome string, stage contract.Stage) {
	if outcome == "deny" {
		c.flagProvisional(contract.DeniedAction, stage)
	} else if outcome != "allow" && outcome != "modify" && len(c.decisions) == 0 {
		c.flagProvisional(contract.MissingDecision, contract.StageDecision)
	}
}

func (c *chain) checkBound(decisions []*node) {
	field := contract.ArgumentsDigest.String()
	isUnbound := func(decision *node) bool {
		// Where a proxy recorded the call, it could have bound the arguments too.
		isExcused := slices.Contains(c.policy.UnboundAgents, decision.Text(contract.Component)) && len(c.exercised) == 0
		return decision.Permits() && !isExcused
	}
	if (len(c.writes) > 0 || slices.Contains(c.policy.RequireVerified, field)) && slices.ContainsFunc(decisions, isUnbound) {
		c.flag(Finding{Rule: contract.UnverifiableBinding, Stage: contract.StageTool, Field: field, Provisional: true})
	}
}
