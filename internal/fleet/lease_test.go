package fleet

import (
	"strconv"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
	"github.com/nexcached/nexcached/internal/entry"
)

func (m *member) lease(life time.Duration) string {
	m.t.Helper()
	token, err := m.Lease(m.t.Context(), "k", life, false)
	harness.Check(m.t, err)
	return token
}

func (m *member) putLeased(token, value string) error {
	_, err := m.Put(m.t.Context(), newEntry("k", value, "t"), entry.Condition{Lease: token})
	return err
}

type leaseResult struct {
	token string
	err   error
}

// startWaiters returns once n callers wait for the lease on "k".
func (m *member) startWaiters(n int) <-chan leaseResult {
	results := make(chan leaseResult, n)
	for range n {
		go func() {
			token, err := m.Lease(m.t.Context(), "k", time.Minute, true)
			results <- leaseResult{token, err}
		}()
	}
	harness.Eventually(m.t, "the callers to wait", func() bool {
		m.queues.mu.Lock()
		defer m.queues.mu.Unlock()
		return m.queues.byKey["k"] != nil && m.queues.byKey["k"].callers == n
	})
	return results
}

func TestOneLeaseForTheFleetThatAnyInstanceAccepts(t *testing.T) {
	_, a, b := startPair(t)
	token := a.lease(time.Minute)
	for _, wait := range []bool{false, true} {
		_, err := b.Lease(t.Context(), "k", time.Millisecond, wait)
		wantError(t, "a second lease", err, entry.ErrLeased)
	}
	harness.Check(t, b.EndLease(t.Context(), "k", "another"))
	wantError(t, "another token", b.putLeased("another", "v"), entry.ErrLeaseEnded)
	harness.Check(t, b.putLeased(token, "v"))
	wantError(t, "a used token", a.putLeased(token, "again"), entry.ErrLeaseEnded)
	_, err := a.Lease(t.Context(), "k", time.Minute, true)
	wantError(t, "a lease on a value", err, entry.ErrExists)
	a.want("k", "v")
}

func TestChangeEndsALease(t *testing.T) {
	eachChange(t, func(t *testing.T, m *member, change func()) {
		token := m.lease(time.Minute)
		change()
		wantError(t, "the write", m.putLeased(token, "old"), entry.ErrLeaseEnded)
		m.lease(time.Minute)
	})
}

func TestLeaseThatRunsOutGoesToAWaiter(t *testing.T) {
	_, a, b := startPair(t)
	expired := a.lease(20 * time.Millisecond)
	next, err := b.Lease(t.Context(), "k", time.Minute, true)
	harness.Check(t, err)
	wantError(t, "the first token", a.putLeased(expired, "old"), entry.ErrLeaseEnded)
	harness.Check(t, a.putLeased(next, "new"))
}

func TestWaitersShareOneWatch(t *testing.T) {
	v, a, b := startPair(t)
	const waiters = 500
	first, began := a.lease(time.Minute), time.Now()
	results := b.startWaiters(waiters)
	harness.Check(t, a.EndLease(t.Context(), "k", first))
	next := <-results
	harness.Check(t, next.err)
	harness.Check(t, a.putLeased(next.token, "v"))
	for range waiters - 1 {
		wantError(t, "a waiter", (<-results).err, entry.ErrExists)
	}
	if calls, most := counter(v, "cmdstat_evalsha"), 50+int(time.Since(began)/longestPause); calls > most {
		t.Errorf("%d calls, want at most %d", calls, most)
	}
	if left := b.queues.len(); left != 0 {
		t.Errorf("%d queues are left", left)
	}
}

func TestWaitersDoNotQueueBehindFailures(t *testing.T) {
	_, a, b := startPair(t)
	const waiters = 30
	token := a.lease(time.Minute)
	results := b.startWaiters(waiters)
	harness.Eventually(t, "the first holder to be seen", func() bool {
		q := b.queues.join("k")
		defer b.queues.leave(q)
		return q.holders.Load() == 1
	})
	harness.Check(t, a.EndLease(t.Context(), "k", token))
	second := <-results
	harness.Check(t, second.err)
	harness.Check(t, a.EndLease(t.Context(), "k", second.token))
	leases := 0
	for range waiters - 1 {
		if result := <-results; result.token != "" {
			leases++
		} else {
			wantError(t, "a waiter", result.err, entry.ErrLeased)
		}
	}
	if leases != 1 {
		t.Errorf("%d more leases, want a third and last", leases)
	}
}

