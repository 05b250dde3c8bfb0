// Package sizing estimates the hit ratio that a cache would have with less or
// more room. It follows SHARDS (Waldspurger et al., FAST 2015): keys whose hash
// falls in a sample go through an LRU list that is scaled down by the sampling
// rate, and the rate adapts so that the list stays small.
package sizing

import "math/bits"

// Factors are the multiples of the room for which ratios are estimated.
var Factors = [...]float64{0.25, 0.5, 1, 2, 4}

const (
	zones    = len(Factors)
	maxKeys  = 8192
	halfLife = 1 << 17 // sampled reads after which the past counts half
)

// A node is a sampled key. Nodes 0 to zones-1 head the zones instead: zone i
// holds the keys that a cache of Factors[i] would hold and a smaller one not.
type node struct {
	hash       uint64
	expires    int64
	weight     int64
	prev, next uint16
	chain      uint16 // the next node in its bucket, or zero
	zone       uint8
}

// Estimator is not safe for concurrent use.
type Estimator struct {
	room    int64
	rarity  uint // one key in 1<<rarity is sampled
	nodes   []node
	unused  []uint16
	buckets [maxKeys]uint16 // cheaper to read than a Go map
	weights [zones]int64

	// Misses are scaled up and set against all reads, not the sampled ones, so
	// it matters little whether the hottest keys fall in the sample.
	reads   float64
	misses  [zones]float64
	samples int
}

// New returns an estimator for a cache whose entries may weigh room in all.
func New(room int64) *Estimator {
	e := &Estimator{room: room}
	for i := range uint16(zones) {
		e.nodes = append(e.nodes, node{prev: i, next: i})
	}
	return e
}

// Read notes a read of a key at the time now.
func (e *Estimator) Read(hash uint64, now int64) {
	e.reads++
	if !e.sampled(hash) {
		return
	}
	missed := zones
	if i := *e.find(hash); i != 0 && now < e.nodes[i].expires {
		missed = int(e.nodes[i].zone)
		e.unlink(i)
		e.link(i, 0)
		e.spill()
	}
	for zone := range missed {
		e.misses[zone] += float64(uint64(1) << e.rarity)
	}
	if e.samples++; e.samples >= halfLife {
		e.Age()
	}
}

// Write notes that a key was stored.
func (e *Estimator) Write(hash uint64, weight, expires int64) {
	if !e.sampled(hash) {
		return
	}
	e.Forget(hash)
	if len(e.unused) == 0 {
		e.unused = append(e.unused, uint16(len(e.nodes)))
		e.nodes = append(e.nodes, node{})
	}
	i := e.unused[len(e.unused)-1]
	e.unused = e.unused[:len(e.unused)-1]
	e.nodes[i] = node{hash: hash, expires: expires, weight: weight}
	*e.find(hash) = i
	e.link(i, 0)
	if e.keys() >= maxKeys-zones {
		e.rarity++
		for _, n := range e.nodes[zones:] {
			if !e.sampled(n.hash) {
				e.Forget(n.hash)
			}
		}
	}
	e.spill()
}

// Forget notes that a key was deleted, which it would have been in any room.
func (e *Estimator) Forget(hash uint64) {
	if at := e.find(hash); *at != 0 {
		i := *at
		*at = e.nodes[i].chain
		e.unlink(i)
		e.unused = append(e.unused, i)
	}
}

// Age halves the weight of all that came before. If the sample has become
// thin, as when values have grown, it is widened.
func (e *Estimator) Age() {
	e.reads, e.samples = e.reads/2, e.samples/2
	for zone := range e.misses {
		e.misses[zone] /= 2
	}
	if e.rarity > 0 && e.keys() < maxKeys/8 {
		e.rarity--
	}
}

// Curve is an estimate, and the number of sampled reads behind it.
type Curve struct {
	HitRatios [zones]float64
	Samples   int
}

// Curve returns the estimate for each of the Factors.
func (e *Estimator) Curve() Curve {
	curve := Curve{Samples: e.samples}
	if e.samples > 0 {
		for zone, misses := range e.misses {
			curve.HitRatios[zone] = max(0, 1-misses/e.reads)
		}
	}
	return curve
}

func (e *Estimator) sampled(hash uint64) bool { return uint(bits.TrailingZeros64(hash)) >= e.rarity }

func (e *Estimator) keys() int { return len(e.nodes) - zones - len(e.unused) }

// find returns the link that leads to hash's node, or that ends its bucket.
func (e *Estimator) find(hash uint64) *uint16 {
	at := &e.buckets[hash>>48%maxKeys] // the sample is chosen by the low bits
	for *at != 0 && e.nodes[*at].hash != hash {
		at = &e.nodes[*at].chain
	}
	return at
}

// spill moves the oldest keys of each overfull zone to the next.
func (e *Estimator) spill() {
	var above int64
	for zone, factor := range Factors {
		limit := int64(factor*float64(e.room)) >> e.rarity
		for above+e.weights[zone] > limit {
			oldest := e.nodes[zone].prev
			if zone == zones-1 {
				e.Forget(e.nodes[oldest].hash)
				continue
			}
			e.unlink(oldest)
			e.link(oldest, uint16(zone+1))
		}
		above += e.weights[zone]
	}
}

func (e *Estimator) link(i, zone uint16) {
	n, head := &e.nodes[i], &e.nodes[zone]
	n.zone, n.prev, n.next = uint8(zone), zone, head.next
	e.nodes[head.next].prev = i
	head.next = i
	e.weights[zone] += n.weight
}

func (e *Estimator) unlink(i uint16) {
	n := &e.nodes[i]
	e.nodes[n.prev].next, e.nodes[n.next].prev = n.next, n.prev
	e.weights[n.zone] -= n.weight
}
