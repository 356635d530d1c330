package policy

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"otel-evidence.example/collector/internal/contract"
)

const (
	maxFileBytes       = 4 << 20
	maxSkewSeconds     = 365 * 24 * 3600
	maxOwnBindings     = 1000
	maxRequireVerified = 64
)

var ruleName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)

type document struct {
	ClockSkewSeconds       float64           `toml:"clock_skew_seconds"`
	PrivilegedCapabilities []string          `toml:"privileged_capabilities"`
	RequireVerified        []string          `toml:"require_verified"`
	TrustedSources         []string          `toml:"trusted_sources"`
	SharedMemoryOwners     []string          `toml:"shared_memory_owners"`
	UnboundAgents          []string          `toml:"unbound_agents"`
	Levels                 map[string]string `toml:"levels"`
	Operations             []struct {
		Match  string            `toml:"match"`
		Levels map[string]string `toml:"levels"`
		// Its note for missing_effect needs the whole input, which a live validator never has.
		UntilWitnessed bool `toml:"until_witnessed"`
	} `toml:"operations"`
	Producers map[string]producerTable `toml:"producers"`
	Bindings  map[string]bindingTable  `toml:"bindings"`
	Rules     map[string]any           `toml:"rules"`
	Retention map[string]string        `toml:"retention"`
	// The agent and the witnesses read these from the same file.
	Tools         map[string]any `toml:"tools"`
	TrustedFields map[string]any `toml:"trusted_fields"`
	Witnesses     map[string]any `toml:"witnesses"`
}

type producerTable struct {
	Keys   []string `toml:"keys"`
	Stages []string `toml:"stages"`
	Seals  *Sealing `toml:"seals"`
}

type bindingTable struct {
	Field      string            `toml:"field"`
	MustBe     *Comparison       `toml:"must_be"`
	Hypothesis map[string]string `toml:"hypothesis"`
}

// Load reads a policy file. With no path, it returns the default policy.
func Load(path string) (*Policy, error) {
	if path == "" {
		return Parse("")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// PowerShell's `>` writes UTF-16.
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB", path, maxFileBytes>>20)
	}
	policy, err := Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return policy, nil
}

// Parse reads a policy's TOML. Every key is optional, and an unknown one is an error.
func Parse(text string) (*Policy, error) {
	file := document{
		ClockSkewSeconds:       30,
		PrivilegedCapabilities: []string{"filesystem.delete", "network.egress", "process.execute"},
		RequireVerified:        []string{contract.ArgumentsDigest.String()},
	}
	var untyped map[string]any
	if _, err := toml.Decode(text, &untyped); err != nil {
		return nil, err
	}
	if err := checkShape(nil, untyped, reflect.TypeFor[document]()); err != nil {
		return nil, err
	}
	found, err := toml.Decode(text, &file)
	if err != nil {
		return nil, err
	}
	if names := slices.Sorted(maps.Keys(file.Rules)); len(names) > 0 {
		return nil, fmt.Errorf("rules.%s is a Python rule, which the Collector cannot run: "+
			"judge with `otel-evidence serve`, or give the Collector a policy without it", names[0])
	}
	if found.IsDefined("producers") && len(file.Producers) == 0 {
		return nil, errors.New("producers: lists no producer, so no signature would be checked")
	}
	policy := &Policy{
		Bindings:  builtinBindings(),
		Rules:     slices.Clone(contract.BuiltinRules[:]),
		Producers: map[string]Producer{},
	}
	steps := []func(*document) error{policy.setBindings, policy.setSettings, policy.setLevels, policy.setProducers, policy.setLifetimes, policy.setIdentity}
	for _, step := range steps {
		if err := step(&file); err != nil {
			return nil, err
		}
	}
	return policy, nil
}

// checkShape refuses what the decoder lets by and `check` does not: an unknown key, a key in another
// letter case, and a value where a table belongs.
func checkShape(key toml.Key, value any, wanted reflect.Type) error {
	if list := reflect.ValueOf(value); wanted.Kind() == reflect.Slice && list.Kind() == reflect.Slice {
		for _, item := range list.Seq2() {
			if err := checkShape(key, item.Interface(), wanted.Elem()); err != nil {
				return err
			}
		}
	}
	if wanted.Kind() != reflect.Struct && wanted.Kind() != reflect.Map {
		return nil
	}
	table, isTable := value.(map[string]any)
	if !isTable {
		return fmt.Errorf("%s: must be a table", key)
	}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		innerKey, inner := append(slices.Clone(key), name), typeOfEntry(wanted, name)
		if inner == nil {
			return fmt.Errorf("the key %s is unknown", innerKey)
		}
		if err := checkShape(innerKey, table[name], inner); err != nil {
			return err
		}
	}
	return nil
}

// typeOfEntry returns nil if the table has no such key.
func typeOfEntry(table reflect.Type, name string) reflect.Type {
	if table.Kind() == reflect.Map {
		return table.Elem()
	}
	for field := range table.Fields() {
		if field.Tag.Get("toml") == name {
			return field.Type
		}
	}
	return nil
}

