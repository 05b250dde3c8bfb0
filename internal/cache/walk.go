package cache

import (
	"context"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
)

// What a record's bits mean.
const (
	// maxWalks is how many Walks can run at once. Each has a bit: "yet to be visited".
	maxWalks = 4

	checkpointWalkBit = 1 << maxWalks // the same, for the walk of a Checkpoint
	walkBits          = checkpointWalkBit<<1 - 1
	uncompressedBit   = checkpointWalkBit << 1 // the compressor has yet to visit it
	// Two checkpoints take turns with these, which say that one holds the entry.
	evenCheckpointBit = uncompressedBit << 1
	oddCheckpointBit  = uncompressedBit << 2
)

// A checkpoint is a copy of the cache that somebody keeps, and wants to hear
// when a part of it is no longer true.
type checkpoint struct {
	bit  byte
	gone func(key string)
}

// Walk yields every entry once, the most recent first, except remembered 404s.
// Each Item is borrowed for the call. A key that is present throughout is
// yielded, whatever is read or written meanwhile.
func (c *Cache) Walk(ctx context.Context, yield func(*Item) error) error {
	if err := c.walks.Reserve(ctx, 1); err != nil {
		return err
	}
	defer c.walks.Release(1)
	return c.locked(func(clock.Instant) error {
		bit := ^c.walking & (c.walking + 1) // the lowest that is free
		c.walking |= bit
		err := c.walk(bit, 0, yield)
		c.walking &^= bit
		return err
	})
}

// Checkpoint makes a copy that can be trusted after a crash: save must walk the
// cache, once, and keep what it is given. From the moment that an entry is
// copied, gone is called, under the lock, before the entry is removed or
// replaced. If save succeeds the previous checkpoint hears no more; if it
// fails, this one doesn't. Only one Checkpoint may run at a time.
func (c *Cache) Checkpoint(gone func(key string), save func(walk func(func(*Item) error) error) error) error {
	err := save(func(yield func(*Item) error) error {
		return c.locked(func(clock.Instant) error {
			c.saving = checkpoint{bit: evenCheckpointBit, gone: gone}
			if c.saved.bit == evenCheckpointBit {
				c.saving.bit = oddCheckpointBit
			}
			return c.walk(checkpointWalkBit, c.saving.bit, yield)
		})
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.saved = c.saving
	}
	c.saving = checkpoint{}
	return err
}

// Resume makes the entries that Restore adds the last checkpoint, and gone its
// listener. Nil ends the reports.
func (c *Cache) Resume(gone func(key string)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.saved = checkpoint{}
	if gone != nil {
		c.saved = checkpoint{bit: evenCheckpointBit, gone: gone}
	}
}

func (c *Cache) reportGone(rec lru.Record) {
	bits := c.lru.Bits(rec)
	if bits&c.saved.bit != 0 {
		c.saved.gone(rec.Key())
	}
	// Until the walk has visited the record, its bit is left over from an older checkpoint.
	if bits&c.saving.bit != 0 && bits&checkpointWalkBit == 0 {
		c.saving.gone(rec.Key())
	}
}

// inheritCheckpoints moves old's place in the checkpoints to w, and returns those bits, if w is
// the origin confirming old. The copies are then still true, and after a crash they can
// stand in for an origin that is down.
func (c *Cache) inheritCheckpoints(w *write, old lru.Record) byte {
	bits := c.lru.Bits(old)
	held := bits & (evenCheckpointBit | oddCheckpointBit)
	if held == 0 || w.place != asNewest || w.meta.Origin == (entry.Origin{}) || w.header.etag != c.etag(old) {
		return 0
	}
	was, _, _ := c.peek(old)
	if w.meta.Tags != was.Tags || w.meta.Origin.Status != was.Origin.Status || !outlives(w.meta, &was) {
		return 0
	}
	c.lru.SetBits(old, bits&^held)
	return held
}

// outlives reports whether m may be served, fresh or stale, whenever old may.
func outlives(m, old *entry.Meta) bool {
	return m.Expires >= old.Expires &&
		m.Expires.Add(m.StaleWhileRevalidate) >= old.Expires.Add(old.StaleWhileRevalidate) &&
		m.Expires.Add(m.StaleIfError) >= old.Expires.Add(old.StaleIfError)
}

// walk is called with the lock held, and releases it to yield. It sets savedBit on the
// records that it yields, and on no others. After an error it still goes to the end,
// since the next walk needs every bit cleared.
func (c *Cache) walk(bit, savedBit byte, yield func(*Item) error) error {
	w, q := c.lru.StartWalk(bit), c.newVisitQueue(yield)
	q.writesFile = bit == checkpointWalkBit
	for !w.Done() {
		if r := w.Step(); r != 0 {
			rec := c.lru.Record(r)
			bits := c.lru.Bits(rec) &^ savedBit
			if q.err == nil && rec.Flags()&isNoValue == 0 && !c.dead(rec, q.now) {
				bits |= savedBit
				q.add(rec)
			}
			c.lru.SetBits(rec, bits)
		}
		q.spent += recordCost
		if q.full() {
			q.flush() // releases the lock
		}
	}
	w.End()
	return q.finish()
}
