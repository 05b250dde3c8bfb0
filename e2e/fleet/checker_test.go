package fleet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

const (
	checkedKeys = 36
	// rest is the longest time between two writes to a key. It is well over the lease, or the next write would
	// hide an instance's failure to hear of one.
	rest = 2 * lease
)

// A checker writes and reads through three instances, and records it all. A value is its version. Keys with even
// numbers are put; the others change at the loader, and are then deleted or purged.
type checker struct {
	t         *testing.T
	instances []instance
	// victim is the last instance, which faults are aimed at. Few keys are written through it.
	victim instance

	mu        sync.Mutex
	histories [checkedKeys]history
	lastWrite [3]time.Time // that each instance acknowledged
}

func keyName(key int) string { return fmt.Sprintf("%s/%02d", []string{"put", "load"}[key%2], key) }

// check runs traffic before, during and after a fault, and expects no read to be out of date.
func check(t *testing.T, url, victimsURL string, fault func(*checker)) {
	c := &checker{t: t}
	// Each purge by prefix scans a table that grows with the memory. Under the race detector on a busy machine,
	// a large one takes longer than the lease, and no near copy would ever be used.
	env := harness.Env{"MAX_MEMORY": "32MiB", "LOADER_URL": "load/=" + harness.NewLoader(t, c.serveLatest).URL + "/{key}"}
	c.instances = []instance{join(t, url, env), join(t, url, env), join(t, victimsURL, env)}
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
		nearHits = append(nearHits, in.Stats().Fleet.NearHits)
	}
	for via, in := range c.instances {
		harness.Eventually(c.t, "near hits and writes", func() bool {
			return c.wroteSince(via, since) && in.Stats().Fleet.NearHits > nearHits[via]+checkedKeys/2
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
	c.mu.Lock()
	version := len(c.histories[key].writes) - 1
	c.mu.Unlock()
	time.Sleep(10 * time.Millisecond) // for writes to overtake it
	harness.Respond(http.StatusOK, strconv.Itoa(version), "Cache-Tag: "+keyName(key))(w, r)
}

func (c *checker) keepWriting(ctx context.Context, key int) {
	random, name, h := rand.New(rand.NewPCG(1, uint64(key))), keyName(key), &c.histories[key]
	for ctx.Err() == nil {
		w := write{via: random.IntN(2), pending: key%2 == 0}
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
		case key%2 == 0 && way < 4:
			reply = in.Put("/keys/"+name, value, "Cache-Tag: "+name)
		case key%2 == 0 && way == 4:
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
	reply := c.instances[via].Get("/keys/" + keyName(key))
	if key%2 == 0 && (reply.Status == http.StatusNotFound || reply.Status == http.StatusServiceUnavailable) {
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
		for _, r := range h.reads {
			age, tooOld := h.age(r)
			if oldest = max(oldest, age); tooOld {
				broken = append(broken, fmt.Sprintf("instance %d served version %d of %s, %v after a later one", r.via, r.version, keyName(key), age))
			}
		}
	}
	c.t.Logf("%d reads, %d writes; the oldest read was %v out of date", reads, writes, oldest)
	if len(broken) > 0 {
		c.t.Errorf("%d reads were out of date, among them:\n%s", len(broken), strings.Join(broken[:min(len(broken), 5)], "\n"))
	}
}
