package fleet

import (
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

func TestNearCopyIsTrustedForASecondAfterAPoll(t *testing.T) {
	_, a, b := startPair(t)
	a.put("k", "old")
	b.want("k", "old")
	a.put("k", "new")
	b.elapsed.Add(int64(trustPeriod - time.Millisecond))
	b.want("k", "old")
	b.elapsed.Add(int64(time.Millisecond))
	b.want("k", "new")

	b.poll()
	b.want("k", "new")
	a.put("k", "newest")
	b.poll()
	b.want("k", "newest")
}

func TestConsistentReadSeesEveryWriteAndLeavesNoOlderCopy(t *testing.T) {
	_, a, b := startPair(t)
	read := func(how cache.Read) (*entry.Entry, error) { return copyItem(b.Get(t.Context(), "k", how)) }
	a.put("k", "old")
	_, err := read(cache.Read{Local: true})
	wantError(t, "a local read with no copy", err, entry.ErrRemote)
	b.want("k", "old")
	_, err = read(cache.Read{Local: true, Consistent: true})
	wantError(t, "a local and consistent read", err, entry.ErrRemote)

	a.put("k", "new")
	before := b.Stats()
	if e, err := read(cache.Read{Peek: true}); err != nil || string(e.Value) != "new" || !reflect.DeepEqual(b.Stats(), before) {
		t.Errorf("a look gave %+v, %v, and the figures %+v", e, err, b.Stats())
	}
	b.want("k", "old")
	if e, err := read(cache.Read{Consistent: true}); err != nil || string(e.Value) != "new" {
		t.Errorf("got %+v, %v", e, err)
	}
	b.want("k", "new")

	load := b.Guard("k")
	defer b.Release(load)
	a.delete("k")
	_, err = read(cache.Read{Consistent: true})
	wantError(t, "a consistent read after a delete", err, entry.ErrAbsent)
	b.wantFailure("k", entry.ErrAbsent)
	if ok, _ := b.Shareable(load); ok {
		t.Error("the read could share a load that the delete has overtaken")
	}
}

func TestNearCopyOutlastsAStall(t *testing.T) {
	v, a, b := startPair(t)
	a.put("kept", "v")
	a.put("changed", "old")
	b.poll()
	b.want("kept", "v")
	b.want("changed", "old")
	a.put("changed", "new")

	v.Signal(syscall.SIGSTOP)
	b.pollUntil("the outage", func() bool { return b.Ping() != nil })
	b.wantFailure("kept", entry.ErrUnreachable)
	b.wantFailure("changed", entry.ErrUnreachable)
	v.Signal(syscall.SIGCONT)
	b.poll()

	before := b.Stats()
	b.want("kept", "v")
	b.want("changed", "new")
	if after := b.Stats(); after.NearHits != before.NearHits+1 || after.SharedHits != before.SharedHits+1 || after.Resets != 0 {
		t.Errorf("from %+v to %+v, want one near hit, one shared hit and no reset", before, after)
	}
}

func TestLoadInAnOutageIsKeptWithinTheBound(t *testing.T) {
	v, a, _ := startPair(t)
	a.put("k", "before")
	v.Do("CONFIG", "SET", "min-replicas-to-write", "1")
	a.pollUntil("the outage", func() bool { return a.Ping() != nil })
	g := a.claim()
	g.Began = clock.Now().Add(time.Second) // so that the copy can't expire on a slow machine
	loaded := newEntry("k", "loaded", "")
	loaded.StaleIfError, loaded.Origin.ETag = time.Hour, `"1"`
	harness.Check(t, a.Commit(g, loaded))
	if e, err := a.get("k"); err != nil || string(e.Value) != "loaded" || e.Deadline() != g.Began.Add(trustPeriod) || e.Origin.ETag != `"1"` {
		t.Errorf("got %+v, %v, want the load, until a second after it began", e, err)
	}
	v.Do("CONFIG", "SET", "min-replicas-to-write", "0")
	a.poll()
	time.Sleep(g.Began.Add(trustPeriod).Sub(clock.Now()) + time.Millisecond)
	a.want("k", "before")
}

const replicating = "repl-diskless-sync-delay 0"

func replicate(t *testing.T, replica, primary *harness.Valkey) {
	replica.Do("REPLICAOF", "127.0.0.1", primary.Port)
	harness.Eventually(t, "the replica to catch up", func() bool { return replica.Info("master_link_status") == "up" })
}

// A backup with --rdb is a replica that comes and goes.
func TestMakingAndFreeingTheBacklogLosesNothing(t *testing.T) {
	v, a, _ := startPair(t, replicating, "repl-backlog-ttl 1")
	a.put("k", "v")
	backup := harness.StartValkey(t, harness.ValkeyServer)
	for _, step := range []func(){func() { replicate(t, backup, v) }, backup.Kill} {
		id := v.Info("master_replid")
		step()
		harness.Eventually(t, "a new replication id", func() bool { return v.Info("master_replid") != id })
		a.poll()
		join(t, v).want("k", "v")
	}
	if resets := a.Stats().Resets; resets != 0 {
		t.Errorf("%d resets", resets)
	}
}

func wantReset(m *member, cause string) {
	m.t.Helper()
	if resets := m.Stats().Resets; resets != 1 {
		m.t.Errorf("%d resets, want 1", resets)
	}
	harness.WantText(m.t, m.logged(), cause)
}

// The snapshot has all that the last poll saw, so only the connection tells the two servers apart.
func TestRestartRevivesNothingBeforeTheNextPoll(t *testing.T) {
	v, a, _ := startPair(t)
	a.put("k", "v")
	a.poll()
	v.Do("SAVE")
	a.delete("k")
	v.Kill()
	v.Start()
	if e, err := a.get("k"); err == nil {
		t.Errorf("read %q after its delete", e.Value)
	}
	a.poll()
	a.wantFailure("k", entry.ErrAbsent)
	wantReset(a, "restarted or failed over")
}

// The same process is the primary again, with older data, and no instance has polled in between.
func TestFailingBackBeginsAnEpoch(t *testing.T) {
	for name, hide := range map[string]func(*testing.T, *harness.Valkey){
		"at once":                func(*testing.T, *harness.Valkey) {},
		"with its figures reset": func(_ *testing.T, v *harness.Valkey) { v.Do("CONFIG", "RESETSTAT") },
		"with its backlog freed": func(t *testing.T, v *harness.Valkey) {
			harness.Eventually(t, "the backlog to go", func() bool { return v.Info("repl_backlog_active") == "0" })
		},
	} {
		t.Run(name, func(t *testing.T) {
			v, a, _ := startPair(t, replicating, "repl-backlog-ttl 1")
			other := harness.StartValkey(t, harness.ValkeyServer, replicating)
			a.put("k", "v")
			replicate(t, other, v)
			other.Do("REPLICAOF", "NO", "ONE")
			a.delete("k")
			replicate(t, v, other)
			v.Do("REPLICAOF", "NO", "ONE")
			if v.Text("EXISTS", testPartition+":entry:k") != "1" {
				t.Fatal("the deleted entry has not come back to Valkey")
			}
			hide(t, v)
			a.poll()
			a.wantFailure("k", entry.ErrAbsent)
			wantReset(a, "restarted or failed over")
		})
	}
}

func TestDataThatGoesBackBeginsAnEpoch(t *testing.T) {
	v, a, _ := startPair(t, "enable-debug-command yes")
	a.put("k", "v")
	v.Do("SAVE")
	a.delete("k")
	a.poll()
	v.Do("DEBUG", "RELOAD", "NOSAVE")
	a.wantFailure("k", entry.ErrAbsent)
	wantReset(a, "back in time")
}

func TestLostIndexIsReported(t *testing.T) {
	v, a, b := startPair(t)
	harness.Check(t, a.PutAll(t.Context(), numbered("k", 3, "")))
	v.Do("DEL", testPartition+":index")
	b.wantFailure("k0", entry.ErrAbsent)
	b.poll()
	b.wantFailure("k1", entry.ErrAbsent)
	for _, m := range []*member{a, b} {
		m.poll()
		wantReset(m, "evicted the partition's index")
	}
}

// reclaimUntil skips reclaim.lua's idle pauses.
func reclaimUntil(m *member, v *harness.Valkey, what string, condition func() bool) {
	m.pollUntil(what, func() bool {
		v.Do("HDEL", testPartition, "reclaimAt")
		return condition()
	})
}

func TestAbandonedEntriesAreReclaimed(t *testing.T) {
	v, a, _ := startPair(t)
	harness.Check(t, a.PutAll(t.Context(), numbered("abandoned", 2000, "t")))
	v.Do("SET", "nexcached:other:{0}:entry:k", "another fleet's")
	v.Do("DEL", testPartition)
	a.poll()
	a.put("k", "v")
	reclaimUntil(a, v, "the entries to go", func() bool { return len(v.Strings("KEYS", "*:entry:*")) <= 2 })
	if left := v.Strings("KEYS", "*:entry:k"); len(left) != 2 || v.Text("EXISTS", testPartition+":tag:t") != "0" {
		t.Errorf("left are %v, want only what is in use", v.Strings("KEYS", "*"))
	}
	wantReset(a, "state is gone")
}

func TestIndexesOfExpiredEntriesAreReclaimed(t *testing.T) {
	v, a, _ := startPair(t)
	reclaimUntil(a, v, "the first scan", func() bool { return strings.Contains(v.Text("HMGET", testPartition, "scan"), "done") })
	lasting := newEntry("lasting", "v", "t")
	lasting.Expires = clock.Never
	a.store(lasting)
	harness.Check(t, a.PutAll(t.Context(), numbered("brief", 5000, "t")))
	v.Do("EVAL", "for _, key in ipairs(redis.call('KEYS', '*:entry:brief*')) do redis.call('PEXPIRE', key, 0) end return 0", "0")
	reclaimUntil(a, v, "the indexes to shrink", func() bool {
		return v.Text("ZCARD", testPartition+":index") == "1" && v.Text("ZCARD", testPartition+":tag:t") == "1"
	})
	join(t, v).want("lasting", "v")
}
