package stats

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/origin"
	"github.com/nexcached/nexcached/internal/readthrough"
)

var hit, miss = &readthrough.Result{Cached: true}, &readthrough.Result{}

func newMeter(t testing.TB, capacity int) *Meter {
	t.Helper()
	usage := NewUsage()
	store, err := cache.New(cache.Options{Memory: 32 * mib, Capacity: capacity, Evicted: usage.Evicted})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(store.Close)
	return New(Sources{Cache: store, Usage: usage, Loaders: []origin.Loader{{Prefix: "shop/"}}})
}

func put(t *testing.T, m *Meter, key string, size int) {
	t.Helper()
	e := &entry.Entry{Meta: entry.Meta{Key: key, Expires: clock.Never}, Value: make([]byte, size)}
	e.ContentType = entry.BinaryType
	if _, err := m.sources.Cache.Put(t.Context(), e, entry.Condition{}); err != nil {
		t.Fatal(err)
	}
}

func TestPrefixOf(t *testing.T) {
	long := strings.Repeat("x", maxPrefixLength-1)
	for key, want := range map[string]string{
		"users/42": "users/", "users:42": "users:", "a:b/c": "a:", "a/b:c": "a/", "/a": "/", "a/": "a/",
		"search?q=a/b": "search?", "thumb-1.png": "thumb-", "my-shop/1": "my-shop/",
		"plain": "", long + "/a": long + "/", long + "x/a": "",
	} {
		if got := prefixOf(key); got != want {
			t.Errorf("the prefix of %q is %q, want %q", key, got, want)
		}
	}
}

func TestFewPrefixesAreExactUnderAnyTraffic(t *testing.T) {
	m := newMeter(t, 0)
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			for i := range 64 * 500 {
				m.Read(fmt.Sprintf("p%d/%d", i%64, i), hit)
			}
			m.Read("plain", miss)
		})
	}
	readers.Wait()
	rows := m.Prefixes("").Prefixes
	if len(rows) != 65 || rows[64] != (Prefix{Figures: Figures{Misses: 4}}) {
		t.Fatalf("the rows are %v", rows)
	}
	for _, row := range rows[:64] {
		if row.Figures != (Figures{Hits: 2000}) {
			t.Errorf("%v, want 2000 hits", row)
		}
	}
}

// The counters are taken by prefixes that don't matter before those that do appear.
func TestHeavyPrefixesAreFoundAmongMany(t *testing.T) {
	const writes, capacity = 40_000, 10_000
	m := newMeter(t, capacity)
	for i := range writes {
		key := fmt.Sprintf("%d:profile", i)
		if i >= 1000 && i%2 == 0 {
			key = fmt.Sprintf("heavy%d/%d", i/2%2, i)
		}
		m.Read(key, miss)
		put(t, m, key, 100)
	}
	put(t, m, "video/1", 2*mib)

	rows, total := m.Prefixes("").Prefixes, Figures{}
	if len(rows) != maxPrefixes+1 || rows[0].Prefix != "video/" {
		t.Fatalf("the rows are %v", rows)
	}
	for _, row := range rows[1:3] {
		if !strings.HasPrefix(row.Prefix, "heavy") || row.Entries < 2400 || math.Abs(float64(row.Misses)-9750) > 2000 || row.Evictions < 4000 {
			t.Errorf("%v, want about 2500 entries, 9750 misses and 7250 evictions", row)
		}
	}
	for _, row := range rows {
		total = total.plus(row.Figures)
	}
	if total.Entries != capacity || total.Misses != writes || total.Evictions != writes+1-capacity {
		t.Errorf("the rows sum to %v", total)
	}

	for range 7 {
		m.Read(rows[1].Prefix+"k", hit)
	}
	if got := m.Prefixes("").Prefixes[1]; got.Hits != 7 {
		t.Errorf("%v, want exact counts once it has a row", got)
	}
}

