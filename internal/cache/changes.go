package cache

import (
	"slices"

	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
)

// This file records the changes that can't find their guards by key: purges by tag, and
// any change during an import. A guard is checked against them when it stores.

const (
	purgesKept   = 1 << 15
	purgeBuckets = 1 << 12
)

// A purgeLog is a ring of the tags that were purged last, each with the prefix that its
// purge was limited to. It holds hashes, and is indexed by the tags' buckets.
type purgeLog struct {
	hash   func(string) uint64
	count  uint64
	ring   *[purgesKept]purgedTag
	latest *[purgeBuckets]uint64 // the count after each bucket's last tag was added
}

type purgedTag struct {
	hash         uint32 // of the tag and the prefix
	prefixLength uint16
	back         uint16 // how far back its bucket's previous tag lies
}

func (l *purgeLog) add(tag, prefix string) {
	if l.ring == nil {
		l.ring, l.latest = new([purgesKept]purgedTag), new([purgeBuckets]uint64)
	}
	hash := l.hash(tag)
	latest := &l.latest[hash>>32%purgeBuckets]
	l.count++
	l.ring[l.count%purgesKept] = purgedTag{
		hash: l.combine(hash, prefix), prefixLength: uint16(len(prefix)), back: uint16(min(l.count-*latest, purgesKept)),
	}
	*latest = l.count
}

func (l *purgeLog) combine(tagHash uint64, prefix string) uint32 {
	return uint32(tagHash) ^ uint32(l.hash(prefix)>>32)
}

// since reports whether a purge has covered a key with a tag since the log had a count.
// If the ring no longer reaches that far back, any may have.
func (l *purgeLog) since(count uint64, key, tag string) bool {
	if l.count == count || l.count-count > purgesKept {
		return l.count != count
	}
	hash := l.hash(tag)
	for at := l.latest[hash>>32%purgeBuckets]; at > count; at -= uint64(l.ring[at%purgesKept].back) {
		purged := l.ring[at%purgesKept]
		if length := int(purged.prefixLength); length <= len(key) && purged.hash == l.combine(hash, key[:length]) {
			return true
		}
	}
	return false
}

// changes are the keys that have changed since a guard for all keys was opened, in
// fixed memory. They may cover more keys than that, which an import then skips.
type changes struct {
	keys     [changedWords]uint64 // a Bloom filter; 1% false at 150,000 keys
	purges   []func(key string) bool
	overflow bool // there were too many purges to keep
}

const (
	changedWords  = 1 << 15
	mostPurges    = 256
	changesMemory = 8*changedWords + mostPurges*(entry.MaxKey/8)
)

func (c *changes) place(hash uint64) (word *uint64, mask uint64) {
	return &c.keys[hash>>32%changedWords], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63)
}

func (c *changes) addKey(hash uint64) {
	word, mask := c.place(hash)
	*word |= mask
}

func (c *changes) addPurge(covers func(key string) bool) {
	if len(c.purges) == mostPurges {
		c.overflow = true
		return
	}
	c.purges = append(c.purges, covers)
}

// addOwner notes that all that an owner has in an index has changed.
func (c *changes) addOwner(index lru.Index, hash uint64) { c.addKey(ownerHash(index, hash)) }

// ownerHash keeps a path's queries apart from the key that is the bare path. A key's variants share its hash.
func ownerHash(index lru.Index, hash uint64) uint64 {
	if index == lru.Queries {
		return ^hash
	}
	return hash
}

func (c *changes) hasKey(hash uint64) bool {
	word, mask := c.place(hash)
	return *word&mask == mask
}

func (c *changes) cover(name string, hash func(string) uint64) bool {
	for index := range lru.Indexes {
		if owner, indexed := index.Owner(name); indexed && c.hasKey(ownerHash(index, hash(owner))) {
			return true
		}
	}
	return c.overflow || c.hasKey(hash(name)) || slices.ContainsFunc(c.purges, func(covers func(string) bool) bool { return covers(name) })
}
