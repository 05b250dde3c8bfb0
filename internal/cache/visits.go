package cache

import (
	"sync"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/lru"
)

const (
	queueBytes = 24 << 10
	queueItems = 64

	// WalkMemory is what a walk or a listing holds on the heap: a visitQueue, whose last
	// record may be the longest there is, and the scratch space for one value.
	WalkMemory = queueItems*itemCost + queueBytes + 72<<10 + 2*compress.BlockSize + 1<<10
)

// A visitQueue is the entries that a long job has copied under the lock, and will visit
// with the lock released.
type visitQueue struct {
	pacer
	*queueMemory
	visit  func(*Item) error
	err    error // of the first visit that failed, which is the last
	now    clock.Instant
	pinned int // bytes
}

type queueMemory struct {
	items   []Item
	copies  []byte
	scratch []byte
}

var queueMemories = sync.Pool{New: func() any {
	return &queueMemory{items: make([]Item, 0, queueItems), copies: make([]byte, 0, queueBytes+8<<10)}
}}

func (c *Cache) newVisitQueue(visit func(*Item) error) *visitQueue {
	return &visitQueue{pacer: pacer{cache: c}, queueMemory: queueMemories.Get().(*queueMemory), visit: visit, now: clock.Now()}
}

// add copies an entry, and pins its pages.
func (q *visitQueue) add(rec lru.Record) *Item {
	q.items = append(q.items, Item{})
	it := &q.items[len(q.items)-1]
	q.copies = q.cache.readInto(it, rec, q.copies, q.now)
	q.pinned += it.stored.chain.Size()
	return it
}

// addMeta is add for a visit that reads no value.
func (q *visitQueue) addMeta(rec lru.Record) {
	it := q.add(rec)
	if chain := it.stored.chain; chain.Pages > 0 {
		q.cache.lru.Unpin(chain)
		q.pinned -= chain.Size()
		it.stored = storedValue{}
	}
}

// full reports whether it is time to flush: the queue is full, or its slice of work is used up.
func (q *visitQueue) full() bool {
	return q.spent >= sliceCost || len(q.items) >= queueItems || len(q.copies)+q.pinned >= queueBytes
}

// flush releases the lock, visits the entries, and takes the lock again.
func (q *visitQueue) flush() {
	q.unlocked(func() {
		for i := range q.items {
			it := &q.items[i]
			if it.header.flags&isCompressed != 0 && q.scratch == nil {
				q.scratch = make([]byte, compress.ScratchSize(compress.BlockSize))
			}
			it.scratch = q.scratch
			if q.err == nil {
				q.err = q.visit(it)
			}
			it.reset()
		}
	})
	q.items, q.copies, q.pinned, q.now = q.items[:0], q.copies[:0], 0, clock.Now()
}

// finish visits what is left, and returns the error of the visits.
func (q *visitQueue) finish() error {
	q.flush()
	queueMemories.Put(q.queueMemory)
	return q.err
}
