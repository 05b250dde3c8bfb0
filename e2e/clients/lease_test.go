package clients

import (
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

var getOrLoad = command{Op: "getOrLoad", Key: "report\n1", Tags: []string{"reports"}, Lease: forever}

func TestACrowdSharesOneRequest(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		p := newProxy(t, harness.Start(t, nil))
		d := a.connect(p.URL)
		holder := d.do(getOrLoad)
		for range 599 {
			d.send(getOrLoad)
		}
		d.settle()
		holder.finish("once").wantResult("once")
		for range 599 {
			a.next().wantResult("once")
		}
		// On a busy machine a few threads may start only after the write, and they read again.
		if reads := p.leaseReads.Load(); reads > 10 {
			t.Errorf("600 callers sent %d reads", reads)
		}
	})
}

func TestACrowdSharesOneFailure(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		d := a.connect(harness.Start(t, nil).URL)
		for range 30 {
			d.send(getOrLoad)
		}
		loads := 0
		for ended := 0; ended < 30; {
			e := a.next()
			if e.Kind == "loading" {
				loads++
				time.Sleep(100 * time.Millisecond) // as long as the load takes
				d.send(command{Op: "fail", ID: e.ID, Value: "no database"})
				continue
			}
			e.want("error", "no database")
			ended++
		}
		if loads > 3 {
			t.Errorf("the load ran %d times", loads)
		}
	})
}

func TestProcessesDoNotQueueBehindAFailure(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		p := newProxy(t, harness.Start(t, nil))
		holder := a.connect(p.URL).do(getOrLoad)
		for range 4 {
			a.connect(p.URL).send(getOrLoad)
		}
		p.awaitLeaseReads(5)
		time.Sleep(100 * time.Millisecond) // for the last read to get from the proxy to the server
		for range 2 {
			holder.want("loading").from.send(command{Op: "fail", ID: holder.ID})
			holder = a.nextOf("loading")
		}
		// The last three run side by side: none of them has ended.
		a.nextOf("loading")
		a.nextOf("loading")
	})
}

func TestACallInsideItsOwnLoadDoesNotWait(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		d := a.connect(harness.Start(t, nil).URL)
		nested := getOrLoad
		nested.Nested = true
		d.do(nested).finish("inner").wantResult("inner")
		d.do(getOrLoad).wantResult("inner")
	})
}

func TestAnEntryThatDoesNotDecodeIsReplaced(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		d := a.connect(in.URL)
		for _, key := range []string{"one", "a", "b"} {
			in.Put("/keys/"+key, "<html>")
		}
		in.Put("/keys/good", `"cached"`)
		d.do(command{Op: "getOrLoad", Key: "one"}).finish("new").wantResult("new")
		many := d.do(command{Op: "getOrLoadMany", Keys: []string{"a", "b", "good", "absent"}}).wantLoading("a", "b", "absent")
		many.finishMany(map[string]string{"a": "new", "b": "new"}).wantResult(map[string]string{"a": "new", "b": "new", "good": "cached"})
		for _, key := range []string{"one", "a", "b"} {
			in.Get("/keys/" + key).WantValue(`"new"`)
		}
	})
}

func TestAWriteDuringTheComputationWins(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		d := a.connect(harness.Start(t, nil).URL)
		get := command{Op: "get", Key: getOrLoad.Key}
		for _, removal := range []command{
			{Op: "delete", Keys: []string{getOrLoad.Key}}, {Op: "purge", Tag: "reports"}, {Op: "purge", Prefix: new("report")},
		} {
			holder := d.do(getOrLoad)
			d.do(removal).wantResult(0)
			holder.finish("old").wantResult("old")
			d.do(get).wantResult(nil)
		}
		holder := d.do(getOrLoad)
		d.do(command{Op: "set", Key: getOrLoad.Key, Value: "new"}).wantResult(nil)
		holder.finish("old").wantResult("old")
		d.do(getOrLoad).wantResult("new")
		if d.warnings() != "" {
			t.Error("losing to a write is no cause for a warning")
		}
	})
}

func TestAKilledHolderIsReplaced(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		doomed, survivor := a.connect(in.URL), a.connect(in.URL)
		short := getOrLoad
		short.Lease = 300
		doomed.do(short).want("loading")
		for range 10 {
			survivor.send(getOrLoad)
		}
		doomed.kill()

		successor := a.next()
		successor.finish("second").wantResult("second")
		for range 9 {
			a.next().wantResult("second")
		}
	})
}

func TestALeaseThatIsNotUsedIsGivenUp(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		d := a.connect(harness.Start(t, harness.Env{"MAX_VALUE": "64KiB"}).URL)
		holder := d.do(getOrLoad).want("loading")
		d.do(command{Op: "fail", ID: holder.ID, Value: "no database"}).want("error", "no database")

		badTTL := getOrLoad
		badTTL.TTL = -1000
		d.do(badTTL).finish("value").want("error", "400")

		tooLarge := strings.Repeat("x", 100_000)
		d.do(getOrLoad).finish(tooLarge).wantResult(tooLarge)
		harness.WantText(t, d.warnings(), "413")

		d.do(getOrLoad).finish("value").wantResult("value")
		d.do(getOrLoad).wantResult("value")
	})
}

