package retention

import (
	"slices"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/contract"
)

const (
	placeholder   = "stripped"
	verdictPrefix = contract.Prefix + "verdict."
)

// Retention applies checked settings to spans. It never changes a field of a signed event.
type Retention struct {
	config Config
	// stripped has the attribute keys of the fields to strip.
	stripped map[string]bool
	// content is by first letter, which rules most keys out at once.
	content      [256]contract.Patterns
	eventContent contract.Patterns
}

// New returns the retention of settings that have passed Config.Check.
func New(config Config) *Retention {
	r := &Retention{config: config, stripped: map[string]bool{}}
	for _, name := range config.strippedNames() {
		r.stripped[contract.Prefix+name] = true
	}
	for _, source := range contract.ContentAttributes {
		r.content[source[0]] = append(r.content[source[0]], contract.NewPattern(source))
	}
	r.eventContent = contract.NewPatterns(contract.ContentEventAttributes)
	return r
}

// Apply edits the traces in place.
func (r *Retention) Apply(traces ptrace.Traces) {
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				if r.config.StripContent {
					r.stripContent(span)
				}
				if len(r.stripped) > 0 {
					r.stripFields(span.Attributes())
				}
				if r.config.MaxAttributeBytes > 0 {
					r.capSpan(span)
				}
			}
		}
	}
}

func (r *Retention) isContent(key string) bool {
	return key != "" && !strings.HasPrefix(key, contract.Prefix) && r.content[key[0]].Matches(key)
}

func (r *Retention) stripContent(span ptrace.Span) {
	strip := func(attributes pcommon.Map, alsoContent contract.Patterns) {
		for key := range attributes.All() {
			if r.isContent(key) || alsoContent.Matches(key) {
				// What the SDK's content processor has replaced with a digest is no content any more.
				_, isDigested := span.Attributes().Get(contract.KeyDigested)
				attributes.RemoveIf(func(key string, value pcommon.Value) bool {
					return (r.isContent(key) || alsoContent.Matches(key)) && !(isDigested && contract.IsDigest(value.Str()))
				})
				return
			}
		}
	}
	contract.KeepOutcome(span.Attributes())
	strip(span.Attributes(), nil)
	for _, event := range span.Events().All() {
		if strings.HasPrefix(event.Name(), "gen_ai.") {
			strip(event.Attributes(), r.eventContent)
		} else {
			strip(event.Attributes(), nil)
		}
	}
}

func isSigned(attributes pcommon.Map) bool {
	_, found := attributes.Get(contract.Signature.Key())
	return found
}

// stripFields works on an event, on the decision in a carried receipt, and on any span that an
// SDK has given binding fields.
func (r *Retention) stripFields(attributes pcommon.Map) {
	if isSigned(attributes) {
		return
	}
	var event contract.Event
	isEvent := contract.KindOf(attributes) == contract.Staged && event.Read(attributes)
	attributes.RemoveIf(func(key string, value pcommon.Value) bool {
		if key == contract.Receipt.Key() {
			r.stripReceipt(value)
		}
		if !r.stripped[key] {
			return false
		}
		field, isKnown := contract.FieldWithKey(key)
		switch {
		case !isEvent || !isKnown:
			return true
		case event.Malformed.Has(field):
			// It stays of the wrong form, or the event would be mended by being stripped.
			value.SetBool(false)
			return false
		case slices.Contains(placeholders, field) && (field != contract.Principal || event.Stage == contract.StageDecision):
			value.SetStr(placeholder)
			return false
		default:
			return true
		}
	})
}

func (r *Retention) stripReceipt(value pcommon.Value) {
	if value.Type() == pcommon.ValueTypeStr && utf8.ValidString(value.Str()) {
		value.SetStr(r.strippedReceipt(value.Str()))
	} else {
		// It stays of the wrong form, and keeps nothing.
		value.SetBool(false)
	}
}

func (r *Retention) strippedReceipt(receipt string) string {
	attributes, isReadable := contract.ReceiptAttributes(receipt)
	if !isReadable {
		// Validators ignore it, and it may hold anything.
		return ""
	}
	if isSigned(attributes) {
		return receipt
	}
	// No rule reads a receipt inside a receipt.
	attributes.Remove(contract.Receipt.Key())
	r.stripFields(attributes)
	return contract.WriteReceipt(attributes)
}

func (r *Retention) capSpan(span ptrace.Span) {
	for key, value := range span.Attributes().All() {
		if r.isOversized(value) && mayCut(key, span.Attributes()) {
			r.cap(value)
		}
	}
	for _, event := range span.Events().All() {
		r.capAll(event.Attributes())
	}
	for _, link := range span.Links().All() {
		r.capAll(link.Attributes())
	}
}

// isOversized is also true of any list or map, which may hold something that is.
func (r *Retention) isOversized(value pcommon.Value) bool {
	switch value.Type() {
	case pcommon.ValueTypeStr:
		return len(value.Str()) > r.config.MaxAttributeBytes
	case pcommon.ValueTypeBytes:
		return value.Bytes().Len() > r.config.MaxAttributeBytes
	default:
		return value.Type() == pcommon.ValueTypeSlice || value.Type() == pcommon.ValueTypeMap
	}
}

// mayCut is false of what a rule, a signature or an alert reads: two values that differ could be
// cut to one.
func mayCut(key string, attributes pcommon.Map) bool {
	if !strings.HasPrefix(key, contract.Prefix) {
		return !slices.Contains(contract.ToolSpanKeys, key) || contract.KindOf(attributes) != contract.ForeignTool
	}
	if isSigned(attributes) || key == contract.KeyCanary || key == contract.KeySpanOutcome ||
		strings.HasPrefix(key, contract.Prefix+contract.CustomPrefix) || strings.HasPrefix(key, verdictPrefix) {
		return false
	}
	field, isKnown := contract.FieldWithKey(key)
	return !isKnown || field == contract.TargetLabel || field == contract.EffectRef || field == contract.ArgumentsFields
}

func (r *Retention) capAll(attributes pcommon.Map) {
	for _, value := range attributes.All() {
		r.cap(value)
	}
}

func (r *Retention) cap(value pcommon.Value) {
	if !r.isOversized(value) {
		return
	}
	switch limit := r.config.MaxAttributeBytes; value.Type() {
	case pcommon.ValueTypeStr:
		// A copy, so that an exporter's queue does not hold on to the whole.
		value.SetStr(strings.Clone(contract.Cut(value.Str(), limit)))
	case pcommon.ValueTypeBytes:
		kept := value.Bytes().AsRaw()[:limit]
		value.SetEmptyBytes().FromRaw(kept)
	case pcommon.ValueTypeMap:
		r.capAll(value.Map())
	default:
		for _, item := range value.Slice().All() {
			r.cap(item)
		}
	}
}