func TestAPrefixIsDividedByWhatFollows(t *testing.T) {
	m := newMeter(t, 0)
	for key, size := range map[string]int{"api/v1/users/1": 5000, "api/v1/users/2": 5000, "api/v1/orders/1": 1, "api/v1/me": 1, "api/v2/x": 9999} {
		put(t, m, key, size)
	}
	m.Read("api/v1/users/1", hit)
	m.Read("api/v1/users/3", miss)
	m.Read("api/v2/x", hit)
	rows := m.Prefixes("api/v1/").Prefixes
	for i := range rows {
		rows[i].Bytes /= 1000
	}
	want := []Prefix{{"api/v1/users/", Figures{2, 10, 1, 1, 0}}, {"api/v1/orders/", Figures{Entries: 1}}, {"", Figures{Entries: 1}}}
	if !slices.Equal(rows, want) {
		t.Errorf("got %v, want %v", rows, want)
	}
}

func TestVariantsCountAsTheirKey(t *testing.T) {
	m := newMeter(t, 0)
	for i := range byte(50) {
		m.Read(string(entry.AppendVariant(nil, "me", [32]byte{0xfb, i})), hit) // the digest has a - in it
	}
	if keys := m.Keys().Keys; !slices.Equal(keys, []Key{{Key: "me", Hits: 50}}) {
		t.Errorf("the keys are %+v", keys)
	}
	if rows := m.Prefixes("").Prefixes; !slices.Equal(rows, []Prefix{{Figures: Figures{Hits: 50}}}) {
		t.Errorf("the prefixes are %+v", rows)
	}
}

func TestHottestKeysOfALongTail(t *testing.T) {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.3, 1, 1_000_000)
	m, truth := newMeter(t, 0), map[string]int64{}
	for range 200_000 {
		key := fmt.Sprint(zipf.Uint64())
		m.Read(key, hit)
		truth[key]++
	}
	for rank, got := range m.Keys().Keys[:2] {
		if want := truth[got.Key]; got.Key != fmt.Sprint(rank) || got.Hits > want*3/2 || got.Hits < want*2/3 {
			t.Errorf("rank %d is %v, which had %d hits", rank, got, want)
		}
	}
}

func TestKeysReadOnceAreNotHot(t *testing.T) {
	m := newMeter(t, 0)
	for i := range 50_000 {
		m.Read(fmt.Sprint(i), miss)
	}
	if keys := m.Keys().Keys; len(keys) > 0 {
		t.Errorf("%v are hot", keys)
	}
}

func TestKeysCoolDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, long := New(Sources{Usage: NewUsage()}), strings.Repeat("k", entry.MaxKey)
		for range 32_000 {
			m.Read("old", hit)
		}
		time.Sleep(5*halfLife + time.Second)
		for range 10 {
			m.Read(long, miss)
		}
		if got := m.Keys().Keys; len(got) != 2 || got[0].Hits < 750 || got[0].Hits > 1250 || got[1] != (Key{Key: long, Misses: 10}) {
			t.Errorf("got %.20v, want about 1000 hits and 10 misses", got)
		}
		time.Sleep(100 * halfLife)
		if got := m.Keys().Keys; len(got) != 0 {
			t.Errorf("%.20v are still hot", got)
		}
	})
}

func numberedKeys(format string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf(format, i)
	}
	return keys
}

func TestCountingAllocatesNothing(t *testing.T) {
	m, keys := newMeter(t, 0), numberedKeys("%d:profile", 20_000)
	allocations := testing.AllocsPerRun(1, func() {
		for _, key := range keys {
			m.Read(key, hit)
			m.sources.Usage.Evicted(key)
		}
	})
	if allocations != 0 {
		t.Errorf("counting made %v allocations", allocations)
	}
}

// BenchmarkRead is what the figures add to a hit.
func BenchmarkRead(b *testing.B) {
	for name, keys := range map[string][]string{
		"one key":       {"users/42"},
		"one prefix":    numberedKeys("users/%d", 100_000),
		"many prefixes": numberedKeys("%d:profile", 100_000),
	} {
		b.Run(name, func(b *testing.B) {
			m := newMeter(b, 0)
			for i := 0; b.Loop(); i++ {
				m.Read(keys[i%len(keys)], hit)
			}
		})
	}
}
