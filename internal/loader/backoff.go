package loader

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
)

const (
	firstPause   = 500 * time.Millisecond
	longestPause = 8 * time.Second
)

// backoff spaces out the refreshes of stale entries that keep failing. Its table
// is fixed: where two keys meet, one is merely tried sooner.
type backoff struct {
	seed  maphash.Seed
	mu    sync.Mutex
	slots [4096]pause
}

type pause struct {
	entry   uint64
	until   cache.Instant
	length  time.Duration
	passing bool // the failure was one that stale-if-error covers
}

// id names one version of an entry, so a new value starts with a clean slate.
func (b *backoff) id(m *cache.Meta) uint64 { return maphash.String(b.seed, m.Key) + uint64(m.Expires) }

// paused reports whether a refresh of the entry must wait, and for what kind of failure.
func (b *backoff) paused(entry uint64, now cache.Instant) (paused, passing bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := &b.slots[entry%uint64(len(b.slots))]
	paused = p.entry == entry && now < p.until
	return paused, paused && p.passing
}

func (b *backoff) failed(entry uint64, passing bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p, length := &b.slots[entry%uint64(len(b.slots))], firstPause
	if p.entry == entry {
		length = min(2*p.length, longestPause)
	}
	*p = pause{entry: entry, until: cache.Now().Add(length), length: length, passing: passing}
}
