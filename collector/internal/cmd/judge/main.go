// Command judge runs scripted traffic through a window, for the tests that hold the Collector's
// engine to the Python validator. It reads one script a line, and writes one result a line.
package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"otel-evidence.example/collector/internal/judge"
	"otel-evidence.example/collector/internal/live"
	"otel-evidence.example/collector/internal/partition"
	"otel-evidence.example/collector/internal/policy"
	"otel-evidence.example/collector/internal/retention"
	"otel-evidence.example/collector/internal/window"
)

// script has its times in microseconds.
type script struct {
	Policy  string `json:"policy"`
	Wait    int64  `json:"wait"`
	Retain  int64  `json:"retain"`
	Horizon int64  `json:"horizon"`
	// A limit of 0 is ample.
	MaxBytes    int `json:"max_bytes"`
	MaxRunBytes int `json:"max_run_bytes"`
	// With Stored, the window keeps records, and "resume" makes a new one from them.
	Stored bool `json:"stored"`
	// With Partitions, that many windows share the spans as a first tier keys them.
	Partitions int `json:"partitions"`
	// With Strip, the result has the spans as retention leaves them.
	Strip []string `json:"strip"`
	Steps []step   `json:"steps"`

	keyer partition.Keyer
}

// step adds an OTLP/JSON request, advances, and then does "evict", "restart", "resume" or "close".
type step struct {
	Now     int64           `json:"now"`
	Request json.RawMessage `json:"request"`
	Do      string          `json:"do"`
}

type result struct {
	// Sent has the verdicts of each step, as action, result, rule, stage and revision.
	Sent [][][5]any `json:"sent"`
	// Findings has those of each action on closing, as rule, level, stage and whether provisional.
	Findings map[string][][4]any `json:"findings"`
	Stored   []json.RawMessage   `json:"stored,omitempty"`
	GivenUp  []string            `json:"given_up,omitempty"`
}

func main() {
	decoder, out := json.NewDecoder(bufio.NewReader(os.Stdin)), bufio.NewWriter(os.Stdout)
	for {
		var next script
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			return
		}
		var found *result
		if err == nil {
			found, err = next.run()
		}
		if err == nil {
			err = errors.Join(json.NewEncoder(out).Encode(found), out.Flush())
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "judge:", err)
			os.Exit(1)
		}
	}
}

func (s *script) run() (*result, error) {
	rules, err := policy.Parse(s.Policy)
	if err != nil {
		return nil, err
	}
	found := &result{Findings: map[string][][4]any{}}
	for _, name := range s.Strip {
		needing, err := retention.RulesThatNeed(name, rules)
		if err != nil {
			return nil, err
		}
		found.GivenUp = append(found.GivenUp, needing...)
	}
	s.keyer.WithToolSpans, s.keyer.Strips = true, true
	validators := make([]*validator, max(1, s.Partitions))
	for number := range validators {
		validators[number] = &validator{script: s, rules: rules, found: found, horizon: s.Horizon, store: map[string][]byte{}}
		if err := validators[number].open(0); err != nil {
			return nil, err
		}
	}
	for _, next := range s.Steps {
		if err := s.take(next, validators, found); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (s *script) take(next step, validators []*validator, found *result) error {
	traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(next.Request)
	if err != nil {
		return err
	}
	if s.Partitions > 0 {
		s.keyer.Key(traces, next.Now)
	}
	found.Sent = append(found.Sent, [][5]any{})
	for number, v := range validators {
		share := traces
		if s.Partitions > 0 {
			share = ptrace.NewTraces()
			traces.CopyTo(share)
			partition.RemoveSpans(share, func(span ptrace.Span) bool { return int(span.TraceID()[15])%s.Partitions != number })
		}
		if err := v.take(share, next); err != nil {
			return err
		}
	}
	if s.Strip == nil {
		return nil
	}
	retention.New(retention.Config{StripContent: true, MaxAttributeBytes: 8, StripFields: s.Strip}, zap.NewNop()).Apply(traces)
	stored, err := new(ptrace.JSONMarshaler).MarshalTraces(traces)
	found.Stored = append(found.Stored, stored)
	return err
}

type validator struct {
	script  *script
	rules   *policy.Policy
	found   *result
	window  *window.Window
	horizon int64
	store   map[string][]byte
}

func (v *validator) open(now int64) error {
	const ample = 64 << 20
	v.window = window.New(v.rules, window.Limits{
		Wait: v.script.Wait, Retain: v.script.Retain,
		MaxBytes: cmp.Or(v.script.MaxBytes, ample), MaxRunBytes: cmp.Or(v.script.MaxRunBytes, v.script.MaxBytes, ample),
	})
	if !v.script.Stored {
		return nil
	}
	var records []window.Record
	for key, value := range v.store {
		records = append(records, window.Record{Key: key, Value: value})
	}
	return v.window.Restore(records, func(key string) ([]byte, error) { return v.store[key], nil }, now)
}

func (v *validator) take(traces ptrace.Traces, next step) error {
	live.Read(traces, v.rules, func(batch window.Batch) {
		batch.Horizon = v.horizon
		v.note(v.window.Add(batch, next.Now))
	})
	v.note(v.window.Advance(next.Now))
	if v.script.Stored {
		for _, change := range v.window.Changes() {
			if v.store[change.Key] = change.Value; change.Value == nil {
				delete(v.store, change.Key)
			}
		}
	}
	switch next.Do {
	case "evict":
		v.note(v.window.EvictAll(next.Now))
	case "close":
		v.note(v.window.Close(next.Now, v.noteFindings))
	case "restart":
		v.horizon, v.store = next.Now, map[string][]byte{}
		return v.open(next.Now)
	case "resume":
		return v.open(next.Now)
	}
	return nil
}

func (v *validator) note(verdicts []window.Verdict) {
	sent := &v.found.Sent[len(v.found.Sent)-1]
	for _, verdict := range verdicts {
		row := [5]any{verdict.ActionID, verdict.Result(), nil, nil, verdict.Revision}
		if verdict.Result() != "pass" {
			row[2], row[3] = v.rules.Rules[verdict.Rule].Name, verdict.Stage.String()
		}
		*sent = append(*sent, row)
	}
}

func (v *validator) noteFindings(action *judge.Action) {
	rows := v.found.Findings[action.ID]
	for _, found := range action.Findings {
		rows = append(rows, [4]any{v.rules.Rules[found.Rule].Name, found.Level.String(), found.Stage.String(), found.Provisional})
	}
	v.found.Findings[action.ID] = rows
}
