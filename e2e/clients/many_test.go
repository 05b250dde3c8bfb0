package clients

import (
	"strconv"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

func numbered(n int) (keys []string, values map[string]string) {
	values = map[string]string{}
	for i := range n {
		keys = append(keys, strconv.Itoa(i))
		values[keys[i]] = "row " + keys[i]
	}
	return keys, values
}

func TestAPageCostsOneReadAndOneWriteForEachThousandKeys(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		p := newProxy(t, harness.Start(t, nil))
		d := a.connect(p.URL)
		keys, values := numbered(1500)
		d.do(command{Op: "getOrLoadMany"}).wantResult(map[string]string{})
		d.do(command{Op: "getOrLoadMany", Keys: keys[:50]}).wantLoading(keys[:50]...).finishMany(values).wantResult(only(values, keys[:50]))
		p.wantRequests(1, 1)
		d.do(command{Op: "getOrLoadMany", Keys: keys, Lease: forever}).wantLoading(keys[50:]...).finishMany(values).wantResult(values)
		p.wantRequests(3, 3)
		d.do(command{Op: "getOrLoadMany", Keys: keys}).wantResult(values)
		p.wantRequests(5, 3)
	})
}

// Rows that don't exist are not stored, so no caller finds them in the cache. None may wait for them one by one.
func TestCallersDoNotQueueForRowsThatAreLeftOut(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		p := newProxy(t, harness.Start(t, nil))
		d := a.connect(p.URL)
		keys, _ := numbered(10)
		page := command{Op: "getOrLoadMany", Keys: keys, Lease: forever}
		holder := d.do(page)
		for range 10 {
			d.send(page)
		}
		p.awaitLeaseReads(12) // each one's batch, and one wait for them all
		d.settle()
		d.send(command{Op: "finish", ID: holder.ID})

		loads := map[int]int{}
		for ended := 0; ended < 11; {
			e := a.next()
			if e.Kind == "loading" {
				loads[e.ID]++
				d.send(command{Op: "finish", ID: e.ID})
				continue
			}
			e.wantResult(map[string]string{})
			ended++
			if loads[e.ID] > 2 {
				t.Errorf("a caller loaded %d times", loads[e.ID])
			}
		}
		d.do(command{Op: "getOrLoad", Key: keys[0], Lease: forever}).finish("now it does").wantResult("now it does")
	})
}

func TestAPagesStaleRowsAreRefreshedInTheBackground(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		d := a.connect(in.URL)
		old := map[string]string{"a": "old", "b": "old"}
		d.do(command{Op: "setMany", Values: old, TTL: 1, Stale: forever}).wantResult(nil)
		eventually(t, "the values to expire", func() bool {
			return !strings.Contains(in.Get("/keys/b").Header.Get("Cache-Status"), "ttl=0")
		})

		page := command{Op: "getOrLoadMany", Keys: []string{"a", "b"}, Lease: forever}
		result, refresh := d.do(page), a.next()
		if result.Kind == "loading" {
			result, refresh = refresh, result
		}
		result.wantResult(old)
		d.do(page).wantResult(old)
		d.send(command{Op: "finish", ID: refresh.wantLoading("a", "b").ID, Values: map[string]string{"a": "new", "b": "new"}})
		eventually(t, "the new values", func() bool { return !strings.Contains(string(d.do(page).want("result").Value), "old") })
	})
}
