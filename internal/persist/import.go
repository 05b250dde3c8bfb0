package persist

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/entryjson"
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

// Import reads a dump into a store, and stops at the first invalid entry. A write, a
// delete or a purge that comes after Import has begun wins over the dump's entry.
func (r Reader) Import(ctx context.Context, from io.Reader, into Importer) (Tally, error) {
	guard, err := into.GuardAll()
	if err != nil {
		return Tally{}, err
	}
	defer into.Release(guard)
	u := &upload{
		ctx: ctx, into: into, guard: guard,
		expander: expander{borrower: borrower{ctx, r.Memory}, maxValue: r.MaxValue},
		pending:  make([]entry.Entry, 0, chunkRecords),
	}
	_, err = r.scan(ctx, from, longestSkipped, u.store)
	return u.tally, err
}

// An upload stores entries, most recent first, until one finds no room: a smaller
// one further down must not get in ahead of it.
type upload struct {
	ctx   context.Context
	into  Importer
	guard *cache.Guard

	expander expander
	pending  []entry.Entry // stored together, since each call to a fleet is a round trip
	full     bool
	tally    Tally
}

func (u *upload) store(c *chunk) error {
	for i := range c.records {
		err := u.add(&c.records[i])
		switch {
		case err == nil:
		case errors.Is(err, errSkipped) || errors.Is(err, entryjson.ErrDamaged):
			u.tally.Skipped++
		default:
			return cmp.Or(u.flush(), err)
		}
	}
	return u.flush()
}

func (u *upload) add(rec *record) error {
	if rec.err != nil {
		return rec.err
	}
	compressed := rec.form.Size > 0
	if compressed && u.expander.crowded(rec.form.Size) {
		if err := u.flush(); err != nil {
			return err
		}
	}
	if compressed && !u.full {
		err := u.expander.expand(rec)
		u.full = errors.Is(err, entry.ErrFull)
		if err != nil && !u.full {
			return err
		}
	}
	if u.full {
		return errSkipped
	}
	u.pending = append(u.pending, rec.entry)
	return nil
}

func (u *upload) flush() error {
	defer u.expander.release()
	if len(u.pending) == 0 {
		return nil
	}
	stored, err := u.into.Import(u.ctx, u.guard, u.pending)
	u.tally.Stored += stored
	u.tally.Skipped += len(u.pending) - stored
	u.pending = u.pending[:0]
	if errors.Is(err, entry.ErrFull) {
		u.full, err = true, nil
	}
	return err
}
