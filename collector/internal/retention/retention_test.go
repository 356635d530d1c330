package retention

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"otel-evidence.example/collector/internal/content"
	et "otel-evidence.example/collector/internal/evidencetest"
	"otel-evidence.example/collector/internal/policy"
)

// That `check` judges what is left alike is tested in tests/collector.

func apply(config Config, attributes et.Attributes) et.Attributes {
	traces := et.Traces(attributes)
	New(config, zap.NewNop()).Apply(traces)
	kept := et.Spans(traces)[0].Attributes()
	kept.Remove(content.KeyStripped)
	return kept.AsRaw()
}

func TestASpanSaysWhatWasStrippedFromItByEachCollector(t *testing.T) {
	chain := et.Chain("a", time.Now())
	traces := et.Traces(chain[0], chain[2].With("input.value", "secret").With("evidence.receipt", `{"principal":"ann"}`).With("a.b", "long"))
	for _, config := range []Config{{StripContent: true}, {StripContent: true, StripPersonal: true}, {MaxAttributeBytes: 3}} {
		New(config, zap.NewNop()).Apply(traces)
	}
	assert.NotContains(t, et.Spans(traces)[0].Attributes().AsRaw(), content.KeyStripped)
	assert.Equal(t, "content,evidence.principal,long_values", et.Spans(traces)[1].Attributes().AsRaw()[content.KeyStripped])
}

func TestASignedEventThatCannotBeStrippedIsWarnedOfOnce(t *testing.T) {
	signed := et.Chain("a", time.Now())[2].With("evidence.signature", "ed25519:a:b")
	for warnings, config := range []Config{{StripContent: true}, {StripPersonal: true}} {
		core, logged := observer.New(zap.WarnLevel)
		New(config, zap.New(core)).Apply(et.Traces(signed, signed))
		assert.Equal(t, warnings, logged.Len())
	}
}

func TestAToolSpanStillShowsThatItHadAResult(t *testing.T) {
	span := et.Attributes{"openinference.span.kind": "TOOL"}
	assert.Equal(t, span.With("evidence.span.outcome", "result"), apply(Config{StripContent: true}, span.With("output.value", "secret")))
	assert.Equal(t, span, apply(Config{StripContent: true}, span.With("input.value", "secret")))
}

func TestADigestStaysWhereTheSDKMadeIt(t *testing.T) {
	digested := et.Attributes{"evidence.digested": "k1", "input.value": et.Target}
	assert.Equal(t, digested, apply(Config{StripContent: true}, digested.With("output.value", "secret")))
	assert.Empty(t, apply(Config{StripContent: true}, et.Attributes{"input.value": et.Target}))
}

func TestTheCapCutsNothingThatARuleReads(t *testing.T) {
	long := strings.Repeat("é", 20)
	read := et.Attributes{"evidence.principal": long, "evidence.custom.tenant": long, "gen_ai.tool.call.id": long, "mcp.method.name": "tools/call"}
	given := read.With("db.query.text", long).With("evidence.target.label", long).With("nested", []any{map[string]any{"a": []byte(long)}})
	wanted := read.With("db.query.text", "éé").With("evidence.target.label", "éé").With("nested", []any{map[string]any{"a": []byte(long)[:5]}})
	assert.Equal(t, wanted, apply(Config{MaxAttributeBytes: 5}, given))
}

func TestASignedEventKeepsEveryFieldButLosesItsContent(t *testing.T) {
	signed := et.Chain("a", time.Now())[2].With("evidence.signature", "ed25519:a:b").With("evidence.target.label", "account:ann")
	everything := Config{StripContent: true, StripPersonal: true, MaxAttributeBytes: 1}
	assert.Equal(t, apply(Config{}, signed), apply(everything, signed.With("input.value", "secret")))
}

