package lru

import (
	"cmp"
	"slices"
	"strings"
)

// A Reserve protects the records of a prefix from eviction, while they take no more than
// Size. A record belongs to the longest prefix that its key has.
type Reserve struct {
	Prefix string
	Size   int
}

// MaxReserves is the most reserves that an LRU takes.
const MaxReserves = 64

// A reserve lists its records in the order of their use.
type reserve struct {
	Reserve
	number         byte
	bytes, records int
	newest, oldest Ref
}

func newReserves(given []Reserve) (reserves []*reserve) {
	longestFirst := func(a, b Reserve) int { return cmp.Compare(len(b.Prefix), len(a.Prefix)) }
	for i, r := range slices.SortedFunc(slices.Values(given), longestFirst) {
		reserves = append(reserves, &reserve{Reserve: r, number: byte(i)})
	}
	return reserves
}

// reserveFor returns key's reserve, or nil.
func (l *LRU) reserveFor(key string) *reserve {
	for _, res := range l.reserves {
		if strings.HasPrefix(key, res.Prefix) {
			return res
		}
	}
	return nil
}

// Reserved reports whether a key belongs to a reserve. It may be called at any time.
func (l *LRU) Reserved(key string) bool { return l.reserveFor(key) != nil }

// A reserveLink is what a reserved record has more than others.
//
// Reserved records keep their places in the one list of all records, where any number of
// them may be the oldest. So that Victim passes them in one step, the two ends of each run
// of reserved records point at each other. Records join the list only at its ends, so a
// run is never split.
type reserveLink []byte

const reserveLinkSize = 3*linkSize + 8

func (x reserveLink) newer() link    { return link(x) } // in the same reserve
func (x reserveLink) older() link    { return link(x[linkSize:]) }
func (x reserveLink) otherEnd() link { return link(x[2*linkSize:]) } // of a record that ends a run

// rank is higher for a newer record, of whichever reserve. Its lowest byte is the reserve's number.
func (x reserveLink) rank() int64  { return int64(le.Uint64(x[3*linkSize:])) }
func (x reserveLink) number() byte { return x[3*linkSize] }

func (x reserveLink) setRank(rank int64, number byte) {
	le.PutUint64(x[3*linkSize:], uint64(rank)<<8|uint64(number))
}

func (l *LRU) reserveLink(r Ref) reserveLink { return reserveLink(l.Record(r).part(reservePart)) }

func (l *LRU) reserveOf(r Ref) *reserve { return l.reserves[l.reserveLink(r).number()] }

func (l *LRU) isReserved(r Ref) bool { return l.reserves != nil && r != 0 && l.Record(r).Reserved() }

// Reserved reports whether a record belongs to a reserve.
func (r Record) Reserved() bool { return r.parts()&reservePart != 0 }

// Victim returns the least recently used record that no reserve protects, or zero. If the
// room is for a draft, that counts against its own reserve already.
func (l *LRU) Victim(d *Draft) Ref {
	if !l.isReserved(l.oldest) {
		return l.oldest
	}
	runEnd := l.reserveLink(l.oldest).otherEnd().get()
	victim, rank := l.Record(runEnd).newer().get(), l.reserveLink(runEnd).rank()
	for _, res := range l.reserves {
		if res.oldest != 0 && l.exceeds(res, d) && l.reserveLink(res.oldest).rank() <= rank {
			victim, rank = res.oldest, l.reserveLink(res.oldest).rank()
		}
	}
	return victim
}

// exceeds reports whether a reserve is over its size, with d if that is not nil.
func (l *LRU) exceeds(res *reserve, d *Draft) bool {
	if d != nil && d.reserve == res {
		return res.bytes+l.DraftCost(d) > res.Size
	}
	return res.bytes > res.Size
}

