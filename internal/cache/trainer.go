package cache

import (
	"math"
	"slices"

	"github.com/nexcached/nexcached/internal/compress"
)

const (
	longestSample = 8 << 10
	// mostRounds is the longest time between two trainings. A round is a 32nd of the room.
	mostRounds = 64
)

// A trainer decides when to try a new dictionary: when the ratio of compression has
// changed, and otherwise ever more seldom.
type trainer struct {
	dictionary *compress.Dictionary // for the values that are compressed now; may be nil

	roundEnd      int     // in bytes that the compressor has visited
	plain, stored int     // of this round
	usualRatio    float64 // of the round after the last training
	wait, waited  int     // rounds
}

func (t *trainer) observe(plain, stored int) {
	t.plain += plain
	t.stored += stored
}

func (t *trainer) due(c *Cache, visited int) bool {
	if t.dictionary != nil && c.dictionaries.find(t.dictionary) == nil { // it went with its last entry
		*t = trainer{}
	}
	if visited < t.roundEnd {
		return false
	}
	ratio := float64(t.plain+1) / float64(t.stored+1)
	if t.waited == 0 {
		t.usualRatio = ratio
	}
	t.roundEnd, t.plain, t.stored = visited+max(c.room/32, 256<<10), 0, 0
	t.waited++
	return t.waited >= t.wait || math.Abs(ratio-t.usualRatio) > t.usualRatio/8
}

// train learns a dictionary from the entries that are next, and adopts it if it
// beats the one in use by a tenth. It releases the lock.
func (p *compressor) train(pace *pacer) {
	c, t := p.cache, &p.trainer
	t.wait, t.waited = min(max(2*t.wait, 1), mostRounds), 0
	if t.dictionary == nil {
		t.dictionary = c.dictionaries.newest() // of a restored dump
	}
	sampleBytes := min(compress.MaxSampleBytes, max(c.room/64, 256<<10))
	cost := sampleBytes + compress.TrainingMemory(sampleBytes) + 2*compress.DictionaryMemory
	var reserved bool
	pace.unlocked(func() { reserved = c.memory.TryReserve(cost) })
	if !reserved {
		return
	}
	samples := c.sample(sampleBytes)
	var candidate *compress.Dictionary
	pace.unlocked(func() {
		candidate = samples.Train(pace.yield)
		if candidate != nil && 10*samples.CompressedSize(candidate) > 9*samples.CompressedSize(t.dictionary) {
			candidate = nil
		}
	})
	if candidate != nil && c.dictionaries.add(candidate) {
		cost -= compress.DictionaryMemory // stays reserved
		p.adopt(candidate)
	}
	c.memory.Release(cost)
}

// sample copies the start of the values that the compressor will visit next.
func (c *Cache) sample(size int) *compress.Samples {
	samples := &compress.Samples{Text: make([]byte, 0, size)}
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
	return samples
}

// adopt makes a dictionary that was just added the one in use. If that makes too many,
// the entries of the least used one are compressed anew, so that it goes.
func (p *compressor) adopt(d *compress.Dictionary) {
	c := p.cache
	previous := p.trainer.dictionary
	p.trainer.dictionary, p.trainer.wait = d, 1
	if held := c.dictionaries.find(previous); held != nil {
		c.dropIfUnused(held)
	}
	older := c.dictionaries.byAge[:len(c.dictionaries.byAge)-1]
	if len(older) >= min(max(c.room/(4<<20), 4), mostDictionaries/2) {
		p.retiring = slices.MinFunc(older, func(a, b *heldDictionary) int { return a.users - b.users })
		p.nextBucket = 0
	}
}

// retireSome moves the next bucket's users of the retiring dictionary to the batch.
func (p *compressor) retireSome(b *batch) {
	c := p.cache
	bucket, ok := c.lru.Seek(p.nextBucket)
	if !ok || p.retiring.users == 0 || c.frozen || c.compression.stopped {
		p.retiring = nil
		return
	}
	p.nextBucket = bucket + 1
	for r := c.lru.First(bucket); r != 0; r = c.lru.Next(r) {
		b.spent += recordCost
		rec := c.lru.Record(r)
		if rec.Flags()&isCompressed != 0 && c.header(rec).dictionary == p.retiring.id {
			b.addToRewrite(rec)
		}
	}
}
