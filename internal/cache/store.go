package cache

import "github.com/nexcached/nexcached/internal/arena"

type placement int

const (
	asNewest placement = iota
	asOldest
	asRestored
)

// neverChained is the size up to which a chain would save no room. Any counter fits.
const neverChained = 64

// store puts e in place of the record that at leads to, if any. If the value is
// chained, the caller must fill the returned pin.
func (c *Cache) store(e *Entry, etag, hash uint64, at link, place placement) (*pin, error) {
	switch {
	case c.frozen:
		return nil, ErrFrozen
	case c.pinnedBytes > 0 && c.pinnedBytes+len(e.Value) > c.room-c.room/8:
		return nil, ErrBusy // checked first, so that a refusal has evicted nothing
	case place != asNewest && at.get() == 0 && c.counts.Entries >= c.maxEntries:
		return nil, ErrFull
	}
	c.void(e.Key)
	visits := c.visited
	if old := at.get(); old != 0 {
		if place == asNewest {
			visits = c.record(old)[atVisits] & walkBits // a walk that has yet to see the key still does
		}
		c.remove(at)
	}
	evict := c.evict
	if place != asNewest {
		evict = func() bool { return false }
	}
	if c.counts.Entries >= c.maxEntries {
		evict()
	}
	r, unfilled := c.allocate(e, etag, evict)
	if r == 0 {
		return nil, ErrFull
	}

	rec, head := c.record(r), c.keys.head(c.keys.bucketOf(hash))
	if place == asRestored {
		visits |= c.saved.bit
	}
	rec[atVisits] = visits
	rec.chain().set(head.get())
	head.set(r)
	if place == asNewest {
		c.linkBetween(0, r, c.newest)
	} else {
		c.linkBetween(c.oldest, r, 0)
	}
	c.linkTags(r, e.Tags)
	c.counts.Entries++
	c.counts.Changes++
	c.noteWrite(rec, hash)
	return unfilled, nil
}

// allocate lays e out in the arena. A short value lies in its record, unless
// the free memory is all in smaller pieces: evicting until a piece fits could
// then empty the cache.
func (c *Cache) allocate(e *Entry, etag uint64, evict func() bool) (arena.Ref, *pin) {
	if len(e.Value) <= maxInline {
		c.scratch = appendRecord(c.scratch[:0], &e.Meta, e.Value, 0)
		short := len(e.Value) <= neverChained
		r := c.place(c.scratch, func() bool { return (short || c.arena.Crowded(len(c.scratch))) && evict() })
		if r != 0 || short {
			return r, nil
		}
	}
	var stub [chainSize]byte
	le.PutUint32(stub[4:], uint32(len(e.Value)))
	le.PutUint64(stub[8:], etag)
	c.scratch = appendRecord(c.scratch[:0], &e.Meta, stub[:], isChained)
	r := c.place(c.scratch, evict)
	if r == 0 {
		return 0, nil
	}
	first := c.arena.AllocChain(len(e.Value), evict)
	if first == 0 {
		c.arena.Free(r)
		return 0, nil
	}
	link(c.record(r).value()).set(first)
	p := c.pin(first, len(e.Value))
	p.filling.Lock()
	return r, p
}

// place copies a record into the arena, evicting until it fits.
func (c *Cache) place(rec record, evict func() bool) arena.Ref {
	for {
		if r := c.arena.Alloc(len(rec)); r != 0 {
			copy(c.record(r), rec)
			return r
		}
		if !evict() {
			return 0
		}
	}
}

// noteWrite tells the estimator an entry's share of whichever limit it presses harder.
func (c *Cache) noteWrite(rec record, hash uint64) {
	weight := rec.length() + 8
	if rec.is(isChained) {
		weight += rec.size()
	}
	c.sizing.Write(hash, int64(max(weight, c.room/c.maxEntries)), int64(rec.expires()))
}
