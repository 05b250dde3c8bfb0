package compressor

import (
	"slices"
	"sync"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/compress"
)

const (
	// HotReads within a second make a compressed value of more than one block hot.
	HotReads = 8
	// HotTime is how long it is then held plain. If it is still hot afterwards, it is expanded again.
	HotTime = 30 * time.Second

	mostCounted = 512
	mostHot     = 256
)

// hotValues are the long values that are held plain for a while, since expanding
// one at every hit costs more than sending it.
type hotValues struct {
	mostGrowth int

	mu         sync.Mutex
	reads      map[uint64]int // by the hash of the key
	countUntil clock.Instant
	queue      []hotValue // the oldest first
	expanded   int        // how many of the queue the compressor has come to
	growth     int        // of the whole queue
}

type hotValue struct {
	hash   uint64
	growth int // the bytes that it takes more when it is plain
	until  clock.Instant
}

// CountRead hears of each hit on a compressed value, with its plain size and its cost.
func (c *Compressor) CountRead(hash uint64, size, cost int, now clock.Instant) {
	if size > compress.BlockSize && c.hot.count(hash, max(size-cost, 0), now) {
		c.Wake()
	}
}

// count counts a read, and reports whether that has put the value in the queue.
func (h *hotValues) count(hash uint64, growth int, now clock.Instant) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if now >= h.countUntil || len(h.reads) == mostCounted {
		clear(h.reads)
		h.countUntil = now.Add(time.Second)
	}
	h.reads[hash]++
	if h.reads[hash] != HotReads || len(h.queue) == mostHot || h.growth+growth > h.mostGrowth {
		return false
	}
	if slices.ContainsFunc(h.queue, func(v hotValue) bool { return v.hash == hash }) {
		return false
	}
	h.queue = append(h.queue, hotValue{hash, growth, now.Add(HotTime)})
	h.growth += growth
	return true
}

// visitHot compresses a value whose time is over, or else expands one that has turned
// hot. It reports false if there is neither.
func (c *Compressor) visitHot() bool {
	if hash, found := c.hot.takeCooled(); found {
		c.store.Visit(hash, c.compress)
		return true
	}
	if hash, found := c.hot.takeUnexpanded(); found {
		c.store.Visit(hash, expand)
		return true
	}
	return false
}

func (h *hotValues) takeCooled() (hash uint64, found bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.queue) == 0 || clock.Now() < h.queue[0].until {
		return 0, false
	}
	oldest := h.queue[0]
	h.queue = h.queue[1:]
	h.expanded = max(h.expanded-1, 0)
	h.growth -= oldest.growth
	return oldest.hash, true
}

func (h *hotValues) takeUnexpanded() (hash uint64, found bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.expanded == len(h.queue) {
		return 0, false
	}
	h.expanded++
	return h.queue[h.expanded-1].hash, true
}

// nextCooling fires when the oldest value's time is over, and never if there is none.
func (h *hotValues) nextCooling() <-chan time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.queue) == 0 {
		return nil
	}
	return time.After(h.queue[0].until.Sub(clock.Now()))
}

func expand(v Value) {
	if !v.IsCompressed() {
		return
	}
	for block := range v.Parts {
		if err := v.Append(block); err != nil {
			return
		}
	}
	v.CommitPlain()
}
