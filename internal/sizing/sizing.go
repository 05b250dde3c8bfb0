// Package sizing estimates the hit ratio that a cache would have with less or
// more room. It follows SHARDS (Waldspurger et al., FAST 2015): keys whose hash
// falls in a sample go through a simulated LRU list that is scaled down by the
// sampling rate, and the rate adapts so that the list stays small.
//
// The ratio with the present room is counted, over all reads. The sample says only
// how much other sizes differ from it.
package sizing

import "math/bits"

// Factors are the multiples of the room for which ratios are estimated.
var Factors = [...]float64{0.25, 0.5, 1, 2, 4, 8}

const (
	segments = len(Factors)
	present  = 2 // the index of the factor 1
	maxKeys  = 8192
)

// A node is a sampled key. The LRU list is cut into segments: segment i holds
// the keys that a cache of Factors[i] would hold and a smaller one would not.
// Each is a circular list, whose sentinel is node i.
type node struct {
	hash         uint64
	expires      int64
	weight       int64
	prev, next   uint16
	nextInBucket uint16 // zero at the bucket's end
	segment      uint8
}

// Estimator is not safe for concurrent use. An entry's weight is the part of
// the room that it takes, and times are in milliseconds.
type Estimator struct {
	room    int64
	shift   uint // one key in 1<<shift is sampled
	nodes   []node
	free    []uint16
	buckets [maxKeys]uint16 // cheaper to read than a Go map
	weights [segments]int64

	counts       counts
	expiredReads uint64
}

// New returns an estimator for a cache whose entries may weigh room in all.
func New(room int64) *Estimator {
	e := &Estimator{room: room}
	for i := range uint16(segments) {
		e.nodes = append(e.nodes, node{prev: i, next: i})
	}
	return e
}

// Read notes a read of a key at the time now, and whether the real cache had a hit.
//
// A miss leaves the key where it is. The cache gets it back only if somebody writes it
// again, and after a preload, say, nobody does.
func (e *Estimator) Read(hash uint64, now int64, hit bool) {
	e.counts.read(hit)
	if !e.sampled(hash) {
		return
	}
	e.counts.age(now)
	scale := uint64(1) << e.shift
	switch i := *e.find(hash); {
	case hit && i == 0: // written before the sample took in its hash
		e.counts.sampledHit(0, scale)
	case hit:
		e.counts.sampledHit(int(e.nodes[i].segment), scale)
		e.remove(i)
		e.pushFront(i, 0)
		e.rebalance()
	case i == 0:
		e.counts.sampledMiss(segments, scale)
	case now >= e.nodes[i].expires:
		e.expiredReads += scale
		e.counts.sampledMiss(segments, scale)
	default:
		e.counts.sampledMiss(int(e.nodes[i].segment), scale)
	}
}

// Write notes that a key was stored, and that reads of it hit until expires.
func (e *Estimator) Write(hash uint64, weight, expires int64) {
	if !e.sampled(hash) {
		return
	}
	e.Forget(hash)
	if len(e.free) == 0 {
		e.free = append(e.free, uint16(len(e.nodes)))
		e.nodes = append(e.nodes, node{})
	}
	i := e.free[len(e.free)-1]
	e.free = e.free[:len(e.free)-1]
	e.nodes[i] = node{hash: hash, expires: expires, weight: weight}
	*e.find(hash) = i
	e.pushFront(i, 0)
	if e.keys() >= maxKeys-segments {
		e.halveSample()
	}
	e.rebalance()
}

// Reweigh notes that a key's entry changed its weight, as when it is
// compressed. That is not a use: the key keeps its place in the LRU order.
func (e *Estimator) Reweigh(hash uint64, weight int64) {
	i := *e.find(hash)
	if i == 0 {
		return
	}
	n := &e.nodes[i]
	e.weights[n.segment] += weight - n.weight
	n.weight = weight
	e.rebalance()
}

// Forget notes that a key was deleted, which it would have been in any room.
func (e *Estimator) Forget(hash uint64) {
	link := e.find(hash)
	i := *link
	if i == 0 {
		return
	}
	*link = e.nodes[i].nextInBucket
	e.remove(i)
	e.free = append(e.free, i)
}

// Age halves the count of all reads so far. If the sample holds few keys, as
// when values have grown, its rate is doubled.
func (e *Estimator) Age() {
	e.counts.halve()
	if e.shift > 0 && e.keys() < maxKeys/8 {
		e.shift--
	}
}

// Curve is an estimate, and the number of sampled reads behind it.
type Curve struct {
	HitRatios [segments]float64 // for each of the Factors
	Samples   int
	// Latest is the real hit ratio of the last few hundred reads. When the traffic
	// changes, HitRatios lag behind it.
	Latest float64

	// ExpiredReads estimates the reads since the start that missed only because the
	// entry had expired. Age leaves it alone.
	ExpiredReads uint64
}

// Curve returns the current estimate.
func (e *Estimator) Curve() Curve {
	return Curve{HitRatios: e.counts.hitRatios(), Samples: e.counts.samples, Latest: e.counts.latest, ExpiredReads: e.expiredReads}
}

func (e *Estimator) sampled(hash uint64) bool { return uint(bits.TrailingZeros64(hash)) >= e.shift }

func (e *Estimator) keys() int { return len(e.nodes) - segments - len(e.free) }

func (e *Estimator) halveSample() {
	e.shift++
	for _, n := range e.nodes[segments:] {
		if !e.sampled(n.hash) {
			e.Forget(n.hash)
		}
	}
}

// find returns the link that leads to hash's node, or that ends its bucket.
func (e *Estimator) find(hash uint64) *uint16 {
	link := &e.buckets[hash>>48%maxKeys] // the sample is chosen by the low bits
	for *link != 0 && e.nodes[*link].hash != hash {
		link = &e.nodes[*link].nextInBucket
	}
	return link
}

// rebalance moves the oldest keys of each overfull segment to the next one, and
// drops those of the last.
func (e *Estimator) rebalance() {
	var newer int64 // the weight of the segments before this one
	for segment, factor := range Factors {
		limit := int64(factor*float64(e.room)) >> e.shift
		for newer+e.weights[segment] > limit {
			oldest := e.nodes[segment].prev
			if segment == segments-1 {
				e.Forget(e.nodes[oldest].hash)
				continue
			}
			e.remove(oldest)
			e.pushFront(oldest, uint16(segment+1))
		}
		newer += e.weights[segment]
	}
}

func (e *Estimator) pushFront(i, segment uint16) {
	n, sentinel := &e.nodes[i], &e.nodes[segment]
	n.segment, n.prev, n.next = uint8(segment), segment, sentinel.next
	e.nodes[sentinel.next].prev = i
	sentinel.next = i
	e.weights[segment] += n.weight
}

func (e *Estimator) remove(i uint16) {
	n := &e.nodes[i]
	e.nodes[n.prev].next, e.nodes[n.next].prev = n.next, n.prev
	e.weights[n.segment] -= n.weight
}
