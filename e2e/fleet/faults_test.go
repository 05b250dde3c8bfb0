package fleet

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

// outlast lets every key be written, and that write grow older than maxLag.
func outlast() { time.Sleep(rest + maxLag + maxLag/4) }

// pauseVictim stops an instance for a while. When it wakes, a read of every key is waiting for it.
func (c *checker) pauseVictim(meanwhile func()) {
	var reads sync.WaitGroup
	defer reads.Wait()
	c.victim.Signal(syscall.SIGSTOP)
	defer c.victim.Signal(syscall.SIGCONT)
	meanwhile()
	for key := range checkedKeys {
		reads.Go(func() { c.read(2, key) })
	}
	time.Sleep(maxLag / 10)
}

func TestNoOldReadFromAPausedInstance(t *testing.T) {
	url := harness.StartValkey(t, harness.ValkeyServer).URL()
	check(t, url, url, func(c *checker) { c.pauseVictim(outlast) })
}

func TestNoOldReadWhenTrafficIsDropped(t *testing.T) {
	harness.Slow(t)
	v := harness.StartValkey(t, harness.ValkeyServer)
	p := startProxy(t, v)
	check(t, v.URL(), p.url, func(c *checker) {
		p.dropping.Store(true)
		outlast()
		awaitReach(t, false, c.victim)
		p.dropping.Store(false)
	})
}

func TestNoOldReadAfterARestartFromAnOldSnapshot(t *testing.T) {
	harness.Slow(t)
	for _, program := range []string{harness.ValkeyServer, harness.RedisServer} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			v := harness.StartValkey(t, program)
			check(t, v.URL(), v.URL(), func(*checker) {
				v.Do("SAVE")
				outlast()
				v.Kill()
				v.Start()
				if v.Info("rdb_last_load_keys_loaded") == "0" {
					t.Error("the snapshot brought nothing back")
				}
			})
		})
	}
}

func TestNoOldReadAfterFlushAll(t *testing.T) {
	harness.Slow(t)
	v := harness.StartValkey(t, harness.ValkeyServer)
	check(t, v.URL(), v.URL(), func(*checker) {
		for range 3 {
			v.Do("FLUSHALL")
			time.Sleep(maxLag * 3 / 4)
		}
	})
}

// A random policy evicts the fleet's logs and indexes too.
func TestNoOldReadWhileValkeyEvicts(t *testing.T) {
	harness.Slow(t)
	v := harness.StartValkey(t, harness.ValkeyServer, "maxmemory 4mb", "maxmemory-policy allkeys-random")
	check(t, v.URL(), v.URL(), func(c *checker) {
		for n, end := 0, time.Now().Add(2*rest); time.Now().Before(end) || n < 100; n++ {
			putMany(c.instances[n%2], "filler/"+strconv.Itoa(n)+"/", 10, strings.Repeat("v", 8000))
			time.Sleep(25 * time.Millisecond)
		}
		if v.Info("evicted_keys") == "0" {
			t.Error("Valkey evicted nothing")
		}
	})
}

func TestNoOldReadAfterTheLogIsOverrun(t *testing.T) {
	harness.Slow(t)
	v := harness.StartValkey(t, harness.ValkeyServer)
	check(t, v.URL(), v.URL(), func(c *checker) {
		c.pauseVictim(func() {
			outlast()
			const changes = 34_000
			for range changes / 1000 {
				c.instances[0].Post("/batch/delete", batch("keys", `"%d"`, 1000)).Want(http.StatusOK)
			}
			if kept, _ := strconv.Atoi(v.Text("LLEN", partition+":changes")); kept == 0 || kept >= changes {
				t.Errorf("the log holds %d of %d changes, so it was not overrun", kept, changes)
			}
		})
	})
}

func TestNoOldReadAfterASentinelFailover(t *testing.T) {
	harness.Slow(t)
	s := startSentinelSet(t, harness.ValkeyServer)
	check(t, s.url(), s.url(), func(*checker) { failOver(t, s.primary, s.replica) })
}

func TestNoOldReadAfterAClusterFailover(t *testing.T) {
	harness.Slow(t)
	c := startCluster(t, harness.ValkeyServer)
	check(t, c.url(), c.url(), func(*checker) { failOver(t, c.primaries[0], c.replica) })
}

// failOver has a replica that holds old values take over.
func failOver(t *testing.T, primary, replica server) {
	cutReplicas(primary)
	time.Sleep(rest)
	if len(replica.Strings("KEYS", "*:entry:*")) == 0 {
		t.Error("the replica holds no entry that could be revived")
	}
	primary.Kill()
	awaitPromotion(t, replica)
}

func TestNoOldReadDuringASlotMigration(t *testing.T) {
	harness.Slow(t)
	c := startCluster(t, harness.ValkeyServer)
	from, to := c.primaries[1], c.primaries[2]
	check(t, c.url(), c.url(), func(checker *checker) {
		c.migrate(from, to, func() { time.Sleep(rest) })
		if left := usedSlots(from); len(left) > 0 {
			t.Errorf("the slots %v have not moved", left)
		}
		checker.awaitService()
		// And back, all at once, as Valkey 9 can.
		to.Do("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", strconv.Itoa(2*slots/3), strconv.Itoa(slots-1), "NODE", id(from))
		harness.Eventually(t, "the slots to move", func() bool { return strings.Contains(to.Text("CLUSTER", "GETSLOTMIGRATIONS"), "state:success") })
	})
}

// partition is the name under which a single primary holds the fleet.
const partition = "nexcached:test:{0}"

func TestLosingAnyOfValkeysKeysHidesNothingFromAPurge(t *testing.T) {
	for _, lost := range []string{"", ":changes", ":purges", ":index", ":tag:t", ":entry:k"} {
		t.Run("partition"+lost, func(t *testing.T) {
			t.Parallel()
			v, loader := harness.StartValkey(t, harness.ValkeyServer), harness.NewLoader(t, nil)
			a, b := join(t, v.URL(), loading(loader)), join(t, v.URL(), loading(loader))
			a.Put("/keys/k", "old", "Cache-Tag: t").Want(http.StatusCreated)
			keepNear(t, b, "k", "old")
			early := b.Go(http.MethodGet, "/keys/loaded", "")
			overtaken := loader.Next()
			lose := func() { v.Do("DEL", partition+lost) }

			a.Delete("/keys?tag=other").Want(http.StatusOK)
			if v.Text("EXISTS", partition+lost) != "1" {
				t.Fatal("there is no such key to lose")
			}
			lose()
			a.Delete("/keys?tag=t").Want(http.StatusOK)
			lose()
			overtaken.Answer("old", "Cache-Tag: t")
			(<-early).WantValue("old")
			time.Sleep(maxLag)
			for _, in := range []instance{a, b} {
				in.Get("/keys/k?load=never").Want(http.StatusNotFound)
				in.Get("/keys/loaded?load=never").Want(http.StatusNotFound)
			}
		})
	}
}
