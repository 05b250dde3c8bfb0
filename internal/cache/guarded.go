package cache

import (
	"context"
	"errors"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
)

// This file has the writes that end slow work, which a Guard has covered. If a write,
// a delete or a purge came meanwhile, they change nothing and fail with
// entry.ErrSuperseded. Unlike a client's write they don't mean that the key has
// changed, so its variants stay.

// Commit stores a loaded entry.
func (c *Cache) Commit(g *Guard, e *entry.Entry) error {
	w := c.newWrite(e, e.ETag(), asNewest)
	return c.write(&w, func(lru.Ref, clock.Instant) error { return c.checkGuard(g, &e.Meta) })
}

func (c *Cache) checkGuard(g *Guard, m *entry.Meta) error {
	if !c.admits(g, m.Key, m.Tags) {
		return entry.ErrSuperseded
	}
	return nil
}

// Discard removes the old copy, after a load whose result has these tags and may not be stored.
func (c *Cache) Discard(g *Guard, tags entry.Tags) error {
	hash := c.lru.Hash(g.Key)
	return c.locked(func(clock.Instant) error {
		if c.frozen {
			return entry.ErrFrozen
		}
		if !c.admits(g, g.Key, tags) {
			return entry.ErrSuperseded
		}
		c.invalidateLoads(g.Key)
		c.sizing.Forget(hash)
		if r := c.lru.Find(g.Key, hash); r != 0 {
			c.remove(r, hash)
		}
		return nil
	})
}

// Renew gives the value that has an ETag another expiry and other attributes, but for
// its type and encoding. Its pages stay where they are. If that value is gone, the
// error is entry.ErrAbsent.
func (c *Cache) Renew(g *Guard, m *entry.Meta, etag uint64) error {
	hash := c.lru.Hash(m.Key)
	return c.locked(func(clock.Instant) error {
		if err := c.checkGuard(g, m); err != nil {
			return err
		}
		r := c.lru.Find(m.Key, hash)
		if r == 0 || c.etag(c.lru.Record(r)) != etag || c.awaitsPurge(c.lru.Record(r)) {
			return entry.ErrAbsent
		}
		_, h, tail := c.peek(c.lru.Record(r))
		h.etag = etag
		c.dictionaries.retain(h.dictionary) // or it would go with the old record, if that is its last
		defer c.releaseDictionary(h.dictionary)
		if err := c.store(&write{meta: m, hash: hash, header: h, keepChain: true, value: tail}, r); err != nil {
			return err
		}
		c.invalidate(m.Key)
		return nil
	})
}

// Import adds entries in order, as the least recent, and counts those that it stored.
// It skips a key that is present or has changed since g was opened. It evicts nothing,
// and stops with entry.ErrFull.
func (c *Cache) Import(_ context.Context, g *Guard, entries []entry.Entry) (stored int, err error) {
	for i := range entries {
		e := &entries[i]
		w := c.newWrite(e, e.ETag(), asOldest)
		err := c.write(&w, func(old lru.Ref, now clock.Instant) error {
			if c.present(old, now) {
				return entry.ErrExists
			}
			return c.checkGuard(g, &e.Meta)
		})
		switch {
		case err == nil:
			stored++
		case !errors.Is(err, entry.ErrExists) && !errors.Is(err, entry.ErrSuperseded):
			return stored, err
		}
	}
	return stored, nil
}
