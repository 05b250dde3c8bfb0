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

// A filler puts a dump's entries into an empty cache.
type filler struct {
	cache    *cache.Cache
	outdated *marks           // nil for none
	leftOut  func(key string) // hears of each entry that is not stored, since no removal will report it

	seen         int
	firstInvalid error
}

// read goes on past an invalid entry, and reports the first one at the end.
func (f *filler) read(ctx context.Context, r Reader, from io.Reader) (dumpID, error) {
	to := &sink{
		store: f.store, refuse: f.refuse, holdDictionary: f.holdDictionary,
		hasOwnRoom: f.cache.Reserved, keepsCompressed: f.cache.Compresses(), longestSkipped: math.MaxInt64 / 2,
	}
	id, err := r.read(contextReader{ctx, from}, to)
	f.seen = to.seen
	if ctx.Err() != nil {
		return id, ctx.Err()
	}
	if err != nil && !isDamage(err) {
		return id, err
	}
	return id, errors.Join(f.firstInvalid, err)
}

// holdDictionary never fails: with no room for a dictionary, there is none for its first entry either.
func (f *filler) holdDictionary(d *compress.Dictionary) (release func(), _ error) {
	release, _ = f.cache.HoldDictionary(d)
	return release, nil
}

func (f *filler) store(entries []*dumpEntry) (stored int, full error) {
	var keys [chunkEntries]string
	for i, e := range entries {
		keys[i] = e.Key
	}
	f.cache.Prefetch(keys[:len(entries)])
	for _, e := range entries {
		err := errSkipped
		if !f.outdated.has(e.Key) && (full == nil || f.cache.Reserved(e.Key)) {
			err = f.restore(e)
		}
		if errors.Is(err, entry.ErrFull) {
			full = err
		}
		if err != nil {
			f.leftOut(e.Key)
		} else {
			stored++
		}
	}
	return stored, full
}

func (f *filler) restore(e *dumpEntry) error {
	if e.form.Size == 0 {
		return f.cache.Restore(&e.Entry, nil)
	}
	return f.cache.Restore(&e.Entry, &e.form)
}

func (f *filler) refuse(e *dumpEntry) error {
	f.leftOut(e.Key)
	if f.firstInvalid == nil && isInvalid(e.err) {
		f.firstInvalid = e.err
	}
	return nil
}

func isInvalid(err error) bool {
	_, is := errors.AsType[*entryjson.InputError](err)
	return is
}

// isDamage reports whether err is a fault of the dump's content, and not of reading it.
func isDamage(err error) bool { return isInvalid(err) || errors.Is(err, ErrEntryTooLong) }

// A contextReader reads until its context ends.
type contextReader struct {
	ctx  context.Context
	from io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.from.Read(p)
}
