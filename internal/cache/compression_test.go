package cache

import (
	"bytes"
	"crypto/sha512"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/compressor"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
)

// document returns JSON whose names follow from its kind, and whose values from its id.
func document(kind, id int) []byte {
	values := rand.New(rand.NewPCG(uint64(kind), uint64(id)+1))
	doc := fmt.Appendf(make([]byte, 0, 400), `{"secret":"%016x"`, values.Uint64())
	for _, name := range namesOfKind[kind] {
		doc = strconv.AppendInt(append(doc, name...), int64(values.IntN(1000)), 10)
	}
	return append(doc, '}')
}

var namesOfKind = func() (names [8][12]string) {
	for kind := range names {
		random := rand.New(rand.NewPCG(uint64(kind), 0))
		for i := range names[kind] {
			names[kind][i] = fmt.Sprintf(`,"%016x%08x":`, random.Uint64(), random.Uint32())
		}
	}
	return names
}()

var corpus = func() (text []byte) {
	for id := 0; len(text) < 600_000; id++ {
		text = append(text, document(0, id)...)
	}
	return text
}()

func documentKey(kind, id int) string { return fmt.Sprintf("%d/%d", kind, id) }

func putDocuments(t *testing.T, c *Cache, kind int, until func(written int) bool) (written int) {
	for ; !until(written); written++ {
		e := sample(documentKey(kind, written), 0, "")
		e.Value = document(kind, written)
		put(t, c, e)
	}
	return written
}

func wantDocumentsRight(t *testing.T, c *Cache) {
	t.Helper()
	_ = c.Walk(ctx, func(it *Item) error {
		var kind, id int
		_, _ = fmt.Sscanf(it.Key, "%d/%d", &kind, &id)
		if value := document(kind, id); !bytes.Equal(valueOf(it), value) || it.ETag() != it.ETagOf(value) || it.Size != len(value) {
			t.Errorf("%s is wrong: %q", it.Key, valueOf(it))
			return entry.ErrAbsent
		}
		return nil
	})
}

func ratio(c *Cache) float64 { return float64(c.Stats().ValueBytes) / float64(c.Stats().MaxBytes) }

func TestAFullCacheCompressesBeforeItEvicts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Options{Memory: 8 * mib, Compression: true})
		putDocuments(t, c, 1, func(n int) bool { return n%64 == 0 && c.Stats().Bytes > c.room*4/5 })
		synctest.Wait()
		if n := c.Stats().Compressed; n > 0 {
			t.Fatalf("%d entries are compressed with room to spare", n)
		}

		first := putDocuments(t, c, 1, func(n int) bool { return n%64 == 0 && c.Stats().Evictions > 0 })
		putDocuments(t, c, 1, func(n int) bool { return n == 2*first })
		synctest.Wait() // the compressor may still evict
		settled, firstRatio := c.Stats().Entries, ratio(c)
		if first < settled*9/10 || firstRatio < 2 {
			t.Errorf("%d entries fit before the first eviction, and %d later, at %.1f times the room", first, settled, firstRatio)
		}
		if oldest := 2*first - settled; holds(c, documentKey(1, oldest-1)) || !holds(c, documentKey(1, oldest)) {
			t.Error("what stays is not exactly the most recent")
		}

		putDocuments(t, c, 2, func(n int) bool { return n == 2*first })
		synctest.Wait()
		if ratio(c) < firstRatio*0.9 || len(c.Dictionaries()) > 2 {
			t.Errorf("with another kind of data the ratio is %.1f, from %.1f, with %d dictionaries", ratio(c), firstRatio, len(c.Dictionaries()))
		}
		wantDocumentsRight(t, c)
		for _, d := range c.Dictionaries() {
			for id := range 2 * first {
				if secret := document(2, id)[11:27]; id%16 == 0 && bytes.Contains(d.Bytes(), secret) {
					t.Fatalf("a dictionary holds %s", secret)
				}
			}
		}
		restart(t, c)
		_, _ = c.Purge(ctx, entry.Selector{})
		synctest.Wait()
		wantEmpty(t, c)
		if n := len(c.Dictionaries()); n > 0 {
			t.Errorf("%d dictionaries outlive their entries", n)
		}
	})
}

// A few hot entries of each old kind keep its dictionary.
func TestEachNewKindOfDataRegainsTheRatio(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Options{Memory: 2 * mib, Compression: true})
		const kinds, fitting, each = 8, 6, 10_000 // so small a cache has room for few dictionaries
		for kind := range kinds {
			putDocuments(t, c, kind, func(n int) bool {
				for old := 0; old < kind && n%1000 == 0; old++ {
					if !has(c, documentKey(old, each-2000)) {
						t.Fatalf("the hot entry of kind %d has gone", old)
					}
				}
				return n == each
			})
			synctest.Wait()
			if kind < fitting && ratio(c) < 2 {
				t.Errorf("with kind %d the ratio is %.1f", kind, ratio(c))
			}
		}
		held := 0
		for _, d := range c.Dictionaries() {
			held += d.Memory()
		}
		if held > 4*compress.DictionaryMemory {
			t.Errorf("the dictionaries take %d bytes", held)
		}
		wantDocumentsRight(t, restart(t, c))
	})
}