func (p *Policy) setBindings(file *document) error {
	if len(file.Bindings) > maxOwnBindings {
		return fmt.Errorf("bindings: more than the limit of %d", maxOwnBindings)
	}
	for _, name := range slices.Sorted(maps.Keys(file.Bindings)) {
		table := file.Bindings[name]
		if !ruleName.MatchString(name) {
			return fmt.Errorf("bindings: %q is not a name like tenant_mismatch", name)
		}
		if _, taken := p.RuleNamed(name); taken {
			return fmt.Errorf("bindings.%s: another rule has this name", name)
		}
		custom, isCustom := strings.CutPrefix(table.Field, contract.CustomPrefix)
		if !isCustom || custom == "" {
			return fmt.Errorf("bindings.%s.field: must be like custom.tenant", name)
		}
		binding := Binding{Rule: contract.Rule(len(p.Rules)), MustBe: Equal, Custom: custom}
		if table.MustBe != nil {
			binding.MustBe = *table.MustBe
		}
		if err := checkChoice("bindings."+name+".must_be", binding.MustBe, Equal, Subset, AtMost); err != nil {
			return err
		}
		for part, text := range table.Hypothesis {
			key := "bindings." + name + ".hypothesis"
			if err := checkChoice(key, part, "boundary", "precondition", "invariant", "evidence"); err != nil {
				return err
			}
			if text == "" {
				return fmt.Errorf("%s.%s: must be a string that is not empty", key, part)
			}
		}
		p.Bindings = append(p.Bindings, binding)
		brief := "Its " + table.Field + " is not what was approved."
		p.Rules = append(p.Rules, contract.RuleSpec{Name: name, Brief: brief, Level: contract.Violation})
	}
	return nil
}

func (p *Policy) setSettings(file *document) error {
	if skew := file.ClockSkewSeconds; !(skew >= 0 && skew <= maxSkewSeconds) {
		return fmt.Errorf("clock_skew_seconds: must be a number from 0 to %d", maxSkewSeconds)
	}
	p.Skew = int64(math.RoundToEven(file.ClockSkewSeconds * 1e6))
	for key, patterns := range map[string][]string{
		"privileged_capabilities": file.PrivilegedCapabilities,
		"trusted_sources":         file.TrustedSources,
		"shared_memory_owners":    file.SharedMemoryOwners,
		"unbound_agents":          file.UnboundAgents,
	} {
		if slices.Contains(patterns, "") {
			return fmt.Errorf("%s: must be a list of strings that are not empty", key)
		}
	}
	p.PrivilegedCapabilities = contract.NewPatterns(file.PrivilegedCapabilities)
	p.TrustedSources = contract.NewPatterns(file.TrustedSources)
	p.SharedMemoryOwners = contract.NewPatterns(file.SharedMemoryOwners)
	p.UnboundAgents = file.UnboundAgents

	var bound []string
	for _, binding := range p.Bindings {
		bound = append(bound, binding.FieldName())
	}
	p.RequireVerified = slices.Compact(slices.Sorted(slices.Values(file.RequireVerified)))
	if len(p.RequireVerified) > maxRequireVerified {
		return fmt.Errorf("require_verified: more than the limit of %d fields", maxRequireVerified)
	}
	for _, field := range p.RequireVerified {
		if err := checkChoice("require_verified", field, bound...); err != nil {
			return err
		}
	}
	return nil
}

func (p *Policy) setLevels(file *document) error {
	levels, err := p.readLevels("levels", file.Levels)
	if err != nil {
		return err
	}
	for rule, level := range levels {
		p.Rules[rule].Level = level
	}
	for position, entry := range file.Operations {
		key := fmt.Sprintf("operations[%d]", position+1)
		if entry.Match == "" {
			return fmt.Errorf("%s.match: must be a string that is not empty", key)
		}
		if levels, err = p.readLevels(key+".levels", entry.Levels); err != nil {
			return err
		}
		p.operations = append(p.operations, operationLevels{
			contract.NewPattern(entry.Match), levels, entry.UntilWitnessed,
		})
	}
	return nil
}

func (p *Policy) readLevels(key string, table map[string]string) (map[contract.Rule]contract.Level, error) {
	levels := map[contract.Rule]contract.Level{}
	for name, level := range table {
		rule, found := p.RuleNamed(name)
		if !found {
			return nil, fmt.Errorf("%s: the rule %q is unknown", key, name)
		}
		if err := checkChoice(key+"."+name, level, contract.LevelNames...); err != nil {
			return nil, err
		}
		levels[rule] = contract.Level(slices.Index(contract.LevelNames, level))
	}
	return levels, nil
}

func (p *Policy) setProducers(file *document) error {
	for name, table := range file.Producers {
		producer, err := table.producer()
		if err != nil {
			return fmt.Errorf("producers.%s.%w", name, err)
		}
		p.Producers[name] = producer
	}
	return nil
}

func (t producerTable) producer() (producer Producer, err error) {
	if len(t.Keys) == 0 {
		return producer, errors.New("keys: must list at least one public key")
	}
	for _, text := range t.Keys {
		key, err := contract.ParsePublicKey(text)
		if err != nil {
			return producer, fmt.Errorf("keys: %w", err)
		}
		producer.Keys = append(producer.Keys, key)
	}
	if len(t.Stages) == 0 {
		return producer, errors.New("stages: must list at least one stage")
	}
	for _, name := range t.Stages {
		stage, found := contract.StageNamed(name)
		if !found || stage >= contract.StageSeal {
			return producer, fmt.Errorf("stages: %q is unknown; use prompt, decision, tool or effect", name)
		}
		producer.Stages = append(producer.Stages, stage)
	}
	if t.Seals != nil {
		producer.Seals = *t.Seals
		err = checkChoice("seals", producer.Seals, WhenSeen, Always)
	}
	return producer, err
}

func checkChoice[T ~string](key string, value T, choices ...T) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("%s: %q is unknown; use one of %v", key, value, choices)
}
