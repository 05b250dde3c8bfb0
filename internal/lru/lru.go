// Package lru keeps records in the order of their use, and finds them by key, by tag, and
// by the path or key that they belong to. A record is a key, an expiry, some flags and bits, a
// body of bytes, and perhaps a chain of pages. What those mean is for the caller to say, and so is when to evict.
//
// An LRU is not safe for concurrent use. Records move, so a Ref is valid only until
// the next call of Prepare or Lend.
package lru

import (
	"hash/maphash"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/slab"
)

// Ref names a record. Zero is none.
type Ref = slab.Ref

// LRU is the records, and the allocator that they lie in.
type LRU struct {
	*slab.Allocator

	seed           maphash.Seed
	tables         []byte
	keys, tags     table
	groups         table // how many records lie in each bucketsPerGroup buckets of keys
	indexes        [Indexes]ownerTable
	newest, oldest Ref
	count          int

	reserves []*reserve // the longest prefix first
	ranks    int64      // the last rank that a reserved record was given

	flipped    byte // a record's bits are stored relative to this
	walks      []*Walk
	tagCursors []*tagCursor
}

// tableSizes are in bytes. Each Index has a table of its own.
func tableSizes(maxRecords int) (keys, groups, tags, index, total int) {
	buckets := max(maxRecords/3, min(maxRecords, 1<<16))
	keys, groups = linkSize*buckets, linkSize*(buckets/bucketsPerGroup+1)
	tags, index = linkSize*max(maxRecords/24, 1<<10), linkSize*max(maxRecords/32, 1<<8)
	return keys, groups, tags, index, keys + groups + tags + int(Indexes)*index
}

// Room is how many of size bytes are left for records, beside tables for maxRecords.
func Room(size, maxRecords int) int {
	_, _, _, _, tables := tableSizes(maxRecords)
	return slab.Room(size - tables)
}

// New returns an empty LRU that takes size bytes in all.
func New(size, maxRecords int, reserves []Reserve) (*LRU, error) {
	keys, groups, tags, index, total := tableSizes(maxRecords)
	tables, err := memory.MapDense(total)
	if err != nil {
		return nil, err
	}
	rest := tables
	cut := func(size int) (t table) {
		t, rest = rest[:size], rest[size:]
		return t
	}
	l := &LRU{seed: maphash.MakeSeed(), tables: tables, keys: cut(keys), groups: cut(groups), tags: cut(tags), reserves: newReserves(reserves)}
	for i := range l.indexes {
		l.indexes[i].table = cut(index)
	}
	if l.Allocator, err = slab.New(size-len(tables), mover{l}); err != nil {
		memory.Unmap(tables)
		return nil, err
	}
	return l, nil
}

// Close frees the memory.
func (l *LRU) Close() {
	l.Allocator.Close()
	memory.Unmap(l.tables)
}

// Hash returns the hash of a key or a tag. It may be called at any time.
func (l *LRU) Hash(s string) uint64 { return maphash.String(l.seed, s) }

// Len is the number of records.
func (l *LRU) Len() int { return l.count }

// Record returns a view of a record.
func (l *LRU) Record(r Ref) Record { return l.At(r) }

// Content is what a record holds beside its key and its tags.
type Content struct {
	Flags byte // the five lowest bits
	Body  []byte
	Chain slab.Chain
}

// A Draft is a record that is yet to be inserted.
type Draft struct {
	Key     string
	Hash    uint64
	Tags    []int // from TagBuckets
	Expires clock.Instant
	Bits    byte
	Content

	parts   parts
	reserve *reserve // may be nil
}

// NewDraft begins a key's draft.
func (l *LRU) NewDraft(key string, hash uint64) Draft {
	has, res := indexParts(key), l.reserveFor(key)
	if res != nil {
		has |= reservePart
	}
	return Draft{Key: key, Hash: hash, parts: has, reserve: res}
}

func (d *Draft) frontSize() int { return headerSize + len(d.Key) + d.parts.size() }

// DraftCost is what a record would take of the room, its chain's pages included.
func (l *LRU) DraftCost(d *Draft) int {
	return l.cost(layOut(d.frontSize(), len(d.Tags), len(d.Body), d.Chain.Pages > 0)) + d.Chain.Size()
}

// Cost is what a record takes of the room, its chain's pages included.
func (l *LRU) Cost(rec Record) int { return l.cost(rec.layout()) + rec.Chain().Size() }

func (l *LRU) cost(at layout) int { return l.SlotCost(at.end) + at.blockCount*slab.BlockSize }

