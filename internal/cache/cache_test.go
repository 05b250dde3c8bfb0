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

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
)

const mib = 1 << 20

func sample(key string, size int, tags entry.Tags) *entry.Entry {
	meta := entry.Meta{Key: key, Expires: clock.Never, Attributes: entry.Attributes{ContentType: entry.BinaryType, Tags: tags}}
	return &entry.Entry{Meta: meta, Value: bytes.Repeat([]byte(key[len(key)-1:]), size)}
}

func counter(key, count string, tags entry.Tags) *entry.Entry {
	e := sample(key, 0, tags)
	e.ContentType, e.Value = entry.CounterType, []byte(count)
	return e
}

var ctx = context.Background()

var mostTags = func() entry.Tags {
	tags := []string{"a"}
	for i := 1; i < entry.MaxTags; i++ {
		tags = append(tags, fmt.Sprintf("%063d", i))
	}
	return entry.Tags(strings.Join(tags, ","))
}()

// holds looks for a key, and does not use it.
func holds(c *Cache, key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lru.Find(key, c.lru.Hash(key)) != 0
}

func wantEmpty(t *testing.T, c *Cache) {
	t.Helper()
	s := c.Stats()
	if s.Entries != 0 || s.Bytes != 0 || s.PinnedBytes != 0 || s.ValueBytes != 0 || s.Compressed != 0 {
		t.Fatalf("an empty cache holds something: %+v", s)
	}
}

// Whatever came before, and whatever its key and tags.
func TestAWriteEvictsItsOwnSize(t *testing.T) {
	c, random := newCache(t, Options{Memory: 6 * mib}), rand.New(rand.NewPCG(5, 6))
	keys := fill(t, c, 50_000, "")
	for i := range 600 {
		for range 300 {
			has(c, keys[random.IntN(len(keys))])
			put(t, c, sample(keys[random.IntN(len(keys))], random.IntN(300), ""))
		}
		key := fmt.Sprint(strings.Repeat("k", random.IntN(4000)), i)
		e := sample(key, random.IntN(1<<random.IntN(15)), []entry.Tags{"", mostTags[:1345], mostTags}[i%3])
		put(t, c, e)
		// Nothing goes but by eviction, so whatever is free now was evicted in vain.
		if s := c.Stats(); s.MaxBytes-s.Bytes > 48<<10 {
			t.Fatalf("a write of %d bytes left %d free", len(key)+len(e.Tags)+len(e.Value), s.MaxBytes-s.Bytes)
		}
	}
	if n, _ := c.Purge(ctx, entry.Selector{Tags: "a"}); n == 0 {
		t.Error("no tagged entry is left")
	}
	if left, _ := listAll(c, entry.Selector{Tags: "a"}, 100, func() {}); len(left) > 0 {
		t.Errorf("%d entries that had been moved outlived a purge of their tag", len(left))
	}
}

func put(tb testing.TB, c *Cache, e *entry.Entry) {
	tb.Helper()
	if _, err := c.Put(ctx, e, entry.Condition{}); err != nil {
		tb.Fatal(err)
	}
}

func has(c *Cache, key string) bool {
	it, err := c.Get(ctx, key, Read{})
	return err == nil && it.Close() == nil
}

func fill(tb testing.TB, c *Cache, n int, tags entry.Tags) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint("key/", i))
		put(tb, c, sample(keys[i], 100, tags))
	}
	return keys
}

// Under the memory limit too, what stays is exactly the most recent, and hot
// entries survive a shift to values larger than any hole between them.
func TestMemoryEvictsInOrderAcrossSizes(t *testing.T) {
	c := newCache(t, Options{Memory: 4*mib + mib/2})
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
			put(t, c, sample(cold[len(cold)-1], size, ""))
		}
		kept := slices.IndexFunc(cold, func(key string) bool { return holds(c, key) })
		if slices.ContainsFunc(cold[kept:], func(key string) bool { return !holds(c, key) }) {
			t.Fatalf("with values of %d bytes, an entry went before an older one", size)
		}
		if s := c.Stats(); size < mib && s.Bytes < s.MaxBytes*9/10 {
			t.Fatalf("values of %d bytes fill only %d of %d", size, s.Bytes, s.MaxBytes)
		}
	}
}

