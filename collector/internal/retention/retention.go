package retention

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"otel-evidence.example/collector/internal/content"
	"otel-evidence.example/collector/internal/contract"
)

const (
	verdictPrefix = contract.Prefix + "verdict."
	// wasCut is what an item says was stripped from it, once a value of it has been cut.
	wasCut = "long_values"
	// acsPrincipal is where `check` finds the principal of an acs-trace span.
	acsPrincipal = "acs.user.id"
)

// Retention applies checked settings to spans and logs. It never changes a field of a signed event.
// So copies of one event that differ only in a stripped field are stored as equal, and a signed and
// an unsigned copy as different.
type Retention struct {
	config  Config
	content *content.Stripper
	// stripped has the attribute keys of the fields to strip.
	stripped map[string]bool
	// WarnOfSigned says, once, that signed events keep the fields to strip.
	WarnOfSigned func()
}

// New returns the retention of settings that have passed Config.Check.
func New(config Config, logger *zap.Logger) *Retention {
	r := &Retention{config: config, stripped: map[string]bool{}}
	r.content = content.New(content.Rules{
		Content: config.StripContent, Personal: config.StripPersonal,
		Also: config.StripAttributes, Keep: config.KeepAttributes, KeepOnly: config.KeepOnly,
	})
	for _, name := range config.strippedNames() {
		r.stripped[contract.Prefix+name] = true
	}
	r.WarnOfSigned = sync.OnceFunc(func() {
		if len(r.stripped) > 0 {
			logger.Warn("Signed events are stored whole, since a change would break the signature. "+
				"Keep these fields out of them at the source, as `pseudonymize` does for people",
				zap.Strings("fields", config.strippedNames()))
		}
	})
	return r
}

// Apply edits the traces in place.
func (r *Retention) Apply(traces ptrace.Traces) {
	r.content.Traces(traces)
	if len(r.stripped) == 0 && r.config.MaxAttributeBytes == 0 {
		return
	}
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				r.stripAndMark(span.Attributes())
				if r.config.MaxAttributeBytes > 0 && r.capSpan(span) {
					content.Mark(span.Attributes(), wasCut)
				}
			}
		}
	}
}

// ApplyToLogs edits the logs in place.
func (r *Retention) ApplyToLogs(logs plog.Logs) {
	r.content.Logs(logs)
	if len(r.stripped) == 0 && r.config.MaxAttributeBytes == 0 {
		return
	}
	for _, resource := range logs.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				r.stripAndMark(record.Attributes())
				if r.config.MaxAttributeBytes > 0 && r.capRecord(record) {
					content.Mark(record.Attributes(), wasCut)
				}
			}
		}
	}
}

func (r *Retention) stripAndMark(attributes pcommon.Map) {
	if len(r.stripped) > 0 {
		for _, key := range r.stripFields(attributes) {
			content.Mark(attributes, key)
		}
	}
	if user, found := attributes.Get(acsPrincipal); found && r.stripped[contract.Principal.Key()] {
		user.SetStr(content.Placeholder)
		content.Mark(attributes, acsPrincipal)
	}
}

func isSigned(attributes pcommon.Map) bool {
	_, found := attributes.Get(contract.Signature.Key())
	return found
}

// stripFields works on an event, on the decision in a carried receipt, and on any span that an
// SDK has given binding fields. It returns the keys that it has stripped.
func (r *Retention) stripFields(attributes pcommon.Map) (keys []string) {
	if isSigned(attributes) {
		r.WarnOfSigned()
		return nil
	}
	var event contract.Event
	isEvent := contract.KindOf(attributes) == contract.Staged && event.Read(attributes)
	attributes.RemoveIf(func(key string, value pcommon.Value) bool {
		if key == contract.Receipt.Key() {
			keys = append(keys, r.stripReceipt(value)...)
		}
		if !r.stripped[key] {
			return false
		}
		keys = append(keys, key)
		field, isKnown := contract.FieldWithKey(key)
		switch {
		case !isEvent || !isKnown:
			return true
		case event.Malformed.Has(field):
			// It stays of the wrong form, or the event would be mended by being stripped.
			value.SetBool(false)
			return false
		case slices.Contains(placeholders, field) && (field != contract.Principal || event.Stage == contract.StageDecision):
			value.SetStr(content.Placeholder)
			return false
		default:
			return true
		}
	})
	return keys
}

func (r *Retention) stripReceipt(value pcommon.Value) (keys []string) {
	if value.Type() != pcommon.ValueTypeStr || !utf8.ValidString(value.Str()) {
		// It stays of the wrong form, and keeps nothing.
		value.SetBool(false)
		return []string{contract.Receipt.Key()}
	}
	attributes, isReadable := contract.ReceiptAttributes(value.Str())
	if !isReadable {
		// Validators ignore it, and it may hold anything.
		value.SetStr("")
		return []string{contract.Receipt.Key()}
	}
	if isSigned(attributes) {
		r.WarnOfSigned()
		return nil
	}
	// No rule reads a receipt inside a receipt.
	attributes.Remove(contract.Receipt.Key())
	keys = r.stripFields(attributes)
	value.SetStr(contract.WriteReceipt(attributes))
	return keys
}

// The functions that cap report whether they have cut anything.

func (r *Retention) capSpan(span ptrace.Span) bool {
	isCut := r.capOwn(span.Attributes())
	for _, event := range span.Events().All() {
		isCut = r.capOwn(event.Attributes()) || isCut
	}
	for _, link := range span.Links().All() {
		isCut = r.capAll(link.Attributes()) || isCut
	}
	return isCut
}

func (r *Retention) capRecord(record plog.LogRecord) bool {
	isCut := r.capOwn(record.Attributes())
	return r.cap(record.Body()) || isCut
}

func (r *Retention) capOwn(attributes pcommon.Map) (isCut bool) {
	for key, value := range attributes.All() {
		isCut = r.isOversized(value) && mayCut(key, attributes) && r.cap(value) || isCut
	}
	return isCut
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
		isToolsKey := slices.Contains(contract.ToolSpanKeys, key) && contract.KindOf(attributes) == contract.ForeignTool
		return !isToolsKey && !content.IsAlwaysRead(key)
	}
	if isSigned(attributes) || key == contract.KeyCanary || key == contract.KeySpanOutcome ||
		strings.HasPrefix(key, contract.Prefix+contract.CustomPrefix) || strings.HasPrefix(key, verdictPrefix) {
		return false
	}
	field, isKnown := contract.FieldWithKey(key)
	return !isKnown || field == contract.TargetLabel || field == contract.EffectRef || field == contract.ArgumentsFields
}

func (r *Retention) capAll(attributes pcommon.Map) (isCut bool) {
	for _, value := range attributes.All() {
		isCut = r.cap(value) || isCut
	}
	return isCut
}

func (r *Retention) cap(value pcommon.Value) (isCut bool) {
	if !r.isOversized(value) {
		return false
	}
	switch limit := r.config.MaxAttributeBytes; value.Type() {
	case pcommon.ValueTypeStr:
		// A copy, so that an exporter's queue does not hold on to the whole.
		value.SetStr(strings.Clone(contract.Cut(value.Str(), limit)))
		return true
	case pcommon.ValueTypeBytes:
		kept := value.Bytes().AsRaw()[:limit]
		value.SetEmptyBytes().FromRaw(kept)
		return true
	case pcommon.ValueTypeMap:
		return r.capAll(value.Map())
	default:
		for _, item := range value.Slice().All() {
			isCut = r.cap(item) || isCut
		}
		return isCut
	}
}
