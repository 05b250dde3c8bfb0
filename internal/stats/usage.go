package stats

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nexcached/nexcached/internal/entry"
)

const (
	maxPrefixes = 64
	// A separator that comes later in a key than this ends no prefix.
	maxPrefixLength = 256
)

// prefixOf returns key up to and including its first / : or ?. Without those, the
// first - _ . or | will do. Without any it returns nothing.
func prefixOf(key string) string {
	weakEnd := 0
	for i := range min(len(key), maxPrefixLength) {
		switch key[i] {
		case '/', ':', '?':
			return key[:i+1]
		case '-', '_', '.', '|':
			if weakEnd == 0 {
				weakEnd = i + 1
			}
		}
	}
	return key[:weakEnd]
}

// Usage hears which keys are read and evicted. It counts that exactly for maxPrefixes
// prefixes, and keeps samples to estimate the rest by. It is safe for concurrent use.
type Usage struct {
	reads, evictions *sample

	counted atomic.Pointer[map[string]*prefixCounts] // never changed, so it is read with no lock
	others  prefixCounts
	mu      sync.Mutex // held to replace counted
}

type prefixCounts struct{ hits, misses, evictions atomic.Int64 }

func (c *prefixCounts) load() Figures {
	return Figures{Hits: c.hits.Load(), Misses: c.misses.Load(), Evictions: c.evictions.Load()}
}

func (c *prefixCounts) add(f Figures) {
	c.hits.Add(f.Hits)
	c.misses.Add(f.Misses)
	c.evictions.Add(f.Evictions)
}

// NewUsage returns a Usage that has heard of nothing.
func NewUsage() *Usage {
	u := &Usage{reads: newSample(4096), evictions: newSample(1024)}
	u.counted.Store(&map[string]*prefixCounts{})
	return u
}

// Evicted counts the eviction of a key or a variant. It keeps no reference to name.
func (u *Usage) Evicted(name string) {
	key := entry.KeyOf(name)
	u.countsOf(key).evictions.Add(1)
	u.evictions.offer(key, event{})
}

func (u *Usage) read(name string, e event) {
	key := entry.KeyOf(name)
	if e.hit {
		u.countsOf(key).hits.Add(1)
	} else {
		u.countsOf(key).misses.Add(1)
	}
	u.reads.offer(key, e)
}

func (u *Usage) countsOf(key string) *prefixCounts {
	prefix, counted := prefixOf(key), *u.counted.Load()
	if counts := counted[prefix]; counts != nil {
		return counts
	}
	if prefix == "" || len(counted) >= maxPrefixes {
		return &u.others
	}
	u.startCounting(prefix)
	return u.countsOf(key)
}

func (u *Usage) startCounting(prefix string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	counted := maps.Clone(*u.counted.Load())
	if counted[prefix] == nil && len(counted) < maxPrefixes {
		counted[strings.Clone(prefix)] = new(prefixCounts)
		u.counted.Store(&counted)
	}
}

// countOnly makes these the prefixes that are counted. Those that are new start from
// their row's estimate. Counts move to and from the others, so their sum stays true.
func (u *Usage) countOnly(rows []Prefix) {
	u.mu.Lock()
	defer u.mu.Unlock()
	before, counted := *u.counted.Load(), map[string]*prefixCounts{}
	for _, row := range rows {
		counts := before[row.Prefix]
		if counts == nil {
			counts = new(prefixCounts)
			counts.add(row.Figures)
			u.others.add(Figures{}.minus(row.Figures))
		}
		counted[row.Prefix] = counts
	}
	u.counted.Store(&counted)
	for prefix, counts := range before {
		if counted[prefix] == nil {
			u.others.add(counts.load())
		}
	}
}