func TestReadersPinValuesUpToACap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Options{Memory: 4*mib + mib/2})
		c.UseMemory(Memory{Pins: memory.NewClass(mib)})
		put(t, c, sample("a", mib, ""))
		reading, err := c.Get(ctx, "a", Read{})
		if err != nil || !has(c, "a") { // readers of one value share its pin
			t.Fatal(err)
		}
		for _, key := range []string{"a2", "b", "c", "d", "e"} {
			put(t, c, sample(key, mib, ""))
		}
		if !bytes.Equal(valueOf(reading), sample("a", mib, "").Value) {
			t.Fatal("an evicted value changed under its reader")
		}
		if _, err := c.Get(ctx, "e", Read{}); !errors.Is(err, memory.ErrBusy) {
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
		c := newCache(t, Options{Memory: 4*mib + mib/2})
		for i := range 3000 {
			e := sample(fmt.Sprint(i), 10, "")
			e.Expires, e.StaleIfError = clock.Now().Add(time.Second), time.Duration(i%3/2)*time.Hour
			put(t, c, e)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		c.Run(ctx, time.Minute)
		if s := c.Stats(); s.Entries != 1000 || s.Expirations != 2000 {
			t.Fatalf("after a sweep: %+v", s.Counts)
		}
	})
}

// churn reads, replaces and adds entries, but removes none of keys.
func churn(t *testing.T, c *Cache, random *rand.Rand, keys []string) {
	switch key := keys[random.IntN(len(keys))]; random.IntN(4) {
	case 0:
		put(t, c, sample(key, random.IntN(3000), ""))
	case 1:
		put(t, c, sample(key+"/new", 1, ""))
	default:
		has(c, key)
	}
}

func TestWalksAndListingsSeeEveryLastingKeyOnce(t *testing.T) {
	c, random := newCache(t, Options{Memory: 32 * mib}), rand.New(rand.NewPCG(1, 2))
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
		err := c.Walk(ctx, func(it *Item) error {
			if outer = append(outer, strings.Clone(it.Key)); len(outer)%1000 == 0 {
				if err := c.Walk(ctx, func(*Item) error { return stop }); !errors.Is(err, stop) {
					return fmt.Errorf("a second walk: %w", err)
				}
			}
			churn(t, c, random, keys)
			return nil
		})
		check("a walk", outer, err)
	}
	listed, err := listAll(c, entry.Selector{}, 7, func() { churn(t, c, random, keys) })
	check("a listing", listed, err)
}

// A checkpoint must hear of every key whose copy is outdated, and of no other,
// also when the next one is under way or has failed.
func TestCheckpointHearsOfExactlyWhatIsOutdated(t *testing.T) {
	c, random := newCache(t, Options{Memory: 32 * mib}), rand.New(rand.NewPCG(3, 4))
	keys := fill(t, c, 2000, "")
	type copyOf struct {
		etags map[string]uint64
		gone  map[string]bool
	}
	var kept copyOf
	writes := 0
	write := func() {
		writes++
		e := sample(keys[random.IntN(len(keys))], 0, "")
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
			it, _ := c.Get(ctx, key, Read{})
			if outdated := it.ETag() != kept.etags[key]; outdated != kept.gone[key] {
				t.Fatalf("round %d: %s is outdated: %v, reported: %v", round, key, outdated, kept.gone[key])
			}
			_ = it.Close()
		}
	}
}

func TestTagPurgeUnderWrites(t *testing.T) {
	c := newCache(t, Options{Memory: 32 * mib})
	keys := fill(t, c, 20_000, "old")
	for _, key := range keys[:50] {
		put(t, c, counter(key, "1000000", "old"))
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		for i, key := range slices.Backward(keys[50:]) {
			_, _ = c.Delete(ctx, key, entry.Condition{})
			_, _ = c.Incr(ctx, keys[i%50], 1, clock.Never)
		}
	})
	_, _ = c.Purge(ctx, entry.Selector{Tags: "old"})
	if left, _ := listAll(c, entry.Selector{Tags: "old"}, 100, func() {}); len(left) > 0 {
		t.Errorf("%d entries outlived the purge", len(left))
	}
	wg.Wait()
}

