package cache

import (
	"context"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
)

// Invalidate follows a write through a loader. It removes the entries of each path, with any
// query and all variants, and those that groups covers if it has tags. It beats their loads.
func (c *Cache) Invalidate(ctx context.Context, paths []string, groups entry.Selector) error {
	for _, path := range paths {
		if _, err := c.Delete(ctx, path, entry.Condition{}); err != nil {
			return err
		}
		err := c.locked(func(now clock.Instant) error { return c.deleteOwned(lru.Queries, path, now) })
		if err != nil {
			return err
		}
	}
	if groups.Tags == "" {
		return nil
	}
	_, err := c.Purge(ctx, groups)
	return err
}

// purgeOwned deletes a key's variants or a path's queries, and invalidates their guards.
// If they are many, it releases the lock in between.
func (c *Cache) purgeOwned(index lru.Index, owner string, now clock.Instant, pace *pacer) (purged int) {
	c.invalidateOwned(index, owner)
	for r := c.lru.Member(index, owner); r != 0; r = c.lru.Member(index, owner) {
		purged += c.purgeOne(r, now)
		pace.pauseAfter(recordCost)
	}
	return purged
}

// deleteOwned is purgeOwned as the last step of a write.
func (c *Cache) deleteOwned(index lru.Index, owner string, now clock.Instant) error {
	c.purgeOwned(index, owner, now, &pacer{cache: c})
	if c.frozen { // perhaps between two slices, so the last dump may hold some
		return entry.ErrFrozen
	}
	return nil
}
