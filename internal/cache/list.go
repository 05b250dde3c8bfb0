package cache

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
)

// Page is one page of a listing: a function that yields each entry's Meta and
// size, borrowed for the call, and returns the next cursor, or "" at the end. A
// variant comes under its whole name, of which a client may see only the key.
type Page func(yield func(m *entry.Meta, size int) error) (cursor string, err error)

// List returns the page of up to limit entries that starts at cursor.
// Entries come in the order of their hashes, so none comes twice. Recency is
// untouched.
func (c *Cache) List(_ context.Context, sel entry.Selector, cursor string, limit int) (Page, error) {
	var from uint64
	if cursor != "" {
		place, ours := strings.CutPrefix(cursor, c.cursor(0)[:8])
		var err error
		if from, err = strconv.ParseUint(place, 16, 64); err != nil || !ours || len(place) != 16 {
			return nil, entry.ErrCursor
		}
	}
	return func(yield func(*entry.Meta, int) error) (string, error) { return c.list(sel, from, limit, yield) }, nil
}

func (c *Cache) cursor(hash uint64) string { return fmt.Sprintf("%08x%016x", c.run, hash) }

// A match is a record that a listing covers.
type match struct {
	hash uint64
	ref  lru.Ref
}

func (c *Cache) list(sel entry.Selector, from uint64, limit int, yield func(*entry.Meta, int) error) (cursor string, err error) {
	var matches []match
	q := c.newVisitQueue(func(it *Item) error { return yield(&it.Meta, it.Size) })
	c.mu.Lock()
	defer c.mu.Unlock()
	for bucket := range c.bucketsToList(sel, from) {
		matches = matches[:0]
		cost := 1
		for r := c.lru.First(bucket); r != 0; r = c.lru.Next(r) {
			cost += recordCost
			if rec := c.lru.Record(r); c.lists(sel, rec, q.now) {
				matches = append(matches, match{c.lru.Hash(rec.Key()), r})
			}
		}
		slices.SortFunc(matches, func(x, y match) int { return cmp.Compare(x.hash, y.hash) })
		for _, m := range matches {
			if m.hash < from {
				continue
			}
			if limit == 0 {
				cursor = c.cursor(m.hash)
				break
			}
			limit--
			q.addMeta(c.lru.Record(m.ref))
		}
		q.spent += cost
		if q.full() {
			q.flush() // releases the lock
		}
		if cursor != "" || q.err != nil {
			break
		}
	}
	return cursor, q.finish()
}

// mostLookedUp is how many variants of one key a listing finds by their index, which it
// must read under one hold of the lock. It scans for more.
const mostLookedUp = 1024

// bucketsToList yields, in order, the buckets that may hold what sel covers.
func (c *Cache) bucketsToList(sel entry.Selector, from uint64) iter.Seq[int] {
	if !sel.Exact {
		return c.lru.Buckets(from)
	}
	buckets := []int{c.lru.BucketOf(c.lru.Hash(sel.Prefix))}
	if !sel.Variants {
		return slices.Values(buckets)
	}
	for r := range c.lru.Members(lru.Variants, sel.Prefix) {
		if len(buckets) > mostLookedUp {
			return c.lru.Buckets(from)
		}
		buckets = append(buckets, c.lru.BucketOf(c.lru.Hash(c.lru.Record(r).Key())))
	}
	slices.Sort(buckets)
	return slices.Values(slices.Compact(buckets))
}

// lists is sel.Lists. It decodes a record only if the header does not tell.
func (c *Cache) lists(sel entry.Selector, rec lru.Record, now clock.Instant) bool {
	if !sel.CoversName(rec.Key()) {
		return false
	}
	if sel.Tags == "" && now < rec.Expires() && rec.Flags()&isNoValue == 0 {
		return sel.Variants || !entry.IsVariant(rec.Key())
	}
	m, _, _ := c.peek(rec)
	return sel.Lists(&m, now)
}
