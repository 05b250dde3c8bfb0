package cache

import (
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/slab"
)

// A rewrite gives a value another form. It implements compressor.Value, and is used without the lock.
type rewrite struct {
	cache *Cache
	old   *Item
	// The new form is whole pages, which are pinned, and then the rest.
	chain slab.Chain
	tail  []byte
}

func (w *rewrite) Size() int                     { return w.old.Size }
func (w *rewrite) IsCompressed() bool            { return w.old.header.flags&isCompressed != 0 }
func (w *rewrite) Parts(yield func([]byte) bool) { w.old.Parts(yield) }

func (w *rewrite) Append(part []byte) error {
	w.tail = append(w.tail, part...)
	pages := len(w.tail) / slab.PageSize
	if pages == 0 {
		return nil
	}
	added, err := w.extend(pages)
	if err != nil {
		return err
	}
	w.cache.lru.Fill(added, w.tail)
	w.tail = append(w.tail[:0], w.tail[added.Size():]...)
	return nil
}

func (w *rewrite) extend(pages int) (added slab.Chain, err error) {
	c := w.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.mayEvictFor(pages * slab.PageSize) {
		return added, memory.ErrBusy
	}
	c.makeRoom(pages * slab.PageSize)
	c.unpin(w.chain)
	w.chain, added = c.lru.Extend(w.chain, pages)
	c.lru.Pin(w.chain)
	return added, nil
}

// mayEvictFor reports whether the compressor can have n bytes. It evicts nothing during
// a restore, nor before the last dump.
func (c *Cache) mayEvictFor(n int) bool {
	return n <= c.lru.Usage().Free() || !c.frozen && !c.restoring && n <= c.lru.Obtainable(nil)
}

func (c *Cache) unpin(chain slab.Chain) {
	if chain.Pages > 0 {
		c.lru.Unpin(chain)
	}
}

func (w *rewrite) CommitCompressed(d *compress.Dictionary) {
	c, form := w.cache, compress.Form{Dictionary: d, Size: w.old.Size, ETag: w.old.ETag()}
	c.mu.Lock()
	defer c.mu.Unlock()
	if h, known := c.compressedHeader(form); known {
		w.commit(h)
	}
}

func (w *rewrite) CommitPlain() {
	w.cache.mu.Lock()
	defer w.cache.mu.Unlock()
	if w.old.Err() == nil {
		w.commit(header{flags: hasETag, size: w.old.Size, etag: w.old.ETag()})
	}
}

// commit is called with the lock held. It unpins both forms, so that either's pages are
// free as soon as it is given up.
func (w *rewrite) commit(h header) {
	c, chain := w.cache, w.chain
	c.unpin(w.old.stored.chain)
	c.unpin(chain)
	w.old.stored.chain, w.chain = slab.Chain{}, slab.Chain{}
	if !c.replaceValue(&w.old.Meta, h, chain, w.tail) {
		c.lru.FreeChain(chain)
	}
}

// drop frees a new form that was not committed.
func (w *rewrite) drop() {
	if w.chain.Pages == 0 {
		return
	}
	w.cache.mu.Lock()
	defer w.cache.mu.Unlock()
	w.cache.lru.Unpin(w.chain)
	w.cache.lru.FreeChain(w.chain)
}

// replaceValue gives an entry its value in another form, and reports whether it did. The
// entry keeps its place, its expiry and its bits.
//
// While the compressor worked on its copy, a client may have replaced the entry. The
// new record then lacks isRewriting, and is left alone.
func (c *Cache) replaceValue(m *entry.Meta, h header, chain slab.Chain, tail []byte) bool {
	hash := c.lru.Hash(m.Key)
	find := func() lru.Ref {
		if r := c.lru.Find(m.Key, hash); r != 0 && c.lru.Record(r).Flags()&isRewriting != 0 {
			return r
		}
		return 0
	}
	r := find()
	if r == 0 {
		return false
	}
	c.dictionaries.retain(h.dictionary) // or an eviction below could take its last entry
	defer c.releaseDictionary(h.dictionary)
	content := c.content(&h, m.Attributes, chain, tail)
	defer c.templates.release(h.template)
	needed := c.lru.RewriteCost(c.lru.Record(r), content)
	if !c.mayEvictFor(needed + chain.Size()) {
		return false
	}
	c.makeRoom(needed)
	if r = find(); r == 0 {
		return false
	}

	old := c.lru.Record(r)
	c.discount(old)
	c.lru.FreeChain(old.Chain())
	rec := c.lru.Record(c.lru.Rewrite(r, content))
	cost := c.lru.Cost(rec)
	c.count(rec, h, cost)
	c.sizing.Reweigh(hash, c.weight(cost))
	return true
}
