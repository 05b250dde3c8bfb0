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
		if err := c.locked(func(clock.Instant) error { return c.deleteOwned(lru.Queries, path) }); err != nil {
			return err
		}
	}
	if groups.Tags == "" {
		return nil
	}
	_, err := c.Purge(ctx, groups)
	return err
}

// deleteOwned deletes a key's variants or a path's queries, and invalidates their guards.
// If they are many it releases the lock in between, so it must be a write's last step.
func (c *Cache) deleteOwned(index lru.Index, owner string) error {
	c.invalidateOwned(index, owner)
	pace := pacer{cache: c}
	for !c.frozen {
		r := c.lru.Member(index, owner)
		if r == 0 {
			return nil
		}
		c.deleteRecord(r)
		pace.spend(recordCost)
	}
	return entry.ErrFrozen // the last dump may hold those that are left
}