func TestPersonalFieldsGoFromReceiptsAndFromOtherSpans(t *testing.T) {
	personal := Config{StripPersonal: true}
	for receipt, wanted := range map[string]string{
		`{"principal":"ann","stage":"decision","target.label":"ann","time":1}`: `{"principal":"stripped","stage":"decision","time":1}`,
		`{"principal":"ann","signature":"x"}`:                                  `{"principal":"ann","signature":"x"}`,
		`{"principal":"ann","sta`:                                              ``,
	} {
		tool := et.Chain("a", time.Now())[2].With("evidence.receipt", receipt)
		assert.Equal(t, wanted, apply(personal, tool)["evidence.receipt"])
	}
	assert.Empty(t, apply(personal, et.Attributes{"evidence.principal": "ann", "user.email": "ann"}))
	assert.Equal(t, "stripped", apply(personal, et.Attributes{"acs.user.id": "ann"})["acs.user.id"])
}

func TestASettingThatBlindsARuleIsRefusedUntilTheRuleIsGivenUp(t *testing.T) {
	strip := func(names ...string) Config { return Config{StripFields: names} }
	for _, each := range []struct {
		config          Config
		policy, refusal string
	}{
		{strip("target.label", "custom.note", "source.id"), "", ""},
		{Config{StripPersonal: true}, "", "give_up_rules: [foreign_memory, principal_mismatch, unproven_source]"},
		{Config{StripPersonal: true, GiveUpRules: []string{"foreign_memory"}}, "", "give_up_rules: [principal_mismatch]"},
		{Config{StripPersonal: true, GiveUpRules: []string{"foreign_memory", "principal_mismatch"}}, "", ""},
		{strip("source.id"), `trusted_sources = ["crm:*"]`, "[poisoned_memory, unproven_source, untrusted_authority]"},
		{strip("delegation.depth"), `require_verified = ["delegation.depth"]`, "[delegation_exceeded, unverifiable_binding]"},
		{strip("custom.tenant"), "[bindings.tenant_mismatch]\nfield = \"custom.tenant\"", "tenant_mismatch"},
		{strip("principal"), "", "strip both or neither"},
		{strip("targets"), "", "targets cannot be stripped"},
		{strip("parent.id"), "", "parent.id cannot be stripped"},
		{strip("receipt"), "", "receipt cannot be stripped"},
		{strip("signature"), "", "signature cannot be stripped"},
		{strip("custom.*"), "", "takes no pattern"},
		{strip("custom."), "", "is no field of the contract"},
		{strip("evidence.scopes"), "", "is no field of the contract"},
		{Config{StripAttributes: []string{"gen_ai.tool.*", "source"}}, "", ""},
		{Config{StripAttributes: []string{"gen_ai.tool.name"}}, "", "validators read"},
		{Config{StripAttributes: []string{"evidence.principal"}}, "", "strip_fields takes"},
		{Config{KeepAttributes: []string{"input.value"}}, "", "has no effect"},
		{Config{GiveUpRules: []string{"typo"}}, "", `the rule "typo" is unknown`},
	} {
		rules, err := policy.Parse(each.policy)
		require.NoError(t, err)
		if err := each.config.Check(rules); each.refusal == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, each.refusal)
		}
	}
}

func TestAReceiptOfTheWrongFormStaysSoAndKeepsNothing(t *testing.T) {
	for _, receipt := range []any{map[string]any{"principal": "ann"}, []byte(`{"principal":"ann"}`), "{\"principal\":\"ann\xff\"}"} {
		tool := et.Chain("a", time.Now())[2].With("evidence.receipt", receipt)
		assert.Equal(t, false, apply(Config{StripPersonal: true}, tool)["evidence.receipt"])
	}
}

func TestTheCapLeavesAnotherValidatorsVerdictWhole(t *testing.T) {
	verdict := et.Attributes{"evidence.verdict.result": "quarantine", "evidence.verdict.rule": "missing_decision"}
	assert.Equal(t, verdict, apply(Config{MaxAttributeBytes: 8}, verdict))
}