// ProtectedVictim is for when there is no Victim. It returns the oldest record of the
// draft's own reserve, or else of the one that has the most.
func (l *LRU) ProtectedVictim(d *Draft) Ref {
	if d != nil && d.reserve != nil && d.reserve.records > 0 {
		return d.reserve.oldest
	}
	return slices.MaxFunc(l.reserves, func(a, b *reserve) int { return cmp.Compare(a.records, b.records) }).oldest
}

// Protects reports whether a draft fits in what is left of its reserve.
func (l *LRU) Protects(d *Draft) bool { return d.reserve != nil && !l.exceeds(d.reserve, d) }

// Obtainable is the most room that evictions can make free, for a draft or for nil: all that is
// not lent, pinned, or protected by another reserve than the draft's.
func (l *LRU) Obtainable(d *Draft) int {
	usage := l.Usage()
	room := usage.Room - usage.Lent - usage.Pinned
	for _, res := range l.reserves {
		if d == nil || d.reserve != res {
			room -= min(res.bytes, res.Size)
		}
	}
	return max(room, usage.Free())
}

// charge adds a record to its reserve's figures, or with a sign of -1 takes it off.
func (l *LRU) charge(r Ref, sign int) {
	if rec := l.Record(r); rec.Reserved() {
		res := l.reserveOf(r)
		res.bytes += sign * l.Cost(rec)
		res.records += sign
	}
}

// linkReserved follows link, for a reserved record. Neighbour is the one beside it in the list of all.
func (l *LRU) linkReserved(r, neighbour Ref, newest bool) {
	res := l.reserveOf(r)
	l.ranks++
	if newest {
		l.reserveLink(r).setRank(l.ranks, res.number)
		l.joinReserved(res, r, res.newest)
		l.joinReserved(res, 0, r)
	} else {
		l.reserveLink(r).setRank(-l.ranks, res.number)
		l.joinReserved(res, res.oldest, r)
		l.joinReserved(res, r, 0)
	}
	if l.isReserved(neighbour) {
		l.markRun(r, l.otherEnd(neighbour))
	} else {
		l.markRun(r, r)
	}
}

// unlinkReserved follows unlink, for any record of an LRU that has reserves.
func (l *LRU) unlinkReserved(newer, r, older Ref) {
	if !l.isReserved(r) {
		if l.isReserved(newer) && l.isReserved(older) { // two runs become one
			l.markRun(l.otherEnd(newer), l.otherEnd(older))
		}
		return
	}
	x := l.reserveLink(r)
	l.joinReserved(l.reserveOf(r), x.newer().get(), x.older().get())
	switch {
	case l.isReserved(newer) && !l.isReserved(older):
		l.markRun(newer, l.otherEnd(r))
	case l.isReserved(older) && !l.isReserved(newer):
		l.markRun(older, l.otherEnd(r))
	}
}

// redirectReserved puts a reserved record's copy in its place.
func (l *LRU) redirectReserved(to Ref) {
	rec, x, res := l.Record(to), l.reserveLink(to), l.reserveOf(to)
	l.joinReserved(res, x.newer().get(), to)
	l.joinReserved(res, to, x.older().get())
	switch newer, older := l.isReserved(rec.newer().get()), l.isReserved(rec.older().get()); {
	case !newer && !older:
		l.markRun(to, to)
	case !newer || !older:
		l.markRun(to, l.otherEnd(to))
	}
}

func (l *LRU) otherEnd(r Ref) Ref { return l.reserveLink(r).otherEnd().get() }

func (l *LRU) markRun(a, b Ref) {
	l.reserveLink(a).otherEnd().set(b)
	l.reserveLink(b).otherEnd().set(a)
}

// joinReserved makes two records neighbours in their reserve; zero is an end.
func (l *LRU) joinReserved(res *reserve, newer, older Ref) {
	if newer == 0 {
		res.newest = older
	} else {
		l.reserveLink(newer).older().set(older)
	}
	if older == 0 {
		res.oldest = newer
	} else {
		l.reserveLink(older).newer().set(newer)
	}
}
