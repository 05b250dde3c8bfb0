package cache

import (
	"slices"

	"github.com/nexcached/nexcached/internal/arena"
)

// A tagLink puts a record on the list of one bucket of the tag table, so that a
// purge visits little more than the entries that carry its tag. It holds the
// bucket's number plus one, or zero if an earlier tag fell in the same bucket.
type tagLink []byte

const tagLinkSize = 12

func (l tagLink) bucket() int { return int(le.Uint32(l)) - 1 }
func (l tagLink) prev() link  { return link(l[4:]) }
func (l tagLink) next() link  { return link(l[8:]) }

// tagLinkIn returns r's first link that is in bucket; -1 finds an unused one.
func (c *Cache) tagLinkIn(r arena.Ref, bucket int) tagLink {
	rec := c.record(r)
	for l := range slices.Chunk(tagLink(rec[rec.valueEnd():rec.linksEnd()]), tagLinkSize) {
		if l.bucket() == bucket {
			return l
		}
	}
	return nil
}

func (c *Cache) linkTags(r arena.Ref, tags Tags) {
	for tag := range tags.All {
		bucket := c.tags.bucketOf(c.hash(tag))
		if c.tagLinkIn(r, bucket) != nil {
			continue
		}
		l, head := c.tagLinkIn(r, -1), c.tags.head(bucket)
		le.PutUint32(l, uint32(bucket+1))
		if next := head.get(); next != 0 {
			l.next().set(next)
			c.tagLinkIn(next, bucket).prev().set(r)
		}
		head.set(r)
	}
}

func (c *Cache) unlinkTags(r arena.Ref) {
	rec := c.record(r)
	for l := range slices.Chunk(tagLink(rec[rec.valueEnd():rec.linksEnd()]), tagLinkSize) {
		bucket, prev, next := l.bucket(), l.prev().get(), l.next().get()
		if bucket < 0 {
			continue
		}
		if prev == 0 {
			c.tags.head(bucket).set(next)
		} else {
			c.tagLinkIn(prev, bucket).next().set(next)
		}
		if next != 0 {
			c.tagLinkIn(next, bucket).prev().set(prev)
		}
		for _, p := range c.tagPurges {
			if p.next == r && p.bucket == bucket {
				p.next = next
			}
		}
	}
}

// A tagPurge is a purge under way, and its place on a bucket's list.
type tagPurge struct {
	Selector
	bucket int
	next   arena.Ref
}

func (c *Cache) purgeTagged(sel Selector, purge func(at link, rec record)) {
	p := &tagPurge{Selector: sel}
	c.tagPurges = append(c.tagPurges, p)
	defer func() { c.tagPurges = without(c.tagPurges, p) }()
	pace := pacer{cache: c}
	for tag := range sel.Tags.All {
		p.bucket = c.tags.bucketOf(c.hash(tag))
		for p.next = c.tags.head(p.bucket).get(); p.next != 0; pace.spend(recordCost) {
			rec := c.record(p.next)
			p.next = c.tagLinkIn(p.next, p.bucket).next().get()
			if rec.coveredBy(sel) {
				purge(c.find(rec.key(), c.hash(rec.key())), rec)
			}
		}
	}
}

// awaitsPurge reports whether a purge under way covers rec. A counter must not
// carry such a value forward: rewritten, it would lie behind the purge's place.
func (c *Cache) awaitsPurge(rec record) bool {
	return slices.ContainsFunc(c.tagPurges, func(p *tagPurge) bool { return rec.coveredBy(p.Selector) })
}

func (r record) coveredBy(sel Selector) bool {
	if sel.Tags == "" {
		return sel.Covers(r.key(), "")
	}
	var m Meta
	r.meta(&m)
	return sel.Covers(m.Key, m.Tags)
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