// Insert adds a record whose key is absent, as the newest or else the oldest. Prepare
// must have allowed for its cost.
func (l *LRU) Insert(d *Draft, newest bool) Ref {
	r := l.write(d)
	l.addKey(r, d.Hash)
	l.addTags(r, d.Tags)
	if d.parts != 0 {
		l.addParts(r, d)
	}
	if newest {
		l.link(0, r, l.newest)
	} else {
		l.link(l.oldest, r, 0)
	}
	l.count++
	return r
}

// Remove frees a record, but not its chain.
func (l *LRU) Remove(r Ref, hash uint64) {
	l.removeKey(r, hash)
	l.removeTags(r)
	if l.Record(r).parts() != 0 {
		l.removeParts(r)
	}
	l.unlink(r)
	l.free(r)
	l.count--
}

func (l *LRU) addParts(r Ref, d *Draft) {
	for i := range d.parts.indexes {
		l.addMember(i, r)
	}
	if d.reserve != nil {
		l.reserveLink(r).setRank(0, d.reserve.number)
	}
	l.charge(r, 1)
}

func (l *LRU) removeParts(r Ref) {
	for i := range l.Record(r).parts().indexes {
		l.removeMember(i, r)
	}
	l.charge(r, -1)
}

// Rewrite gives a record other content, and keeps its place. Its old chain is not
// freed. Prepare must have allowed for RewriteCost.
func (l *LRU) Rewrite(r Ref, content Content) Ref {
	old := l.Record(r)
	d := Draft{Key: old.Key(), Tags: make([]int, old.layout().tagCount), Expires: old.Expires(), Bits: l.Bits(old), Content: content, parts: old.parts()}
	to := l.write(&d)
	copy(l.Record(to)[:atExpires], old)
	copy(l.Record(to)[headerSize:old.frontSize()], old[headerSize:])
	copy(l.Record(to).tagLinks(), old.tagLinks())
	l.redirect(r, to)
	l.charge(r, -1)
	l.charge(to, 1)
	l.free(r)
	return to
}

// RewriteCost is the room that Rewrite needs while it runs.
func (l *LRU) RewriteCost(rec Record, content Content) int {
	return l.cost(layOut(rec.frontSize(), rec.layout().tagCount, len(content.Body), content.Chain.Pages > 0))
}

// Use makes a record the newest.
func (l *LRU) Use(r Ref) {
	if r != l.newest {
		l.unlink(r)
		l.link(0, r, l.newest)
	}
}

// link puts r at an end of the list: newer or older is zero.
func (l *LRU) link(newer, r, older Ref) {
	l.join(newer, r)
	l.join(r, older)
	if l.isReserved(r) {
		l.linkReserved(r, max(newer, older), newer == 0)
	}
	for _, w := range l.walks {
		w.linked(r, newer == 0)
	}
}

func (l *LRU) unlink(r Ref) {
	rec := l.Record(r)
	newer, older := rec.newer().get(), rec.older().get()
	for _, w := range l.walks {
		w.replace(r, newer, older)
	}
	l.join(newer, older)
	if l.reserves != nil {
		l.unlinkReserved(newer, r, older)
	}
}

func (l *LRU) join(newer, older Ref) {
	if newer == 0 {
		l.newest = older
	} else {
		l.Record(newer).older().set(older)
	}
	if older == 0 {
		l.oldest = newer
	} else {
		l.Record(older).newer().set(newer)
	}
}

// redirect points all that pointed at a record to its copy.
func (l *LRU) redirect(from, to Ref) {
	rec := l.Record(to)
	l.keyLink(from, l.Hash(rec.Key())).set(to)
	l.join(rec.newer().get(), to)
	l.join(to, rec.older().get())
	l.redirectTags(from, to)
	for i := range rec.parts().indexes {
		l.redirectMember(i, to)
	}
	if rec.Reserved() {
		l.redirectReserved(to)
	}
	for _, w := range l.walks {
		w.replace(from, to, to)
	}
}

// A mover is the LRU as its allocator sees it.
type mover struct{ *LRU }

func (m mover) SlotMoved(from, to Ref) {
	m.redirect(from, to)
	for block := range m.Record(to).blocks {
		link(m.At(block.get())).set(to)
	}
}

func (m mover) BlockMoved(from, to Ref) {
	for block := range m.Record(link(m.At(to)).get()).blocks {
		if block.get() == from {
			block.set(to)
		}
	}
}
