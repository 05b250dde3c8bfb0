package cache

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

func load(tb testing.TB, c *Cache, name string) {
	tb.Helper()
	g := c.Guard(name)
	defer c.Release(g)
	if err := c.Commit(g, sample(name, 1, "")); err != nil {
		tb.Fatal(err)
	}
}

// An entry goes, is marked for a crash, and has its load and its import beaten, or none of these.
func TestWhatAChangeReaches(t *testing.T) {
	names := map[string]string{
		"p": "p", "p*": variantOf("p", 1), "p**": variantOf("p", 2), "p?q": "p?q", "p?q*": variantOf("p?q", 1),
		"p?r*": variantOf("p?r", 1), "p/x": "p/x", "pp?q*": variantOf("pp?q", 1),
	}
	for change, test := range map[string]struct {
		do      func(*Cache)
		reaches string
	}{
		"put":            {func(c *Cache) { put(t, c, sample("p", 2, "")) }, "p p* p**"},
		"incr":           {func(c *Cache) { _, _ = c.Incr(ctx, "p?r", 1, clock.Never) }, "p?r*"},
		"delete":         {func(c *Cache) { _, _ = c.Delete(ctx, "p?q", entry.Condition{}) }, "p?q p?q*"},
		"refused delete": {func(c *Cache) { _, _ = c.Delete(ctx, "p?r", entry.Condition{IfMatch: entry.ETags{Given: true}}) }, ""},
		"purge":          {func(c *Cache) { _, _ = c.Purge(ctx, entry.Selector{Prefix: "p?"}) }, "p?q p?q* p?r*"},
		"key's tag":      {func(c *Cache) { _, _ = c.Purge(ctx, entry.Selector{Tags: "p"}) }, "p p* p**"},
		"variant's tag":  {func(c *Cache) { _, _ = c.Purge(ctx, entry.Selector{Tags: "p*"}) }, "p*"},
		"digest's start": {func(c *Cache) { _, _ = c.Purge(ctx, entry.Selector{Prefix: names["p*"][:3]}) }, ""},
		"invalidate":     {func(c *Cache) { _ = c.Invalidate(ctx, []string{"p"}, entry.Selector{}) }, "p p* p** p?q p?q* p?r*"},
		"drop variants":  {func(c *Cache) { c.DropVariants("p?r") }, "p?r*"},
		"variant's load": {func(c *Cache) { _ = c.Commit(c.Guard(names["p*"]), sample(names["p*"], 2, "")) }, "p*"},
		"key's load":     {func(c *Cache) { _ = c.Commit(c.Guard("p"), sample("p", 2, "")) }, "p"},
	} {
		c, marked, guards := newCache(t, Options{Memory: 4 * mib}), map[string]bool{}, map[string]*Guard{}
		c.Resume(func(name string) { marked[strings.Clone(name)] = true })
		for short, name := range names {
			if err := c.Restore(sample(name, 1, entry.Tags(short)), nil); err != nil {
				t.Fatal(err)
			}
			guards[name] = c.Guard(name)
		}
		importing, _ := c.GuardAll()
		test.do(c)
		for short, name := range names {
			want := slices.Contains(strings.Fields(test.reaches), short)
			it, err := c.Get(ctx, name, Read{})
			changed := err != nil || it.Size != 1
			beaten := !c.Admits(guards[name], name, "")
			if changed != want || beaten != want || marked[name] != want || want && c.Admits(importing, name, "") {
				t.Errorf("%s: %s changed %v, its load beaten %v, marked %v; want %v", change, short, changed, beaten, marked[name], want)
			}
			c.Release(guards[name])
		}
		if len(c.guards.byKey)+len(c.guards.byOwner[0])+len(c.guards.byOwner[1]) > 0 {
			t.Errorf("%s: a guard is left: %+v", change, c.guards)
		}
	}
}

func TestInvalidateEndsTheLeasesOfAPathsQueries(t *testing.T) {
	c := newCache(t, Options{Memory: mib})
	for _, key := range []string{"p?1", "p?2", "other?1"} {
		_, _ = c.Lease(ctx, key, time.Minute, false)
	}
	_ = c.Invalidate(ctx, []string{"p"}, entry.Selector{})
	if len(c.leases.byKey) != 1 || c.leases.byKey["other?1"] == nil {
		t.Errorf("open: %v", c.leases.byKey)
	}
}

func TestOneKeysVariantsAreListedInPages(t *testing.T) {
	for _, count := range []int{30, mostLookedUp + 30} {
		c, want := newCache(t, Options{Memory: 4 * mib}), []string{"key/1"}
		fill(t, c, 100, "")
		for i := range count {
			want = append(want, fmt.Sprint(variantOf("key/1", 1), i))
			load(t, c, want[i+1])
		}
		got, err := listAll(c, entry.Selector{Prefix: "key/1", Exact: true, Variants: true}, 7, func() {})
		if err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("listed %d of %d: %v", len(got), len(want), err)
		}
	}
}

// The last dump may have copied variants that the write had yet to reach.
func TestAWriteThatAFreezeOvertakesIsNotAcknowledged(t *testing.T) {
	c := newCache(t, Options{Memory: mib})
	c.Resume(func(string) { c.frozen = true }) // as Freeze does between two slices
	for caller := range byte(2) {
		_ = c.Restore(sample(variantOf("k", caller), 1, ""), nil)
	}
	if _, err := c.Put(ctx, sample("k", 1, ""), entry.Condition{}); !errors.Is(err, entry.ErrFrozen) {
		t.Errorf("the write ended with %v", err)
	}
}

// BenchmarkPut replaces plain keys, beside entries of several kinds.
func BenchmarkPut(b *testing.B) {
	for _, beside := range []struct {
		kind string
		name func(i int) string
	}{
		{"keys", func(i int) string { return fmt.Sprint("other/", i) }},
		{"variants of many keys", func(i int) string { return variantOf(fmt.Sprint("other/", i), 1) }},
		{"variants of one key", func(i int) string { return fmt.Sprint(variantOf("graphql", 1), i) }},
	} {
		b.Run(beside.kind, func(b *testing.B) {
			c := newCache(b, Options{Memory: 200 * mib})
			for i := range 400_000 {
				load(b, c, beside.name(i))
			}
			keys, e := fill(b, c, 100_000, ""), sample("k", 100, "")
			for i := 0; b.Loop(); i++ {
				e.Key = keys[i%len(keys)]
				_, _ = c.Put(ctx, e, entry.Condition{})
			}
		})
	}
}
