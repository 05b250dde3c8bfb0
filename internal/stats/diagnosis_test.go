package stats

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nexcached/nexcached/internal/origin"
	"github.com/nexcached/nexcached/internal/sizing"
)

// room is that of a process that needs 20 MiB for itself, and starts from 32 MiB.
func room(maxMemory int) int {
	if maxMemory < 32*mib {
		return 0
	}
	return maxMemory - 20*mib
}

// calls is a loader that is called once a second, each time after some reads.
type calls struct {
	meter loaderMeter
	reads uint64
}

func (c *calls) add(n int, outcome string, readsEach uint64) {
	for range n {
		time.Sleep(time.Second)
		var failure error
		if outcome == "failed" {
			failure = errors.New("the loader answered 500")
		}
		c.reads += readsEach
		c.meter.count(outcome, time.Second, failure, c.reads)
	}
}

func (c *calls) diagnosis() Finding {
	s := &Snapshot{Entries: 1, MaxMemory: 64 * mib, recentSince: time.Now()}
	s.Loaders = []Loader{c.meter.describe(&origin.Loader{Name: "my-shop", Named: true}, c.reads)}
	s.setSizing(sizing.Curve{}, 1000, room)
	s.diagnose()
	return s.Diagnosis[0]
}

func TestLoaderFindingsComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c calls
		want := func(when, cause string) {
			t.Helper()
			if got := c.diagnosis(); got.Cause != cause {
				t.Errorf("%s: %+v, want %s", when, got, cause)
			}
		}
		c.add(100, "stored", 1)
		c.add(1, "failed", 1)
		want("the last call failed", "loader-failing")
		c.add(1, "stored", 1)
		want("one call of many failed", "well")
		c.add(20, "failed", 1)
		c.add(5, "stored", 1)
		want("many calls failed a moment ago", "loader-failing")
		c.add(5, "stored", 1)
		want("none has failed for a while", "well")
		c.add(1, "failed", 1)
		time.Sleep(time.Minute)
		want("no call has worked since", "loader-failing")
		time.Sleep(failingTime)
		want("that was long ago", "well")

		c.add(100, "no-store", 50)
		want("few reads get an unstored reply", "well")
		c.add(100, "no-store", 2)
		want("half of the reads do", "not-stored")
		time.Sleep(time.Hour)
		want("nothing has been read since", "not-stored")
		if text := c.diagnosis().Text; !strings.Contains(text, "NEXCACHED_LOADER_MY_SHOP_FORCE_TTL=true") {
			t.Errorf("%q lacks the loader's own setting", text)
		}
	})
}

func TestWindowForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := window{newerAt: time.Now()}
		for step, want := range []uint64{10, 20, 10, 10} {
			if got := w.growth(counters{hits: uint64(10 * (step + 1))}); got.hits != want {
				t.Errorf("step %d: %d recent hits, want %d", step, got.hits, want)
			}
			time.Sleep(windowStep)
		}
	})
}

func TestSizingAdviceNamesEverySettingThatMustChange(t *testing.T) {
	rising, flat := [...]float64{.1, .2, .3, .4, .9, .9}, [...]float64{.9, .9, .9, .9, .9, .9}
	for _, c := range []struct {
		name              string
		memory, bytes     int // in MiB
		entries, capacity int
		ratios            [len(sizing.Factors)]float64
		advice            string
	}{
		{"memory binds", 60, 40, 1000, 0, rising, "NEXCACHED_MAX_MEMORY=180MiB (four times"},
		{"capacity binds", 60, 1, 1000, 1000, rising, "NEXCACHED_CAPACITY=4000 (four times"},
		{"capacity binds, then memory", 60, 20, 1000, 1000, rising, "NEXCACHED_CAPACITY=4000 and NEXCACHED_MAX_MEMORY=100MiB (four times"},
		{"memory binds, then capacity", 60, 40, 500, 1000, rising, "NEXCACHED_CAPACITY=4000 and NEXCACHED_MAX_MEMORY=180MiB (four times"},
		{"a quarter would do", 100, 1, 10, 0, flat, "NEXCACHED_MAX_MEMORY=40MiB (a quarter"},
		{"a quarter is under the minimum", 48, 1, 10, 0, flat, "NEXCACHED_MAX_MEMORY=34MiB (half"},
		{"at the minimum", 32, 1, 10, 0, flat, "The size is about right"},
		{"nothing hits", 100, 1, 10, 0, [len(sizing.Factors)]float64{}, "Up to eight times the room would gain little"},
	} {
		s := &Snapshot{MaxMemory: c.memory * mib, MaxBytes: room(c.memory * mib), Bytes: c.bytes * mib, Entries: c.entries, Capacity: c.capacity}
		s.setSizing(sizing.Curve{HitRatios: c.ratios, Samples: enoughSamples, Latest: c.ratios[2]}, 1000, room)
		if got := s.sizingAdvice(false); !strings.HasPrefix(got, c.advice) {
			t.Errorf("%s: %q, want %q at its start", c.name, got, c.advice)
		}
	}
}

func TestNoMoreRoomIsAdvisedOnceEveryReadHits(t *testing.T) {
	s := &Snapshot{MaxMemory: 60 * mib, MaxBytes: 40 * mib, Bytes: 40 * mib}
	s.setSizing(sizing.Curve{HitRatios: [...]float64{.4, .8, .92, .96, 1, 1}, Samples: enoughSamples, Latest: 1}, 1000, room)
	if got := s.sizingAdvice(false); !strings.HasPrefix(got, "The size is about right") {
		t.Errorf("the advice is %q", got)
	}
}
