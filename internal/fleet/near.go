package fleet

import (
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/nexcached/nexcached/internal/cache"
)

// near is the instance's own cache, and what keeps a slow reply from Valkey from
// bringing back a copy that was dropped while the reply was on its way.
//
// Whoever drops copies first advances their version. Whoever makes one notes the
// version before asking Valkey, and checks it under the cache's lock. Keys share
// versions, which at worst costs a copy.
type near struct {
	*cache.Cache
	purges  atomic.Uint64
	stripes [1 << 13]stripe
}

type stripe struct {
	writes atomic.Uint64
	hint   atomic.Uint64
}

// A watch is a key's version at one moment.
type watch struct {
	near    *near
	hash    uint64
	version uint64
}

func (n *near) watch(key string) watch {
	w := watch{near: n, hash: xxh3.HashString(key)}
	w.version = w.current()
	return w
}

func (w watch) stripe() *stripe { return &w.near.stripes[w.hash%uint64(len(w.near.stripes))] }
func (w watch) current() uint64 { return w.stripe().writes.Load() + w.near.purges.Load() }
func (w watch) unchanged() bool { return w.current() == w.version }

// advance reports whether the key was unchanged until now.
func (w watch) advance() bool {
	return w.stripe().writes.Add(1)+w.near.purges.Load() == w.version+1
}

// A hint is what a batch has just learned of a key from Valkey, left for the read
// that follows. It serves once, and only while the key is unchanged.
type hint uint64

const (
	fetched hint = iota + 1
	absent
)

func (w watch) seal(h hint) uint64 { return w.hash ^ (w.version<<2 | uint64(h)) }
func (w watch) leave(h hint)       { w.stripe().hint.Store(w.seal(h)) }

func (w watch) take(h hint) bool {
	left := &w.stripe().hint
	return left.Load() == w.seal(h) && left.CompareAndSwap(w.seal(h), 0)
}

// written drops a key's copy, and beats its load.
func (n *near) written(key string) {
	n.watch(key).advance()
	_, _ = n.Delete(key, cache.Condition{}) // only a dump freezes a cache, and a fleet has none
}

// outdated drops a key's copy, and lets its load go on.
func (n *near) outdated(key string) {
	n.watch(key).advance()
	n.Evict(key)
}

// purged drops the copies that sel covers, and beats the loads that it covers.
func (n *near) purged(sel cache.Selector) {
	n.purges.Add(1)
	_, _ = n.Purge(sel) // as in written
}
