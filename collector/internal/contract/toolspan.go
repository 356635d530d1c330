package contract

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Kind is what a span is to a validator.
type Kind uint8

const (
	// Ordinary spans can change no verdict.
	Ordinary Kind = iota
	// Staged spans have `evidence.stage`.
	Staged
	// ForeignTool spans are what frameworks emit for a tool call.
	ForeignTool
)

// KindOf classifies a span by its attributes, in one pass for all but tool spans.
func KindOf(attributes pcommon.Map) Kind {
	isMarked := false
	for key, value := range attributes.All() {
		if key == Prefix+"stage" {
			return Staged
		}
		isMarked = isMarked || IsMarker(key) && slices.ContainsFunc(dialects, func(d dialect) bool {
			return d.marker == key && slices.Contains(d.values, value.Str())
		})
	}
	if isMarked && !slices.Contains(notTools, firstText(attributes, keysIn(attributes).tool)) {
		return ForeignTool
	}
	return Ordinary
}

// A span is in a dialect if its marker has one of the values. The rest are names of attributes.
type dialect struct {
	marker                       string
	values, tool, callID, result []string
}

// keysIn joins the names of attributes of all the dialects that a span is in.
func keysIn(attributes pcommon.Map) (keys dialect) {
	for _, d := range dialects {
		if slices.Contains(d.values, firstText(attributes, []string{d.marker})) {
			keys.tool = append(keys.tool, d.tool...)
			keys.callID = append(keys.callID, d.callID...)
			keys.result = append(keys.result, d.result...)
		}
	}
	return keys
}

func firstText(attributes pcommon.Map, keys []string) string {
	for _, key := range keys {
		if value, found := attributes.Get(key); found && value.Str() != "" {
			return value.Str()
		}
	}
	return ""
}

// IsCanary reports whether `probe` sent the span, which then counts as never sent. The mark is the
// span's own id, which nothing that a caller or a tool supplies can be.
func IsCanary(span ptrace.Span) bool {
	mark, found := span.Attributes().Get(KeyCanary)
	return found && !span.SpanID().IsEmpty() && mark.Str() == span.SpanID().String()
}

// ToolSpanKeys are the attributes of other conventions that a validator reads on a tool span. A
// result is not among them: KeepOutcome stands in for it.
var ToolSpanKeys = func() []string {
	keys := append([]string{delegateKey}, errorTypeKeys...)
	for _, d := range dialects {
		keys = slices.Concat(keys, []string{d.marker}, d.tool, d.callID)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}()

// Outcome is how a tool span shows that its call ended.
type Outcome uint8

const (
	NoOutcome Outcome = iota
	Returned
	Failed
	Paused
)

var outcomeNames = []string{"", "result", "error", "pause"}

func outcomeOf(attributes pcommon.Map, resultKeys []string) Outcome {
	if kept := slices.Index(outcomeNames, firstText(attributes, []string{KeySpanOutcome})); kept > 0 {
		return Outcome(kept)
	}
	if errorType := firstText(attributes, errorTypeKeys); errorType != "" {
		if slices.ContainsFunc(pauses, func(pause string) bool { return strings.HasSuffix(errorType, pause) }) {
			return Paused
		}
		return Failed
	}
	for _, key := range resultKeys {
		// A library that has no value to record writes none, an empty text or JSON's null.
		if value, found := attributes.Get(key); found && value.Type() != pcommon.ValueTypeEmpty &&
			(value.Type() != pcommon.ValueTypeStr || value.Str() != "" && value.Str() != "null") {
			return Returned
		}
	}
	return NoOutcome
}

// KeepOutcome notes on a tool span that it has a result, before that is removed.
func KeepOutcome(attributes pcommon.Map) {
	if KindOf(attributes) == ForeignTool && outcomeOf(attributes, keysIn(attributes).result) == Returned {
		attributes.PutStr(KeySpanOutcome, outcomeNames[Returned])
	}
}

const delegateKey = "fastmcp.delegate.original_name"

// ToolSpan is a foreign tool span.
type ToolSpan struct {
	Place
	Tool string
	// These are empty where the span has none. Delegate is the name under which a mounted FastMCP
	// server runs the tool.
	Delegate, CallID, ActionID, RunID string
	// Time is its start, and Arrived when the validator got it, in microseconds since the epoch.
	Time, End, Arrived int64
	Outcome            Outcome
}

// ReadToolSpan reads a span of the kind ForeignTool.
func ReadToolSpan(span ptrace.Span) ToolSpan {
	attributes := span.Attributes()
	keys := keysIn(attributes)
	read := ToolSpan{
		Place:    PlaceOf(span),
		Tool:     cmp.Or(firstText(attributes, keys.tool), lastWord(span.Name())),
		Delegate: firstText(attributes, []string{delegateKey}),
		CallID:   firstText(attributes, keys.callID),
		ActionID: firstText(attributes, []string{ActionID.Key()}),
		RunID:    firstText(attributes, []string{RunID.Key()}),
		Time:     int64(span.StartTimestamp() / 1000),
		End:      int64(span.EndTimestamp() / 1000),
		Outcome:  outcomeOf(attributes, keys.result),
	}
	if read.SpanID.IsEmpty() {
		// Without a stand-in, all calls that have no span id would be one action.
		sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%d", read.Tool, read.CallID, uint64(span.StartTimestamp())))
		copy(read.SpanID[:], sum[:])
	}
	return read
}

// PlaceOf returns a span's ids.
func PlaceOf(span ptrace.Span) Place {
	return Place{span.TraceID(), span.SpanID(), span.ParentSpanID()}
}

func lastWord(name string) (last string) {
	for word := range strings.FieldsFuncSeq(name, unicode.IsSpace) {
		last = word
	}
	return last
}

// ToolPrefixSeparators end the prefix that a framework puts before a tool's name.
const ToolPrefixSeparators = "_-./:"
