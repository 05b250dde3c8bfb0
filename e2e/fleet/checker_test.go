package fleet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

const (
	// The keys from firstLeased on are computed under leases.
	firstLeased, checkedKeys = 36, 44
	// rest is the longest time between two writes to a key. It is well over maxLag, or the next write would
	// hide an instance's failure to hear of one.
	rest = 2 * maxLag
)

// A checker writes and reads through three instances, and records it all. A value is its version. Some keys are
// put. The others change at their source, and are then deleted or purged; the loader or a lease's holder reads that source.
type checker struct {
	t         *testing.T
	instances []instance
	// victim is the last instance, which faults are aimed at. Few keys are written through it.
	victim instance
	// leasing are the instances that know of leases.
	leasing []int

	mu        sync.Mutex
	histories [checkedKeys]history
	lastWrite [3]time.Time // that each instance acknowledged
}

func kind(key int) string {
	if key >= firstLeased {
		return "lease"
	}
	return []string{"put", "load"}[key%2]
}

func keyName(key int) string { return fmt.Sprintf("%s/%02d", kind(key), key) }

// check runs traffic before, during and after a fault, and expects no read to be out of date. With earlier,
// the second instance is of that release.
func check(t *testing.T, url, victimsURL string, fault func(*checker), earlier ...harness.Option) {
	c := &checker{t: t, leasing: []int{0, 1, 2}}
	if len(earlier) > 0 {
		c.leasing = []int{0, 2}
	}
	// Each purge by prefix scans a table that grows with the memory. Under the race detector on a busy machine,
	// a large one takes longer than maxLag, and no near copy would ever be used.
	env := harness.Env{"MAX_MEMORY": "32MiB", "LOADER_URL": "load/=" + harness.NewLoader(t, c.serveLatest).URL + "/{key}"}
	c.instances = []instance{join(t, url, env), join(t, url, env, earlier...), join(t, victimsURL, env)}
	c.victim = c.instances[2]

	ctx, stop := context.WithCancel(t.Context())
	var traffic sync.WaitGroup
	defer c.judge()
	defer traffic.Wait()
	defer stop()
	for key := range checkedKeys {
		c.histories[key].writes = []write{{}}
		traffic.Go(func() { c.keepWriting(ctx, key) })
	}
	for via := range c.instances {
		traffic.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				c.read(via, n/2%checkedKeys) // twice, so that near hits come however slow the round is
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	c.awaitService()
	fault(c)
	c.awaitService()
	time.Sleep(rest)
}

// awaitService waits until every instance has acknowledged a write and served many near hits, from now on.
func (c *checker) awaitService() {
	awaitReach(c.t, true, c.instances...)
	since := time.Now()
	var nearHits []int
	for _, in := range c.instances {
		nearHits = append(nearHits, statsOf(c.t, in).NearHits)
	}
	for via, in := range c.instances {
		harness.Eventually(c.t, "near hits and writes", func() bool {
			return c.wroteSince(via, since) && statsOf(c.t, in).NearHits > nearHits[via]+checkedKeys/2
		})
	}
}

func (c *checker) wroteSince(via int, since time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastWrite[via].After(since)
}

func (c *checker) serveLatest(w http.ResponseWriter, r *http.Request) {
	key, _ := strconv.Atoi(r.URL.Path[1:])
	harness.Respond(http.StatusOK, c.compute(key), "Cache-Tag: "+keyName(key))(w, r)
}

// compute reads a key's source, slowly enough for writes to overtake it.
func (c *checker) compute(key int) (version string) {
	defer time.Sleep(10 * time.Millisecond)
	c.mu.Lock()
	defer c.mu.Unlock()
	return strconv.Itoa(len(c.histories[key].writes) - 1)
}

// getLeased reads a key. Given its lease, it stores the value through another instance.
func (c *checker) getLeased(via, key int) harness.Reply {
	turn := slices.Index(c.leasing, via)
	if turn < 0 {
		return c.instances[via].Get("/keys/" + keyName(key))
	}
	reply := c.instances[via].Get("/keys/" + keyName(key) + "?lease=300ms")
	if token := reply.Header.Get("Lease"); token != "" {
		other := c.instances[c.leasing[(turn+1)%(len(c.leasing)-1)]] // never the victim, which may be paused
		put := other.Put("/keys/"+keyName(key), c.compute(key), "Lease: "+token, "Cache-Tag: "+keyName(key))
		if put.Status/100 != 2 && put.Status != http.StatusPreconditionFailed {
			put.Want(http.StatusServiceUnavailable)
		}
	}
	return reply
}

func (c *checker) keepWriting(ctx context.Context, key int) {
	random, name, h := rand.New(rand.NewPCG(1, uint64(key))), keyName(key), &c.histories[key]
	for ctx.Err() == nil {
		w := write{via: random.IntN(2), pending: kind(key) == "put"}
		if key < 8 {
			w.via = random.IntN(3)
		}
		c.mu.Lock()
		version := len(h.writes)
		h.writes = append(h.writes, w)
		c.mu.Unlock()

		in, value := c.instances[w.via], strconv.Itoa(version)
		var reply harness.Reply
		switch way := random.IntN(8); {
		case kind(key) == "put" && way < 4:
			reply = in.Put("/keys/"+name, value, "Cache-Tag: "+name)
		case kind(key) == "put" && way == 4:
			reply = in.Post("/batch/put", fmt.Sprintf(`{"entries":[{"key":%q,"value":%q,"tags":[%[1]q]}]}`, name, value))
		default:
			reply = in.Delete([]string{"/keys/", "/keys?tag=", "/keys?prefix="}[way%3] + name)
		}
		if reply.Status/100 == 2 {
			c.mu.Lock()
			c.lastWrite[w.via] = time.Now()
			h.writes[version] = write{via: w.via, acknowledged: c.lastWrite[w.via]}
			c.mu.Unlock()
		} else {
			reply.Want(http.StatusServiceUnavailable)
		}
		select {
		case <-ctx.Done():
		case <-time.After([]time.Duration{rest / 20, rest}[random.IntN(2)] - time.Duration(random.Int64N(int64(rest/20)))):
		}
	}
}

func (c *checker) read(via, key int) {
	r := read{via: via, began: time.Now()}
	var reply harness.Reply
	if kind(key) == "lease" {
		reply = c.getLeased(via, key)
	} else {
		reply = c.instances[via].Get("/keys/" + keyName(key))
	}
	if kind(key) != "load" && (reply.Status == http.StatusNotFound || reply.Status == http.StatusServiceUnavailable) {
		return // a cache may lose a value, and with no loader it can't read one in an outage
	}
	var err error
	if r.version, err = strconv.Atoi(reply.Want(http.StatusOK).Body); err != nil {
		c.t.Errorf("%v, want a version", reply)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.histories[key].reads = append(c.histories[key].reads, r)
}

func (c *checker) judge() {
	var (
		reads, writes int
		oldest        time.Duration
		broken        []string
	)
	for key, h := range c.histories {
		reads, writes = reads+len(h.reads), writes+len(h.writes)-1
		outdated, age := h.outdated(keyName(key))
		broken, oldest = append(broken, outdated...), max(oldest, age)
	}
	if !c.t.Failed() && !slices.ContainsFunc(c.histories[firstLeased:], func(h history) bool { return len(h.reads) > 0 }) {
		c.t.Error("no value that a lease stored was ever read")
	}
	c.t.Logf("%d reads, %d writes; the oldest read was %v out of date", reads, writes, oldest)
	reportOutdated(c.t, broken)
}
