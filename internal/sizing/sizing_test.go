package sizing

import (
	"compress/gzip"
	"container/list"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zeebo/xxh3"
)

// exact replays keys through a plain LRU, and calls read for each.
func exact(keys []string, capacity int, read func(key string, hit bool)) float64 {
	order, at, hits := list.New(), map[string]*list.Element{}, 0
	for _, key := range keys {
		element, hit := at[key]
		if read(key, hit); hit {
			hits++
			order.MoveToFront(element)
		} else if at[key] = order.PushFront(key); order.Len() > capacity {
			delete(at, order.Remove(order.Back()).(string))
		}
	}
	return float64(hits) / float64(len(keys))
}

func checkEstimate(t *testing.T, keys []string, capacity int) {
	t.Helper()
	var want [segments]float64
	for i, factor := range Factors {
		want[i] = exact(keys, int(factor*float64(capacity)), func(string, bool) {})
	}
	worst := 0.0
	for seed := range uint64(4) {
		e := New(int64(capacity) * 1000)
		exact(keys, capacity, func(key string, hit bool) {
			hash := xxh3.HashStringSeed(key, seed)
			if e.Read(hash, 0, hit); !hit {
				e.Write(hash, 1000, math.MaxInt64)
			}
		})
		for i, got := range e.Curve().HitRatios {
			worst = max(worst, 100*math.Abs(got-want[i]))
		}
		if len(e.nodes) > maxKeys {
			t.Errorf("%d keys are tracked", len(e.nodes))
		}
	}
	if t.Logf("capacity %d: off by %.2f points at most", capacity, worst); worst > 3 {
		t.Fail()
	}
}

func TestEstimateOnZipf(t *testing.T) {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.01, 50, 500_000)
	keys := make([]string, 200_000)
	for i := range keys {
		keys[i] = fmt.Sprint(zipf.Uint64())
	}
	checkEstimate(t, keys, 20_000)
}

var traces = flag.String("traces", "", "a folder with web07.txt.gz and web12.txt.gz")

// The traces are requests to a shop's product pages, by headissue GmbH and Jens
// Wilke, under CC BY 4.0. They are not in the repository.
func TestEstimateOnTraces(t *testing.T) {
	for _, name := range []string{"web07", "web12"} {
		t.Run(name, func(t *testing.T) {
			if *traces == "" {
				t.Skip("name a folder of access traces with -traces")
			}
			file, err := os.Open(filepath.Join(*traces, name+".txt.gz"))
			if err != nil {
				t.Fatal(err)
			}
			defer file.Close()
			unzipped, err := gzip.NewReader(file)
			if err != nil {
				t.Fatal(err)
			}
			text, err := io.ReadAll(unzipped)
			if err != nil {
				t.Fatal(err)
			}
			for _, capacity := range []int{300, 1200, 3000} {
				checkEstimate(t, strings.Fields(string(text)), capacity)
			}
		})
	}
}

func TestExpiredAndDeletedKeysMissInAnyRoom(t *testing.T) {
	e := New(100)
	e.Write(1, 1, 10)
	e.Write(2, 1, 99)
	e.Write(3, 1, 99)
	e.Forget(2)
	for _, hash := range []uint64{1, 2, 3, 3} {
		e.Read(hash, 10, hash == 3)
	}
	if got := e.Curve().HitRatios; got != [segments]float64{.5, .5, .5, .5, .5, .5} {
		t.Fatal(got)
	}
	if got := e.Curve().ExpiredReads; got != 1 {
		t.Fatalf("%d reads found an expired entry, want 1", got)
	}
}

func TestPreloadThatIsOnlyRead(t *testing.T) {
	const fits, loaded = 10_000, 30_000
	e := New(fits)
	for key := range loaded {
		e.Write(xxh3.HashString(fmt.Sprint(key)), 1, math.MaxInt64)
	}
	zipf, hits := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.01, 50, loaded-1), 0.0
	for range 50_000 {
		key := zipf.Uint64()
		hit := key >= loaded-fits
		if hit {
			hits++
		}
		e.Read(xxh3.HashString(fmt.Sprint(key)), 0, hit)
	}
	if got := e.Curve().HitRatios; got[present] != hits/50_000 || got[present+1] > 0.3 || got[present+2] != 1 {
		t.Errorf("%.2f, at a real %.2f; only four times the room holds the hot keys", got, hits/50_000)
	}
}

func TestEstimateFollowsAChange(t *testing.T) {
	e := New(100)
	e.Write(1, 1, math.MaxInt64)
	for ms := range int64(600_000) {
		e.Read(2, ms, false)
	}
	for ms := range int64(40_000) {
		e.Read(1, 600_000+ms, true)
		if curve := e.Curve(); ms == 2000 && (curve.Latest < 0.95 || curve.HitRatios[present] > 0.5) {
			t.Errorf("two seconds after the change: %+v", curve)
		}
	}
	if got := e.Curve().HitRatios[present]; got < 0.9 {
		t.Errorf("%.2f after 40 s of hits", got)
	}
}

func TestReweighMakesRoomAndKeepsTheOrder(t *testing.T) {
	e := New(100)
	e.Write(1, 60, 99)
	e.Write(2, 10, 99)
	e.Reweigh(1, 30)
	e.Reweigh(7, 30) // never written
	e.Write(3, 55, 99)
	e.Read(1, 0, true) // the oldest of keys that weigh 95 in all
	if got := e.Curve().HitRatios; got != [segments]float64{0, 0, 1, 1, 1, 1} {
		t.Fatal(got)
	}
}

// BenchmarkRead is what the estimate adds to a hit.
func BenchmarkRead(b *testing.B) {
	for _, keys := range []int{1000, 8000, 1_000_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			e, hashes := New(1_400_000), make([]uint64, keys)
			for i := range hashes {
				hashes[i] = rand.Uint64()
				e.Write(hashes[i], 1, math.MaxInt64)
			}
			for i := 0; b.Loop(); i++ {
				e.Read(hashes[i*7919%keys], 0, true)
			}
		})
	}
}
