// Package persist owns dumps: the document, and the file that holds one. It promises
// that the file is always whole, and that a crash brings back nothing that had been
// replaced or removed.
package persist

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"github.com/zeebo/xxh3"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
)

// The dump's companions are named by these suffixes.
const (
	lockSuffix      = ".lock"
	draftSuffix     = ".tmp"
	marksSuffix     = ".marks"
	nextMarksSuffix = ".marks.tmp"
)

// File is a cache's dump file.
type File struct {
	path  string
	cache *cache.Cache
	log   zerolog.Logger
	boot  uint64

	mu      sync.Mutex
	lock    lock
	marks   *marks // of the dump at path; nil if there is none
	changes uint64 // the cache's count when that dump began
	clean   bool   // that dump was restored with no marks, and nothing has been saved since
	status  atomic.Pointer[Status]
}

// Status says how dumps have gone.
type Status struct {
	At       time.Time // of the last good dump; zero before the first
	Entries  int
	Took     time.Duration
	Failures int
	Err      error // of the last try
}

// Open takes the dump at path for c, and checks that it can be written.
func Open(path string, c *cache.Cache, log zerolog.Logger) (*File, error) {
	boot, err := bootID()
	if err != nil {
		return nil, fmt.Errorf("read the boot id: %w", err)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // renaming over a link would cut it
	}
	f := &File{path: path, cache: c, log: log, boot: xxh3.HashString(boot), lock: lock{path: path + lockSuffix}}
	f.status.Store(&Status{})
	if err := f.lock.acquire(); err != nil {
		return nil, err
	}
	err = f.recoverSave()
	if err == nil { // is the folder writable?
		err = errors.Join(os.WriteFile(path+draftSuffix, nil, 0o600), removeIfThere(path+draftSuffix))
	}
	if err != nil {
		f.lock.release()
		return nil, err
	}
	return f, nil
}

// Close lets go of the dump. If that was from a clean stop and the cache has not changed
// since the restore, as when a start fails, the marks go, as they do after SaveLast.
func (f *File) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.clean {
		f.cache.Freeze()
	}
	if f.clean && f.changes == f.cache.Stats().Changes {
		_ = f.removeMarks() // if they stay, the next start takes this stop for a crash
	}
	f.cache.Resume(nil)
	f.marks.close()
	f.lock.release()
}

// Status returns the latest figures.
func (f *File) Status() Status { return *f.status.Load() }

// SaveEvery saves at each interval in which the cache changed, until ctx ends.
func (f *File) SaveEvery(ctx context.Context, interval time.Duration) {
	for tick := time.Tick(interval); ; { // an interval of zero never ticks
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		f.mu.Lock()
		unchanged := f.changes == f.cache.Stats().Changes && f.Status().Err == nil
		f.mu.Unlock()
		if !unchanged {
			_, _ = f.Save(ctx) // Save logs and counts its failures
		}
	}
}

// Save replaces the dump, and returns the number of entries in it. If it fails,
// or ctx ends, the last dump stays.
func (f *File) Save(ctx context.Context) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.clean = false
	return f.saveAndReport(ctx)
}

func (f *File) saveAndReport(ctx context.Context) (int, error) {
	began := time.Now()
	entries, err := f.save(ctx)
	if err != nil && ctx.Err() != nil {
		return 0, entry.ErrFrozen
	}
	status := f.Status()
	status.Err = err
	if err != nil {
		status.Failures++
		f.log.Error().Err(err).Str("dump", f.path).Msg("could not write the dump; the last one stays")
	} else {
		status.At, status.Entries, status.Took = time.Now(), entries, time.Since(began)
		f.log.Info().Int("entries", entries).Dur("took_ms", status.Took).Str("dump", f.path).Msg("wrote the dump")
	}
	f.status.Store(&status)
	return entries, err
}

// SaveLast freezes the cache and saves it. Nothing can change afterwards, so the
// marks go, and the dump will be trusted after a reboot too.
func (f *File) SaveLast() error {
	f.cache.Freeze()
	if _, err := f.Save(context.Background()); err != nil {
		return err
	}
	return f.removeMarks()
}

func (f *File) removeMarks() error {
	return errors.Join(removeIfThere(f.path+marksSuffix), f.syncFolder())
}

// save keeps this order, on which recoverSave relies: the draft is created before
// the next marks and removed after them, and renamed before them.
func (f *File) save(ctx context.Context) (entries int, err error) {
	if err := f.lock.acquire(); err != nil {
		return 0, err
	}
	if err := f.recoverSave(); err != nil {
		return 0, err
	}
	draft, err := os.OpenFile(f.path+draftSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	defer func() { _ = draft.Close() }() // it has been synced, or is of no use

	stats := f.cache.Stats()
	doc := document{id: rand.Text(), version: versionFor(stats), dictionaries: f.cache.Dictionaries()}
	next, err := createMarks(f.path+nextMarksSuffix, MarksMemory(min(4*stats.Entries, stats.MaxEntries)))
	if err == nil {
		err = f.cache.Checkpoint(next.add, func(walk func(func(*cache.Item) error) error) (err error) {
			if entries, err = doc.write(&draftWriter{ctx: ctx, file: draft}, walk); err != nil {
				return err
			}
			return f.publish(draft, hashID(doc.id), next)
		})
	}
	if err != nil {
		next.close()
		return 0, errors.Join(err, f.recoverSave())
	}
	f.marks.close()
	f.marks, f.changes = next, stats.Changes
	return entries, f.promoteMarks()
}

func (f *File) publish(draft *os.File, id dumpID, next *marks) error {
	if err := draft.Sync(); err != nil {
		return err
	}
	info, err := draft.Stat()
	if err != nil {
		return err
	}
	if err := errors.Join(next.bind(info, id, f.boot), f.syncFolder()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), f.path)
}

// promoteMarks gives the next marks their lasting name, once their dump has its own.
func (f *File) promoteMarks() error {
	if err := f.syncFolder(); err != nil {
		return err
	}
	if err := os.Rename(f.path+nextMarksSuffix, f.path+marksSuffix); err != nil {
		return err
	}
	return f.syncFolder()
}

// recoverSave finishes or undoes a save that was cut short. If the draft is gone and
// the next marks are bound, only their renaming was left to do.
func (f *File) recoverSave() error {
	if _, err := os.Lstat(f.path + draftSuffix); errors.Is(err, fs.ErrNotExist) {
		next, err := openMarks(f.path + nextMarksSuffix)
		if err != nil {
			return err
		}
		if next != nil {
			next.close()
			return f.promoteMarks()
		}
	}
	if err := removeIfThere(f.path + nextMarksSuffix); err != nil {
		return err
	}
	return removeIfThere(f.path + draftSuffix)
}

func (f *File) syncFolder() error {
	folder, err := os.Open(filepath.Dir(f.path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
