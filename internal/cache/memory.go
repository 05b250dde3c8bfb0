package cache

import (
	"cmp"
	"context"
	"sync"

	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/slab"
)

// An Item with a buffer of up to shortItem reserves nothing: its request's own reservation covers it.
const shortItem = 2 << 10

// Memory names the classes for what the cache holds beside its entries.
type Memory struct {
	Reads       *memory.Class // Items
	Leases      *memory.Class // leases, and the guards of imports
	Pins        *memory.Class // long values that are being read
	Compression *memory.Class // dictionaries, and their training
}

// UseMemory must be called before the cache is used. The account in turn borrows from the cache.
func (c *Cache) UseMemory(classes Memory) { c.memory = classes }

// readers counts the Items of each pinned value, which share one reservation.
type readers struct {
	mu      sync.Mutex
	byChain map[uint32]int // by first page
}

// A cost is what an Item needs of Memory.Reads and Memory.Pins.
type cost struct{ reads, pins int }

func (it *Item) cost() cost {
	if it.stored.chain.Pages == 0 && cap(it.buffer) <= shortItem {
		return cost{}
	}
	return cost{itemCost + partsCost + cap(it.buffer), it.stored.chain.Size()}
}

// reserve waits for all of a cost, or takes none of it.
func (c *Cache) reserve(ctx context.Context, need cost) error {
	if err := c.memory.Reads.Reserve(ctx, need.reads); err != nil {
		return err
	}
	if err := c.memory.Pins.Reserve(ctx, need.pins); err != nil {
		c.memory.Reads.Release(need.reads)
		return err
	}
	return nil
}

// tryReserve counts an Item's memory, towards which paid is reserved already. What the
// Item does not keep of that is released. The lock must not be held.
func (c *Cache) tryReserve(it *Item, paid cost) bool {
	need := it.cost()
	if need == paid && need == (cost{}) {
		return true
	}
	chain := it.stored.chain
	c.readers.mu.Lock()
	defer c.readers.mu.Unlock()
	if chain.Pages > 0 && c.readers.byChain[chain.First] > 0 {
		need.pins = 0
	}
	if !adjust(c.memory.Reads, &paid.reads, need.reads) || !adjust(c.memory.Pins, &paid.pins, need.pins) {
		c.refund(paid)
		return false
	}
	if chain.Pages > 0 {
		c.readers.byChain[chain.First]++
	}
	it.reserved = need.reads
	return true
}

// adjust changes a reservation of *held bytes to one of need.
func adjust(class *memory.Class, held *int, need int) bool {
	switch cmp.Compare(need, *held) {
	case -1:
		class.Release(*held - need)
	case 1:
		if !class.TryReserve(need - *held) {
			return false
		}
	}
	*held = need
	return true
}

func (c *Cache) refund(paid cost) {
	adjust(c.memory.Reads, &paid.reads, 0)
	adjust(c.memory.Pins, &paid.pins, 0)
}

// unreserve undoes tryReserve. The chain must still be pinned, or its first page could be another's.
func (c *Cache) unreserve(reserved int, chain slab.Chain) {
	c.memory.Reads.Release(reserved)
	if chain.Pages == 0 {
		return
	}
	c.readers.mu.Lock()
	defer c.readers.mu.Unlock()
	c.readers.byChain[chain.First]--
	if c.readers.byChain[chain.First] == 0 {
		delete(c.readers.byChain, chain.First)
		c.memory.Pins.Release(chain.Size())
	}
}
