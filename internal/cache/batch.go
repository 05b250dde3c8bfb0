package cache

import (
	"sync"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/lru"
)

const (
	batchBytes = 24 << 10
	batchItems = 64

	// WalkMemory is what a walk or a listing holds on the heap: a batch, whose last
	// record may be the longest there is, and the scratch space for one value.
	WalkMemory = batchItems*itemCost + batchBytes + 56<<10 + 2*compress.BlockSize + 1<<10
)

// A batch is the entries that a long job has copied under the lock, and will visit
// with the lock released.
type batch struct {
	pacer
	*batchMemory
	visit func(*Item) error
	err   error // of the first visit that failed, which is the last
	now   clock.Instant
	bytes int
}

type batchMemory struct {
	items   []Item
	copies  []byte
	scratch []byte
}

var batchMemories = sync.Pool{New: func() any {
	return &batchMemory{items: make([]Item, 0, batchItems), copies: make([]byte, 0, batchBytes+8<<10)}
}}

func (c *Cache) newBatch(visit func(*Item) error) *batch {
	return &batch{pacer: pacer{cache: c}, batchMemory: batchMemories.Get().(*batchMemory), visit: visit, now: clock.Now()}
}

// add copies an entry, and pins its pages.
func (b *batch) add(rec lru.Record) *Item {
	b.items = append(b.items, Item{})
	it := &b.items[len(b.items)-1]
	b.copies = b.cache.readInto(it, rec, b.copies, b.now)
	b.bytes += copySize(rec) + it.stored.chain.Size()
	return it
}

// addMeta is add for a visit that reads no value.
func (b *batch) addMeta(rec lru.Record) {
	it := b.add(rec)
	if chain := it.stored.chain; chain.Pages > 0 {
		b.cache.lru.Unpin(chain)
		b.bytes -= chain.Size()
		it.stored = storedValue{}
	}
}

// spend counts work, and flushes the batch when it or the slice is full.
func (b *batch) spend(cost int) {
	b.spent += cost
	if b.full() {
		b.flush()
	}
}

func (b *batch) full() bool {
	return b.spent >= sliceCost || len(b.items) >= batchItems || b.bytes >= batchBytes
}

func (b *batch) flush() {
	b.unlocked(func() {
		for i := range b.items {
			it := &b.items[i]
			if it.header.flags&isCompressed != 0 && b.scratch == nil {
				b.scratch = make([]byte, compress.ScratchSize(compress.BlockSize))
			}
			it.scratch = b.scratch
			if b.err == nil {
				b.err = b.visit(it)
			}
			it.reset()
		}
	})
	b.items, b.copies, b.bytes, b.now = b.items[:0], b.copies[:0], 0, clock.Now()
}

// finish visits what is left, and returns the error of the visits.
func (b *batch) finish() error {
	b.flush()
	batchMemories.Put(b.batchMemory)
	return b.err
}