func TestAWaitIsNoTimeoutUntilTheCacheFreezes(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		p := newProxy(t, in)
		d := a.start(config{URL: p.URL, Timeout: 1000})
		for i := range 10 {
			in.Get("/keys/" + strconv.Itoa(i) + "?lease=5m").Want(http.StatusNotFound)
			d.send(command{Op: "getOrLoad", Key: strconv.Itoa(i), Lease: forever})
		}
		// A client sends at most four checks to a timeout.
		eventually(t, "more than a timeout to pass", func() bool { return p.checks.Load() > 5 })
		if len(a.events) > 0 {
			t.Fatalf("a caller stopped waiting: %v", a.next())
		}
		in.Signal(syscall.SIGSTOP)
		for range 10 {
			a.next().want("loading")
		}
		p.wantRequests(10, 0)
	})
}

func TestACallerThatWaitsInVainComputesAndStoresNothing(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		in.Get("/keys/k?lease=5m").Want(http.StatusNotFound)
		p := newProxy(t, in)
		a.connect(p.URL).do(command{Op: "getOrLoad", Key: "k", Lease: 20}).finish("mine").wantResult("mine")
		p.wantRequests(2, 0)
	})
}

func TestACallerDoesNotWaitForEverForALoadOfItsProcess(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		d := a.connect(harness.Start(t, nil).URL)
		d.do(getOrLoad).want("loading")
		d.do(command{Op: "getOrLoad", Key: getOrLoad.Key, Lease: 20}).finish("mine").wantResult("mine")
	})
}

func TestARunningLoadKeepsItsLeases(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		p := newProxy(t, in)
		d := a.connect(p.URL)
		one := d.do(command{Op: "getOrLoad", Key: "one", Lease: 2000})
		many := d.do(command{Op: "getOrLoadMany", Keys: []string{"a", "b"}, Lease: 2000})
		eventually(t, "four extensions of each, which take more than a lease", func() bool { return p.extensions.Load() >= 12 })
		one.finish("slow").wantResult("slow")
		many.finishMany(map[string]string{"a": "slow", "b": "slow"}).want("result")
		for _, key := range []string{"one", "a", "b"} {
			in.Get("/keys/" + key).WantValue(`"slow"`)
		}
	})
}

func TestALeaseThatRanOutIsReported(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		d := a.connect(in.URL)
		holder := d.do(command{Op: "getOrLoad", Key: "k", Lease: 1000})
		harness.Check(t, d.process.Signal(syscall.SIGSTOP))
		in.Get("/keys/k?lease=5m").Want(http.StatusNotFound) // takes over once the first lease has run out
		in.Get("/keys/k?lease=1s").Want(http.StatusNotFound) // waits in vain, so it has run out by the holder's clock too
		harness.Check(t, d.process.Signal(syscall.SIGCONT))
		holder.finish("late").wantResult("late")
		eventually(t, "a warning", func() bool { return strings.Contains(d.warnings(), "outlasted the lease") })
	})
}

func TestAStaleValueIsRefreshedInTheBackground(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		d := a.connect(in.URL)
		d.do(command{Op: "set", Key: "k", Value: "old", TTL: 1, Stale: forever}).wantResult(nil)
		eventually(t, "the value to expire", func() bool {
			return !strings.Contains(in.Get("/keys/k").Header.Get("Cache-Status"), "ttl=0")
		})

		read := command{Op: "getOrLoad", Key: "k", Lease: forever}
		result, refresh := d.do(read), a.next()
		if result.Kind == "loading" {
			result, refresh = refresh, result
		}
		result.wantResult("old")
		d.do(read).wantResult("old")
		d.send(command{Op: "finish", ID: refresh.want("loading").ID, Value: "new"})
		eventually(t, "the new value", func() bool { return string(d.do(read).want("result").Value) == `"new"` })
	})
}

func TestWaitersHoldUpNoOtherCall(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		p := newProxy(t, in)
		d := a.connect(p.URL)
		values := map[string]string{}
		for i := range 150 {
			key := strconv.Itoa(i)
			values[key] = "written"
			in.Get("/keys/" + key + "?lease=5m").Want(http.StatusNotFound)
			d.send(command{Op: "getOrLoad", Key: key, Lease: forever})
		}
		d.do(command{Op: "incr", Key: "n", By: 1}).wantResult(1)
		p.awaitLeaseReads(150)
		a.connect(in.URL).send(command{Op: "setMany", Values: values})
		for range 151 {
			if e := a.next(); e.from == d {
				e.wantResult("written")
			}
		}
	})
}
