package evidenceprocessor

import (
	"errors"
	"fmt"
	"reflect"

	"go.opentelemetry.io/collector/confmap"

	"otel-evidence.example/collector/internal/live"
	"otel-evidence.example/collector/internal/retention"
	"otel-evidence.example/collector/internal/settings"
)

// Config holds the processor's settings.
type Config struct {
	live.Config `mapstructure:",squash"`
	// Judge is false for a processor that only applies retention.
	Judge bool `mapstructure:"judge"`
	// Retention says what spans and logs keep once they have been judged.
	Retention retention.Config `mapstructure:"retention"`
	// Classes marks the evidence, and copies each run to the classes that it rises to.
	Classes bool `mapstructure:"classes"`
	// TenantAttribute is the resource attribute that names a tenant. A verdict gets its run's.
	TenantAttribute string `mapstructure:"tenant_attribute"`
}

const defaultTenantAttribute = "service.namespace"

var _ confmap.Validator = (*Config)(nil)

// Unmarshal takes sizes and times as `serve` spells them.
func (c *Config) Unmarshal(given *confmap.Conf) error { return settings.Read(given, c) }

// Validate reads the policy too, so that `validate` finds what is wrong with it.
func (c *Config) Validate() error {
	forRetention := live.NewDefaultConfig()
	if forRetention.Policy = c.Policy; !c.Judge && (c.Classes || c.TenantAttribute != defaultTenantAttribute || !reflect.DeepEqual(c.Config, forRetention)) {
		return errors.New("judge: false takes only `policy` and `retention`, since the other settings would have no effect")
	}
	if c.TenantAttribute == "service.name" {
		return errors.New("tenant_attribute: cannot be service.name, which on a verdict is otel-evidence")
	}
	rules, err := c.Check()
	if err != nil {
		return err
	}
	if err := c.Retention.Check(rules); err != nil {
		return fmt.Errorf("retention: %w", err)
	}
	return nil
}
