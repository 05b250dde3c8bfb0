package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

func entry(key string, size int, tags Tags) *Entry {
	return &Entry{Meta{Key: key, ContentType: BinaryType, Expires: Never, Tags: tags}, bytes.Repeat([]byte(key[len(key)-1:]), size)}
}

func put(tb testing.TB, c *Cache, e *Entry) {
	tb.Helper()
	if _, err := c.Put(e, Condition{}); err != nil {
		tb.Fatal(err)
	}
}

func has(c *Cache, key string) bool {
	it, err := c.Get(key, 0)
	return err == nil && it.Close() == nil
}

func fill(tb testing.TB, c *Cache, n int, tags Tags) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint("key/", i))
		put(tb, c, entry(keys[i], 100, tags))
	}
	return keys
}

// Under the memory limit too, what stays is exactly the most recent, and hot
// entries survive a shift to values larger than any hole between them.
func TestMemoryEvictsInOrderAcrossSizes(t *testing.T) {
	c := newCache(t, Limits{Memory: 4 * mib, MaxValue: mib})
	var hot, cold []string
	for i, key := range fill(t, c, 25_000, "") {
		if i%20 == 0 {
			hot = append(hot, key)
		}
	}
	for _, size := range []int{2000, 16 << 10, mib, 100} {
		for written := 0; written < 8*mib; written += size + 100 {
			if written%mib <= size+100 {
				if lost := slices.DeleteFunc(slices.Clone(hot), func(key string) bool { return has(c, key) }); len(lost) > 0 {
					t.Fatalf("%d hot keys were evicted for values of %d bytes", len(lost), size)
				}
			}
			cold = append(cold, fmt.Sprint("cold/", len(cold)))
			put(t, c, entry(cold[len(cold)-1], size, ""))
		}
		missing, _ := c.Missing(cold)
		if kept := slices.Index(missing, false); slices.Contains(missing[kept:], true) {
			t.Fatalf("with values of %d bytes, an entry went before an older one", size)
		}
		if s := c.Stats(); size < mib && s.Bytes < s.MaxBytes*9/10 {
			t.Fatalf("values of %d bytes fill only %d of %d", size, s.Bytes, s.MaxBytes)
		}
	}
}

func TestReadersPinValuesUpToACap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Limits{Memory: 4 * mib, MaxValue: mib})
		put(t, c, entry("a", mib, ""))
		reading, err := c.Get("a", 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, key := range []string{"a2", "b", "c", "d", "e"} {
			put(t, c, entry(key, mib, ""))
		}
		if !bytes.Equal(valueOf(reading), entry("a", mib, "").Value) {
			t.Fatal("an evicted value changed under its reader")
		}
		if _, err := c.Get("e", 0); !errors.Is(err, ErrBusy) {
			t.Fatalf("a read past the cap: %v", err)
		}
		time.AfterFunc(time.Second, func() { _ = reading.Close() })
		if !has(c, "e") || c.Stats().PinnedBytes != 0 {
			t.Fatal("a read did not get the room that came free")
		}
	})
}

func TestSweepFreesExpiredEntriesAndStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Limits{Memory: 4 * mib, MaxValue: mib})
		for i := range 3000 {
			e := entry(fmt.Sprint(i), 10, "")
			e.Expires, e.StaleIfError = Now().Add(time.Second), time.Duration(i%3/2)*time.Hour
			put(t, c, e)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		c.Sweep(ctx, time.Minute)
		if s := c.Stats(); s.Entries != 1000 || s.Expirations != 2000 {
			t.Fatalf("after a sweep: %+v", s.Counts)
		}
	})
}

// churn reads, replaces and adds entries, but removes none of keys.
func churn(t *testing.T, c *Cache, random *rand.Rand, keys []string) {
	switch key := keys[random.IntN(len(keys))]; random.IntN(4) {
	case 0:
		put(t, c, entry(key, random.IntN(3000), ""))
	case 1:
		put(t, c, entry(key+"/new", 1, ""))
	default:
		has(c, key)
	}
}

func TestWalksAndListingsSeeEveryLastingKeyOnce(t *testing.T) {
	c, random := newCache(t, Limits{Memory: 32 * mib, MaxValue: mib}), rand.New(rand.NewPCG(1, 2))
	keys := fill(t, c, 3000, "")
	check := func(name string, seen []string, err error) {
		seen = slices.DeleteFunc(seen, func(key string) bool { return strings.HasSuffix(key, "/new") })
		if err != nil || !slices.Equal(slices.Sorted(slices.Values(seen)), slices.Sorted(slices.Values(keys))) {
			t.Fatalf("%s saw %d of %d keys: %v", name, len(seen), len(keys), err)
		}
	}
	stop := errors.New("stop")
	for range 3 {
		var outer []string
		err := c.Walk(func(it *Item) error {
			if outer = append(outer, strings.Clone(it.Key)); len(outer)%1000 == 0 {
				if err := c.Walk(func(*Item) error { return stop }); !errors.Is(err, stop) {
					return fmt.Errorf("a second walk: %w", err)
				}
			}
			churn(t, c, random, keys)
			return nil
		})
		check("a walk", outer, err)
	}
	listed, err := listAll(c, Selector{}, 7, func() { churn(t, c, random, keys) })
	check("a listing", listed, err)
}