func TestChangingDataSurvivesRestarts(t *testing.T) {
	kinds := []func(kind, id int) []byte{
		document, document, document, document, document,
		func(kind, id int) []byte { return bytes.Repeat(document(kind, id), 1+id%5) },
		func(_, id int) []byte { return longValue(id % 4000) },
		func(kind, id int) []byte {
			return fmt.Appendf(nil, "%x", sha512.Sum512(fmt.Append(nil, kind, id)))
		},
	}
	for seed := range uint64(2) {
		synctest.Test(t, func(t *testing.T) {
			c, random := newCache(t, Options{Memory: 2 * mib, Compression: true}), rand.New(rand.NewPCG(seed, 0))
			hot, id := map[string][]byte{}, 0
			for range 8 {
				kind := random.IntN(len(kinds))
				for left := random.IntN(3 * mib); left > 0; id++ {
					e := sample(documentKey(kind, id), 0, "")
					e.Value = kinds[kind](kind, id)
					put(t, c, e)
					if random.IntN(mib) < min(len(e.Value), 30_000) {
						hot[e.Key] = e.Value
					}
					if left/(mib/4) != (left-len(e.Value))/(mib/4) {
						wantHeld(t, c, hot)
					}
					left -= len(e.Value)
				}
				time.Sleep(time.Duration(random.IntN(40)) * time.Second)
				if restarted := restart(t, c); random.IntN(2) == 0 {
					c = restarted
				}
			}
		})
	}
}

// wantHeld reads each value often enough to make it hot.
func wantHeld(t *testing.T, c *Cache, values map[string][]byte) {
	for key, value := range values {
		for range compressor.HotReads {
			it, err := c.Get(ctx, key, Read{})
			if err != nil || !bytes.Equal(valueOf(it), value) {
				t.Fatalf("the hot value %s is lost or wrong: %v", key, err)
			}
			_ = it.Close()
		}
	}
}

// DumpAndRestore stops from cleanly, and starts to from its dump file. The external tests
// set it, since only they may import persist.
var DumpAndRestore func(t *testing.T, from, to *Cache)

// restart returns a cache that is restored from c's dump, and holds the same entries in the same order.
func restart(t *testing.T, c *Cache) *Cache {
	t.Helper()
	restored := newCache(t, c.opts)
	DumpAndRestore(t, c, restored)
	got, want := showAll(t, restored), showAll(t, c)
	if len(got) != len(want) {
		t.Fatalf("%d of %d entries came back", len(got), len(want))
	}
	for i := range want {
		if got[i] != want[i] {
			t.Fatalf("entry %d came back as %.200v, want %.200v", i, got[i], want[i])
		}
	}
	for _, each := range []*Cache{c, restored} {
		each.mu.Lock()
		each.frozen = false
		each.mu.Unlock()
	}
	return restored
}

type shownEntry struct {
	entry.Meta
	etag uint64
}

// showAll also checks each value against its ETag, and that none is held in more than its size.
func showAll(t *testing.T, c *Cache) (shown []shownEntry) {
	_ = c.Walk(ctx, func(it *Item) error {
		stored := 0
		for part := range it.StoredParts {
			stored += len(part)
		}
		if stored > it.Size || it.ETag() != it.ETagOf(valueOf(it)) {
			t.Errorf("%s is wrong, or its %d bytes are held in %d", it.Key, it.Size, stored)
			return entry.ErrAbsent
		}
		shown = append(shown, shownEntry{*it.Clone(), it.ETag()})
		return nil
	})
	return shown
}

func TestRandomAndEncodedValuesStayAsTheyAre(t *testing.T) {
	c, random := newCache(t, Options{Memory: 4 * mib, Compression: true}), rand.NewChaCha8([32]byte{})
	for i := range 3000 {
		e := sample(fmt.Sprint(i), 100+i*3, "")
		if i%2 == 0 {
			e.Encoding = "gzip"
		} else {
			_, _ = random.Read(e.Value)
		}
		put(t, c, e)
	}
	if s := c.Stats(); s.Compressed > 0 || s.Evictions == 0 {
		t.Errorf("%+v", s.Counts)
	}
	restart(t, c)
}

func TestLoansEvictTheOldestAndComeBack(t *testing.T) {
	c := newCache(t, Options{Memory: 8 * mib})
	keys := fill(t, c, 70_000, "")
	full := c.Stats()
	if c.Lend(mib, false) || c.Lend(memory.RoundUp(c.room+1, memory.LoanUnit), true) || c.Stats().Entries != full.Entries {
		t.Fatal("a loan that must be refused was made, or evicted entries")
	}
	if !c.Lend(2*mib, true) {
		t.Fatal("a loan was refused")
	}
	kept := keys[len(keys)-c.Stats().Entries:]
	if s := c.Stats(); s.Bytes > s.MaxBytes-2*mib || s.Bytes < s.MaxBytes-2*mib-1000 || slices.ContainsFunc(kept, func(key string) bool { return !has(c, key) }) {
		t.Errorf("after a loan: %+v", s)
	}
	c.Reclaim(2 * mib)
	fill(t, c, 70_000, "")
	if n := c.Stats().Entries; n != full.Entries {
		t.Errorf("%d entries fit after the loan, and %d before", n, full.Entries)
	}
}
