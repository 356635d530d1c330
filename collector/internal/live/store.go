package live

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/collector/extension/xextension/storage"

	"otel-evidence.example/collector/internal/window"
)

// Beside the window's records, a store has these:
//
//	header            the format and the Kafka offsets, as JSON
//	verdicts/SERIAL   a bundle's verdicts, as JSON
const (
	formatVersion = 2
	headerKey     = "header"
	bundlePrefix  = "verdicts/"
)

type header struct {
	Format  int     `json:"format"`
	Sources sources `json:"sources,omitempty"`
	// CountedUntil is the serial of the last bundle that was delivered before an orderly shutdown.
	CountedUntil uint64 `json:"counted_until,omitempty"`
}

// store keeps a window's records, and the verdicts on their way out, in a storage extension.
type store struct {
	client interface {
		storage.Client
		storage.Walker
	}
	// unwritten are the changes that the next write makes first.
	unwritten []*storage.Operation
	isFailing bool

	lastSerial, countedUntil uint64
	delivered                []delivery
}

type delivery struct {
	serial uint64
	at     time.Time
}

// contents is what a store held at the start.
type contents struct {
	header
	records []window.Record
	bundles []bundle
	// damage names a bundle that had to be dropped.
	damage error
}

func (s *store) load(ctx context.Context) (saved contents, err error) {
	isNew := true
	err = s.client.Walk(ctx, func(key string, value []byte) ([]*storage.Operation, error) {
		switch isNew = false; {
		case key == headerKey:
			return nil, json.Unmarshal(value, &saved.header)
		case strings.HasPrefix(key, bundlePrefix):
			s.loadBundle(key, value, &saved)
		case !window.IsLookedUp(key):
			saved.records = append(saved.records, window.Record{Key: key, Value: bytes.Clone(value)})
		}
		return nil, nil
	})
	if err != nil {
		return saved, fmt.Errorf("the state cannot be read: %w", err)
	}
	if !isNew && (saved.Format < 1 || saved.Format > formatVersion) {
		return saved, fmt.Errorf("the state has format %d, and this version reads formats 1 to %d", saved.Format, formatVersion)
	}
	s.countedUntil, s.lastSerial = saved.CountedUntil, max(s.lastSerial, saved.CountedUntil)
	for position := range saved.bundles {
		saved.bundles[position].wasCounted = saved.bundles[position].serial <= s.countedUntil
	}
	slices.SortFunc(saved.bundles, func(a, b bundle) int { return cmp.Compare(a.serial, b.serial) })
	return saved, nil
}

func (s *store) loadBundle(key string, value []byte, saved *contents) {
	var verdicts []outgoing
	serial, err := strconv.ParseUint(strings.TrimPrefix(key, bundlePrefix), 16, 64)
	if err = cmp.Or(err, json.Unmarshal(value, &verdicts)); err != nil {
		saved.damage = fmt.Errorf("the record %s: %w", key, err)
		s.unwritten = append(s.unwritten, storage.DeleteOperation(key))
		return
	}
	saved.bundles, s.lastSerial = append(saved.bundles, bundle{serial: serial, verdicts: verdicts}), max(s.lastSerial, serial)
}

func bundleKey(serial uint64) string { return fmt.Sprintf("%s%016x", bundlePrefix, serial) }

// lookUp reads a record of the window's, as it will be after the next write.
func (s *store) lookUp(key string) ([]byte, error) {
	for _, operation := range slices.Backward(s.unwritten) {
		if operation.Key == key {
			return operation.Value, nil
		}
	}
	return s.client.Get(context.Background(), key)
}

// keep has the next write store a bundle, together with the state that says it was sent.
func (s *store) keep(verdicts []outgoing) (serial uint64) {
	s.lastSerial++
	// Nothing in them can fail to encode.
	encoded, _ := json.Marshal(verdicts)
	s.unwritten = append(s.unwritten, storage.SetOperation(bundleKey(s.lastSerial), encoded))
	return s.lastSerial
}

func (s *store) noteDelivered(bundles []bundle, now time.Time) {
	for _, each := range bundles {
		s.delivered = append(s.delivered, delivery{each.serial, now})
	}
}

// confirm has the next write delete the bundles that had been delivered by the time.
func (s *store) confirm(until time.Time) {
	for len(s.delivered) > 0 && !s.delivered[0].at.After(until) {
		s.unwritten = append(s.unwritten, storage.DeleteOperation(bundleKey(s.delivered[0].serial)))
		s.delivered = s.delivered[1:]
	}
}

// markCounted is for an orderly shutdown. What is kept goes out again, but must not raise an alert twice.
func (s *store) markCounted() {
	if len(s.delivered) > 0 {
		s.countedUntil = max(s.countedUntil, s.delivered[len(s.delivered)-1].serial)
	}
}

// stage has the next write make the changes.
func (s *store) stage(changes []window.Record) {
	for _, change := range changes {
		operation := storage.SetOperation(change.Key, change.Value)
		if change.Value == nil {
			operation = storage.DeleteOperation(change.Key)
		}
		s.unwritten = append(s.unwritten, operation)
	}
}

// write makes what is unwritten, and the header, one transaction.
func (s *store) write(ctx context.Context, offsets sources) error {
	encoded, _ := json.Marshal(header{formatVersion, offsets, s.countedUntil})
	// A sender that gives up must not leave the write half done.
	err := s.client.Batch(context.WithoutCancel(ctx), append(s.unwritten, storage.SetOperation(headerKey, encoded))...)
	if s.isFailing = err != nil; s.isFailing {
		return fmt.Errorf("the evidence state cannot be stored: %w", err)
	}
	s.unwritten = nil
	return nil
}
