package cache

import (
	"context"
	"slices"
	"strings"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
	"github.com/nexcached/nexcached/internal/view"
)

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

// purgeTagged takes the variants of a key whose entry is covered, whatever their own tags.
func (c *Cache) purgeTagged(sel entry.Selector, now clock.Instant) (purged int) {
	c.invalidateTags(sel)
	c.activeTagPurges = append(c.activeTagPurges, &sel)
	pace := pacer{cache: c}
	var key []byte // a copy, since the record goes
	for tag := range sel.Tags.All {
		withTag := entry.Selector{Prefix: sel.Prefix, Tags: entry.Tags(tag)}
		for r := range c.lru.Tagged(tag) {
			if rec := c.lru.Record(r); c.covers(withTag, rec) {
				key = append(key[:0], rec.Key()...)
				purged += c.purgeOne(r, now)
				purged += c.purgeOwned(lru.Variants, view.String(key), now, &pace)
			}
			pace.pauseAfter(recordCost)
		}
	}
	c.activeTagPurges = slices.DeleteFunc(c.activeTagPurges, func(other *entry.Selector) bool { return other == &sel })
	return purged
}

// purgeOne deletes an entry, and returns 1 if it counts.
func (c *Cache) purgeOne(r lru.Ref, now clock.Instant) (count int) {
	rec := c.lru.Record(r)
	if rec.Flags()&isNoValue == 0 && !c.dead(rec, now) {
		count = 1
	}
	c.delete(rec.Key(), c.lru.Hash(rec.Key()), r)
	return count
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
