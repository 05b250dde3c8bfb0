package fleet

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

// load claims a name, and returns what stores its value, with the tag "t".
func (m *member) load(name string) (commit func(value string) error) {
	m.t.Helper()
	g := m.Guard(name)
	m.t.Cleanup(func() { m.Release(g) })
	harness.Check(m.t, m.Claim(m.t.Context(), g, false))
	return func(value string) error {
		e := newEntry(name, value, "t")
		e.StaleWhileRevalidate, e.StaleIfError, e.Origin.ETag = time.Hour, time.Hour, `"1"`
		return m.Commit(g, e)
	}
}

// leaseKey is load for a client's computation.
func (m *member) leaseKey(key string) (put func(value string) error) {
	m.t.Helper()
	token, err := m.Lease(m.t.Context(), key, time.Minute, true)
	harness.Check(m.t, err)
	return func(value string) error {
		_, err := m.Put(m.t.Context(), newEntry(key, value, "t"), entry.Condition{Lease: token})
		return err
	}
}

func (m *member) invalidate(path string, groups entry.Tags) {
	m.t.Helper()
	harness.Check(m.t, m.Invalidate(m.t.Context(), []string{path}, entry.Selector{Tags: groups}))
}

func TestWhatIsComputedJustAfterARemovalIsProvisional(t *testing.T) {
	const key = "shop/k?q"
	t.Parallel()
	for name, c := range map[string]struct {
		remove func(*harness.Valkey, *member)
		covers bool
	}{
		"delete":          {func(_ *harness.Valkey, m *member) { m.delete(key) }, true},
		"batch delete":    {func(_ *harness.Valkey, m *member) { _, _ = m.DeleteAll(t.Context(), []string{"row", key}) }, true},
		"prefix":          {func(_ *harness.Valkey, m *member) { m.purge(entry.Selector{Prefix: "shop/"}) }, true},
		"all":             {func(_ *harness.Valkey, m *member) { m.purge(entry.Selector{}) }, true},
		"tag":             {func(_ *harness.Valkey, m *member) { m.purge(entry.Selector{Tags: "u,t"}) }, true},
		"tag in a prefix": {func(_ *harness.Valkey, m *member) { m.purge(entry.Selector{Prefix: "shop/", Tags: "t"}) }, true},
		"path":            {func(_ *harness.Valkey, m *member) { m.invalidate("shop/k", "") }, true},
		"evicted notes": {func(v *harness.Valkey, m *member) {
			m.delete(key)
			v.Do("DEL", testPartition+":removed:keys")
			m.delete("other")
		}, true},
		"trimmed notes": {func(_ *harness.Valkey, m *member) {
			m.purge(entry.Selector{Tags: "t"})
			for n := 0; n < 4096; n += entry.MaxTags {
				var tags []string
				for i := range entry.MaxTags {
					tags = append(tags, "z"+strconv.Itoa(n+i))
				}
				m.purge(entry.Selector{Tags: entry.Tags(strings.Join(tags, ","))})
			}
		}, true},
		"new epoch": {func(v *harness.Valkey, m *member) {
			v.Do("FLUSHALL")
			m.poll()
		}, true},
		"others": {func(_ *harness.Valkey, m *member) {
			m.delete("shop/k")
			m.purge(entry.Selector{Prefix: "blog/"})
			m.purge(entry.Selector{Tags: "u"})
			m.purge(entry.Selector{Prefix: "blog/", Tags: "t"})
			m.invalidate("shop", "v")
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			v, a, b := startPair(t)
			inTime := clock.Now().Add(trustPeriod)
			c.remove(v, a)
			for name, begin := range map[string]func(string) func(string) error{key: b.leaseKey, variantOf(key, 1): b.load} {
				err := begin(name)("v")
				limit := clock.Now().Add(maxLag)
				for _, m := range []*member{a, b} {
					e, missed := copyItem(m.Get(t.Context(), name, cache.Read{}))
					if c.covers && missed == nil {
						e, missed = copyItem(m.Get(t.Context(), name, cache.Read{Touch: time.Hour}))
					}
					if c.covers && clock.Now() >= inTime {
						t.Skip("the machine was too slow to look within the second")
					}
					if err != nil || missed != nil || e.Provisional != c.covers || (e.Deadline() < limit) != c.covers {
						t.Errorf("%q: %v, then %+v, %v; want provisional to be %v", name, err, e, missed, c.covers)
					}
				}
			}
		})
	}
}

// Each level is made again as soon as it can be, from whatever the level below is at an
// instance that never polls.
func TestNoLevelKeepsAnOutdatedRow(t *testing.T) {
	v, a, b := startPair(t)
	deaf := join(t, v)
	a.store(newEntry("row", "old", "t"))
	deaf.poll()
	deaf.want("row", "old")
	polled := time.Now()
	a.purge(entry.Selector{Tags: "t"})
	purged := time.Now()
	a.store(newEntry("row", "new", "t"))

	levels := []string{"row", "page", "site"}
	for settled := false; !settled; time.Sleep(time.Millisecond) {
		settled = time.Since(purged) > maxLag+5*time.Millisecond
		for i, key := range levels[1:] {
			token, err := b.Lease(t.Context(), key, time.Minute, false)
			if err != nil {
				continue
			}
			deaf.elapsed.Store(int64(time.Since(polled)))
			if below, err := deaf.get(levels[i]); err == nil && below.Present(clock.Now()) {
				_, _ = b.Put(t.Context(), newEntry(key, string(below.Value), "t"), entry.Condition{Lease: token})
			}
			harness.Check(t, b.EndLease(t.Context(), key, token))
		}
	}
	for _, key := range levels {
		for _, m := range []*member{a, b, deaf} {
			m.want(key, "new")
		}
	}
}

func TestResultThatIsTooLateIsNeitherStoredNorShared(t *testing.T) {
	_, a, b := startPair(t)
	var (
		put func(string) error
		g   *cache.Guard
	)
	harness.Eventually(t, "claims within a second of a purge", func() bool {
		began := time.Now()
		a.purge(entry.Selector{})
		b.poll() // so that only Valkey's answer tells of the purge
		put, g = b.leaseKey("leased"), b.claim()
		return time.Since(began) < maxLag
	})
	b.elapsed.Add(int64(time.Hour))
	b.poll()
	if ok, ifStored := b.Shareable(g); !ok || !ifStored {
		t.Error("a read may share the load whatever comes of it")
	}
	time.Sleep(maxLag)
	wantError(t, "the lease", put("old"), entry.ErrLeaseEnded)
	wantError(t, "the load", b.Commit(g, newEntry("k", "old", "t")), entry.ErrSuperseded)
	time.Sleep(2 * time.Millisecond) // for the margin to end, to the last millisecond
	b.wantFailure("leased", entry.ErrAbsent)
	b.wantFailure("k", entry.ErrAbsent)
}

func TestSlowRemovalIsMadeAgain(t *testing.T) {
	rounds := 0
	count, err := inSteps(func() (int, error) {
		rounds++
		time.Sleep(margin + time.Millisecond)
		return 10 * rounds, nil
	})
	if rounds != 2 || count != 10 || err != nil {
		t.Errorf("%d rounds counted %d, %v", rounds, count, err)
	}
}
