package cache

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
	"github.com/nexcached/nexcached/internal/view"
)

// putMany writes values of 1,000 bytes.
func putMany(tb testing.TB, c *Cache, prefix string, n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint(prefix, i))
		put(tb, c, sample(keys[i], 1000, ""))
	}
	return keys
}

func held(c *Cache, keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !holds(c, key) })
}

func TestAPrefixOverItsReserveCompetesForTheRest(t *testing.T) {
	c := newCache(t, Options{Memory: 4 * mib, Reserves: []lru.Reserve{{Prefix: "a/", Size: mib / 2}, {Prefix: "b/", Size: mib}}})
	small, old := putMany(t, c, "a/", 100), putMany(t, c, "old/", 1000)
	large := putMany(t, c, "b/", 5000)
	if len(held(c, small)) != len(small) || len(held(c, old)) > 0 || len(held(c, large))*1000 < 2*mib {
		t.Errorf("after b/'s writes: %d of a/, %d of old/, %d of b/", len(held(c, small)), len(held(c, old)), len(held(c, large)))
	}

	putMany(t, c, "new/", 8000)
	left, cost := held(c, large), c.lru.Cost(c.lru.Record(c.lru.Find("b/4999", c.lru.Hash("b/4999"))))
	if len(held(c, small)) != len(small) || !slices.Equal(left, large[len(large)-mib/cost:]) {
		t.Errorf("after others' writes: %d of a/, and %d of b/, want its newest %d", len(held(c, small)), len(left), mib/cost)
	}
	if s := c.Stats(); s.Bytes < s.MaxBytes*99/100 {
		t.Errorf("what a/ does not use lies idle: %d of %d are taken", s.Bytes, s.MaxBytes)
	}
}

func TestAtCapacityTheLargestReserveGivesWayLast(t *testing.T) {
	c := newCache(t, Options{Memory: 4 * mib, Capacity: 10, Reserves: []lru.Reserve{{Prefix: "a/", Size: mib}, {Prefix: "b/", Size: mib}}})
	few, many := putMany(t, c, "a/", 2), putMany(t, c, "b/", 30)
	others := putMany(t, c, "other/", 30)
	if got, want := held(c, slices.Concat(few, many, others)), slices.Concat(few, many[23:], others[29:]); !slices.Equal(got, want) {
		t.Errorf("%q are left, want %q", got, want)
	}
}

// BenchmarkEviction writes to a full cache. With a reserve,
// its 500,000 entries are the oldest.
func BenchmarkEviction(b *testing.B) {
	for _, reserves := range [][]lru.Reserve{nil, {{Prefix: "key/", Size: 90 * mib}}} {
		b.Run(fmt.Sprintf("reserves=%d", len(reserves)), func(b *testing.B) {
			c := newCache(b, Options{Memory: 200 * mib, Reserves: reserves})
			fill(b, c, 500_000, "")
			e, key, written := sample("k", 100, ""), append(make([]byte, 0, 32), "other/"...), 0
			write := func() {
				written++
				e.Key = view.String(strconv.AppendInt(key, int64(written), 10))
				_, _ = c.Put(ctx, e, entry.Condition{})
			}
			var first time.Duration // the one that has to pass the reserved entries
			for c.counts.Evictions == 0 {
				began := time.Now()
				write()
				first = time.Since(began)
			}
			for b.Loop() {
				write()
			}
			b.ReportMetric(float64(first), "ns/first-eviction")
		})
	}
}