func TestFrozenCacheRefusesWrites(t *testing.T) {
	c := newCache(t, Options{Memory: mib})
	put(t, c, sample("1", 1, ""))
	c.Freeze()
	_, putErr := c.Put(ctx, sample("b", 1, ""), entry.Condition{})
	_, deleteErr := c.Delete(ctx, "1", entry.Condition{})
	_, incrErr := c.Incr(ctx, "1", 1, clock.Never)
	_, purgeErr := c.Purge(ctx, entry.Selector{})
	_, touchErr := c.Get(ctx, "1", Read{Touch: time.Second})
	for _, err := range []error{putErr, deleteErr, incrErr, purgeErr, touchErr, c.Restore(sample("b", 1, ""), nil)} {
		if !errors.Is(err, entry.ErrFrozen) || !has(c, "1") {
			t.Errorf("got %v", err)
		}
	}
}

// The last dump may have copied entries that the purge had yet to reach.
func TestPurgeThatAFreezeOvertakesIsNotAcknowledged(t *testing.T) {
	for _, sel := range []entry.Selector{{Prefix: "k"}, {Tags: "t"}} {
		c := newCache(t, Options{Memory: mib})
		c.Resume(func(string) { c.frozen = true }) // as Freeze does between two slices
		if err := c.Restore(sample("k", 1, "t"), nil); err != nil {
			t.Fatal(err)
		}
		if _, err := c.Purge(ctx, sel); !errors.Is(err, entry.ErrFrozen) {
			t.Errorf("a purge of %+v ended with %v", sel, err)
		}
	}
}

// FuzzTags checks that any accepted tags are within the limits and survive the
// cache and their own header.
func FuzzTags(f *testing.F) {
	f.Add("a, b,,a", "c  d")
	f.Add("é,\x00", strings.Repeat("t ", 40))
	c := newCache(f, Options{Memory: mib})
	f.Fuzz(func(t *testing.T, cacheTag, surrogateKey string) {
		tags, err := entry.ParseTags(cacheTag, surrogateKey)
		if err != nil {
			return
		}
		if again, err := entry.ParseTags(string(tags), ""); again != tags || err != nil || strings.ContainsAny(string(tags), "\r\n") {
			t.Fatalf("%q reads back as %q, %v", tags, again, err)
		}
		for tag := range tags.All {
			put(t, c, sample("k", 1, tags))
			if n, _ := c.Purge(ctx, entry.Selector{Tags: entry.Tags(tag)}); n != 1 || len(tag) > entry.MaxTag {
				t.Fatalf("purging %q of %q removed %d", tag, tags, n)
			}
		}
	})
}

// FuzzCursor checks that a cursor is refused, or gives a tail of the full listing.
func FuzzCursor(f *testing.F) {
	c := newCache(f, Options{Memory: mib})
	fill(f, c, 50, "")
	all, _ := listAll(c, entry.Selector{}, 50, func() {})
	for _, place := range []string{"", "8000000000000000", "ffffffffffffffff", "-000000000000001", "zz"} {
		f.Add(true, place)
		f.Add(false, place)
	}
	f.Fuzz(func(t *testing.T, ours bool, cursor string) {
		if ours {
			cursor = c.cursor(0)[:8] + cursor
		}
		page, err := c.List(ctx, entry.Selector{}, cursor, 50)
		if errors.Is(err, entry.ErrCursor) {
			return
		}
		var keys []string
		next, _ := page(func(m *entry.Meta, _ int) error {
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
			c := newCache(b, Options{Memory: 200 * mib})
			keys := fill(b, c, 100_000, "")
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for e := sample("k", 100, ""); pb.Next(); {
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
