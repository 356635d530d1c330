// Package partition keys evidence so that several validators can share it.
//
// Kafka and load balancers route by trace id, so a first tier gives its copy of each span a trace
// id that is really a key, and a validator restores the real one. Runs fall into a fixed number of
// buckets, and events and seals are keyed by their run's. A tally is copied to the buckets that
// need it. Foreign tool spans seldom name a run, and the spans of one attempt may share nothing
// but their tool, so they are keyed by that. Each decision and tool event also goes to its tool's
// partition, as a copy that only covers those spans.
package partition

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/contract"
)

// These travel between the tiers. They are outside `evidence.*`, which signatures cover.
const (
	prefix     = "otel_evidence.partition."
	keyTraceID = prefix + "trace_id"
	keyTime    = prefix + "time"
	keyBucket  = prefix + "bucket"
	keyRole    = prefix + "role"

	roleCover = "cover"
	roleJudge = "judge"
)

// Keyer does the work of a first tier. It serves several callers at once.
type Keyer struct {
	// WithToolSpans has foreign tool spans judged too.
	WithToolSpans bool
	// Strips leaves on a span only what validators read.
	Strips bool

	lock sync.Mutex
	// spread has, for each witness's stream, the last watch that went to every bucket.
	spread map[string]watch
}

// Key leaves only the spans that validators need, each with its key as its trace id. Now is in
// microseconds since the epoch.
func (k *Keyer) Key(traces ptrace.Traces, now int64) {
	RemoveSpans(traces, func(span ptrace.Span) bool {
		kind := contract.KindOf(span.Attributes())
		return kind == contract.Ordinary || kind == contract.ForeignTool && !k.WithToolSpans
	})
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			spans := scope.Spans()
			for position := range spans.Len() {
				k.keySpan(spans.At(position), spans, now)
			}
		}
	}
}

func (k *Keyer) keySpan(span ptrace.Span, siblings ptrace.SpanSlice, now int64) {
	attributes := span.Attributes()
	if attributes.RemoveIf(isOurs); k.Strips {
		strip(span)
	}
	attributes.PutStr(keyTraceID, span.TraceID().String())
	attributes.PutInt(keyTime, now)
	if contract.KindOf(attributes) == contract.ForeignTool {
		span.SetTraceID(keyOfTool(contract.ReadToolSpan(span).Tool))
		return
	}
	if text(attributes, contract.StageField.Key()) == contract.StageTally.String() {
		k.keyTally(span, siblings)
		return
	}
	if operation := text(attributes, contract.Operation.Key()); k.WithToolSpans && operation != "" {
		cover := siblings.AppendEmpty()
		span.CopyTo(cover)
		cover.SetTraceID(keyOfTool(operation))
		cover.Attributes().PutStr(keyRole, roleCover)
	}
	attributes.PutStr(keyRole, roleJudge)
	// With no run and no tally, its trace is the only thing that may keep it with its action.
	stream, _ := contract.SplitTallyName(text(attributes, contract.TallyID.Key()))
	if name := cmp.Or(text(attributes, contract.RunID.Key()), stream); name != "" {
		span.SetTraceID(keyOfBucket(bucketOf(name)))
	}
}

// strip takes out what may be content, such as a tool's arguments and result.
func strip(span ptrace.Span) {
	contract.KeepOutcome(span.Attributes())
	span.Attributes().RemoveIf(func(key string, _ pcommon.Value) bool {
		return !strings.HasPrefix(key, contract.Prefix) && !slices.Contains(contract.ToolSpanKeys, key)
	})
	span.Events().RemoveIf(func(ptrace.SpanEvent) bool { return true })
	span.Links().RemoveIf(func(ptrace.SpanLink) bool { return true })
	span.Status().SetMessage("")
}

// keyOfTool is the same whatever prefix a framework has put before the name.
func keyOfTool(tool string) pcommon.TraceID {
	return traceIDFrom("tool:" + tool[strings.LastIndexAny(tool, contract.ToolPrefixSeparators)+1:])
}

func traceIDFrom(name string) pcommon.TraceID {
	sum := sha256.Sum256([]byte(name))
	return pcommon.TraceID(sum[:16])
}

// Keyed is what a first tier said about a span.
type Keyed struct {
	// At is when it was keyed, or 0 if it was not.
	At int64
	// Marks are for its event.
	Marks contract.Marks
	// IsExtra says that another copy is the one to forward.
	IsExtra bool
	// SpeaksFor is set on a tally, as in window.Tally.
	SpeaksFor func(runID string) bool
}

// Restore undoes Key on one span.
func Restore(span ptrace.Span) (keyed Keyed) {
	attributes := span.Attributes()
	stamp, wasKeyed := attributes.Get(keyTime)
	if !wasKeyed {
		return keyed
	}
	keyed.At = stamp.Int()
	var real pcommon.TraceID
	if decoded, err := hex.DecodeString(text(attributes, keyTraceID)); err == nil {
		copy(real[:], decoded)
	}
	span.SetTraceID(real)
	switch text(attributes, keyRole) {
	case roleCover:
		keyed.Marks, keyed.IsExtra = contract.CoverOnly, true
	case roleJudge:
		keyed.Marks = contract.CoversElsewhere
	}
	if bucket, isTally := attributes.Get(keyBucket); isTally {
		keyed.SpeaksFor = speakerFor(bucket.Int(), text(attributes, contract.TallyStream.Key()))
		keyed.IsExtra = !keyed.SpeaksFor("")
	}
	attributes.RemoveIf(isOurs)
	return keyed
}

// RemoveSpans removes the spans that match, and the scopes and resources that are left empty.
func RemoveSpans(traces ptrace.Traces, matches func(ptrace.Span) bool) {
	traces.ResourceSpans().RemoveIf(func(resource ptrace.ResourceSpans) bool {
		resource.ScopeSpans().RemoveIf(func(scope ptrace.ScopeSpans) bool {
			scope.Spans().RemoveIf(matches)
			return scope.Spans().Len() == 0
		})
		return resource.ScopeSpans().Len() == 0
	})
}

func isOurs(key string, _ pcommon.Value) bool { return strings.HasPrefix(key, prefix) }

func text(attributes pcommon.Map, key string) string {
	if value, found := attributes.Get(key); found {
		return value.Str()
	}
	return ""
}
