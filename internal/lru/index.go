package lru

import (
	"iter"
	"strings"

	"github.com/nexcached/nexcached/internal/entry"
)

// An Index finds the records that belong to one owner, with no scan. A record pays for
// an index only if it is in it.
type Index int

// The indexes.
const (
	Queries  Index = iota // the records whose key has a query; the owner is their path
	Variants              // the owner is their key
	Indexes               // how many there are
)

// Owner returns what a name belongs to, and whether it is in the index at all.
func (i Index) Owner(name string) (owner string, indexed bool) {
	key := entry.KeyOf(name)
	if i == Variants {
		return key, len(key) < len(name)
	}
	path := entry.PathOf(key)
	return path, len(path) < len(key)
}

// indexParts are the links that a name's record needs. It is Owner's answer for each index, but faster.
func indexParts(name string) (has parts) {
	if strings.IndexByte(name, '?') >= 0 { // a variant's digest has none
		has |= queryPart
	}
	if entry.IsVariant(name) {
		has |= variantPart
	}
	return has
}

// An indexLink puts a record on the list of its owner. Only the first record of each
// list is in a bucket of the index's table. So a key that shares its bucket with one of a
// million variants passes them all in one step.
type indexLink []byte

const indexLinkSize = 3 * linkSize

func (x indexLink) prev() link      { return link(x) }
func (x indexLink) next() link      { return link(x[linkSize:]) }
func (x indexLink) nextOwner() link { return link(x[2*linkSize:]) } // of a first record

// An ownerTable is an index's buckets.
type ownerTable struct {
	table
	records int
}

func (l *LRU) indexLink(i Index, r Ref) indexLink { return indexLink(l.Record(r).part(indexPart(i))) }

// Member returns one of owner's records, or zero.
func (l *LRU) Member(i Index, owner string) Ref {
	if l.indexes[i].records == 0 {
		return 0
	}
	return l.ownerLink(i, owner).get()
}

// Members yields owner's records. The LRU must not change meanwhile.
func (l *LRU) Members(i Index, owner string) iter.Seq[Ref] {
	return func(yield func(Ref) bool) {
		for r := l.Member(i, owner); r != 0 && yield(r); {
			r = l.indexLink(i, r).next().get()
		}
	}
}

// Indexed is the number of records in an index.
func (l *LRU) Indexed(i Index) int { return l.indexes[i].records }

// ownerLink returns the link that leads to owner's first record, or else the empty one at the end of its bucket.
func (l *LRU) ownerLink(i Index, owner string) link {
	at := l.indexes[i].head(l.indexes[i].bucketOf(l.Hash(owner)))
	for at.get() != 0 && l.ownerOf(i, at.get()) != owner {
		at = l.indexLink(i, at.get()).nextOwner()
	}
	return at
}

func (l *LRU) ownerOf(i Index, r Ref) string {
	owner, _ := i.Owner(l.Record(r).Key())
	return owner
}

// joinMembers makes two records neighbours on their owner's list; zero is an end.
func (l *LRU) joinMembers(i Index, prev, next Ref) {
	if prev != 0 {
		l.indexLink(i, prev).next().set(next)
	}
	if next != 0 {
		l.indexLink(i, next).prev().set(prev)
	}
}

func (l *LRU) addMember(i Index, r Ref) {
	clear(l.indexLink(i, r))
	l.indexes[i].records++
	at := l.ownerLink(i, l.ownerOf(i, r))
	first := at.get()
	if first == 0 {
		at.set(r)
		return
	}
	l.joinMembers(i, r, l.indexLink(i, first).next().get())
	l.joinMembers(i, first, r)
}

func (l *LRU) removeMember(i Index, r Ref) {
	x := l.indexLink(i, r)
	prev, next := x.prev().get(), x.next().get()
	l.indexes[i].records--
	l.joinMembers(i, prev, next)
	if prev != 0 {
		return
	}
	at := l.ownerLink(i, l.ownerOf(i, r))
	if next == 0 {
		at.set(x.nextOwner().get())
		return
	}
	l.indexLink(i, next).nextOwner().set(x.nextOwner().get())
	at.set(next)
}

// redirectMember puts a record's copy in its place. The original must still be readable.
func (l *LRU) redirectMember(i Index, to Ref) {
	x := l.indexLink(i, to)
	l.joinMembers(i, x.prev().get(), to)
	l.joinMembers(i, to, x.next().get())
	if x.prev().get() == 0 {
		l.ownerLink(i, l.ownerOf(i, to)).set(to)
	}
}
