package persist

import (
	"context"
	"errors"
	"io"
	"math"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/entryjson"
)

// A filler puts a dump's entries into an empty cache, most recent first, until one
// finds no room. Compressed values stay as they are if the cache can hold them so.
type filler struct {
	Reader
	cache    *cache.Cache
	outdated *marks           // nil for none
	leftOut  func(key string) // hears of each entry that is not stored, since no removal will report it

	started         bool
	keepsCompressed bool
	done            func() // ends the use of the dump's dictionaries
	expander        expander

	full         bool
	seen         int
	firstInvalid error
}

// read goes on past an invalid entry, and reports the first one at the end.
func (f *filler) read(ctx context.Context, from io.Reader) (dumpID, error) {
	// Nothing else runs during a restore, so no wait would bring more memory.
	f.expander = expander{borrower: borrower{withoutWaiting, f.Memory}, maxValue: f.MaxValue}
	scanning := f.Reader
	scanning.Heap = nil // the cache is empty when the dictionaries are read; start accounts for them
	id, err := scanning.scan(withoutWaiting, from, math.MaxInt64/2, func(c *chunk) error {
		f.store(c)
		return ctx.Err()
	})
	if f.done != nil {
		f.done()
	}
	if ctx.Err() != nil {
		return id, ctx.Err()
	}
	if err != nil && !isInvalid(err) {
		return id, err
	}
	return id, errors.Join(f.firstInvalid, err)
}

// start hands the dump's dictionaries to the cache, or else keeps them for expanding.
func (f *filler) start(dictionaries []*compress.Dictionary) {
	done, err := f.cache.UseDictionaries(dictionaries)
	f.started, f.keepsCompressed = true, err == nil
	size := len(dictionaries) * compress.DictionaryMemory
	switch {
	case f.keepsCompressed:
		f.done = done
	case f.Heap.TryReserve(size):
		f.done = func() { f.Heap.Release(size) }
	default:
		f.full = true
	}
}

func (f *filler) store(c *chunk) {
	if !f.started && len(c.records) > 0 {
		f.start(c.dictionaries.Usable())
	}
	f.seen += len(c.records)
	var keys [chunkRecords]string
	for i := range c.records {
		keys[i] = c.records[i].entry.Key
	}
	f.cache.Prefetch(keys[:len(c.records)])
	for i := range c.records {
		err := f.add(&c.records[i])
		if err == nil {
			continue
		}
		f.leftOut(c.records[i].entry.Key)
		f.full = f.full || errors.Is(err, entry.ErrFull)
		if f.firstInvalid == nil && isInvalid(err) {
			f.firstInvalid = err
		}
	}
}

func (f *filler) add(rec *record) error {
	switch {
	case rec.err != nil:
		return rec.err
	case f.full || f.outdated != nil && f.outdated.has(rec.entry.Key):
		return errSkipped
	case rec.form.Size == 0:
		return f.cache.Restore(&rec.entry, nil)
	case f.keepsCompressed:
		return f.cache.Restore(&rec.entry, &rec.form)
	}
	defer f.expander.release()
	if err := f.expander.expand(rec); err != nil {
		return err
	}
	return f.cache.Restore(&rec.entry, nil)
}

func isInvalid(err error) bool {
	_, is := errors.AsType[*entryjson.InputError](err)
	return is
}
