package cache

import (
	"github.com/nexcached/nexcached/internal/memory"
)

// loanSlice is how much is lent under one hold of the lock.
const loanSlice = 8 * memory.LoanUnit

// Lend implements memory.Lender.
func (c *Cache) Lend(n int, evict bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	pace := pacer{cache: c}
	for lent := 0; lent < n; lent += loanSlice {
		if lent > 0 {
			pace.pauseAfter(sliceCost)
		}
		if n-lent > c.lendable(evict) {
			c.lru.Reclaim(lent)
			return false
		}
		slice := min(n-lent, loanSlice)
		c.makeRoom(slice)
		c.lru.Lend(slice)
	}
	c.addBacklog(0) // wakes the compressor, if the room that is left needs it
	return true
}

func (c *Cache) lendable(evict bool) int {
	if !evict || c.frozen { // the last dump is to hold every entry
		return c.lru.Usage().Free()
	}
	return c.lru.Obtainable(nil)
}

// Reclaim implements memory.Lender.
func (c *Cache) Reclaim(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lru.Reclaim(n)
}