// A checkpoint must hear of every key whose copy is outdated, and of no other,
// also when the next one is under way or has failed.
func TestCheckpointHearsOfExactlyWhatIsOutdated(t *testing.T) {
	c, random := newCache(t, Limits{Memory: 32 * mib, MaxValue: mib}), rand.New(rand.NewPCG(3, 4))
	keys := fill(t, c, 2000, "")
	type copyOf struct {
		etags map[string]uint64
		gone  map[string]bool
	}
	var kept copyOf
	writes := 0
	write := func() {
		writes++
		e := entry(keys[random.IntN(len(keys))], 0, "")
		e.Value = fmt.Append(nil, writes)
		put(t, c, e)
	}
	for round := range 8 {
		next := copyOf{map[string]uint64{}, map[string]bool{}}
		err := c.Checkpoint(func(key string) { next.gone[strings.Clone(key)] = true }, func(walk func(func(*Item) error) error) error {
			return walk(func(it *Item) error {
				if next.etags[strings.Clone(it.Key)] = it.ETag(); len(next.etags)%5 == 0 {
					write()
				}
				if round%3 == 1 && len(next.etags) == 700 {
					return errors.New("the disk is full")
				}
				return nil
			})
		})
		if err == nil {
			kept = next
		}
		for range 200 {
			write()
		}
		for _, key := range keys {
			it, _ := c.Get(key, 0)
			if outdated := it.ETag() != kept.etags[key]; outdated != kept.gone[key] {
				t.Fatalf("round %d: %s is outdated: %v, reported: %v", round, key, outdated, kept.gone[key])
			}
			_ = it.Close()
		}
	}
}

func TestWritesBeatLoads(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(c *Cache)
		beaten    bool
	}{
		"put":            {func(c *Cache) { _, _ = c.Put(entry("a/1", 1, ""), Condition{}) }, true},
		"delete":         {func(c *Cache) { _, _ = c.Delete("a/1", Condition{}) }, true},
		"incr":           {func(c *Cache) { _, _ = c.Incr("a/1", 1, Never) }, true},
		"forced load":    {func(c *Cache) { _, _ = c.Claim("a/1", true) }, true},
		"prefix":         {func(c *Cache) { _, _ = c.Purge(Selector{Prefix: "a/"}) }, true},
		"all":            {func(c *Cache) { _, _ = c.Purge(Selector{}) }, true},
		"tag it brings":  {func(c *Cache) { _, _ = c.Purge(Selector{Tags: "x,new"}) }, true},
		"tag it had":     {func(c *Cache) { _, _ = c.Purge(Selector{Tags: "old"}) }, true},
		"another key":    {func(c *Cache) { _, _ = c.Delete("a/2", Condition{}) }, false},
		"another prefix": {func(c *Cache) { _, _ = c.Purge(Selector{Prefix: "b/"}) }, false},
		"another tag":    {func(c *Cache) { _, _ = c.Purge(Selector{Tags: "x"}) }, false},
		"a refused put":  {func(c *Cache) { _, _ = c.Put(entry("a/1", 1, ""), Condition{IfMatch: ETags{Given: true}}) }, false},
		"a lapped log": {func(c *Cache) {
			for range purgeLogSize + 1 {
				_, _ = c.Purge(Selector{Tags: "x"})
			}
		}, true},
	} {
		c, stale := newCache(t, Limits{Memory: mib, MaxValue: 1000}), entry("a/1", 1, "old")
		stale.Expires, stale.StaleIfError = Now(), time.Hour
		put(t, c, stale)
		early, _ := c.Claim("a/1", false)
		test.meanwhile(c)
		late, _ := c.Claim("a/1", false)
		if err := c.Fill(early.Ticket, entry("a/1", 9, "new"), true); errors.Is(err, ErrBeaten) != test.beaten {
			t.Errorf("%s: the fill gave %v", name, err)
		}
		if shares := late.Ticket == early.Ticket && !late.Outdated(); shares == test.beaten || early.Outdated() {
			t.Errorf("%s: a later claim shares the load: %v", name, shares)
		}
	}
}

