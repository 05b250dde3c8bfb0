package cache

import (
	"sync"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/slab"
)

// A placement says where in the LRU order an entry goes. Only the newest may
// evict, and a restored one that its reserve has room for.
type placement int

const (
	asNewest placement = iota
	asOldest
	asRestored // the oldest, and part of the last checkpoint
)

// A write is an entry on its way into the cache.
type write struct {
	meta   *entry.Meta
	hash   uint64
	header header
	place  placement
	// A client's write removes the key's variants. A load or a copy does not.
	outdatesVariants bool
	// With keepChain the old entry's pages stay, and value is only what comes after them.
	keepChain bool
	value     []byte

	// Set by store.
	ref      lru.Ref
	uncopied slab.Chain
}

func (c *Cache) newWrite(e *entry.Entry, etag uint64, place placement) write {
	return write{meta: &e.Meta, hash: c.lru.Hash(e.Key), header: plainHeader(e, etag), place: place, value: e.Value}
}

// store puts w in place of old, which may be zero, and evicts as much as it takes
// and no more. If it fails, nothing has changed. The caller must call copyPages.
func (c *Cache) store(w *write, old lru.Ref) error {
	if c.frozen {
		return entry.ErrFrozen
	}
	c.restoring = w.place == asRestored
	pages := len(w.value) / slab.PageSize
	d := c.draft(w, pages)
	defer c.templates.release(w.header.template) // not sooner: an eviction below could take its last entry
	if w.keepChain {
		d.Chain = c.lru.Record(old).Chain()
	}
	cost := c.lru.DraftCost(&d)
	needed := cost
	if w.keepChain {
		needed -= d.Chain.Size()
	}
	if err := c.admit(w, &d, cost, old); err != nil {
		return err
	}

	if old != 0 {
		d.Bits |= c.inheritCheckpoints(w, c.lru.Record(old))
		if w.place == asNewest { // a walk that has yet to see the key still does
			d.Bits |= c.lru.Bits(c.lru.Record(old)) & walkBits
		}
		if chain := c.unlist(old, w.hash); !w.keepChain {
			c.lru.FreeChain(chain)
		}
	}
	if c.lru.Len() >= c.maxEntries {
		c.evict(&d)
	}
	c.makeRoomFor(&d, needed)
	if pages > 0 {
		d.Chain, w.uncopied = c.lru.Extend(slab.Chain{}, pages)
		c.beginCopy(w.uncopied)
	}
	w.ref = c.lru.Insert(&d, w.place == asNewest)
	c.count(c.lru.Record(w.ref), w.header, cost)
	c.counts.Changes++
	c.noteWrite(w.meta, w.hash, cost)
	return nil
}

// draft lays w out in the scratch space, with a stand-in for a chain of so many pages.
func (c *Cache) draft(w *write, pages int) lru.Draft {
	c.tagBuckets = c.tagBuckets[:0]
	if w.meta.Tags != "" {
		c.tagBuckets = c.lru.TagBuckets(c.tagBuckets, w.meta.Tags.All)
	}
	d := c.lru.NewDraft(w.meta.Key, w.hash)
	d.Tags, d.Expires = c.tagBuckets, w.meta.Expires
	d.Content = c.content(&w.header, w.meta.Attributes, slab.Chain{Pages: uint32(pages)}, w.value[pages*slab.PageSize:])
	if c.compressible(w) {
		d.Bits |= uncompressedBit
	}
	if w.place == asRestored {
		d.Bits |= c.saved.bit
	}
	return d
}

// admit checks that there can be room for an entry, before anything is evicted for it.
func (c *Cache) admit(w *write, d *lru.Draft, cost int, old lru.Ref) error {
	usage := c.lru.Usage()
	if w.place == asNewest {
		if cost > c.lru.Obtainable(d) {
			return memory.ErrBusy
		}
		return nil
	}
	if cost <= usage.Free() && (old != 0 || c.lru.Len() < c.maxEntries) {
		return nil
	}
	if w.place == asRestored && c.lru.Protects(d) && cost <= c.lru.Obtainable(nil) && c.lru.Victim(d) != 0 {
		return nil
	}
	return entry.ErrFull
}

