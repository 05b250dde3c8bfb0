// Package cache is the store: an exact LRU with lifetimes, tags, conditional writes
// and leases, in a fixed amount of memory. When that fills up, it compresses its
// cold entries before it evicts any.
//
// One lock orders every operation. Whatever visits many entries does so in short
// slices, and long values are copied, sent and compressed with the lock released.
package cache

import (
	"math/rand/v2"
	"sync"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/sizing"
)

// bytesPerEntry bounds the number of entries, and so the tables that are sized by it.
const bytesPerEntry = 104

// Options configure a Cache.
type Options struct {
	Memory      int // bytes for entries and their tables
	Capacity    int // most entries; zero leaves it to Memory
	Compression bool
	Reserves    []lru.Reserve
	// Evicted, unless it is nil, is called under the lock for each eviction. It borrows the name.
	Evicted func(name string)
}

// MaxEntries is the most entries that a cache with these options holds.
func (o Options) MaxEntries() int {
	most := max(o.Memory, 0) / bytesPerEntry
	if o.Capacity > 0 {
		return min(o.Capacity, most)
	}
	return most
}

// Room is the bytes that such a cache has for entries.
func (o Options) Room() int { return lru.Room(o.Memory, o.MaxEntries()) }

// Cache is safe for concurrent use.
type Cache struct {
	opts       Options
	maxEntries int
	room       int
	run        uint32 // tells this cache's cursors from another's
	memory     Memory
	readers    readers
	walks      *memory.Class // has a byte for each Walk that may run

	mu        sync.Mutex
	lru       *lru.LRU
	frozen    bool
	restoring bool // from a Restore until the first read or write; the compressor evicts nothing meanwhile
	lastRead  clock.Instant
	sizing    *sizing.Estimator
	counts    Counts

	// Scratch space, for use under the lock.
	body, peeked []byte
	tagBuckets   []int

	copying         map[uint32]*sync.WaitGroup // by first page: chains that are being written
	walking         byte                       // the bits of the walks under way
	saved           checkpoint                 // the last one that was kept
	saving          checkpoint                 // the one being made
	activeTagPurges []*entry.Selector
	guards          guards
	leases          leases
	compression     compression
	dictionaries    dictionaries
	templates       templates
}

// Counts are the cache's running totals.
type Counts struct {
	Compressed   int // entries
	ValueBytes   int // what the values would take uncompressed
	LongestValue int // since the start
	Evictions    uint64
	Expirations  uint64
	Changes      uint64
}

// Stats describe a cache at one moment.
type Stats struct {
	Counts
	Entries, Capacity, MaxEntries           int
	Bytes, MaxBytes, LentBytes, PinnedBytes int
	Variants, Leases                        int
	Sizing                                  sizing.Curve
}

// New returns an empty cache.
func New(opts Options) (*Cache, error) {
	records, err := lru.New(opts.Memory, opts.MaxEntries(), opts.Reserves)
	if err != nil {
		return nil, err
	}
	c := &Cache{
		opts: opts, maxEntries: opts.MaxEntries(), room: opts.Room(), run: rand.Uint32(),
		lru: records, sizing: sizing.New(int64(opts.Room())), copying: map[uint32]*sync.WaitGroup{},
		guards: newGuards(records.Hash), leases: leases{byKey: map[string]*lease{}},
	}
	c.readers.byChain, c.walks = map[uint32]int{}, memory.NewClass(maxWalks)
	c.startCompression()
	return c, nil
}

// Close frees the cache's memory. Nothing may use the cache or its Items after.
func (c *Cache) Close() {
	c.stopCompression()
	c.lru.Close()
}

// Freeze makes every later write fail with entry.ErrFrozen, so that a dump taken
// afterwards holds all that was acknowledged.
func (c *Cache) Freeze() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.frozen = true
}

// Reserved reports whether a key has one of the prefixes of Options.Reserves.
func (c *Cache) Reserved(key string) bool { return c.lru.Reserved(key) }

// Ping says whether every key can be reached, which in a Cache is always so.
func (c *Cache) Ping() error { return nil }

// Stats returns the current figures.
func (c *Cache) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	usage := c.lru.Usage()
	return Stats{
		Counts: c.counts, Entries: c.lru.Len(), Capacity: c.opts.Capacity, MaxEntries: c.maxEntries,
		Bytes: usage.Used, MaxBytes: usage.Room, LentBytes: usage.Lent, PinnedBytes: usage.Pinned,
		Variants: c.lru.Indexed(lru.Variants), Leases: len(c.leases.byKey), Sizing: c.sizing.Curve(),
	}
}

func (c *Cache) locked(op func(now clock.Instant) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return op(clock.Now())
}
