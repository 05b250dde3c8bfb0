package cache

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

// Each kind of slow work begins, and returns how it ends: with a write of a/1, tagged "new".
var guardedWork = map[string]func(*testing.T, *Cache) (end func(*entry.Entry) (stored bool)){
	"load": func(_ *testing.T, c *Cache) func(*entry.Entry) bool {
		g := c.Guard("a/1")
		return func(e *entry.Entry) bool { defer c.Release(g); return c.Commit(g, e) == nil }
	},
	"revalidation": func(_ *testing.T, c *Cache) func(*entry.Entry) bool {
		g := c.Guard("a/1")
		return func(e *entry.Entry) bool { defer c.Release(g); return c.Renew(g, &e.Meta, e.ETag()) == nil }
	},
	"near fill": func(_ *testing.T, c *Cache) func(*entry.Entry) bool {
		g := c.Guard("a/1")
		return func(e *entry.Entry) bool {
			defer c.Release(g)
			it, err := c.StoreCopy(g, e, e.ETag())
			return err == nil && it.Close() == nil
		}
	},
	"lease": func(t *testing.T, c *Cache) func(*entry.Entry) bool {
		token, err := c.Lease(ctx, "a/1", time.Minute, false)
		if err != nil {
			t.Fatal(err)
		}
		return func(e *entry.Entry) bool { _, err := c.Put(ctx, e, entry.Condition{Lease: token}); return err == nil }
	},
	"import": func(t *testing.T, c *Cache) func(*entry.Entry) bool {
		g, err := c.GuardAll()
		if err != nil {
			t.Fatal(err)
		}
		return func(e *entry.Entry) bool {
			defer c.Release(g)
			n, _ := c.Import(ctx, g, []entry.Entry{*e})
			return n == 1
		}
	},
}

func TestWritesBeatSlowWork(t *testing.T) {
	purge := func(sel entry.Selector) func(*Cache) { return func(c *Cache) { _, _ = c.Purge(ctx, sel) } }
	shortLived := sample("a/1", 1, "")
	shortLived.Expires = 1
	for name, test := range map[string]struct {
		meanwhile func(*Cache)
		wins      bool
	}{
		"put":                           {func(c *Cache) { _, _ = c.Put(ctx, sample("a/1", 1, ""), entry.Condition{}) }, true},
		"expired put":                   {func(c *Cache) { _, _ = c.Put(ctx, shortLived, entry.Condition{}) }, true},
		"delete":                        {func(c *Cache) { _, _ = c.Delete(ctx, "a/1", entry.Condition{}) }, true},
		"incr":                          {func(c *Cache) { _, _ = c.Incr(ctx, "a/1", 1, clock.Never) }, true},
		"prefix":                        {purge(entry.Selector{Prefix: "a/"}), true},
		"all":                           {purge(entry.Selector{}), true},
		"tag it brings":                 {purge(entry.Selector{Tags: "x,new"}), true},
		"tag it had":                    {purge(entry.Selector{Tags: "old"}), true},
		"tag and prefix":                {purge(entry.Selector{Prefix: "a/", Tags: "new"}), true},
		"its path":                      {func(c *Cache) { _ = c.Invalidate(ctx, []string{"a", "a/1"}, entry.Selector{}) }, true},
		"its group":                     {func(c *Cache) { _ = c.Invalidate(ctx, nil, entry.Selector{Prefix: "a/", Tags: "new"}) }, true},
		"another path":                  {func(c *Cache) { _ = c.Invalidate(ctx, []string{"a", "a/"}, entry.Selector{Prefix: "a/"}) }, false},
		"its tag under another prefix":  {purge(entry.Selector{Prefix: "b/", Tags: "new"}), false},
		"its tag under a longer prefix": {purge(entry.Selector{Prefix: "a/12", Tags: "new"}), false},
		"another key":                   {func(c *Cache) { _, _ = c.Delete(ctx, "a/2", entry.Condition{}) }, false},
		"another prefix":                {purge(entry.Selector{Prefix: "b/"}), false},
		"another tag":                   {purge(entry.Selector{Tags: "x"}), false},
		"many other tags": {func(c *Cache) {
			for i := range purgesKept {
				purge(entry.Selector{Tags: entry.Tags(fmt.Sprint(i))})(c)
			}
		}, false},
		"more tags than are kept": {func(c *Cache) {
			for range purgesKept + 1 {
				purge(entry.Selector{Tags: "x"})(c)
			}
		}, true},
		"a refused put": {func(c *Cache) {
			_, _ = c.Put(ctx, sample("a/1", 1, ""), entry.Condition{IfMatch: entry.ETags{Given: true}})
		}, false},
	} {
		for work, begin := range guardedWork {
			c, stale := newCache(t, Options{Memory: mib}), sample("a/1", 9, "old")
			stale.Expires, stale.StaleIfError = clock.Now(), time.Hour
			put(t, c, stale)
			end := begin(t, c)
			test.meanwhile(c)
			if stored := end(sample("a/1", 9, "new")); stored == test.wins {
				t.Errorf("%s during a %s: stored is %v", name, work, stored)
			}
			if len(c.guards.byKey)+len(c.guards.allKeys)+len(c.leases.byKey) > 0 {
				t.Errorf("%s during a %s: a guard is left open", name, work)
			}
		}
	}
}

