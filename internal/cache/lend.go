package cache

import (
	"github.com/nexcached/nexcached/internal/memory"
)

// loanSlice is how much is lent under one hold of the lock.
const loanSlice = 8 * memory.LoanUnit

// Lend implements memory.Lender.
func (c *Cache) Lend(n int, priority memory.Priority) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if priority != memory.Urgent { // the compressor itself makes urgent loans
		c.awaitCompression(n, 0)
	}
	pace := pacer{cache: c}
	for lent := 0; lent < n; lent += loanSlice {
		if lent > 0 {
			pace.pauseAfter(sliceCost)
		}
		if n-lent > c.lendable(priority) {
			c.lru.Reclaim(lent)
			return false
		}
		slice := min(n-lent, loanSlice)
		c.makeRoom(slice)
		c.lru.Lend(slice)
	}
	return true
}

func (c *Cache) lendable(priority memory.Priority) int {
	usage := c.lru.Usage()
	obtainable := c.lru.Obtainable(nil)
	switch {
	case priority == memory.Spare || c.frozen: // the last dump is to hold every entry
		return usage.Free()
	case priority == memory.Bulk:
		// What is left must hold the body too, once it is stored.
		return obtainable - max(usage.Room/8, c.opts.MaxValue+c.opts.MaxValue/16)
	}
	return obtainable - usage.Room/32
}

// Reclaim implements memory.Lender.
func (c *Cache) Reclaim(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lru.Reclaim(n)
}
