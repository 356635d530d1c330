package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"
)

// setIdentity computes what Policy.identity does in Python: a digest of one line for each setting.
func (p *Policy) setIdentity(file *document) error {
	var lines []string
	add := func(row ...string) { lines = append(lines, strings.Join(row, "\t")) }
	addEach := func(start string, values []string) {
		for _, value := range values {
			add(start, value)
		}
	}
	add("skew", strconv.FormatInt(p.Skew, 10))
	addEach("privileged", file.PrivilegedCapabilities)
	addEach("verified", file.RequireVerified)
	addEach("trusted", file.TrustedSources)
	addEach("shared", file.SharedMemoryOwners)
	addEach("unbound", file.UnboundAgents)
	for rule, level := range file.Levels {
		add("level", rule, level)
	}
	for position, entry := range file.Operations {
		add("operation", strconv.Itoa(position), entry.Match)
		if entry.UntilWitnessed {
			add("until witnessed", strconv.Itoa(position))
		}
		for rule, level := range entry.Levels {
			add("operation level", strconv.Itoa(position), rule, level)
		}
	}
	for name, table := range file.Producers {
		add("producer", name, string(p.Producers[name].Seals))
		addEach("key\t"+name, table.Keys)
		addEach("stage\t"+name, table.Stages)
	}
	for _, binding := range p.Bindings {
		if binding.Custom != "" {
			add("binding", p.Rules[binding.Rule].Name, binding.FieldName(), string(binding.MustBe))
		}
	}
	for name, lifetime := range p.Lifetimes {
		add("lifetime", name, strconv.FormatInt(int64(lifetime/time.Second), 10))
	}
	slices.Sort(lines)
	digest := sha256.Sum256([]byte(strings.Join(slices.Compact(lines), "\n")))
	p.Identity = hex.EncodeToString(digest[:6])
	return nil
}
