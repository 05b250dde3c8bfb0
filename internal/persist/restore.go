package persist

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"
)

// shortestEntry is a floor under an entry's bytes in a dump.
const shortestEntry = 20

// Restore fills the empty cache from the dump, if there is one. A dump that can't
// be used is no error: it is logged and put out of the way. If ctx ends first,
// the files stay as they were.
func (f *File) Restore(ctx context.Context, r Reader) error {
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
	// A clean stop removes the marks. So these are from a crash, of this dump or another.
	old, err := openMarks(f.path + marksSuffix)
	if err != nil {
		return err
	}
	defer old.close()
	return f.restore(ctx, r, file, old)
}

func (f *File) restore(ctx context.Context, r Reader, file *os.File, old *marks) error {
	began := time.Now()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	crashed, rebooted := old.matchFile(info), old != nil && old.word(atBoot) != f.boot
	if crashed && rebooted {
		return f.deleteOutdated()
	}
	expected := min(int(info.Size()/shortestEntry), f.cache.Stats().MaxEntries)
	if f.marks, err = createMarks(f.path+nextMarksSuffix, MarksMemory(expected)); err != nil {
		// With no room for marks, as on a full disk, a crash would revive entries.
		return errors.Join(err, f.recoverSave())
	}
	f.cache.Resume(f.marks.add)

	fill := filler{cache: f.cache, leftOut: f.marks.add}
	if crashed {
		fill.outdated = old
	}
	id, err := fill.read(ctx, r, file)
	damaged := isDamage(err)
	switch {
	case errors.Is(err, ErrNewer):
		f.cache.DeleteFunc(func(string) bool { return true }) // the version may have come after the entries
		return f.moveAside(".newer-", err)
	case err != nil && !damaged:
		return errors.Join(err, f.recoverSave())
	}

	// A dump that was copied, touched or edited after the crash is known only by its
	// id, which may be anywhere in it. Nothing has been served yet.
	if !crashed && old.matchID(id, damaged) {
		crashed = true
		f.cache.DeleteFunc(func(key string) bool { return rebooted || old.has(key) })
	}
	if crashed && rebooted && !damaged {
		return f.deleteOutdated()
	}
	stats := f.cache.Stats()
	f.log.Info().Int("entries", stats.Entries).Int("skipped", fill.seen-stats.Entries).Bool("after_crash", crashed).
		Dur("took_ms", time.Since(began)).Str("dump", f.path).Msg("restored the dump")
	if damaged {
		return f.replaceDamaged(err, stats.Entries)
	}

	if err := f.marks.bind(info, id, f.boot); err != nil {
		return err
	}
	if err := f.promoteMarks(); err != nil {
		return err
	}
	f.changes, f.clean = stats.Changes, !crashed
	if fill.seen > expected {
		// The dump is of a larger cache, and has overfilled the marks: a crash would
		// lose most of what was restored. A failure is logged, and leaves it at that.
		_, _ = f.saveAndReport(ctx)
	}
	return nil
}

func (f *File) deleteOutdated() error {
	f.log.Warn().Str("dump", f.path).Msg("the machine went down uncleanly, so the dump may hold outdated entries; starting empty")
	if err := os.Remove(f.path); err != nil {
		return err
	}
	return f.forget()
}

// replaceDamaged saves the entries that a damaged dump gave, so that a crash doesn't lose those too.
func (f *File) replaceDamaged(cause error, entries int) error {
	if err := f.moveAside(".damaged-", cause); err != nil || entries == 0 {
		return err
	}
	_, _ = f.saveAndReport(context.Background()) // a failure is logged, and tried again at the next interval
	return nil
}

func (f *File) moveAside(reason string, cause error) error {
	aside := f.path + reason + time.Now().UTC().Format("20060102T150405.000Z")
	f.log.Error().Err(cause).Str("dump", f.path).Str("moved_to", aside).Msg("the dump is damaged or too new; moved it aside")
	if err := os.Rename(f.path, aside); err != nil {
		return err
	}
	return f.forget()
}

// forget removes the marks of a dump that is out of the way.
func (f *File) forget() error {
	f.cache.Resume(nil)
	f.marks.close()
	f.marks = nil
	if err := f.syncFolder(); err != nil {
		return err
	}
	return errors.Join(removeIfThere(f.path+marksSuffix), f.recoverSave())
}