func TestAForcedLoadSupersedesOnlyOlderOnes(t *testing.T) {
	c := newCache(t, Options{Memory: mib})
	first, second := c.Guard("k"), c.GuardAlone("k")
	if err := c.Commit(first, sample("k", 1, "")); !errors.Is(err, entry.ErrSuperseded) {
		t.Errorf("the older load: %v", err)
	}
	if err := c.Commit(second, sample("k", 2, "")); err != nil {
		t.Errorf("the newer load: %v", err)
	}
}

func TestALeaseOutlivesALoadThatStoresNothing(t *testing.T) {
	c := newCache(t, Options{Memory: mib})
	token, _ := c.Lease(ctx, "k", time.Minute, false)
	if err := c.Discard(c.GuardAlone("k"), ""); err != nil {
		t.Fatal(err)
	}
	if _, err := c.Put(ctx, sample("k", 1, ""), entry.Condition{Lease: token}); err != nil {
		t.Error(err)
	}
}

func TestRenewMovesNoPage(t *testing.T) {
	c, e := newCache(t, Options{Memory: 2 * mib}), sample("k", 0, "")
	e.Value = corpus[:500_000]
	put(t, c, e)
	before, _ := c.Get(ctx, "k", Read{})
	defer before.Close()
	e.Tags = "new"
	if err := c.Renew(c.Guard("k"), &e.Meta, e.ETag()); err != nil {
		t.Fatal(err)
	}
	after, _ := c.Get(ctx, "k", Read{})
	defer after.Close()
	if after.stored.chain != before.stored.chain || show(&after.Meta, valueOf(after)) != show(&e.Meta, e.Value) {
		t.Errorf("renewed to %+v in %v, from %v", after.Meta, after.stored.chain, before.stored.chain)
	}
}

func TestLeasesPassFromHolderToWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := newCache(t, Options{Memory: mib}), time.Now()
		want := func(step string, err, wantErr error, after time.Duration) {
			t.Helper()
			if !errors.Is(err, wantErr) || time.Since(began) != after {
				t.Fatalf("%s: %v after %s, want %v after %s", step, err, time.Since(began), wantErr, after)
			}
		}
		first, err := c.Lease(ctx, "k", 10*time.Second, true)
		want("the first", err, nil, 0)
		_, err = c.Lease(ctx, "k", 3*time.Second, true)
		want("a short wait", err, entry.ErrLeased, 3*time.Second)
		second, err := c.Lease(ctx, "k", time.Minute, true)
		want("when the first runs out", err, nil, 10*time.Second)
		_, err = c.Put(ctx, sample("k", 1, ""), entry.Condition{Lease: first})
		want("the first holder's write", err, entry.ErrLeaseEnded, 10*time.Second)

		time.AfterFunc(time.Second, func() { _ = c.EndLease(ctx, "k", second) })
		third, err := c.Lease(ctx, "k", time.Minute, true)
		want("when the second is given up", err, nil, 11*time.Second)
		time.AfterFunc(time.Second, func() { _, _ = c.Put(ctx, sample("k", 1, ""), entry.Condition{Lease: third}) })
		_, err = c.Lease(ctx, "k", time.Minute, true)
		want("when the third is used", err, entry.ErrExists, 12*time.Second)
	})
}

func TestALeaseIsExtendedUpToItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := newCache(t, Options{Memory: mib}), time.Now()
		token, _ := c.Lease(ctx, "k", 10*time.Second, false)
		if err := c.ExtendLease(ctx, "k", "another", time.Hour); !errors.Is(err, entry.ErrLeaseEnded) {
			t.Errorf("with a wrong token: %v", err)
		}
		for c.ExtendLease(ctx, "k", token, 10*time.Second) == nil {
			time.Sleep(7 * time.Second)
		}
		if lasted := time.Since(began); lasted != 301*time.Second || c.Stats().Leases != 0 {
			t.Errorf("it was extended for %s, and %d leases are open", lasted, c.Stats().Leases)
		}

		token, _ = c.Lease(ctx, "k", time.Minute, false)
		_ = c.ExtendLease(ctx, "k", token, time.Second)
		began = time.Now()
		token, err := c.Lease(ctx, "k", time.Minute, true)
		if err != nil || time.Since(began) != time.Second {
			t.Errorf("after a lease was cut to 1s, the next came in %s: %v", time.Since(began), err)
		}
		_, _ = c.Delete(ctx, "k", entry.Condition{})
		if err := c.ExtendLease(ctx, "k", token, time.Minute); !errors.Is(err, entry.ErrLeaseEnded) {
			t.Errorf("after a delete: %v", err)
		}
	})
}

func TestCallersDoNotQueueBehindAFailingComputation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const computation = 300 * time.Millisecond
		c, began := newCache(t, Options{Memory: mib}), time.Now()
		var callers sync.WaitGroup
		var granted atomic.Int32
		for range 30 {
			callers.Go(func() {
				token, err := c.Lease(ctx, "k", time.Minute, true)
				if err == nil {
					granted.Add(1)
				}
				time.Sleep(computation)
				_ = c.EndLease(ctx, "k", token)
			})
		}
		callers.Wait()
		if time.Since(began) != 3*computation || granted.Load() != 3 {
			t.Errorf("the last ended after %s, and %d had a lease", time.Since(began), granted.Load())
		}
	})
}

func TestAFloodOfLeasesEndsTheOldest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Options{Memory: mib})
		for i := range 5000 {
			if _, err := c.Lease(ctx, fmt.Sprint(i), time.Minute, false); err != nil {
				t.Fatal(err)
			}
		}
		if open := c.Stats().Leases; open > 500 || c.leases.byKey["4999"] == nil {
			t.Errorf("%d leases are open", open)
		}
	})
}
