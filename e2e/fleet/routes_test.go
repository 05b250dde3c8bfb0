package fleet

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

// useEveryRoute writes through one instance, and expects to see it through another.
func useEveryRoute(t *testing.T, url string) {
	loader := harness.NewLoader(t, func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(600 * time.Millisecond) // so that the claim is renewed
		harness.Respond(http.StatusOK, "loaded")(w, r)
	})
	env := harness.Env{"LOADER_URL": "load/=" + loader.URL}
	a, b := join(t, url, env), join(t, url, env)

	etag := a.Put("/keys/k?ttl=never", "v", "Content-Type: text/x", "Cache-Tag: t,u").Want(http.StatusCreated).Header.Get("ETag")
	b.Get("/keys/k").WantValue("v").WantHeader("ETag", etag).WantHeader("Content-Type", "text/x").
		WantHeader("Cache-Tag", "t,u").WantHeader("Cache-Status", "nexcached; hit")
	b.Put("/keys/k", "w", "If-None-Match: *").Want(http.StatusPreconditionFailed)
	b.Put("/keys/k", "w", "If-Match: "+etag).Want(http.StatusNoContent)
	a.Delete("/keys/k", "If-Match: "+etag).Want(http.StatusPreconditionFailed)
	wantStatus(t, a.Get("/keys/k?touch=100h").WantValue("w"), "ttl=3")

	a.Put("/keys/long", long).Want(http.StatusCreated)
	b.Get("/keys/long").WantValue(long)
	a.Post("/incr/n?by=9007199254740992", "").WantValue("9007199254740992")
	b.Post("/incr/n", "").WantValue("9007199254740993")
	a.Get("/keys/load/k").WantValue("loaded")
	b.Get("/keys/load/k").WantValue("loaded")
	loader.WantCalls(1)

	const many, all = 600, 604
	wantCount(t, putMany(a, "many/", many, "v"), "stored", many)
	if got := strings.Count(b.Post("/batch/get", batch("keys", `"many/%d"`, many+5)).Body, `"value":"v"`); got != many {
		t.Errorf("a batch got %d entries, want %d", got, many)
	}
	for query, want := range map[string]int{"": all, "prefix=many/1": 111, "tag=many,none": many} {
		if got := countListed(query, a, b); got != want {
			t.Errorf("?%s lists %d keys, want %d", query, got, want)
		}
	}
	dump := b.Get("/dump").Want(http.StatusOK).Body
	b.Post("/dump", "").Want(http.StatusConflict)

	wantCount(t, a.Post("/batch/delete", batch("keys", `"many/%d"`, 10)), "deleted", 10)
	wantCount(t, a.Delete("/keys?prefix=many/1"), "deleted", 110)
	wantCount(t, a.Delete("/keys?tag=many,none"), "deleted", many-120)
	a.Delete("/keys/long").Want(http.StatusNoContent)
	time.Sleep(maxLag)
	for _, key := range []string{"many/0", "many/100", "many/200", "long"} {
		b.Get("/keys/" + key).Want(http.StatusNotFound)
	}
	wantCount(t, b.Put("/dump", dump), "stored", many+1)
	a.Get("/keys/long").WantValue(long)
	wantCount(t, a.Delete("/keys?all=true"), "deleted", all)
}

// countListed walks a listing, each page from the next instance.
func countListed(query string, instances ...instance) int {
	listed := map[string]bool{}
	for n, cursor := 0, ""; ; n++ {
		page := harness.Decode[struct {
			Keys   []struct{ Key string }
			Cursor string
		}](instances[n%len(instances)].Get("/keys?limit=100&" + query + cursor).Want(http.StatusOK))
		for _, entry := range page.Keys {
			listed[entry.Key] = true
		}
		if cursor = "&cursor=" + page.Cursor; page.Cursor == "" {
			return len(listed)
		}
	}
}

func TestCountersAndConditionsAreAtomicAcrossInstances(t *testing.T) {
	const workers, rounds = 6, 20
	url := harness.StartValkey(t, harness.ValkeyServer).URL()
	instances := []instance{join(t, url, nil), join(t, url, nil), join(t, url, nil)}
	instances[0].Put("/keys/swapped", "0").Want(http.StatusCreated)
	var all sync.WaitGroup
	for worker := range workers {
		in := instances[worker%len(instances)]
		all.Go(func() {
			for done := 0; done < rounds && !t.Failed(); {
				old := in.Get("/keys/swapped").Want(http.StatusOK)
				n, _ := strconv.Atoi(old.Body)
				if reply := in.Put("/keys/swapped", strconv.Itoa(n+1), "If-Match: "+old.Header.Get("ETag")); reply.Status != http.StatusPreconditionFailed {
					reply.Want(http.StatusNoContent)
					in.Post("/incr/counted", "").Want(http.StatusOK)
					done++
				}
			}
		})
	}
	all.Wait()
	newcomer := join(t, url, nil)
	newcomer.Get("/keys/swapped").WantValue(strconv.Itoa(workers * rounds))
	newcomer.Get("/keys/counted").WantValue(strconv.Itoa(workers * rounds))
}

