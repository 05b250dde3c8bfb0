package stats

import (
	"cmp"
	"slices"
)

const (
	maxKeys = 20
	// A key that is seldom read may be in a sample this often by chance.
	chanceEvents = 3
)

// Keys is the body of /stats/keys.
type Keys struct {
	Keys []Key `json:"keys"`
}

// Key is a key that is read often, its variants included. Hits and Misses are halved
// every minute. Found and Size are of its last read in the sample.
type Key struct {
	Key    string `json:"key"`
	Hits   int64  `json:"hits"`
	Misses int64  `json:"misses"`
	Found  bool   `json:"found"`
	Size   int    `json:"size"`
}

func (k Key) reads() int64 { return k.Hits + k.Misses }

// Keys returns the keys that were read most of late, the hottest first.
func (m *Meter) Keys() *Keys { return m.keys.get(basis{reads: m.reads()}, m.rankKeys) }

func (m *Meter) rankKeys() *Keys {
	var chance int64 // the reads that chanceEvents stand for, unless the sample holds every read
	byKey := map[string]*Key{}
	m.sources.Usage.reads.visit(func(key string, e event, weight int64) {
		if weight > 1 {
			chance = chanceEvents * weight
		}
		k, read := byKey[key], e.figures(weight)
		if k == nil {
			k = &Key{Key: key}
			byKey[key] = k
		}
		k.Hits += read.Hits
		k.Misses += read.Misses
		k.Found, k.Size = e.found, int(e.size)
	})
	var keys []Key
	for _, k := range byKey {
		if k.reads() > chance {
			keys = append(keys, *k)
		}
	}
	slices.SortFunc(keys, func(a, b Key) int { return cmp.Or(cmp.Compare(b.reads(), a.reads()), cmp.Compare(a.Key, b.Key)) })
	return &Keys{keys[:min(len(keys), maxKeys)]}
}
