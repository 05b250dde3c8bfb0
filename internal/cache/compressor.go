package cache

import (
	"errors"

	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/slab"
)

const (
	// After so many values in a row that did not shrink, only one in tryEvery is tried.
	failuresBeforeSkipping = 64
	tryEvery               = 16
	// bucketsPerTurn is how far a retirement gets for each entry of the backlog. Training waits for its end.
	bucketsPerTurn = 64
)

// errNoGain ends the compression of a value that does not shrink by an eighth.
var errNoGain = errors.New("the value is not worth compressing")

// A compressor is the state of the goroutine that compresses.
type compressor struct {
	cache    *Cache
	trainer  trainer
	failures int
	block    [compress.BlockSize]byte
	output   []byte

	retiring   *heldDictionary // whose entries are being compressed anew; may be nil
	nextBucket int             // to look in for those
}

func (p *compressor) run() {
	c := p.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.compression.stopped {
		c.compression.running = true
		if c.compressorHasWork() {
			p.compressBacklog()
			continue
		}
		c.compression.wanted = 0
		c.compression.progress.Broadcast()
		switch {
		case c.compression.hot.oldestIsOver():
			p.compressOldestHot()
		case c.compression.hot.hasUnvisited():
			p.expandNextHot()
		default:
			c.compression.running = false
			c.compression.work.Wait()
		}
	}
	c.compression.progress.Broadcast()
}

// compressBacklog visits entries until there is room again, or only recent ones are left.
// The retirement of a dictionary takes turns with that, so writes neither wait for all of it nor outrun it.
func (p *compressor) compressBacklog() {
	c, state := p.cache, &p.cache.compression
	b := c.newBatch(p.compress)
	for told := state.visited; c.compressorHasWork() || p.retiring != nil; b.spend(recordCost) {
		if len(b.items) == 0 && state.visited > told {
			told = state.visited
			state.progress.Broadcast()
		}
		if len(b.items) == 0 && p.retiring == nil && p.trainer.due(c, state.visited) {
			p.train(&b.pacer)
			continue
		}
		for i := 0; i < bucketsPerTurn && p.retiring != nil; i++ {
			p.retireSome(b)
			b.spend(1)
		}
		if !c.compressorHasWork() {
			continue
		}
		if r := state.walk.Step(); r != 0 {
			p.take(b, c.lru.Record(r))
		}
	}
	_ = b.finish() // compress never fails
}

// take moves a record from the backlog to the batch.
func (p *compressor) take(b *batch, rec lru.Record) {
	c := p.cache
	cost := c.lru.Cost(rec)
	c.compression.backlog -= cost
	c.compression.visited += cost
	if p.failures >= failuresBeforeSkipping && p.failures%tryEvery != 0 && cost < compress.BlockSize {
		p.failures++
		return
	}
	if !c.dead(rec, b.now) {
		b.addToRewrite(rec)
	}
}

func (b *batch) addToRewrite(rec lru.Record) {
	rec.SetFlags(rec.Flags() | isRewriting)
	b.add(rec)
}

// compress replaces an entry's value with its compressed form, unless that gains too
// little. One that is compressed already must leave its dictionary, whatever the gain.
// The lock is not held.
func (p *compressor) compress(it *Item) error {
	c, force := p.cache, it.header.flags&isCompressed != 0
	form := compress.Form{Size: it.Size, ETag: it.ETag()}
	if it.Size <= compress.BlockSize { // a longer value gains little by a dictionary, and the codec is faster with none
		form.Dictionary = p.trainer.dictionary
	}
	chain, err := p.encode(it, form.Dictionary, force)
	stored := chain.Size() + len(p.output)
	if err != nil {
		p.failures++
		stored = it.Size
	} else {
		p.failures = 0
	}
	p.trainer.observe(it.Size, stored)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.unpinBoth(it, chain)
	h, known := c.compressedHeader(form)
	if err != nil || !known || !c.replaceValue(&it.Meta, h, chain, p.output) {
		c.lru.FreeChain(chain)
	}
	return nil
}

// unpinBoth unpins a value's old pages and its new ones, so that either are free as soon as they are given up.
func (c *Cache) unpinBoth(old *Item, chain slab.Chain) {
	if old.stored.chain.Pages > 0 {
		c.lru.Unpin(old.stored.chain)
		old.stored.chain = slab.Chain{}
	}
	if chain.Pages > 0 {
		c.lru.Unpin(chain)
	}
}

// encode compresses a value into a pinned chain, and what is less than a page into output.
func (p *compressor) encode(it *Item, d *compress.Dictionary, force bool) (chain slab.Chain, err error) {
	const overhead = 16 // of a compressed entry's header, and a slot's rounding
	plain := 0
	p.output = p.output[:0]
	compress.Split(it.Parts, it.Size, &p.block, func(block []byte) bool {
		p.output = compress.AppendBlock(p.output, block, d)
		plain += len(block)
		if !force && chain.Size()+len(p.output)+overhead > plain-plain/8 {
			err = errNoGain
		} else {
			chain, err = p.spill(chain)
		}
		return err == nil
	})
	return chain, errors.Join(err, it.Err())
}

// spill moves the whole pages of output to the end of a chain, and keeps that pinned.
func (p *compressor) spill(chain slab.Chain) (slab.Chain, error) {
	c, pages := p.cache, len(p.output)/slab.PageSize
	if pages == 0 {
		return chain, nil
	}
	c.mu.Lock()
	if !c.mayEvictFor(pages * slab.PageSize) {
		c.mu.Unlock()
		return chain, memory.ErrBusy
	}
	c.makeRoom(pages * slab.PageSize)
	if chain.Pages > 0 {
		c.lru.Unpin(chain)
	}
	chain, added := c.lru.Extend(chain, pages)
	c.lru.Pin(chain)
	c.mu.Unlock()
	c.lru.Fill(added, p.output)
	p.output = append(p.output[:0], p.output[added.Size():]...)
	return chain, nil
}

func (c *Cache) mayEvictFor(n int) bool {
	usage := c.lru.Usage()
	return n <= usage.Free() || !c.frozen && !c.restoring && n <= usage.Room-usage.Lent-usage.Pinned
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
	content := h.content(c.body[:0], &m.Attributes, chain, tail)
	c.body = content.Body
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
