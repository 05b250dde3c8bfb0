package cache

import (
	"runtime"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/lru"
)

// Work is counted in looks at an empty bucket. A job holds the lock for sliceCost at a time.
const (
	recordCost = 32
	sliceCost  = 256 * recordCost
)

const (
	// pollInterval is how long a job may keep a new request from being seen.
	pollInterval  = 200 * time.Microsecond
	pollsPerSleep = 4
)

// A pacer cuts a long job into slices, between which requests get the lock and the processor.
type pacer struct {
	cache   *Cache
	spent   int
	serving bool // there were reads a moment ago
	polled  time.Time
	polls   int
	// A job that writes a file sleeps now and then. If the only processor were never
	// idle, the runtime would take up to 20 ms to free it from a wait for the disk.
	writesFile bool
}

// pauseAfter counts work, and releases the lock for a moment when a slice is used up.
func (p *pacer) pauseAfter(cost int) {
	p.spent += cost
	if p.spent >= sliceCost {
		p.unlocked(func() {})
	}
}

// unlocked ends a slice, and runs f without the lock.
func (p *pacer) unlocked(f func()) {
	p.spent, p.serving = 0, clock.Now()-p.cache.lastRead < 50
	p.cache.mu.Unlock()
	defer p.cache.mu.Lock()
	f()
	p.yield()
}

// yield gives requests their turn: those that are under way, and now and then new ones.
func (p *pacer) yield() {
	if !p.serving || time.Since(p.polled) < pollInterval {
		runtime.Gosched()
		return
	}
	p.polls++
	if p.writesFile && p.polls%pollsPerSleep == 0 {
		time.Sleep(50 * time.Microsecond)
	} else {
		yieldToNetwork()
	}
	p.polled = time.Now()
}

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
		pace.pauseAfter(cost)
	}
}
