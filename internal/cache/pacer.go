package cache

import (
	"runtime"
	"time"
)

// A slice of work is sliceCost, where an empty bucket costs one.
const (
	recordCost = 32
	sliceCost  = 256 * recordCost
)

// A pacer cuts a long job, which holds the lock, into slices.
type pacer struct {
	cache  *Cache
	spent  int
	rested time.Time
}

// spend counts work, and releases the lock for a moment when a slice is used up.
func (p *pacer) spend(cost int) {
	if p.spent += cost; p.spent >= sliceCost {
		p.spent = 0
		p.unlocked(func() {})
	}
}

// unlocked runs f without the lock, and gives requests their turn. Yielding is
// not enough for that, because the runtime looks at the network only when a
// processor has nothing to run; so under traffic the job also sleeps.
func (p *pacer) unlocked(f func()) {
	serving := Now()-p.cache.lastRead < 50
	p.cache.mu.Unlock()
	defer p.cache.mu.Lock()
	f()
	if !serving || time.Since(p.rested) < 500*time.Microsecond {
		runtime.Gosched()
		return
	}
	time.Sleep(50 * time.Microsecond)
	p.rested = time.Now()
}
