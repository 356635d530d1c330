// Package statefile opens a component's storage, and clears deleted records out of its file.
package statefile

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.uber.org/zap"
)

const (
	lockTimeout         = 10 * time.Second
	bytesPerTransaction = 16 << 20
)

// Settings say whose storage to open.
type Settings struct {
	Extension component.ID
	Kind      component.Kind
	Owner     component.ID
	// Name tells apart the files of one owner.
	Name string
	// ClearEvery is how long the bytes of a deleted record may stay in the file.
	ClearEvery time.Duration
	Logger     *zap.Logger
}

// compacter is file_storage's client. It copies the records to a new file, and renames that.
type compacter interface {
	Compact(directory string, timeout time.Duration, maxTransactionSize int64) error
}

// File is a storage client. The database only frees the pages of a deleted record, so the file is
// written anew from time to time, and when it is closed.
type File struct {
	storage.Client
	storage.Walker
	logger *zap.Logger
	// scratch is on the file's own file system, so that the rename is atomic.
	scratch    string
	hasDeleted atomic.Bool
	stop       context.CancelFunc
	stopped    sync.WaitGroup
}

// Open opens the storage.
func Open(ctx context.Context, host component.Host, settings Settings) (*File, error) {
	extension, isStorage := host.GetExtensions()[settings.Extension].(storage.Extension)
	if !isStorage {
		return nil, fmt.Errorf("storage: %s is not a storage extension that the service enables", settings.Extension)
	}
	client, err := extension.GetClient(ctx, settings.Kind, settings.Owner, settings.Name)
	if err != nil {
		return nil, fmt.Errorf("storage: %s cannot be opened, or is in use by the same component in another pipeline: %w", settings.Extension, err)
	}
	walker, canWalk := client.(storage.Walker)
	if !canWalk {
		return nil, errors.Join(fmt.Errorf("storage: %s cannot list what it holds; use file_storage", settings.Extension), client.Close(ctx))
	}
	f := &File{Client: client, Walker: walker, logger: settings.Logger}
	directory := directoryOf(extension)
	if _, canCompact := client.(compacter); !canCompact || directory == "" {
		f.logger.Warn("This storage cannot be compacted, so it may keep the bytes of expired runs")
		return f, nil
	}
	f.scratch = filepath.Join(directory, url.PathEscape(fmt.Sprintf("compacting_%s_%s_%s", settings.Kind, settings.Owner, settings.Name)))
	// The last process may have been killed before it could clear the file.
	f.hasDeleted.Store(true)
	ctx, f.stop = context.WithCancel(context.Background())
	f.stopped.Go(func() { f.clearOnTicks(ctx, settings.ClearEvery) })
	return f, nil
}

// directoryOf reads file_storage's setting `directory`, which it offers by no method.
func directoryOf(extension storage.Extension) string {
	value := reflect.ValueOf(extension)
	for _, field := range []string{"cfg", "Directory"} {
		if value = reflect.Indirect(value); value.Kind() != reflect.Struct {
			return ""
		}
		value = value.FieldByName(field)
	}
	if value.Kind() != reflect.String {
		return ""
	}
	return value.String()
}

// Batch implements storage.Client.
func (f *File) Batch(ctx context.Context, operations ...*storage.Operation) error {
	err := f.Client.Batch(ctx, operations...)
	for _, operation := range operations {
		if operation.Type == storage.Delete {
			f.hasDeleted.Store(true)
			break
		}
	}
	return err
}

func (f *File) clearOnTicks(ctx context.Context, interval time.Duration) {
	for ctx.Err() == nil {
		f.clear()
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}

func (f *File) clear() {
	if !f.hasDeleted.Swap(false) {
		return
	}
	err := os.MkdirAll(f.scratch, 0o700)
	if err == nil {
		err = f.Client.(compacter).Compact(f.scratch, lockTimeout, bytesPerTransaction)
	}
	// This also removes a copy that a killed process has left.
	if err = errors.Join(err, os.RemoveAll(f.scratch)); err != nil {
		f.hasDeleted.Store(true)
		f.logger.Error("The state file could not be compacted, and still has the bytes of expired runs", zap.Error(err))
	}
}

// Close implements storage.Client.
func (f *File) Close(ctx context.Context) error {
	if f.stop != nil {
		f.stop()
		f.stopped.Wait()
		f.clear()
	}
	return f.Client.Close(ctx)
}
