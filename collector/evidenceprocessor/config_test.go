package evidenceprocessor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/confmap"
)

func TestTimesAreSpelledAsInServeOrAsInTheCollector(t *testing.T) {
	for given, length := range map[any]time.Duration{
		"2d": 48 * time.Hour, "1w": 168 * time.Hour, "1d12h": 36 * time.Hour, 90: 90 * time.Second, 1.5: 1500 * time.Millisecond,
		"200ms": 200 * time.Millisecond, "1h30m": 90 * time.Minute, 30_000_000_000: 30 * time.Second, 0: 0,
	} {
		assert.Equal(t, length, configured(t, map[string]any{"retain": given}).Retain, given)
	}
}

func TestSizesAreSpelledAsInServe(t *testing.T) {
	for given, size := range map[any]int{
		"512MiB": 512 << 20, "2GB": 2e9, "1.5 kib": 1536, "2Gi": 2 << 30, "100": 100, 268435456: 256 << 20, 1e9: 1e9,
	} {
		config := configured(t, map[string]any{"max_bytes": given, "retention": map[string]any{"max_attribute_bytes": given}})
		assert.Equal(t, []int{size, size}, []int{config.MaxBytes, config.Retention.MaxAttributeBytes}, given)
		assert.True(t, config.Retention.StripContent)
	}
}

func TestAMisspelledSettingIsNamed(t *testing.T) {
	for cause, settings := range map[string]map[string]any{
		`wait: "soon" is not a time`:           {"wait": "soon"},
		`max_bytes: "2 cups" is not a size`:    {"max_bytes": "2 cups"},
		`max_attribute_bytes: "true" is not a`: {"retention": map[string]any{"max_attribute_bytes": true}},
		"max_run_bytes: is too large":          {"max_run_bytes": "999999999999TiB"},
		"invalid keys: max_byte":               {"max_byte": 1},
	} {
		assert.ErrorContains(t, confmap.NewFromStringMap(settings).Unmarshal(createDefaultConfig()), cause)
	}
}

func TestASettingThatCanHaveNoEffectIsRefused(t *testing.T) {
	type given = map[string]any
	retention := func(settings given) given { return given{"retention": settings} }
	for cause, pair := range map[string][2]given{
		"keep_verdicts: has no effect": {{"keep_verdicts": "1m"}, {"keep_verdicts": "1m", "storage": "file_storage"}},
		"give_up_rules: has no effect": {
			retention(given{"give_up_rules": []any{"delegation_exceeded"}}),
			retention(given{"give_up_rules": []any{"delegation_exceeded"}, "strip_fields": []any{"delegation.depth"}}),
		},
		`keep_attributes: "app.id" has no effect`: {
			retention(given{"keep_attributes": []any{"app.id"}, "strip_attributes": []any{"app.*"}}),
			retention(given{"keep_attributes": []any{"llm.*"}, "strip_attributes": []any{"llm.prompts"}}),
		},
		"strip_attributes: an empty name": {
			retention(given{"strip_attributes": []any{""}}), retention(given{"strip_attributes": []any{"a"}}),
		},
	} {
		assert.ErrorContains(t, configured(t, pair[0]).Validate(), cause)
		assert.NoError(t, configured(t, pair[1]).Validate(), cause)
	}
}