func TestNearHitsMakeNoCall(t *testing.T) {
	v := harness.StartValkey(t, harness.ValkeyServer)
	a, b := join(t, v.URL(), nil), join(t, v.URL(), nil)
	a.Put("/keys/k", "v").Want(http.StatusCreated)
	time.Sleep(maxLag) // or news of the write could drop the copy
	keepNear(t, b, "k", "v")
	v.Do("CONFIG", "RESETSTAT")
	before := *b.Stats().Fleet
	for range 200 {
		b.Get("/keys/k").WantValue("v")
	}
	// Each read of an entry in Valkey looks it up in the index. A stall of the machine can end the trust in the copy, and so a few.
	after, lookups := b.Stats().Fleet, 0
	if _, calls, found := strings.Cut(v.Info("cmdstat_zscore"), "calls="); found {
		lookups, _ = strconv.Atoi(calls[:strings.Index(calls, ",")])
	}
	if near := after.NearHits - before.NearHits; before.SharedHits == 0 || near < 150 || lookups != 200-near {
		t.Errorf("from %+v to %+v with %d reads in Valkey, want near hits that make none", before, *after, lookups)
	}
	metrics := b.Get("/metrics").Body
	for name, want := range map[string]int{"reachable": 1, "near_hits_total": after.NearHits, "shared_hits_total": after.SharedHits} {
		if line := fmt.Sprintf("\nnexcached_fleet_%s %d\n", name, want); !strings.Contains(metrics, line) {
			t.Errorf("the metrics lack %q", line)
		}
	}
}

func TestBatchesArePipelined(t *testing.T) {
	v := harness.StartValkey(t, harness.ValkeyServer)
	a, b := join(t, v.URL(), nil), join(t, v.URL(), nil)
	keys := batch("keys", `"k%d"`, 1000)
	v.Do("CONFIG", "RESETSTAT")
	wantCount(t, putMany(a, "k", 500, "v"), "stored", 500)
	time.Sleep(maxLag)
	b.Post("/batch/get", keys).Want(http.StatusOK)
	wantCount(t, a.Post("/batch/delete", keys), "deleted", 500)
	calls, _, _ := strings.Cut(strings.TrimPrefix(v.Info("cmdstat_evalsha"), "calls="), ",")
	if n, err := strconv.Atoi(calls); err != nil || n > 250 {
		t.Errorf("2500 keys took %q calls, polls included", calls)
	}
}

func TestNamespacesAreApart(t *testing.T) {
	url := harness.StartValkey(t, harness.ValkeyServer).URL()
	ours, theirs := join(t, url, nil), join(t, url, harness.Env{"VALKEY_NAMESPACE": "test:{0}"})
	ours.Put("/keys/k", "ours").Want(http.StatusCreated)
	theirs.Put("/keys/k", "theirs").Want(http.StatusCreated)
	wantCount(t, theirs.Delete("/keys?all=true"), "deleted", 1)
	join(t, url, nil).Get("/keys/k").WantValue("ours")
}

func TestConsistentReadsLoseNoUpdate(t *testing.T) {
	url := harness.StartValkey(t, harness.ValkeyServer).URL()
	instances := []instance{join(t, url, nil), join(t, url, nil)}
	instances[0].Put("/keys/cart", "").Want(http.StatusCreated)
	for n := range 40 {
		in, cart := instances[n%2], strings.Repeat("x", n)
		if n%4 < 2 {
			in.Get("/keys/cart", "Cache-Control: no-cache").WantValue(cart)
		} else {
			harness.WantText(t, in.Post("/batch/get", `{"keys":["cart"]}`, "Cache-Control: no-cache").Body, `"`+cart+`"`)
		}
		in.Put("/keys/cart", cart+"x").Want(http.StatusNoContent)
	}
}

// Slow readers hold all the long values that they may, and then a batch asks for five others.
func TestBatchWaitsForSlowReadersOnlyOnce(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	const size, slow, wait = 4 << 20, 5, 2 * time.Second
	in := join(t, harness.StartValkey(t, harness.ValkeyServer).URL(), harness.Env{"MAX_MEMORY": "108MiB", "COMPRESSION": "false"})
	for i := range 5 + slow {
		in.Put("/keys/"+strconv.Itoa(i), strings.Repeat("v", size)).Want(http.StatusCreated)
	}
	for i := range slow {
		in.Dial().Begin(http.MethodGet, "/keys/"+strconv.Itoa(5+i))
	}
	harness.Eventually(t, "a reader to be refused", func() bool { return in.Stats().Refusals > 0 })
	inTime(t, "the batch", 3*wait, func() time.Duration {
		began := time.Now()
		harness.WantText(t, in.Post("/batch/get", batch("keys", `"%d"`, 5)).Body, `"status":503`)
		return time.Since(began)
	})
}