func TestTagPurgeUnderWrites(t *testing.T) {
	c := newCache(t, Limits{Memory: 32 * mib, MaxValue: mib})
	keys := fill(t, c, 20_000, "old")
	for _, key := range keys[:50] {
		put(t, c, &Entry{Meta{Key: key, ContentType: CounterType, Expires: Never, Tags: "old"}, []byte("1000000")})
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		for i, key := range slices.Backward(keys[50:]) {
			_, _ = c.Delete(key, Condition{})
			_, _ = c.Incr(keys[i%50], 1, Never)
		}
	})
	_, _ = c.Purge(Selector{Tags: "old"})
	if left, _ := listAll(c, Selector{Tags: "old"}, 100, func() {}); len(left) > 0 {
		t.Errorf("%d entries outlived the purge", len(left))
	}
	wg.Wait()
}

func TestFrozenCacheRefusesWrites(t *testing.T) {
	c := newCache(t, Limits{Memory: mib, MaxValue: 1000})
	put(t, c, entry("1", 1, ""))
	c.Freeze()
	_, putErr := c.Put(entry("b", 1, ""), Condition{})
	_, deleteErr := c.Delete("1", Condition{})
	_, incrErr := c.Incr("1", 1, Never)
	_, purgeErr := c.Purge(Selector{})
	_, touchErr := c.Get("1", time.Second)
	for _, err := range []error{putErr, deleteErr, incrErr, purgeErr, touchErr, c.Add(entry("b", 1, ""))} {
		if !errors.Is(err, ErrFrozen) || !has(c, "1") {
			t.Errorf("got %v", err)
		}
	}
}

// FuzzTags checks that any accepted tags are within the limits and survive the

// The last dump may have copied entries that the purge had yet to reach.
func TestPurgeThatAFreezeOvertakesIsNotAcknowledged(t *testing.T) {
	for _, sel := range []Selector{{Prefix: "k"}, {Tags: "t"}} {
		c := newCache(t, Limits{Memory: mib})
		c.Resume(func(string) { c.frozen = true }) // as Freeze does between two slices
		if err := c.Restore(entry("k", 1, "t")); err != nil {
			t.Fatal(err)
		}
		if _, err := c.Purge(sel); !errors.Is(err, ErrFrozen) {
			t.Errorf("a purge of %+v ended with %v", sel, err)
		}
	}
}

// cache and their own header.
func FuzzTags(f *testing.F) {
	f.Add("a, b,,a", "c  d")
	f.Add("é,\x00", strings.Repeat("t ", 40))
	c := newCache(f, Limits{Memory: mib, MaxValue: 1000})
	f.Fuzz(func(t *testing.T, cacheTag, surrogateKey string) {
		tags, err := ParseTags(cacheTag, surrogateKey)
		if err != nil {
			return
		}
		if again, err := ParseTags(string(tags), ""); again != tags || err != nil || strings.ContainsAny(string(tags), "\r\n") {
			t.Fatalf("%q reads back as %q, %v", tags, again, err)
		}
		for tag := range tags.All {
			put(t, c, entry("k", 1, tags))
			if n, _ := c.Purge(Selector{Tags: Tags(tag)}); n != 1 || len(tag) > MaxTag {
				t.Fatalf("purging %q of %q removed %d", tag, tags, n)
			}
		}
	})
}

// FuzzCursor checks that a cursor is refused, or gives a tail of the full listing.
func FuzzCursor(f *testing.F) {
	c := newCache(f, Limits{Memory: mib, MaxValue: 1000})
	fill(f, c, 50, "")
	all, _ := listAll(c, Selector{}, 50, func() {})
	for _, place := range []string{"", "8000000000000000", "ffffffffffffffff", "-000000000000001", "zz"} {
		f.Add(true, place)
		f.Add(false, place)
	}
	f.Fuzz(func(t *testing.T, ours bool, cursor string) {
		if ours {
			cursor = c.cursor(0)[:8] + cursor
		}
		page, err := c.List(Selector{}, cursor, 50)
		if errors.Is(err, ErrCursor) {
			return
		}
		var keys []string
		next, _ := page(func(m *Meta, _ int) error {
			keys = append(keys, strings.Clone(m.Key))
			return nil
		})
		if next != "" || !slices.Equal(keys, all[len(all)-len(keys):]) {
			t.Fatalf("cursor %q gave %q", cursor, keys)
		}
	})
}

// BenchmarkParallel shows how many operations a second the one lock lets through.
// Run it with -cpu 1,2,8.
func BenchmarkParallel(b *testing.B) {
	for _, writes := range []int{0, 10} {
		b.Run(fmt.Sprintf("writes=%d%%", writes), func(b *testing.B) {
			c := newCache(b, Limits{Memory: 200 * mib, MaxValue: mib})
			keys := fill(b, c, 100_000, "")
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for e := entry("k", 100, ""); pb.Next(); {
					if e.Key = keys[rand.IntN(len(keys))]; rand.IntN(100) < writes {
						put(b, c, e)
					} else if !has(c, e.Key) {
						b.Error("a miss")
					}
				}
			})
		})
	}
}