// makeRoom evicts until n bytes are free, and prepares for their allocation. That
// much must be obtainable. Any Ref is invalid afterwards.
func (c *Cache) makeRoom(n int) { c.makeRoomFor(nil, n) }

// makeRoomFor is makeRoom for a write, which may evict from its own reserve.
func (c *Cache) makeRoomFor(d *lru.Draft, n int) {
	for c.lru.Usage().Free() < n {
		c.evict(d)
	}
	c.lru.Prepare(n)
}

// evict removes one entry. Another reserve's is taken only if the cache has its most
// entries and every one of them is protected.
func (c *Cache) evict(d *lru.Draft) {
	r := c.lru.Victim(d)
	if r == 0 {
		r = c.lru.ProtectedVictim(d)
	}
	rec := c.lru.Record(r)
	if c.dead(rec, clock.Now()) {
		c.expire(r)
		return
	}
	if c.opts.Evicted != nil {
		c.opts.Evicted(rec.Key())
	}
	c.counts.Evictions++
	c.remove(r, c.lru.Hash(rec.Key()))
}

// expire removes an entry that is past its deadline.
func (c *Cache) expire(r lru.Ref) {
	c.counts.Expirations++
	c.remove(r, c.lru.Hash(c.lru.Record(r).Key()))
}

// A new value's pages are written after the lock is released. The entry can be found
// by then, so a reader waits for the writer; and a pin keeps the pages from being
// reused if the entry is deleted first.
func (c *Cache) beginCopy(chain slab.Chain) {
	c.lru.Pin(chain)
	copied := new(sync.WaitGroup)
	copied.Add(1)
	c.copying[chain.First] = copied
}

// copyPages finishes a write. The lock must not be held.
func (c *Cache) copyPages(w *write) {
	if w.uncopied.Pages == 0 {
		return
	}
	c.lru.Fill(w.uncopied, w.value)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.copying[w.uncopied.First].Done()
	delete(c.copying, w.uncopied.First)
	c.lru.Unpin(w.uncopied)
}

// remove takes an entry out of the cache.
func (c *Cache) remove(r lru.Ref, hash uint64) { c.lru.FreeChain(c.unlist(r, hash)) }

// unlist is remove, but it leaves the entry's chain to the caller. Every entry leaves this way.
func (c *Cache) unlist(r lru.Ref, hash uint64) slab.Chain {
	rec := c.lru.Record(r)
	chain := rec.Chain()
	c.reportGone(rec)
	c.discount(rec)
	c.lru.Remove(r, hash)
	c.counts.Changes++
	return chain
}

// count adds a record to every figure that depends on what the cache holds.
func (c *Cache) count(rec lru.Record, h header, cost int) {
	c.templates.retain(h.template)
	c.counts.ValueBytes += h.size
	c.counts.LongestValue = max(c.counts.LongestValue, h.size)
	if h.flags&isCompressed != 0 {
		c.counts.Compressed++
		c.dictionaries.retain(h.dictionary)
	}
	if c.lru.Bits(rec)&uncompressedBit != 0 {
		c.addBacklog(cost)
	}
}

// discount undoes count.
func (c *Cache) discount(rec lru.Record) {
	h, cost := c.header(rec), c.lru.Cost(rec)
	c.templates.release(h.template)
	c.counts.ValueBytes -= h.size
	if h.flags&isCompressed != 0 {
		c.counts.Compressed--
		c.releaseDictionary(h.dictionary)
	}
	if c.lru.Bits(rec)&uncompressedBit != 0 {
		c.compression.backlog -= cost
	}
}

// noteWrite tells the sizing curve of an entry, and until when reads of it hit.
func (c *Cache) noteWrite(m *entry.Meta, hash uint64, cost int) {
	c.sizing.Write(hash, c.weight(cost), int64(m.Expires.Add(m.StaleWhileRevalidate)))
}

// weight is an entry's share of whichever limit it presses harder, for the sizing curve.
func (c *Cache) weight(cost int) int64 { return int64(max(cost, c.room/c.maxEntries)) }
