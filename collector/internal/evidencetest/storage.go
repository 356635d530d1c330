package evidencetest

import (
	"context"
	"maps"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension/xextension/storage"
)

// StorageID names the Storage in its host.
var StorageID = component.MustNewID("memory")

// Storage is a storage extension in memory, its first client, and a host that has it.
type Storage struct {
	component.StartFunc
	component.ShutdownFunc
	storage.Client

	lock    sync.Mutex
	records map[string][]byte
	failure error
	named   sync.Map
}

// NewStorage returns one that holds the records.
func NewStorage(records map[string][]byte) *Storage {
	s := &Storage{Client: storage.NewNopClient(), records: map[string][]byte{}}
	maps.Copy(s.records, records)
	return s
}

// Records is a copy of what a crash would leave now.
func (s *Storage) Records() map[string][]byte {
	s.lock.Lock()
	defer s.lock.Unlock()
	return maps.Clone(s.records)
}

// Fail makes every write fail with the error, or with nil succeed again.
func (s *Storage) Fail(err error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.failure = err
}

func (s *Storage) GetExtensions() map[component.ID]component.Component {
	return map[component.ID]component.Component{StorageID: s}
}

func (s *Storage) GetClient(_ context.Context, _ component.Kind, _ component.ID, name string) (storage.Client, error) {
	if name != "" {
		return s.Named(name), nil
	}
	return s, nil
}

// Named returns the storage of a client that has a name.
func (s *Storage) Named(name string) *Storage {
	named, _ := s.named.LoadOrStore(name, NewStorage(nil))
	return named.(*Storage)
}

func (s *Storage) Get(_ context.Context, key string) ([]byte, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.records[key], nil
}

func (s *Storage) Batch(_ context.Context, operations ...*storage.Operation) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.failure != nil {
		return s.failure
	}
	for _, operation := range operations {
		if s.records[operation.Key] = operation.Value; operation.Type == storage.Delete {
			delete(s.records, operation.Key)
		}
	}
	return nil
}

func (s *Storage) Walk(_ context.Context, visit storage.WalkFunc) error {
	for key, value := range s.Records() {
		if _, err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}
