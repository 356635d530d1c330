package evidenceconnector

import (
	"errors"

	"go.opentelemetry.io/collector/confmap"

	"otel-evidence.example/collector/internal/live"
	"otel-evidence.example/collector/internal/settings"
)

// Config holds the connector's settings.
type Config struct {
	live.Config `mapstructure:",squash"`
	// Judge is false behind an `evidence` processor. The connector then holds no evidence, and only
	// turns that processor's verdict spans into logs and metrics.
	Judge bool `mapstructure:"judge"`
}

var _ confmap.Validator = (*Config)(nil)

// Unmarshal takes sizes and times as `serve` spells them.
func (c *Config) Unmarshal(given *confmap.Conf) error { return settings.Read(given, c) }

// Validate reads the policy too, so that `validate` finds what is wrong with it.
func (c *Config) Validate() error {
	if !c.Judge && c.Config != live.NewDefaultConfig() {
		return errors.New("with `judge: false` the other settings have no effect; put them on the processor")
	}
	_, err := c.Check()
	return err
}