func TestLeaseIsExtendedAtAnyInstanceUpToItsLimit(t *testing.T) {
	v, a, b := startPair(t)
	token := a.lease(time.Minute)
	for life, want := range map[time.Duration]time.Duration{2 * time.Minute: 2 * time.Minute, time.Hour: entry.MaxLease} {
		harness.Check(t, b.ExtendLease(t.Context(), "k", token, life))
		left, err := time.ParseDuration(v.Text("PTTL", testPartition+":claim:k") + "ms")
		if err != nil || left > want || left < want-30*time.Second {
			t.Errorf("extended for %v it has %v left, %v; want %v", life, left, err, want)
		}
	}
	wantError(t, "another token", b.ExtendLease(t.Context(), "k", "another", time.Minute), entry.ErrLeaseEnded)
	a.purge(entry.Selector{Prefix: "k"})
	wantError(t, "after a purge", b.ExtendLease(t.Context(), "k", token, time.Minute), entry.ErrLeaseEnded)
}

func TestPurgeByTagEndsNoLeaseOutsideItsPrefix(t *testing.T) {
	_, a, b := startPair(t)
	ours, theirs := b.leaseKey("shop/k"), b.leaseKey("blog/k")
	b.store(newEntry("shop/kept", "v", "u"))
	b.store(newEntry("shop/purged", "v", "t"))
	b.store(newEntry("blog/kept", "v", "t"))
	if purged, err := a.Purge(t.Context(), entry.Selector{Prefix: "shop/", Tags: "t"}); purged != 1 || err != nil {
		t.Errorf("purged %d, %v", purged, err)
	}
	wantError(t, "within the prefix", ours("v"), entry.ErrLeaseEnded)
	wantError(t, "outside it", theirs("v"), nil)
	b.poll()
	b.wantFailure("shop/purged", entry.ErrAbsent)
	b.wantNear("shop/kept", "blog/kept", "blog/k")
}

func TestWritesThroughALoaderEndOnlyTheirOwnLeases(t *testing.T) {
	_, a, b := startPair(t)
	covered, other, otherQuery := b.leaseKey("0?q"), b.leaseKey("k"), b.leaseKey("k?q")
	var paths []string
	for i := range 4100 { // more than the log of purges holds
		paths = append(paths, strconv.Itoa(i))
	}
	harness.Check(t, a.Invalidate(t.Context(), paths, entry.Selector{}))
	wantError(t, "a query of a path", covered("v"), entry.ErrLeaseEnded)
	wantError(t, "another key", other("v"), nil)
	wantError(t, "another path's query", otherQuery("v"), nil)
}

func TestCheckFailsAsPutWould(t *testing.T) {
	_, a, b := startPair(t)
	token, m := a.lease(time.Minute), &newEntry("k", "", "t").Meta
	anyValue := entry.ETags{Given: true, Any: true}
	wantError(t, "the lease", b.Check(t.Context(), m, entry.Condition{Lease: token, IfNoneMatch: anyValue}), nil)
	wantError(t, "another token", b.Check(t.Context(), m, entry.Condition{Lease: "another"}), entry.ErrLeaseEnded)
	wantError(t, "If-Match", b.Check(t.Context(), m, entry.Condition{IfMatch: anyValue}), entry.ErrCondition)
	a.purge(entry.Selector{Tags: "t"})
	wantError(t, "a purged tag", b.Check(t.Context(), m, entry.Condition{Lease: token}), entry.ErrLeaseEnded)
}

func TestLoadTakesOverALease(t *testing.T) {
	_, a, b := startPair(t)
	token := a.lease(time.Minute)
	waiter := a.startWaiters(1)
	harness.Check(t, b.Commit(b.claim(), newEntry("k", "loaded", "")))
	wantError(t, "the waiter", (<-waiter).err, entry.ErrExists)
	wantError(t, "the holder", a.putLeased(token, "computed"), entry.ErrLeaseEnded)
	a.want("k", "loaded")
}

func TestOutageEndsAWaitAndARestartALease(t *testing.T) {
	v, a, b := startPair(t)
	token := a.lease(time.Minute)
	waiter := b.startWaiters(1)
	v.Do("SAVE")
	v.Kill()
	wantError(t, "the waiter", (<-waiter).err, entry.ErrUnreachable)
	v.Start()
	a.poll()
	wantError(t, "the holder", a.putLeased(token, "v"), entry.ErrLeaseEnded)
}
