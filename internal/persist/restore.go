package persist

import (
	"bufio"
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
)

// shortestEntry is a floor under an entry's bytes in a dump.
const shortestEntry = 20

// Restore fills the empty cache from the dump, if there is one. A dump that can't
// be used is no error: it is logged and put out of the way. If ctx ends first,
// the files stay as they were.
func (f *File) Restore(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	file, err := os.Open(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return removeIfThere(f.path + marksSuffix)
	}
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	info, err := file.Stat()
	if err != nil {
		return err
	}

	// Marks for this very file mean that the last run crashed.
	crashed, err := openMarks(f.path+marksSuffix, info)
	if err != nil {
		return err
	}
	defer crashed.close()
	if crashed != nil && crashed.word(atBoot) != f.boot {
		f.log.Warn().Str("dump", f.path).Msg("the machine went down uncleanly, so the dump may hold outdated entries; starting empty")
		return f.discard(os.Remove(f.path))
	}

	entries := min(int(info.Size()/shortestEntry), f.cache.Stats().MaxEntries())
	if f.marks, err = createMarks(f.path+nextMarksSuffix, MarksMemory(entries)); err != nil {
		// With no room for marks, as on a full disk, a crash would revive entries.
		return errors.Join(err, f.settle())
	}
	f.cache.Resume(f.marks.add)
	tally, err := f.read(ctx, file, crashed)
	_, damaged := errors.AsType[*InputError](err)
	switch {
	case errors.Is(err, ErrNewer):
		_, _ = f.cache.Purge(cache.Selector{}) // the version may have come after the entries
		return f.moveAside(".newer-", err)
	case damaged || errors.Is(err, ErrEntryTooLong):
		return f.moveAside(".damaged-", err)
	case err != nil:
		return errors.Join(err, f.settle())
	}
	f.changes = f.cache.Stats().Changes
	if err := f.marks.bind(info, f.boot); err != nil {
		return err
	}
	if err := f.promoteMarks(); err != nil || tally.Stored+tally.Skipped <= entries {
		return err
	}
	// The dump is of a larger cache, and has overfilled the marks: a crash would
	// lose most of what was restored. A failure is logged, and leaves it at that.
	_, _ = f.saveAndReport(ctx)
	return nil
}

// read goes on past an invalid entry, and reports the first one at the end. It
// marks every entry that it leaves out, since no removal will.
func (f *File) read(ctx context.Context, file *os.File, crashed *marks) (Tally, error) {
	began := time.Now()
	im := importer{add: func(e *cache.Entry) error {
		if crashed != nil && crashed.has(e.Key) {
			return cache.ErrExpired
		}
		return f.cache.Restore(e)
	}}
	var firstInvalid error
	err := f.codec.readDump(bufio.NewReaderSize(file, 64<<10), math.MaxInt64/2, func(e *cache.Entry, invalid error) error {
		stored, err := im.offer(e, invalid)
		if !stored {
			f.marks.add(e.Key)
		}
		if firstInvalid == nil {
			firstInvalid = err
		}
		return ctx.Err()
	})
	if ctx.Err() != nil {
		return im.Tally, ctx.Err()
	}
	if !errors.Is(err, ErrNewer) {
		f.log.Info().Int("entries", im.Stored).Int("skipped", im.Skipped).Bool("after_crash", crashed != nil).
			Dur("took_ms", time.Since(began)).Str("dump", f.path).Msg("restored the dump")
	}
	return im.Tally, errors.Join(firstInvalid, err)
}

func (f *File) moveAside(reason string, cause error) error {
	aside := f.path + reason + time.Now().UTC().Format("20060102T150405.000Z")
	f.log.Error().Err(cause).Str("dump", f.path).Str("moved_to", aside).Msg("the dump is damaged or too new; moved it aside")
	return f.discard(os.Rename(f.path, aside))
}

// discard clears up after a dump that is out of the way, unless that failed.
func (f *File) discard(failed error) error {
	if failed != nil {
		return failed
	}
	f.cache.Resume(nil)
	f.marks.close()
	f.marks = nil
	if err := f.syncFolder(); err != nil {
		return err
	}
	return errors.Join(removeIfThere(f.path+marksSuffix), f.settle())
}
