// Package classes passes judged spans on, and copies each run to the classes that it rises to, so
// that stores can keep runs for different times. It also gives a verdict its run's tenant, and
// measures what goes to each class. docs/retention.md describes it.
//
//   - A run whose prompt another rests on rises with that one. So does a run in the trace of a tool
//     call that has no evidence.
//   - A verdict has no tenant if its run was let go for want of room.
package classes

import (
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/contract"
	"otel-evidence.example/collector/internal/policy"
)

// KeyClass names the class that a span is for. It lies outside `evidence.*`, which signatures cover.
const KeyClass = "otel_evidence.class"

// class is what a run is worth keeping for. It only rises.
type class uint8

const (
	routine class = iota
	privileged
	violation
	classCount
)

func (c class) String() string { return policy.Classes[c] }

func markOf(span ptrace.Span) class {
	return class(max(slices.Index(policy.Classes, text(span.Attributes(), KeyClass)), 0))
}

// IsCopy reports whether the span has gone on before, as one of the class `routine`.
func IsCopy(span ptrace.Span) bool { return markOf(span) > routine }

func text(attributes pcommon.Map, key string) string {
	if value, found := attributes.Get(key); found {
		return contract.Cut(value.AsString(), longestName)
	}
	return ""
}

// What has no run stands in for one: a producer's tallies by their stream, and the rest by its trace.
const (
	runPrefix    = "run:"
	streamPrefix = "stream:"
	tracePrefix  = "trace:"
	canaryPrefix = "canary:"

	longestName = 256
)

// link is the hash of something that evidence can rest on, such as a prompt's id.
type link uint64

func linkOf(prefix, name string) link { return link(xxhash.Sum64String(prefix + name)) }

// facts are what one span says about classes.
type facts struct {
	// run is the key of the run that it belongs to, and class the least that this must have.
	run   string
	class class
	// A run that rises takes with it those that provide what it needs, or it would be judged
	// differently in its new store.
	provides, needs []link
	// listed has the runs that a tally counts, each with the least class that it must have.
	listed map[string]class
}

func factsOf(span ptrace.Span, rules *policy.Policy) (f facts) {
	attributes, trace := span.Attributes(), tracePrefix+span.TraceID().String()
	var event contract.Event
	isEvent := event.Read(attributes)
	switch runID := text(attributes, contract.RunID.Key()); {
	case contract.IsCanary(span):
		// No canary is judged, so it says its own class.
		return facts{run: canaryPrefix + markOf(span).String(), class: markOf(span)}
	case isEvent && event.Stage == contract.StageTally:
		return factsOfTally(&event)
	case runID != "":
		f.run, f.provides = runPrefix+runID, []link{linkOf(trace, "")}
	default:
		f.run, f.needs = trace, []link{linkOf(trace, "")}
	}
	if actionID := text(attributes, contract.ActionID.Key()); actionID != "" {
		f.provides, f.needs = append(f.provides, linkOf("action:", actionID)), append(f.needs, linkOf("action:", actionID))
	}
	if !isEvent {
		if callID := contract.ReadToolSpan(span).CallID; callID != "" {
			f.provides = append(f.provides, linkOf(trace, callID))
		}
		return f
	}
	if event.Has(contract.Logged) && event.Has(contract.CallID) && event.Stage == contract.StageDecision && !event.Permits() {
		// A framework's span may be all that shows that the refused call ran.
		f.needs = append(f.needs, linkOf(trace, event.Text(contract.CallID)))
	}
	if event.Stage == contract.StagePrompt {
		f.provides = append(f.provides, linkOf("prompt:", event.ID()))
	}
	for _, field := range []contract.Field{contract.Sources, contract.SourceDerivedFrom} {
		for id := range event.List(field).All() {
			f.needs = append(f.needs, linkOf("prompt:", id))
		}
	}
	if event.Number(contract.WritesMax) > 0 || event.IsWrite() || rules.IsPrivileged(event.List(contract.Capabilities)) {
		f.class = privileged
	}
	return f
}

// factsOfTally sends each tally to every class, since one that a store lacked would be a hole.
func factsOfTally(tally *contract.Event) facts {
	f := facts{run: streamPrefix + tally.Text(contract.TallyStream), class: violation, listed: map[string]class{}}
	for entry := range tally.List(contract.TallyRuns).All() {
		if runID, _, isValid := contract.ReadCount(entry); isValid && runID != "" {
			if f.listed[runPrefix+runID] = routine; strings.HasSuffix(entry, "!") {
				f.listed[runPrefix+runID] = privileged
			}
		}
	}
	return f
}

func classOfVerdict(verdict ptrace.Span) class {
	switch text(verdict.Attributes(), contract.KeyVerdictResult) {
	case contract.Violation.String():
		return violation
	case contract.Quarantine.String():
		return privileged
	default:
		return routine
	}
}
