package lru

import (
	"iter"
	"math/bits"
	"slices"
)

// bucketsPerGroup is how many empty buckets a scan can pass in one step.
const bucketsPerGroup = 256

// A table is an array of links, each the head of a list. It never grows, and
// buckets lie in the order of their hashes, so a hash marks a place in a scan.
type table []byte

func (t table) buckets() int { return len(t) / linkSize }

func (t table) bucketOf(hash uint64) int {
	bucket, _ := bits.Mul64(hash, uint64(t.buckets()))
	return int(bucket)
}

func (t table) head(bucket int) link { return link(t[linkSize*bucket:]) }

// Find returns key's record, or zero.
func (l *LRU) Find(key string, hash uint64) Ref {
	r := l.First(l.BucketOf(hash))
	for r != 0 && l.Record(r).Key() != key {
		r = l.Next(r)
	}
	return r
}

// FindHash returns a record whose key has this hash, or zero.
func (l *LRU) FindHash(hash uint64) Ref {
	r := l.First(l.BucketOf(hash))
	for r != 0 && l.Hash(l.Record(r).Key()) != hash {
		r = l.Next(r)
	}
	return r
}

// Prefetch brings the records that Find will compare these keys with into the
// processor's cache. Find waits for memory at each record of a bucket; here the buckets of
// many keys are followed side by side, so that those waits overlap.
func (l *LRU) Prefetch(keys []string) {
	var space [64]Ref
	for group := range slices.Chunk(keys, len(space)) {
		refs := space[:len(group)]
		for i, key := range group {
			refs[i] = l.First(l.BucketOf(l.Hash(key)))
		}
		for len(refs) > 0 {
			refs = slices.DeleteFunc(refs, func(r Ref) bool { return r == 0 })
			for i, r := range refs {
				refs[i] = l.Next(r)
			}
		}
	}
}

// BucketOf returns the bucket of the keys with a hash.
func (l *LRU) BucketOf(hash uint64) int { return l.keys.bucketOf(hash) }

// Buckets yields the buckets that may hold a record, in order, from that of a hash on.
// The LRU may be changed between two steps.
func (l *LRU) Buckets(from uint64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for bucket := l.BucketOf(from); bucket < l.keys.buckets(); {
			switch {
			case l.groupSize(bucket).get() == 0:
				bucket += bucketsPerGroup - bucket%bucketsPerGroup
			case yield(bucket):
				bucket++
			default:
				return
			}
		}
	}
}

// First returns the first record of a bucket, or zero.
func (l *LRU) First(bucket int) Ref { return l.keys.head(bucket).get() }

// Next returns the record after r in its bucket, or zero.
func (l *LRU) Next(r Ref) Ref { return l.Record(r).nextInBucket().get() }

func (l *LRU) groupSize(bucket int) link { return l.groups.head(bucket / bucketsPerGroup) }

// keyLink returns the link that leads to r.
func (l *LRU) keyLink(r Ref, hash uint64) link {
	at := l.keys.head(l.BucketOf(hash))
	for at.get() != r {
		at = l.Record(at.get()).nextInBucket()
	}
	return at
}

func (l *LRU) addKey(r Ref, hash uint64) {
	bucket := l.BucketOf(hash)
	head, size := l.keys.head(bucket), l.groupSize(bucket)
	l.Record(r).nextInBucket().set(head.get())
	head.set(r)
	size.set(size.get() + 1)
}

func (l *LRU) removeKey(r Ref, hash uint64) {
	l.keyLink(r, hash).set(l.Next(r))
	size := l.groupSize(l.BucketOf(hash))
	size.set(size.get() - 1)
}
