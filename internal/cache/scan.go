package cache

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/arena"
)

// scan calls visit for every record, in slices. Visit may remove the record.
func (c *Cache) scan(ctx context.Context, visit func(at link, rec record)) {
	pace := pacer{cache: c}
	for bucket := 0; bucket < c.keys.buckets() && c.counts.Entries > 0; bucket++ {
		cost := 1
		for at := c.keys.head(bucket); at.get() != 0; cost += recordCost {
			r := at.get()
			if visit(at, c.record(r)); at.get() == r {
				at = c.record(r).chain()
			}
		}
		if pace.spend(cost); pace.spent == 0 && ctx.Err() != nil {
			return
		}
	}
}

// Purge removes the entries that sel covers, and beats the loads that it
// covers. It counts the entries that were present.
func (c *Cache) Purge(sel Selector) (purged int, err error) {
	err = c.locked(func(now Instant) error {
		if c.frozen {
			return ErrFrozen
		}
		c.beatLoads(sel)
		purge := func(at link, rec record) {
			if rec.present(now) {
				purged++
			}
			c.drop(rec.key(), c.hash(rec.key()), at)
		}
		if sel.Tags != "" {
			c.purgeTagged(sel, purge)
		} else {
			c.scan(context.Background(), func(at link, rec record) {
				if rec.coveredBy(sel) {
					purge(at, rec)
				}
			})
		}
		if c.frozen { // between two slices, so the last dump may hold what came after
			return ErrFrozen
		}
		return nil
	})
	return purged, err
}

// Sweep frees the room of expired entries at every interval, until ctx ends.
func (c *Cache) Sweep(ctx context.Context, interval time.Duration) {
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
			c.mu.Lock()
			now := Now()
			c.scan(ctx, func(at link, rec record) {
				if rec.dead(now) {
					c.counts.Expirations++
					c.remove(at)
				}
			})
			c.mu.Unlock()
		}
	}
}

// Page is one page of a listing: a function that yields each entry's Meta and
// size, borrowed for the call, and returns the next cursor, or "" at the end.
type Page func(yield func(m *Meta, size int) error) (cursor string, err error)

// List returns the page of up to limit present entries that starts at cursor.
// Entries come in the order of their hashes, so none comes twice. Recency is
// untouched.
func (c *Cache) List(sel Selector, cursor string, limit int) (Page, error) {
	var from uint64
	if cursor != "" {
		place, ours := strings.CutPrefix(cursor, c.cursor(0)[:8])
		var err error
		if from, err = strconv.ParseUint(place, 16, 64); err != nil || !ours || len(place) != 16 {
			return nil, ErrCursor
		}
	}
	return func(yield func(*Meta, int) error) (string, error) { return c.list(sel, from, limit, yield) }, nil
}

func (c *Cache) cursor(hash uint64) string { return fmt.Sprintf("%08x%016x", c.run, hash) }

func (c *Cache) list(sel Selector, from uint64, limit int, yield func(*Meta, int) error) (cursor string, err error) {
	type match struct {
		hash uint64
		ref  arena.Ref
	}
	var (
		matches []match
		copies  []byte // the records that wait to be yielded
		m       Meta
	)
	flush := func() {
		for rest := record(copies); len(rest) > 0 && err == nil; rest = rest[rest.length():] {
			rest.meta(&m)
			err = yield(&m, rest.size())
		}
		copies = copies[:0]
	}
	c.mu.Lock()
	pace, now := pacer{cache: c}, Now()
	for bucket := c.keys.bucketOf(from); bucket < c.keys.buckets() && cursor == "" && err == nil; bucket++ {
		matches = matches[:0]
		for r := c.keys.head(bucket).get(); r != 0; r = c.record(r).chain().get() {
			pace.spent += recordCost
			if rec := c.record(r); rec.present(now) && rec.coveredBy(sel) {
				matches = append(matches, match{c.hash(rec.key()), r})
			}
		}
		slices.SortFunc(matches, func(a, b match) int { return cmp.Compare(a.hash, b.hash) })
		for _, match := range matches {
			if match.hash < from {
				continue
			}
			if limit--; limit < 0 {
				cursor = c.cursor(match.hash)
				break
			}
			rec := c.record(match.ref)
			copies = append(copies, rec[:rec.length()]...)
		}
		if len(copies) >= batchBytes {
			pace.unlocked(flush)
			pace.spent, now = 0, Now()
		}
		pace.spend(1)
	}
	c.mu.Unlock()
	flush()
	return cursor, err
}
