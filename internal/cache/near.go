package cache

import (
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
)

// What a store needs that keeps a Cache as its near copy.

// StoreCopy stores a copy of an entry that another store holds. That is no change to the
// key, so it invalidates no guard. It does not wait for memory. The Item is nil if the
// entry was stored and can't be read now.
func (c *Cache) StoreCopy(g *Guard, e *entry.Entry, etag uint64) (*Item, error) {
	var it *Item
	w := c.newWrite(e, etag, asNewest)
	err := c.locked(func(now clock.Instant) error {
		now = c.awaitCompression(len(e.Value), now)
		if err := c.checkGuard(g, &e.Meta); err != nil {
			return err
		}
		if err := c.store(&w, c.lru.Find(e.Key, w.hash)); err != nil {
			return err
		}
		it = c.read(c.lru.Record(w.ref), now)
		return nil
	})
	c.copyPages(&w)
	if it != nil && !c.tryReserve(it, cost{}) {
		_ = it.Close()
		return nil, nil
	}
	return it, err
}

// Admits reports whether an entry with this key and these tags may still be stored under g.
func (c *Cache) Admits(g *Guard, key string, tags entry.Tags) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.admits(g, key, tags)
}

// DropCopy removes a copy that may be out of date, and invalidates key's own guards, so
// that no read of the other store under way brings it back. Unlike after a Delete, an
// import under way may still store the key.
func (c *Cache) DropCopy(key string) {
	hash := c.lru.Hash(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.invalidateKeyGuards(key)
	if r := c.lru.Find(key, hash); r != 0 {
		c.remove(r, hash)
	}
}

// DropVariants removes key's variants and invalidates their guards, as a write of key does.
func (c *Cache) DropVariants(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.purgeOwned(lru.Variants, key, clock.Now(), &pacer{cache: c})
}
