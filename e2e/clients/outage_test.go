package clients

import (
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// forever is a lease that outlasts harness.Patience, so no test passes by waiting for it to run out.
const forever = 300_000

func TestAFrozenCacheCostsOneTimeout(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		in.Put("/keys/k", `"cached"`)
		p := newProxy(t, in)
		d := a.start(config{URL: p.URL, Timeout: 300})
		in.Signal(syscall.SIGSTOP)

		for range 20 {
			d.do(command{Op: "getOrLoad", Key: "k", Lease: forever}).finish("computed").wantResult("computed")
		}
		d.do(command{Op: "getOrLoadMany", Keys: []string{"k"}}).wantLoading("k").finishMany(nil).want("result")
		p.awaitLeaseReads(1)
		p.wantRequests(1, 0)
		if strings.Count(d.warnings(), "unavailable") != 1 {
			t.Errorf("got the warnings %q, want one", d.warnings())
		}

		for _, op := range []string{"get", "getMany", "delete", "purge"} {
			d.do(command{Op: op, Key: "k", Keys: []string{"other"}, Tag: "other"}).want("unavailable")
		}
		eventually(t, "those calls to be tried", func() bool { return p.others.Load() == 4 })

		in.Signal(syscall.SIGCONT)
		d.awaitCache("k")
	})
}

// awaitCache calls getOrLoad, and nothing else, until it reads a key that is present.
func (d *driver) awaitCache(key string) {
	d.t.Helper()
	eventually(d.t, "getOrLoad to use the cache", func() bool {
		e := d.do(command{Op: "getOrLoad", Key: key})
		if e.Kind == "loading" {
			e.finish("computed").wantResult("computed")
		}
		return e.Kind == "result"
	})
}

func TestConnectionsThatWereDroppedSilentlyCostOneFailure(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		balancer := newBalancer(t, in)
		d := a.start(config{URL: balancer.url, Timeout: 2000})
		for i := range 16 {
			in.Get("/keys/" + strconv.Itoa(i) + "?lease=5m").Want(http.StatusNotFound)
			d.send(command{Op: "getOrLoad", Key: strconv.Itoa(i), Lease: forever})
		}
		eventually(t, "16 connections", func() bool { return balancer.accepted.Load() >= 16 })
		for i := range 16 {
			in.Put("/keys/"+strconv.Itoa(i), `"cached"`)
			a.next().wantResult("cached")
		}

		balancer.dropAll()
		d.do(command{Op: "get", Key: "0"}).want("unavailable")
		for range 16 {
			d.do(command{Op: "get", Key: "0"}).wantResult("cached")
		}
	})
}

func TestACacheThatIsDown(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, harness.Env{"ADDR": "127.0.0.1:" + harness.FreePort(t)})
		d := a.connect(in.URL)
		d.do(command{Op: "set", Key: "k", Value: "cached"}).wantResult(nil)
		in.Kill()

		d.do(command{Op: "getOrLoad", Key: "k"}).finish("computed").wantResult("computed")
		for _, op := range []string{"get", "getMany", "set", "setMany", "incr", "delete", "purge"} {
			d.do(command{Op: op, Key: "k", Keys: []string{"k"}, Values: map[string]string{"k": ""}, Tag: "t", By: 1}).want("unavailable")
		}

		in.Start()
		in.Put("/keys/k", `"back"`)
		d.do(command{Op: "getOrLoad", Key: "k"}).wantResult("back")
		d.do(command{Op: "get", Key: "k"}).wantResult("back")
	})
}

func TestAProxyThatAnswersInTheCachesPlace(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		other := harness.NewLoader(t, nil)
		d := a.connect(other.URL)
		for _, status := range []int{http.StatusTooManyRequests, http.StatusNotFound, http.StatusServiceUnavailable, http.StatusFound} {
			other.Serve(harness.Respond(status, "<h1>Not now</h1>"))
			d.do(command{Op: "getOrLoad", Key: "k"}).finish("computed").wantResult("computed")
			d.do(command{Op: "getOrLoadMany", Keys: []string{"k"}}).wantLoading("k").finishMany(nil).want("result")
			d.do(command{Op: "get", Key: "k"}).want("unavailable", strconv.Itoa(status))
			d.do(command{Op: "delete", Keys: []string{"k"}}).want("unavailable", strconv.Itoa(status))
		}
		if strings.Count(d.warnings(), "not from nexcached") != 1 {
			t.Errorf("got the warnings %q, want one", d.warnings())
		}
	})
}

func TestAnIncrementIsNeverSentTwice(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		increments := make(chan struct{}, 10)
		server := harness.NewLoader(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				increments <- struct{}{}
				panic(http.ErrAbortHandler)
			}
			w.WriteHeader(http.StatusNoContent)
		})
		d := a.connect(server.URL)
		d.do(command{Op: "set", Key: "n"}).wantResult(nil)
		d.do(command{Op: "incr", Key: "n", By: 1}).want("unavailable")
		if len(increments) != 1 {
			t.Errorf("it was sent %d times", len(increments))
		}
	})
}
