// Package cache is the store: an exact LRU with lifetimes, tags and conditional
// writes, held in an arena of fixed size.
//
// One lock orders every operation. Whatever visits many entries does so in short
// slices, and long values are copied in and out with the lock released.
package cache

import (
	"errors"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"sync"

	"github.com/nexcached/nexcached/internal/arena"
	"github.com/nexcached/nexcached/internal/sizing"
)

// What an operation can fail with.
var (
	ErrAbsent     = errors.New("the key is not in the cache")
	ErrExpired    = errors.New("the key has expired")
	ErrCondition  = errors.New("the key is not as If-Match or If-None-Match demands")
	ErrNotInteger = errors.New("the key's value is not a decimal integer of 64 bits")
	ErrOverflow   = errors.New("the count would overflow 64 bits")
	ErrExists     = errors.New("the key is already in the cache")
	ErrFull       = errors.New("the cache is full")
	ErrBusy       = errors.New("slow readers hold all the memory that they may")
	ErrFrozen     = errors.New("the cache is shutting down")
	ErrCursor     = errors.New("the cursor is not from this run of the cache")
)

// minCharge is the room that an entry takes at least. It bounds the number of
// entries, and so the tables that are sized by it.
const minCharge = 144

// Limits bound a cache.
type Limits struct {
	Memory   int // bytes for entries and their tables
	Capacity int // most entries; zero leaves it to Memory
	MaxValue int
}

// MaxEntries is the most entries that a cache with these limits holds.
func (l Limits) MaxEntries() int {
	if l.Capacity > 0 {
		return min(l.Capacity, l.Memory/minCharge)
	}
	return l.Memory / minCharge
}

// Cache is safe for concurrent use.
type Cache struct {
	limits     Limits
	maxEntries int
	room       int
	seed       maphash.Seed
	run        uint32 // tells this cache's cursors from another's

	mu             sync.Mutex
	arena          *arena.Arena
	tables         []byte
	keys, tags     table
	newest, oldest arena.Ref
	scratch        []byte
	frozen         bool
	lastRead       Instant
	sizing         *sizing.Estimator
	counts         Counts

	pins
	loads
	walks
	tagPurges []*tagPurge
}

// Counts are the cache's running totals.
type Counts struct {
	Entries     int
	Evictions   uint64
	Expirations uint64
	Changes     uint64
}

// Stats describe a cache at one moment.
type Stats struct {
	Counts
	Limits
	Bytes, MaxBytes, PinnedBytes int
	Sizing                       sizing.Curve
}

// New returns an empty cache.
func New(limits Limits) (*Cache, error) {
	entries := limits.MaxEntries()
	keyBytes, tagBytes := 4*max(entries/2, min(entries, 1<<16)), 4*max(entries/16, 1<<10)
	tables, err := arena.MapDense(keyBytes + tagBytes)
	if err != nil {
		return nil, err
	}
	a, err := arena.New(limits.Memory - len(tables))
	if err != nil {
		arena.Unmap(tables)
		return nil, err
	}
	return &Cache{
		limits: limits, maxEntries: entries, room: a.Available(),
		seed: maphash.MakeSeed(), run: rand.Uint32(),
		arena: a, tables: tables, keys: tables[:keyBytes], tags: tables[keyBytes:],
		sizing: sizing.New(int64(a.Available())),
		pins:   pins{pinOf: map[arena.Ref]*pin{}},
		loads:  loads{tickets: map[string]*Ticket{}},
	}, nil
}

// Close frees the cache's memory. Nothing may use the cache or its Items after.
func (c *Cache) Close() {
	c.arena.Close()
	arena.Unmap(c.tables)
}

// Freeze makes every later write fail with ErrFrozen, so that a dump taken
// afterwards holds all that was acknowledged.
func (c *Cache) Freeze() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.frozen = true
}

// Stats returns the current figures.
func (c *Cache) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Stats{
		Counts: c.counts, Limits: c.limits,
		Bytes: c.room - c.arena.Available(), MaxBytes: c.room, PinnedBytes: c.pinnedBytes,
		Sizing: c.sizing.Curve(),
	}
}

// A table is an array of links, each the head of a list. It never grows, and
// buckets lie in the order of their hashes, so a hash marks a place in a scan.
type table []byte

func (t table) buckets() int { return len(t) / 4 }

func (t table) bucketOf(hash uint64) int {
	bucket, _ := bits.Mul64(hash, uint64(t.buckets()))
	return int(bucket)
}

func (t table) head(bucket int) link { return link(t[4*bucket:]) }

func (c *Cache) hash(s string) uint64 { return maphash.String(c.seed, s) }

func (c *Cache) record(r arena.Ref) record { return c.arena.At(r) }

// find returns the link that leads to key's record, or that ends its bucket.
func (c *Cache) find(key string, hash uint64) link {
	at := c.keys.head(c.keys.bucketOf(hash))
	for r := at.get(); r != 0; r = at.get() {
		rec := c.record(r)
		if rec.key() == key {
			break
		}
		at = rec.chain()
	}
	return at
}

// remove takes the record that at leads to out of the cache. Every entry leaves
// this way.
func (c *Cache) remove(at link) {
	r := at.get()
	rec := c.record(r)
	at.set(rec.chain().get())
	c.reportGone(rec)
	c.unlink(r)
	c.unlinkTags(r)
	if rec.is(isChained) {
		c.freeChain(rec.firstLink())
	}
	c.arena.Free(r)
	c.counts.Entries--
	c.counts.Changes++
}

// evict removes the least recently used entry, if there is any.
func (c *Cache) evict() bool {
	if c.oldest == 0 {
		return false
	}
	rec := c.record(c.oldest)
	if rec.dead(Now()) {
		c.counts.Expirations++
	} else {
		c.counts.Evictions++
	}
	c.remove(c.find(rec.key(), c.hash(rec.key())))
	return true
}

// linkBetween puts r in the LRU list between two neighbours; zero is an end.
func (c *Cache) linkBetween(newer, r, older arena.Ref) {
	c.join(newer, r)
	c.join(r, older)
	c.walksSawLink(r)
}

func (c *Cache) unlink(r arena.Ref) {
	rec := c.record(r)
	c.walksSawUnlink(r)
	c.join(rec.newer().get(), rec.older().get())
}

func (c *Cache) join(newer, older arena.Ref) {
	if newer == 0 {
		c.newest = older
	} else {
		c.record(newer).older().set(older)
	}
	if older == 0 {
		c.oldest = newer
	} else {
		c.record(older).newer().set(newer)
	}
}
