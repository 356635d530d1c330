package content

import (
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"otel-evidence.example/collector/internal/contract"
)

// traits are what a key, or any key of a map, implies.
type traits uint8

const (
	isSignOfAI traits = 1 << iota
	mayMarkTool
	mayNameEvent
	goesFromOrdinary
	goesFromAI
)

const eventNameKey = "event.name"

// keyCache holds the traits of recent keys. Most spans have nothing to strip, and share their keys
// with many others, so this is all the work that they cost. One goroutine uses it at a time.
type keyCache struct {
	stripper *Stripper
	// A slot has room for two, or common keys that share one would push each other out all the time.
	slots [1 << slotBits][2]cachedKey
}

type cachedKey struct {
	key    string
	traits traits
}

const (
	slotBits      = 10
	longestCached = 256
)

func (s *Stripper) newKeyCache() any {
	cache := &keyCache{stripper: s}
	// Each slot starts with the empty key.
	empty := s.traitsOf("")
	for position := range cache.slots {
		cache.slots[position] = [2]cachedKey{{traits: empty}, {traits: empty}}
	}
	return cache
}

func (c *keyCache) traitsOf(attributes pcommon.Map) (all traits) {
	for key := range attributes.All() {
		slot := &c.slots[slotOf(key)]
		switch key {
		case slot[0].key:
			all |= slot[0].traits
		case slot[1].key:
			all |= slot[1].traits
		default:
			found := c.stripper.traitsOf(key)
			if all |= found; len(key) <= longestCached {
				// A copy, so that the cache does not hold on to a request.
				slot[0], slot[1] = cachedKey{strings.Clone(key), found}, slot[0]
			}
		}
	}
	return all
}

// slotOf reads only a few bytes, most of them from the end, where keys differ most.
func slotOf(key string) uint64 {
	n := len(key)
	if n < 4 {
		return uint64(n)
	}
	sample := uint64(n)<<40 | uint64(key[0])<<32 | uint64(key[n/2])<<24 | uint64(key[n-4])<<16 | uint64(key[n-2])<<8 | uint64(key[n-1])
	return sample * 0x9E3779B97F4A7C15 >> (64 - slotBits)
}

func (s *Stripper) traitsOf(key string) (found traits) {
	for trait, holds := range []bool{
		// A span inside an action may well hold one of its arguments.
		namespaces.has(key) || key == contract.ActionID.Key(),
		contract.IsMarker(key),
		key == eventNameKey,
		(&item{Stripper: s, origin: ordinary}).reasonToRemove(key) != 0,
		(&item{Stripper: s, origin: ai}).reasonToRemove(key) != 0,
	} {
		if holds {
			found |= 1 << trait
		}
	}
	return found
}

// takesFrom reports whether a map with these traits may lose an attribute.
func (t traits) takesFrom(from origin) bool {
	return from == ordinary && t&goesFromOrdinary != 0 || from != ordinary && t&goesFromAI != 0
}
