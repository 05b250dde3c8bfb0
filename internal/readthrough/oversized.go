package readthrough

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

// oversized remembers for a minute the keys whose body was too large to store, so that a
// reader of ranges does not start a download of the whole for each. Where two keys meet in
// the table, one is forgotten sooner.
type oversized [256]atomic.Pointer[oversizedKey]

type oversizedKey struct {
	hash  uint64
	until clock.Instant
}

func (o *oversized) add(key string) {
	hash := maphash.String(seed, key)
	o[hash%uint64(len(o))].Store(&oversizedKey{hash, clock.Now().Add(time.Minute)})
}

func (o *oversized) has(name string) bool {
	hash := maphash.String(seed, entry.KeyOf(name))
	known := o[hash%uint64(len(o))].Load()
	return known != nil && known.hash == hash && clock.Now() < known.until
}
