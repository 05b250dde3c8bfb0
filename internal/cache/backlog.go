package cache

import (
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/compressor"
	"github.com/nexcached/nexcached/internal/lru"
	"github.com/nexcached/nexcached/internal/memory"
)

const longestSample = 8 << 10

// compressorStore implements compressor.Store. Only the compressor's goroutine uses it.
type compressorStore struct {
	pacer
	rewrite rewrite // of the value that is being visited
}

func (s *compressorStore) NeedsRoom() bool {
	c := s.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.compressorHasWork() {
		return true
	}
	c.compression.wanted = 0
	c.compression.progress.Broadcast()
	return false
}

func (s *compressorStore) VisitBacklog(pick func(cost int) bool, visit func(compressor.Value)) {
	c, state := s.cache, &s.cache.compression
	s.visitCopies(visit, func(q *visitQueue) {
		for c.compressorHasWork() && !q.full() {
			q.spent += recordCost
			r := state.walk.Step()
			if r == 0 {
				continue
			}
			rec := c.lru.Record(r)
			cost := c.lru.Cost(rec)
			state.backlog -= cost
			state.visited += cost
			if pick(cost) && !c.dead(rec, q.now) {
				q.addToRewrite(rec)
			}
		}
	})
}

func (s *compressorStore) Visit(hash uint64, visit func(compressor.Value)) {
	c := s.cache
	s.visitCopies(visit, func(q *visitQueue) {
		r := c.lru.FindHash(hash)
		if r != 0 && !c.compression.stopped && c.lru.Bits(c.lru.Record(r))&uncompressedBit == 0 {
			q.addToRewrite(c.lru.Record(r))
		}
	})
}

// visitCopies has collect copy some entries under the lock, and visits those without it.
func (s *compressorStore) visitCopies(visit func(compressor.Value), collect func(*visitQueue)) {
	c := s.cache
	q := c.newVisitQueue(func(it *Item) error {
		s.rewrite = rewrite{cache: c, old: it, tail: s.rewrite.tail[:0]}
		visit(&s.rewrite)
		s.rewrite.drop()
		return nil
	})
	q.pacer = s.pacer
	c.mu.Lock()
	defer c.mu.Unlock()
	collect(q)
	c.compression.visiting = true
	_ = q.finish() // no visit fails
	c.compression.visiting = false
	c.compression.progress.Broadcast()
	s.pacer = q.pacer
}

func (q *visitQueue) addToRewrite(rec lru.Record) {
	rec.SetFlags(rec.Flags() | isRewriting)
	q.add(rec)
}

func (s *compressorStore) Sample(size int) *compress.Samples {
	c, samples := s.cache, &compress.Samples{Text: make([]byte, 0, size)}
	c.mu.Lock()
	defer c.mu.Unlock()
	looked := 0
	for r := range c.compression.walk.Ahead {
		looked++
		if looked > 8*compress.MaxSamples || len(samples.Ends) == compress.MaxSamples || len(samples.Text)+longestSample > size {
			break
		}
		rec := c.lru.Record(r)
		if c.lru.Bits(rec)&uncompressedBit == 0 || c.copying[rec.Chain().First] != nil || c.header(rec).size > compress.BlockSize {
			continue
		}
		_, _, start := c.peek(rec)
		if chain := rec.Chain(); chain.Pages > 0 {
			start, _ = c.lru.Cut(chain)
		}
		samples.Text = append(samples.Text, start[:min(len(start), longestSample)]...)
		samples.Ends = append(samples.Ends, len(samples.Text))
	}
	s.pauseAfter(sliceCost)
	return samples
}

func (s *compressorStore) Dictionaries() []*compress.Dictionary { return s.cache.Dictionaries() }

func (s *compressorStore) AddDictionary(d *compress.Dictionary) bool {
	return s.cache.addDictionary(d, 0) != 0
}

func (s *compressorStore) Memory() *memory.Class { return s.cache.memory.Compression }

func (s *compressorStore) Yield() { s.yield() }
