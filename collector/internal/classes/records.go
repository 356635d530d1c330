package classes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/policy"
)

// The storage has these records:
//
//	run/KEY        a run's tenant and class, and what has been copied, as JSON
//	spans/SERIAL   a chunk: its run's key as a line of JSON, then the spans as OTLP
//	risen/SERIAL   the hash of a forgotten run's key, and its class
const (
	runRecord   = "run/"
	chunkRecord = "spans/"
	risenRecord = "risen/"
	risenLength = 9
)

func chunkKey(serial uint64) string { return fmt.Sprintf("%s%016x", chunkRecord, serial) }
func risenKey(serial uint64) string { return fmt.Sprintf("%s%016x", risenRecord, serial) }

// journal is what the storage has yet to get. It is nil where there is no storage.
type journal struct {
	operations []*storage.Operation
	unsaved    map[*run]struct{}
}

func (j *journal) noteRun(r *run) {
	if j != nil {
		j.unsaved[r] = struct{}{}
	}
}

func (j *journal) deleteRun(r *run) {
	if j != nil {
		delete(j.unsaved, r)
		j.delete(runRecord + r.Key)
	}
}

func (j *journal) delete(key string) {
	if j != nil {
		j.operations = append(j.operations, storage.DeleteOperation(key))
	}
}

func (j *journal) setChunk(r *run, added chunk) {
	if j != nil {
		key, _ := json.Marshal(r.Key)
		j.operations = append(j.operations, storage.SetOperation(chunkKey(added.serial), slices.Concat(key, []byte("\n"), added.encoded)))
	}
}

func (j *journal) setRisen(kept risen) {
	if j != nil {
		value := append(binary.LittleEndian.AppendUint64(nil, kept.hash), byte(kept.class))
		j.operations = append(j.operations, storage.SetOperation(risenKey(kept.serial), value))
	}
}

// write makes all of it one transaction. What fails is tried again with the next.
func (j *journal) write(ctx context.Context, client storage.Client) error {
	if j == nil || len(j.operations)+len(j.unsaved) == 0 {
		return nil
	}
	operations := j.operations
	for r := range j.unsaved {
		// Nothing in it can fail to encode.
		value, _ := json.Marshal(r.saved)
		operations = append(operations, storage.SetOperation(runRecord+r.Key, value))
	}
	if err := client.Batch(context.WithoutCancel(ctx), operations...); err != nil {
		return fmt.Errorf("the runs' classes cannot be stored: %w", err)
	}
	j.operations, j.unsaved = nil, map[*run]struct{}{}
	return nil
}

var errDamaged = errors.New("it is damaged")

// restore returns the keys of the records that it could not read, which the next write deletes.
func (h *runs) restore(ctx context.Context, walker storage.Walker, rules *policy.Policy) (damaged []string, err error) {
	records := map[string][]byte{}
	err = walker.Walk(ctx, func(key string, value []byte) ([]*storage.Operation, error) {
		records[key] = bytes.Clone(value)
		return nil, nil
	})
	h.journal = &journal{unsaved: map[*run]struct{}{}}
	// By name, each run comes before the chunks, and those in their order.
	for _, key := range slices.Sorted(maps.Keys(records)) {
		if h.restoreRecord(key, records[key], rules) != nil {
			damaged = append(damaged, key)
			h.journal.delete(key)
		}
	}
	for _, r := range slices.SortedFunc(maps.Values(h.byKey), func(a, b *run) int { return a.Active.Compare(b.Active) }) {
		h.byAge.MoveToBack(r.place)
	}
	return damaged, err
}

func (h *runs) restoreRecord(key string, value []byte, rules *policy.Policy) error {
	kind, name, _ := strings.Cut(key, "/")
	if kind+"/" == runRecord {
		var state saved
		if err := json.Unmarshal(value, &state); err != nil || state.Class >= classCount {
			return errDamaged
		}
		h.open(state.Key, "", state.Active).saved = state
		h.serial = max(h.serial, slices.Max(state.Copied[:]))
		return nil
	}
	serial, err := strconv.ParseUint(name, 16, 64)
	if err != nil {
		return err
	}
	switch h.serial = max(h.serial, serial); {
	case kind+"/" == chunkRecord:
		return h.restoreChunk(serial, value, rules)
	case kind+"/" == risenRecord && len(value) == risenLength && class(value[8]) < classCount:
		h.remember(risen{serial, binary.LittleEndian.Uint64(value), class(value[8])})
		return nil
	default:
		return errDamaged
	}
}

func (h *runs) restoreChunk(serial uint64, value []byte, rules *policy.Policy) error {
	head, encoded, _ := bytes.Cut(value, []byte("\n"))
	var key string
	traces, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(encoded)
	if err = cmp.Or(err, json.Unmarshal(head, &key)); err != nil || h.byKey[key] == nil {
		return errDamaged
	}
	r, restored := h.byKey[key], chunk{serial: serial, encoded: encoded}
	for span := range spansOf(traces) {
		said := factsOf(span, rules)
		h.learn(r, &said)
		restored.spans, restored.stored = restored.spans+1, restored.stored+sizer.SpanSize(span)
	}
	h.add(r, restored)
	return nil
}
