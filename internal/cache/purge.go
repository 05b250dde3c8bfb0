package cache

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
)

// scan calls visit for every record, in slices, until it returns false. Visit may
// remove the record, and must not move any.
func (c *Cache) scan(visit func(r lru.Ref, rec lru.Record) bool) {
	pace := pacer{cache: c}
	for bucket := range c.lru.Buckets(0) {
		cost := 1
		for r := c.lru.First(bucket); r != 0; cost += recordCost {
			next := c.lru.Next(r)
			if !visit(r, c.lru.Record(r)) {
				return
			}
			r = next
		}
		pace.spend(cost)
	}
}

// Purge removes the entries that sel covers, and invalidates the guards that it
// covers. It counts the values that could still be used, stale ones and variants too.
func (c *Cache) Purge(_ context.Context, sel entry.Selector) (purged int, err error) {
	err = c.locked(func(now clock.Instant) error {
		if c.frozen {
			return entry.ErrFrozen
		}
		if sel.Tags != "" {
			purged = c.purgeTagged(sel, now)
		} else {
			purged = c.purgeKeys(entry.Selector{Prefix: strings.Clone(sel.Prefix)}.CoversName, now)
		}
		if c.frozen { // between two slices, so the last dump may hold what came after
			return entry.ErrFrozen
		}
		return nil
	})
	return purged, err
}

// DeleteFunc removes the entries, and invalidates the guards, of the keys that covers
// picks. It may call covers, under the lock, for as long as an import lasts.
func (c *Cache) DeleteFunc(covers func(key string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.purgeKeys(covers, clock.Now())
}

func (c *Cache) purgeKeys(covers func(key string) bool, now clock.Instant) (purged int) {
	c.invalidateFunc(covers)
	c.scan(func(r lru.Ref, rec lru.Record) bool {
		if covers(rec.Key()) {
			purged += c.purgeOne(r, now)
		}
		return true
	})
	return purged
}

func (c *Cache) purgeTagged(sel entry.Selector, now clock.Instant) (purged int) {
	c.invalidateTags(sel)
	c.activeTagPurges = append(c.activeTagPurges, &sel)
	pace := pacer{cache: c}
	for tag := range sel.Tags.All {
		for r := range c.lru.Tagged(tag) {
			if c.covers(sel, c.lru.Record(r)) {
				purged += c.purgeOne(r, now)
			}
			pace.spend(recordCost)
		}
	}
	c.activeTagPurges = slices.DeleteFunc(c.activeTagPurges, func(other *entry.Selector) bool { return other == &sel })
	return purged
}

// purgeOne deletes an entry, and returns 1 if it counts.
func (c *Cache) purgeOne(r lru.Ref, now clock.Instant) (count int) {
	if rec := c.lru.Record(r); rec.Flags()&isNotFound == 0 && !c.dead(rec, now) {
		count = 1
	}
	c.deleteRecord(r)
	return count
}

func (c *Cache) deleteRecord(r lru.Ref) {
	key := c.lru.Record(r).Key()
	c.delete(key, c.lru.Hash(key), r)
}

// awaitsPurge reports whether a tag purge under way covers rec. Such a value must not
// be carried into a new record:
//
//  1. The purge passes the head of the tag's list, and releases the lock.
//  2. Incr or Renew rewrites the entry, which puts it at the head.
//  3. The purge ends without having seen it, and the old value lives on.
func (c *Cache) awaitsPurge(rec lru.Record) bool {
	return slices.ContainsFunc(c.activeTagPurges, func(sel *entry.Selector) bool { return c.covers(*sel, rec) })
}

// Run frees the room of expired entries at every interval, until ctx ends.
func (c *Cache) Run(ctx context.Context, interval time.Duration) {
	sweep, age := time.Tick(interval), time.Tick(15*time.Minute)
	for {
		select {
		case <-ctx.Done():
			return
		case <-age:
			c.mu.Lock()
			c.sizing.Age()
			c.mu.Unlock()
		case <-sweep:
			c.sweep(ctx)
		}
	}
}

func (c *Cache) sweep(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := clock.Now()
	c.scan(func(r lru.Ref, rec lru.Record) bool {
		if c.dead(rec, now) {
			c.remove(r, c.lru.Hash(rec.Key()), expired)
		}
		return ctx.Err() == nil
	})
}
