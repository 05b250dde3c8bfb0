package persist

import (
	"context"
	"errors"
	"io"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/entryjson"
	"github.com/nexcached/nexcached/internal/memory"
)

// longestSkipped bounds a value over MaxValue that an upload may hold: enough
// for the largest default, and a quick end for a string that has none.
const longestSkipped = 96 << 20

// An Importer is a store that takes uploaded dumps: a cache, or a fleet.
type Importer interface {
	GuardAll() (*cache.Guard, error)
	Import(ctx context.Context, g *cache.Guard, entries []entry.Entry) (stored int, err error)
	Release(g *cache.Guard)
}

// Tally counts the entries of a dump that was uploaded.
type Tally struct {
	Stored  int `json:"stored"`
	Skipped int `json:"skipped"`
}

// Import reads a dump into a store, and stops at the first invalid entry. A write, a
// delete or a purge that comes after Import has begun wins over the dump's entry.
// It skips variants, since an upload could otherwise choose what another caller is given.
func (r Reader) Import(ctx context.Context, from io.Reader, into Importer) (Tally, error) {
	guard, err := into.GuardAll()
	if err != nil {
		return Tally{}, err
	}
	defer into.Release(guard)
	plain := make([]entry.Entry, 0, chunkEntries)
	store := func(entries []*dumpEntry) (int, error) {
		plain = plain[:0]
		for _, e := range entries {
			if !entry.IsVariant(e.Key) {
				plain = append(plain, e.Entry)
			}
		}
		return into.Import(ctx, guard, plain)
	}
	to := &sink{store: store, refuse: stopIfInvalid, holdDictionary: r.reserveDictionary, longestSkipped: longestSkipped}
	_, err = r.read(from, to)
	return Tally{Stored: to.stored, Skipped: to.seen - to.stored}, err
}

func stopIfInvalid(e *dumpEntry) error {
	if errors.Is(e.err, errSkipped) || errors.Is(e.err, entryjson.ErrDamaged) {
		return nil
	}
	return e.err
}

func (r Reader) reserveDictionary(d *compress.Dictionary) (release func(), err error) {
	if !r.Memory.TryReserve(d.Memory()) {
		return nil, memory.ErrBusy
	}
	return func() { r.Memory.Release(d.Memory()) }, nil
}
