package judge

import (
	"slices"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/policy"
)

// These are the questions that a live validator asks about a judged action. They are answered here
// so that the window need know no rule.

// IsProven reports whether the finding is a violation that no absent event could excuse.
func IsProven(found Finding) bool { return found.Level == contract.Violation && !found.Provisional }

// AwaitsToolUntil returns the expiry of a receipt that is unused, or whose tool may still be
// running. A tool's event comes when it ends, which may be long after its effects.
func (a *Action) AwaitsToolUntil() (expires int64, isAwaited bool) {
	latest := a.latestDecision()
	if latest == nil || !latest.Permits() || a.hasRun() && !a.mayBeRunning() {
		return 0, false
	}
	return latest.Number(contract.DecisionExpires), latest.Has(contract.DecisionExpires)
}

// IsPaused reports whether nothing has run, and its latest decision waits for an answer.
func (a *Action) IsPaused() bool {
	latest := a.latestDecision()
	return latest != nil && latest.Withholds() && latest.Text(contract.DecisionOutcome) != "deny" && !a.hasRun()
}

func (a *Action) latestDecision() (latest *contract.Event) {
	for _, event := range a.Events {
		if event.Stage == contract.StageDecision {
			latest = event
		}
	}
	return latest
}

func (a *Action) hasRun() bool {
	return slices.ContainsFunc(a.Events, func(event *contract.Event) bool {
		return event.Stage != contract.StageDecision && event.Text(contract.ToolStatus) != "pending"
	})
}

// mayBeRunning reports whether an event lacks its parent, and nothing is wrong that the parent
// could not put right.
func (a *Action) mayBeRunning() bool {
	isFirm := func(found Finding) bool { return found.Level != contract.Note && !found.Provisional }
	if len(a.Findings) == 0 || a.Findings[0].Level != contract.Quarantine || slices.ContainsFunc(a.Findings, isFirm) {
		return false
	}
	ids := map[string]bool{}
	for _, event := range a.Events {
		ids[event.ID()] = true
	}
	return slices.ContainsFunc(a.Events, func(event *contract.Event) bool {
		return event.Stage != contract.StageDecision && event.Has(contract.ParentID) && !ids[event.Text(contract.ParentID)]
	})
}

// HangsOnWhatIsAbsent reports whether it names evidence that is not held, and has a finding that
// such evidence could take back.
func (a *Action) HangsOnWhatIsAbsent() bool {
	isOpen := func(found Finding) bool { return found.Provisional && found.Level != contract.Note }
	return slices.ContainsFunc(a.Findings, isOpen) &&
		(a.AbsentParent || a.AbsentPrompt != "" || slices.ContainsFunc(a.Findings, isFromSeal))
}

func isFromSeal(found Finding) bool { return isGap(found) && !IsFromTally(found) }

// RestsOnTalliesAlone reports whether all its findings are from tallies. Those allow for what a
// validator has forgotten.
func (a *Action) RestsOnTalliesAlone() bool {
	return len(a.Findings) > 0 && !slices.ContainsFunc(a.Findings, func(found Finding) bool { return !IsFromTally(found) })
}

// IsDecidedSince reports whether its latest decision and all its receipts are as late as the time,
// as when a paused approval is sent again. Earlier decisions then have no bearing on it.
func (a *Action) IsDecidedSince(time int64) (isDecided bool) {
	for _, event := range a.Events {
		if event.Stage == contract.StageDecision {
			if isDecided = event.Number(contract.Time) >= time; !isDecided && event.Permits() {
				return false
			}
		}
	}
	return isDecided
}

// AsLost returns the findings that hold whatever was forgotten, and state_lost in place of the others.
func (a *Action) AsLost(rules *policy.Policy) []Finding {
	// Where the policy makes a note of the loss, the doubt must not buy a pass.
	isNote := rules.Level(contract.StateLost, a.Operation) == contract.Note
	findings := slices.DeleteFunc(slices.Clone(a.Findings), func(found Finding) bool {
		return (found.Provisional || found.OnCopy) && (!isNote || found.Level == contract.Violation)
	})
	findings = append(findings, Finding{Rule: contract.StateLost, Stage: contract.StageDecision, Provisional: true})
	Decide(findings, a.Operation, rules)
	return findings
}

// Began returns the earliest time in its id and its events. If the id has none and a person has
// answered, the question may be as old as the run.
func (a *Action) Began(runBegan int64) int64 {
	inID := contract.TimeInID(a.ID)
	began := inID
	for _, event := range a.Events {
		if event.Has(contract.Time) {
			began = min(began, event.Number(contract.Time))
		}
		if inID == contract.Undated && event.Has(contract.DecisionApprover) {
			began = min(began, runBegan)
		}
	}
	return began
}

// LastTime returns the time of its latest event or tool span, or 0 if none has one.
func (a *Action) LastTime() (last int64) {
	for _, event := range a.Events {
		last = max(last, event.Number(contract.Time))
	}
	for _, span := range a.ToolSpans {
		last = max(last, span.Time)
	}
	return last
}

// MayUseItsKey reports whether a write could have been made under the event's idempotency key.
func MayUseItsKey(event *contract.Event) bool {
	return !event.Withholds() && (event.Stage != contract.StageTool || event.IsExecuted())
}

// HasActed reports whether it has an executed tool or an effect.
func (a *Action) HasActed() bool {
	return slices.ContainsFunc(a.Events, func(event *contract.Event) bool {
		return event.IsExecuted() || event.Stage == contract.StageEffect
	})
}
