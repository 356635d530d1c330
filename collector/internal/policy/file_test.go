package policy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"otel-evidence.example/collector/internal/contract"
)

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "policy.toml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestAFileReadsAlikeHoweverItWasSaved(t *testing.T) {
	const text = "trusted_sources = [\"crème:*\"]\n[levels]\nmissing_effect = \"note\"\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for _, saved := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), utf16} {
		policy, err := Load(write(t, saved))
		require.NoError(t, err)
		assert.True(t, policy.TrustedSources.Matches("crème:1"))
		assert.Equal(t, contract.Note, policy.Level(contract.MissingEffect, ""))
	}
}

func TestAnExcuseThatNeedsTheWholeInputIsLeftOut(t *testing.T) {
	const entry = "[[operations]]\nmatch = \"pay\"\n" +
		"levels = { missing_effect = \"note\", missing_prompt = \"note\" }\n"
	for text, level := range map[string]contract.Level{
		entry:                            contract.Note,
		entry + "until_witnessed = true": contract.Quarantine,
	} {
		policy, err := Parse(text)
		require.NoError(t, err)
		assert.Equal(t, level, policy.Level(contract.MissingEffect, "pay"))
		assert.Equal(t, contract.Note, policy.Level(contract.MissingPrompt, "pay"))
	}
}

func TestTheOtherPartsTablesChangeNothing(t *testing.T) {
	shared, err := Load("../../../examples/front_desk/evidence.toml")
	require.NoError(t, err)
	alone, err := Load("")
	require.NoError(t, err)
	assert.Equal(t, alone.Identity, shared.Identity)
}

func TestABadPolicyNamesItsFileAndTheCause(t *testing.T) {
	const producer = "[producers.Host]\nkeys = [\"ed25519:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\"]\n"
	for text, cause := range map[string]string{
		"[rules.budget]\npython = \"budget.py:Budget\"": "rules.budget is a Python rule",
		"clock_skew = 1":                               "the key clock_skew is unknown",
		"Trusted_Sources = []":                         "the key Trusted_Sources is unknown",
		"clock_skew_seconds = -1":                      "clock_skew_seconds: must be",
		"clock_skew_seconds = nan":                     "clock_skew_seconds: must be",
		"trusted_sources = \"*\"":                      "trusted_sources",
		"trusted_sources = [\"\"]":                     "trusted_sources: must be",
		"require_verified = [\"scopes\"]":              "require_verified: \"scopes\" is unknown",
		"levels = 3":                                   "levels",
		"[levels]\nmissing = \"note\"":                 "the rule \"missing\" is unknown",
		"[levels]\nclock_skew = \"off\"":               "levels.clock_skew: \"off\" is unknown",
		"[[operations]]\nlevels = {}":                  "operations[1].match",
		"[producers]":                                  "lists no producer",
		"producers = []":                               "producers",
		"[producers.host]\nkeys = [\"x\"]":             "producers.host.keys: a public key is",
		producer + "stages = [\"seal\"]":               "producers.Host.stages: \"seal\" is unknown",
		producer + "stages = [\"tool\"]\nseals = \"\"": "producers.Host.seals",
		"[bindings.tenant]\nfield = \"principal\"":     "bindings.tenant.field",
		"[bindings.clock_skew]\nfield = \"custom.a\"":  "another rule has this name",
		"trusted_sources = [\"cr\xe8me\"]":             "UTF-8",
		"[levels":                                      "line 1",
		strings.Repeat("#", maxFileBytes+1):            "larger than the limit",
	} {
		path := write(t, text)
		_, err := Load(path)
		assert.ErrorContains(t, err, path, "%.80s", text)
		assert.ErrorContains(t, err, cause, "%.80s", text)
	}
}

func TestIdentityAndLifetimesAreThoseThatPythonFinds(t *testing.T) {
	for path, identity := range map[string]string{"": "1048e2aeb121", "testdata/every-setting.toml": "9e3c41902ba4"} {
		policy, err := Load(path)
		require.NoError(t, err)
		assert.Equal(t, identity, policy.Identity)
	}
	policy, err := Parse("[retention]\nroutine = \"90\"\nviolation = \"1.5d30m\"")
	require.NoError(t, err)
	assert.Equal(t, map[string]time.Duration{"routine": 90 * time.Second, "violation": 2190 * time.Minute}, policy.Lifetimes)
	_, err = Parse("[retention]\nroutine = \"2d\"\nviolation = \"1d\"")
	assert.ErrorContains(t, err, "retention.violation: must not be shorter than routine")
}
