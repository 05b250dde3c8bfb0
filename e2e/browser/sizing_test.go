package browser

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestAdviceFitsTheTraffic(t *testing.T) {
	harness.Slow(t)
	loader := harness.NewLoader(t, harness.Respond(http.StatusOK, "v"))
	b := newTab(t)
	for keys, advice := range map[int]string{
		35:  "NEXCACHED_CAPACITY=50 (half the room) would do about as well",
		70:  "The size is about right",
		140: "NEXCACHED_CAPACITY=200 (twice the room) would raise the hit ratio from 0% to 91%",
	} {
		in := harness.Start(t, harness.Env{"LOADER_URL": loader.URL, "CAPACITY": "100"})
		readLoop(in, keys, 1500)
		b.open(in.URL)
		b.await("#advice", advice)
		if !b.holds(`document.querySelectorAll("#sizing circle").length === 5`) {
			t.Error("want a point for each of the five factors")
		}
	}
}

func TestTooSmallClearsWhenTheAdviceIsFollowed(t *testing.T) {
	loader := harness.NewLoader(t, harness.Respond(http.StatusOK, "v"))
	in := harness.Start(t, harness.Env{"LOADER_URL": loader.URL, "CAPACITY": "40"})
	readLoop(in, 200, 800)
	b := openStatus(t, in.URL)
	b.await(lead, "The cache is too small: NEXCACHED_CAPACITY=320 (eight times the room) would raise the hit ratio from 0% to 75%")

	in.Env["ADDR"] = in.Started.Addrs[0]
	in.Env["CAPACITY"] = "320"
	in.Restart()
	readLoop(in, 200, 800)
	b.await(lead, "All is well")
}

func TestNoSizeUnderTheMinimumIsAdvised(t *testing.T) {
	b := newTab(t)
	for memory, advice := range map[string]string{"32MiB": "The size is about right", "1GiB": "(a quarter of the room) would do about as well"} {
		in := harness.Start(t, harness.Env{"MAX_MEMORY": memory})
		in.Put("/keys/0", "v")
		readLoop(in, 1, 600)
		b.open(in.URL)
		b.await("#advice", advice)
	}
}

func TestAdviceKeepsRoomForTheLongestValue(t *testing.T) {
	in := harness.Start(t, harness.Env{"MAX_MEMORY": "256MiB", "DUMP_PATH": "off"}, harness.Plain)
	value := string(noise(6 << 20))
	in.Put("/keys/large", value).Want(http.StatusCreated)
	in.Put("/keys/0", "v").Want(http.StatusCreated)
	readLoop(in, 1, 600)
	b := openStatus(t, in.URL)
	b.await("#advice", "(half the room) would do about as well")
	b.await("#advice", "It is early to say")

	in.Env["MAX_MEMORY"] = regexp.MustCompile(`\d+MiB`).FindString(b.text("#advice"))
	in.Restart()
	in.Put("/keys/large", value).Want(http.StatusCreated)
}

func TestPreloadThatDoesNotFitIsTooSmallUntilTheTrafficChanges(t *testing.T) {
	in := harness.Start(t, harness.Env{"CAPACITY": "100"})
	putNumbered(in, "%d", 300, "v")
	for range 300 { // one read in eight is of a key that was kept
		in.Post("/batch/get", `{"keys":["0","1","2","3","4","5","6","299"]}`).Want(http.StatusOK)
	}
	b := openStatus(t, in.URL)
	b.await(lead, "The cache is too small: NEXCACHED_CAPACITY=400 (four times the room) would raise the hit ratio from 12% to 100%")

	in.Post("/batch/get", `{"keys":["299"`+strings.Repeat(`,"299"`, 999)+`]}`).Want(http.StatusOK)
	in.Post("/batch/get", `{"keys":["299"`+strings.Repeat(`,"299"`, 999)+`]}`).Want(http.StatusOK)
	b.await("#advice", "The estimate lags behind a change in the traffic")
	b.await(lead, "All is well")
}

// noise is a value that can't be compressed.
func noise(size int) []byte {
	value := make([]byte, size)
	for i := range value {
		value[i] = byte(rand.Uint32())
	}
	return value
}

// records is a value that compresses to about a third.
func records(size int) []byte {
	var value []byte
	for len(value) < size {
		value = fmt.Appendf(value, `{"id":%d,"name":"product %d","in_stock":true,"currency":"EUR"},`, rand.IntN(1e6), rand.IntN(1e4))
	}
	return value[:size]
}

var memoryAdvice = regexp.MustCompile(`too small: NEXCACHED_MAX_MEMORY=(\d+MiB) .* to (\d+)%`)

func TestMemoryAdviceKeepsItsPromise(t *testing.T) {
	harness.Slow(t)
	for name, c := range map[string]struct {
		value func(size int) []byte
		size  int
	}{"incompressible": {noise, 16 << 10}, "compressible": {records, 64 << 10}} {
		t.Run(name, func(t *testing.T) {
			loader := harness.NewLoader(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(c.value(c.size)) })
			in := harness.Start(t, harness.Env{"LOADER_URL": loader.URL, "MAX_MEMORY": "32MiB", "DUMP_PATH": "off"}, harness.Plain)
			// replay returns the hit ratio, in percent, of all its reads and of the last quarter.
			replay := func() (overall, late float64) {
				// With a tail so long that the advised size can't hold every key either.
				keys := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.5, 300, 1_000_000)
				var earlyHits int
				for i := range 20_000 {
					if i == 15_000 {
						earlyHits = in.Stats().Hits
					}
					in.Do("HEAD", fmt.Sprintf("/keys/%d", keys.Uint64()), "").Want(http.StatusOK)
				}
				stats := in.Stats()
				return 100 * stats.HitRatio, 100 * float64(stats.Hits-earlyHits) / 5000
			}
			replay()
			b := openStatus(t, in.URL)
			b.await(lead, "The cache is too small")
			if name == "compressible" {
				b.await("#compression", "Compression saves")
				b.await("#memory", "× by compression")
			}
			advice := memoryAdvice.FindStringSubmatch(b.text(lead))
			if advice == nil {
				t.Fatalf("the diagnosis is %q", b.text(lead))
			}
			promised, err := strconv.ParseFloat(advice[2], 64)
			harness.Check(t, err)

			in.Env["MAX_MEMORY"] = advice[1]
			in.Restart()
			overall, late := replay()
			t.Logf("%s, and it gave %.1f%%, and %.1f%% in the end", advice[0], overall, late)
			// The advice is of recent reads, so the slower the replay, the less its cold start counts.
			if promised < overall-5 || promised > late+5 {
				t.Error("that is over five points off")
			}
			if in.Stats().Evictions == 0 {
				t.Error("every key fits, so the promise was not put to the test")
			}
		})
	}
}
