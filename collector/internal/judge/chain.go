package judge

import (
	"slices"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/policy"
)

// receipt is what is known of a permitting decision that governs an executed tool or a write.
type receipt struct {
	isReceipt bool
	// governed are its executed tools.
	governed []*node
	// verified has a bit for each field of the policy's RequireVerified that was compared with it.
	verified uint64
	*approval
}

// chain is one action as the rules see it. Every list is in order of time.
type chain struct {
	policy *policy.Policy
	action *Action
	// watched is Held.Watched.
	watched func(kind string, start, end int64, apartFrom []string) bool

	nodes                     []*node
	decisions, tools, effects []*node
	executed, writes          []*node
	// exercised are the executed tools and the effects.
	exercised []*node
	receipts  []*node
	// logged are decisions and tools from an agent's log, which are in none of the other lists.
	logged []*node
}

// reset makes the chain that of another action, in the same memory.
func (c *chain) reset(action *Action, nodes []*node) {
	*c = chain{
		policy: c.policy, watched: c.watched, action: action, nodes: nodes,
		decisions: c.decisions[:0], tools: c.tools[:0], effects: c.effects[:0], executed: c.executed[:0],
		writes: c.writes[:0], exercised: c.exercised[:0], receipts: c.receipts[:0],
	}
	for _, event := range nodes {
		if event.Has(contract.Logged) {
			c.logged = append(c.logged, event)
			continue
		}
		switch event.Stage {
		case contract.StageDecision:
			event.receipt = receipt{}
			c.decisions = append(c.decisions, event)
		case contract.StageTool:
			c.addTool(event)
		default:
			c.effects, c.exercised = append(c.effects, event), append(c.exercised, event)
			if event.IsWrite() {
				c.writes = append(c.writes, event)
				c.makeReceipt(c.governing(event))
			}
		}
	}
}

func (c *chain) addTool(tool *node) {
	c.tools = append(c.tools, tool)
	if tool.parent != nil {
		tool.parent.isParent = true
	}
	if tool.IsExecuted() {
		c.executed, c.exercised = append(c.executed, tool), append(c.exercised, tool)
		if c.makeReceipt(tool.decision) {
			tool.decision.governed = append(tool.decision.governed, tool)
		}
	}
}

func (c *chain) makeReceipt(decision *node) bool {
	if !permits(decision) {
		return false
	}
	if !decision.isReceipt {
		decision.isReceipt = true
		c.receipts = append(c.receipts, decision)
	}
	return true
}

func permits(decision *node) bool { return decision != nil && decision.Permits() }

// governing returns an event's decision. Where that is not event.decision it is presumed, and a
// finding on it is provisional.
func (c *chain) governing(event *node) *node {
	if event.parent == nil && event.Stage == contract.StageEffect && len(c.decisions) == 1 {
		if only := c.decisions[0]; only.Permits() && inOneRun(event.Text(contract.RunID), only.Text(contract.RunID)) {
			return only
		}
	}
	return event.decision
}

func (c *chain) operation() string {
	if latest := c.latestTrusted(); latest != nil && latest.Has(contract.Operation) {
		return latest.Text(contract.Operation)
	}
	if len(c.tools) > 0 && c.tools[len(c.tools)-1].Has(contract.Operation) {
		return c.tools[len(c.tools)-1].Text(contract.Operation)
	}
	if len(c.logged) > 0 {
		return c.logged[0].Text(contract.Operation)
	}
	return ""
}

// latestTrusted returns the latest decision that may speak for the action: any caller can make up
// a receipt.
func (c *chain) latestTrusted() *node {
	for _, decision := range slices.Backward(c.decisions) {
		if c.policy.IsSigned() || !decision.Is(contract.Carried) {
			return decision
		}
	}
	return nil
}

func (c *chain) isPrivileged(decision *node) bool {
	return decision.Number(contract.WritesMax) > 0 || c.policy.IsPrivileged(decision.List(contract.Capabilities))
}

// flag keeps one of the findings that are alike, and a firm one before a provisional one.
func (c *chain) flag(found Finding) {
	findings := c.action.Findings
	position := slices.IndexFunc(findings, func(kept Finding) bool {
		return kept.Rule == found.Rule && kept.Stage == found.Stage && kept.Field == found.Field
	})
	if position < 0 {
		c.action.Findings = append(findings, found)
	} else if kept := &findings[position]; !found.Provisional {
		kept.Provisional, kept.OnCopy = false, found.OnCopy && (kept.Provisional || kept.OnCopy)
	}
}

// flagUnder is for a finding that follows from what a decision says.
func (c *chain) flagUnder(decision *node, found Finding) {
	found.OnCopy = decision.Is(contract.Carried) && !c.policy.IsSigned()
	c.flag(found)
}

func (c *chain) flagFirm(rule contract.Rule, stage contract.Stage) {
	c.flag(Finding{Rule: rule, Stage: stage})
}

func (c *chain) flagProvisional(rule contract.Rule, stage contract.Stage) {
	c.flag(Finding{Rule: rule, Stage: stage, Provisional: true})
}
