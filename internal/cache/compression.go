package cache

import (
	"sync"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/compressor"
	"github.com/nexcached/nexcached/internal/lru"
)

// compression says when the compressor works. It visits the entries that it has not seen
// yet, the backlog, from the coldest. It starts when the cache is 7/8 full, and leaves the
// most recent ones plain. A write that would take the cache past 15/16 first waits for it
// to make some progress, so little is evicted that could have been compressed.
type compression struct {
	policy
	compressor *compressor.Compressor // nil if compression is off
	walk       *lru.Walk              // over the backlog
	backlog    int                    // bytes
	visited    int                    // bytes, ever
	wanted     int                    // the most bytes that a waiting write is to take
	visiting   bool                   // so the compressor may hold the pages of a value's new form
	stopped    bool
	progress   sync.Cond
}

// A policy holds the thresholds, in bytes.
type policy struct {
	startBelow int // of free room, the compressor runs
	waitBelow  int // of free room, writes wait for it
	plain      int // of the backlog is left as it is, which is also where samples come from
	slice      int // more is worth waking the compressor for
}

// Compresses reports whether the cache holds values compressed when it is full.
func (c *Cache) Compresses() bool { return c.opts.Compression }

func (c *Cache) startCompression() {
	if !c.opts.Compression {
		return
	}
	c.compression.policy = policy{startBelow: c.room / 8, waitBelow: c.room / 16, plain: max(c.room/128, 128<<10), slice: 128 << 10}
	c.compression.walk = c.lru.StartWalk(uncompressedBit)
	c.compression.progress.L = &c.mu
	c.compression.compressor = compressor.Start(&compressorStore{pacer: pacer{cache: c}}, c.room)
}

func (c *Cache) stopCompression() {
	if !c.opts.Compression {
		return
	}
	c.mu.Lock()
	c.compression.stopped = true
	c.compression.progress.Broadcast()
	c.mu.Unlock()
	c.compression.compressor.Stop()
}

// compressible passes over the values that are encoded already, and the shortest,
// which would gain nothing and which Incr must be able to read.
func (c *Cache) compressible(w *write) bool {
	return c.opts.Compression && w.header.flags&isCompressed == 0 && w.header.size > longestCounter &&
		(w.meta.Encoding == "" || w.meta.Encoding == "identity")
}

// needsCompression reports whether there is less free room than leastFree, and a
// backlog of more than leastBacklog beside what stays plain.
func (c *Cache) needsCompression(leastFree, leastBacklog int) bool {
	return !c.compression.stopped && !c.frozen &&
		c.lru.Usage().Free() < leastFree && c.compression.backlog > c.compression.plain+leastBacklog
}

// compressorHasWork is the condition on which the compressor runs.
func (c *Cache) compressorHasWork() bool {
	return c.needsCompression(c.compression.startBelow+c.compression.wanted, 0)
}

func (c *Cache) addBacklog(cost int) {
	c.compression.backlog += cost
	if c.needsCompression(c.compression.startBelow, c.compression.slice) {
		c.compression.compressor.Wake()
	}
}

// countRead tells the compressor of a hit on a compressed value. A reserved one is never
// expanded, or reads alone could take its prefix over its size.
func (c *Cache) countRead(rec lru.Record, hash uint64, now clock.Instant) {
	if !rec.Reserved() {
		c.compression.compressor.CountRead(hash, c.header(rec).size, c.lru.Cost(rec), now)
	}
}

// awaitCompression is called before size bytes are taken. It may release the lock,
// for a time in proportion to size, and returns the time afterwards.
func (c *Cache) awaitCompression(size int, now clock.Instant) clock.Instant {
	state := &c.compression
	enough := state.visited + 4*size
	for state.visited <= enough && c.needsCompression(state.waitBelow+size, 2*state.slice) {
		c.awaitProgress(size)
		now = clock.Now()
	}
	return now
}

// awaitProgress asks for size bytes, and releases the lock until the compressor has visited some entries.
func (c *Cache) awaitProgress(size int) {
	c.compression.wanted = max(c.compression.wanted, size)
	c.compression.compressor.Wake()
	c.compression.progress.Wait()
}
