// Package live runs a window inside the Collector: it adds the lock, the clock, the store and the
// verdict spans. The processor and the connector share it.
package live

import (
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/component"

	"otel-evidence.example/collector/internal/policy"
	"otel-evidence.example/collector/internal/window"
)

const (
	minBytes    = 64 << 10
	longestTime = 366 * 24 * time.Hour
)

// Config holds the settings of a validator. docs/collector.md explains each.
type Config struct {
	// Policy is the path of the TOML file that `otel-evidence check --policy` takes.
	Policy string `mapstructure:"policy"`
	// Wait is how long an action must be quiet before any verdict but a proven violation goes out.
	Wait time.Duration `mapstructure:"wait"`
	// Retain is how long an idle run is held, so that a late event can correct its verdicts.
	Retain time.Duration `mapstructure:"retain"`
	// MaxBytes bounds the state.
	MaxBytes int `mapstructure:"max_bytes"`
	// MaxRunBytes bounds the state of one run. With 0, it is a sixteenth of MaxBytes.
	MaxRunBytes int `mapstructure:"max_run_bytes"`
	// Storage names the storage extension that keeps the state across restarts.
	Storage *component.ID `mapstructure:"storage"`
	// KeepVerdicts is how long a verdict stays stored after the next component has taken it. An
	// exporter's memory queue drops what it has not sent when the Collector stops.
	KeepVerdicts time.Duration `mapstructure:"keep_verdicts"`
	// HoldKafkaCommits keeps a Kafka receiver from committing messages whose verdicts are not out.
	HoldKafkaCommits bool `mapstructure:"hold_kafka_commits"`

	// Prevents unkeyed literals, so that settings can be added.
	_ struct{}
}

// NewDefaultConfig returns the default settings.
func NewDefaultConfig() Config {
	// By default an exporter gives up after five minutes.
	return Config{Wait: 30 * time.Second, Retain: time.Hour, MaxBytes: 256 << 20, KeepVerdicts: 5 * time.Minute}
}

// Check validates the settings, and returns the policy that they name.
func (c *Config) Check() (*policy.Policy, error) {
	switch {
	case c.Wait < time.Millisecond:
		return nil, errors.New("wait: must be a time of at least 1ms, such as 30s")
	case c.Retain < c.Wait || c.Retain > longestTime:
		return nil, errors.New("retain: must be at least as long as wait, and at most a year")
	case c.MaxBytes < minBytes:
		return nil, fmt.Errorf("max_bytes: must be at least %d", minBytes)
	case c.MaxRunBytes < 0 || c.MaxRunBytes > c.MaxBytes:
		return nil, errors.New("max_run_bytes: must be above 0, and at most max_bytes")
	case c.KeepVerdicts < 0:
		return nil, errors.New("keep_verdicts: must not be negative")
	case c.Storage == nil && c.KeepVerdicts != 0 && c.KeepVerdicts != NewDefaultConfig().KeepVerdicts:
		return nil, errors.New("keep_verdicts: has no effect without storage")
	case c.HoldKafkaCommits && c.Storage != nil:
		return nil, errors.New("hold_kafka_commits: is for a validator with no storage, so set only one of the two")
	}
	rules, err := policy.Load(c.Policy)
	if err != nil {
		return nil, fmt.Errorf("policy: %w", err)
	}
	return rules, nil
}

// Limits returns the settings that a window takes.
func (c *Config) Limits() window.Limits {
	limits := window.Limits{
		Wait: c.Wait.Microseconds(), Retain: c.Retain.Microseconds(), MaxBytes: c.MaxBytes, MaxRunBytes: c.MaxRunBytes,
	}
	if limits.MaxRunBytes == 0 {
		limits.MaxRunBytes = max(c.MaxBytes/16, minBytes/2)
	}
	return limits
}
