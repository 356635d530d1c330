package live

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"

	"otel-evidence.example/collector/internal/statefile"
)

const (
	longestTick = time.Second
	// An expired run's bytes leave the file within this part of `retain`.
	clearingsPerRetain = 10
)

// Tick is how often to look for what has come due.
func (c *Config) Tick() time.Duration { return min(c.Wait/4, longestTick) }

// OpenStorage opens one of the owner's files in the storage that the settings name.
func (c *Config) OpenStorage(ctx context.Context, host component.Host, owner Owner, name string) (*statefile.File, error) {
	return statefile.Open(ctx, host, statefile.Settings{
		Extension: *c.Storage, Kind: owner.Kind, Owner: owner.ID, Name: name,
		ClearEvery: max(c.Retain/clearingsPerRetain, longestTick), Logger: owner.Telemetry.Logger,
	})
}
