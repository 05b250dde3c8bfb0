package fleet

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

// long is a value that travels on a connection of its own.
var long = strings.Repeat("0123456789", 30_000)

func TestOutage(t *testing.T) {
	p, loader := startProxy(t, harness.StartValkey(t, harness.ValkeyServer)), harness.NewLoader(t, harness.Respond(http.StatusOK, "loaded"))
	in := join(t, p.url, harness.Env{"LOADER_URL": "load/=" + loader.URL})
	in.Put("/keys/k", "v").Want(http.StatusCreated)

	inTime(t, "noticing", 1500*time.Millisecond, func() time.Duration {
		p.dropping.Store(false)
		awaitReach(t, true, in)
		keepNear(t, in, "k", "v")
		p.dropping.Store(true)
		began := time.Now()
		awaitReach(t, false, in)
		return time.Since(began)
	})
	in.AwaitLog("out of reach")
	in.Get("/readyz").Want(http.StatusOK)
	if metrics := in.Get("/metrics").Body; !strings.Contains(metrics, "\nnexcached_fleet_reachable 0\n") {
		t.Errorf("the metrics don't show the outage:\n%s", metrics)
	}

	inTime(t, "refusing every request", time.Second, func() time.Duration {
		began := time.Now()
		for _, reply := range []harness.Reply{
			in.Get("/keys/k"), in.Get("/keys/load/k?load=never"), in.Get("/keys"), in.Get("/dump"),
			in.Put("/keys/k", "v"), in.Put("/keys/k", long), in.Put("/keys/k", "v", "If-Match: *"), in.Post("/incr/n", ""),
			in.Delete("/keys/k"), in.Delete("/keys?tag=t"), in.Post("/batch/delete", `{"keys":["k"]}`), putMany(in, "k", 2, "v"),
			in.Put("/dump", `{"entries":[{"key":"k","value":"v"}]}`),
		} {
			reply.WantProblem(http.StatusServiceUnavailable, "Valkey")
		}
		return time.Since(began)
	})
	if reply := in.Post("/batch/get", `{"keys":["k","load/b"]}`); !strings.Contains(reply.Body, `"loaded"`) || !strings.Contains(reply.Body, `"status":503`) {
		t.Errorf("%v, want one key loaded and one failed", reply)
	}

	began, calls := time.Now(), len(loader.Calls())
	for time.Since(began) < 2*maxLag+maxLag/2 {
		in.Get("/keys/load/k").WantValue("loaded")
	}
	if calls, most := len(loader.Calls())-calls, int(time.Since(began)/maxLag)+2; calls < 2 || calls > most {
		t.Errorf("the loader was called %d times, want once a second", calls)
	}

	p.dropping.Store(false)
	awaitReach(t, true, in)
	in.Get("/keys/k").WantValue("v")
	time.Sleep(maxLag) // what the outage loaded lasts no longer
	in.Get("/keys/load/k?load=never").Want(http.StatusNotFound)
}

func TestStartAndStopInAnOutage(t *testing.T) {
	harness.Slow(t)
	p := startProxy(t, harness.StartValkey(t, harness.ValkeyServer))
	p.dropping.Store(true)
	in := harness.New(t, harness.Fleet(p.url))
	inTime(t, "a start and a stop", 2*time.Second, func() time.Duration {
		began := time.Now()
		in.Start()
		in.Stop()
		return time.Since(began)
	})
	in.Start()
	in.Get("/readyz").Want(http.StatusOK)
	in.Put("/keys/k", "v").Want(http.StatusServiceUnavailable)
	p.dropping.Store(false)
	awaitReach(t, true, in)
	in.Put("/keys/k", "v").Want(http.StatusCreated)
}

func TestLongValuesWorkAtOnceAfterAnOutage(t *testing.T) {
	v := harness.StartValkey(t, harness.ValkeyServer)
	p := startProxy(t, v)
	direct, proxied := join(t, v.URL(), nil), join(t, p.url, nil)
	putAtOnce := func(in instance, acknowledged bool) {
		var all sync.WaitGroup
		for range 12 {
			all.Go(func() {
				if reply := in.Put("/keys/k", long); reply.Status/100 == 2 != acknowledged {
					t.Errorf("%v, want acknowledged to be %v", reply, acknowledged)
				}
			})
		}
		all.Wait()
	}

	p.dropping.Store(true) // connections that never open
	putAtOnce(proxied, false)
	p.dropping.Store(false)
	awaitReach(t, true, proxied)
	putAtOnce(proxied, true)

	putAtOnce(direct, true) // connections that die while idle
	v.Kill()
	awaitReach(t, false, direct)
	v.Start()
	awaitReach(t, true, direct)
	putAtOnce(direct, true)
}

func TestFullValkeyThatEvictsNothing(t *testing.T) {
	v := harness.StartValkey(t, harness.ValkeyServer)
	in := join(t, v.URL(), loading(harness.NewLoader(t, harness.Respond(http.StatusOK, "loaded"))))
	in.Put("/keys/k", "v").Want(http.StatusCreated)
	v.Do("CONFIG", "SET", "maxmemory", "1")

	in.Put("/keys/k", "new").WantProblem(http.StatusServiceUnavailable, "maxmemory-policy")
	in.Get("/keys/k").WantValue("v")
	in.Get("/keys/other").WantValue("loaded")
	wantCount(t, in.Delete("/keys?all=true"), "deleted", 1)
}

// A managed service or an operator points one name at the new primary, and the old one keeps its connections.
func TestInstanceFollowsANameToTheNewPrimary(t *testing.T) {
	harness.Slow(t)
	for _, program := range []string{harness.ValkeyServer, harness.RedisServer} {
		t.Run(program, func(t *testing.T) {
			old, next := harness.StartValkey(t, program), harness.StartValkey(t, program, replicating)
			p := startProxy(t, old)
			in := join(t, p.url, nil)
			in.Put("/keys/k", long).Want(http.StatusCreated)

			old.Do("REPLICAOF", "127.0.0.1", next.Port)
			in.AwaitLog("READONLY")
			time.Sleep(maxLag) // the name changes later than the role
			p.to.Store(next)
			awaitReach(t, true, in)
			in.Get("/keys/k").Want(http.StatusNotFound)
			in.Put("/keys/k", long).Want(http.StatusCreated)
			harness.Eventually(t, "the old connections to close", func() bool {
				return !strings.Contains(old.Text("CLIENT", "LIST"), "name=nexcached")
			})
		})
	}
}

// A primary that may have been replaced must answer no poll. This is the setting that tells it so.
func TestPrimaryThatHasLostItsReplicasIsAnOutage(t *testing.T) {
	v := harness.StartValkey(t, harness.ValkeyServer)
	in := join(t, v.URL(), nil)
	in.Put("/keys/k", "v").Want(http.StatusCreated)
	v.Do("CONFIG", "SET", "min-replicas-to-write", "1")
	time.Sleep(maxLag)
	in.Get("/keys/k").Want(http.StatusServiceUnavailable)
	in.AwaitLog("NOREPLICAS")
}
