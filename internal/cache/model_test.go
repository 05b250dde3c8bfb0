package cache

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
)

// model is the plainest LRU there is: a slice, the most recent first.
type model struct {
	entries  []entry.Entry
	capacity int
	reserved string // a prefix whose reserve is never used up, or none
}

func (m *model) protects(e entry.Entry) bool {
	return m.reserved != "" && strings.HasPrefix(e.Key, m.reserved)
}

// victim is the index of the oldest entry that is not protected, or -1.
func (m *model) victim() int {
	for i, e := range slices.Backward(m.entries) {
		if !m.protects(e) {
			return i
		}
	}
	return -1
}

func (m *model) drop(gone func(name string) bool) {
	m.entries = slices.DeleteFunc(m.entries, func(e entry.Entry) bool { return gone(e.Key) })
}

// purge removes what sel covers, with the variants of those keys, and counts what was of use.
func (m *model) purge(sel entry.Selector) (usable int) {
	covered := map[string]bool{}
	for _, e := range m.entries {
		covered[e.Key] = sel.Covers(e.Key, e.Tags)
	}
	gone := func(name string) bool { return covered[name] || covered[entry.KeyOf(name)] }
	for _, e := range m.entries {
		if gone(e.Key) && clock.Now() < e.Deadline() {
			usable++
		}
	}
	m.drop(gone)
	return usable
}

func (m *model) dropVariants(key string) {
	m.drop(func(name string) bool { return strings.HasPrefix(name, key+"\x00") })
}

func (m *model) take(key string) (e entry.Entry, found bool) {
	i := slices.IndexFunc(m.entries, func(e entry.Entry) bool { return e.Key == key })
	if i >= 0 {
		e = m.entries[i]
		m.entries = slices.Delete(m.entries, i, i+1)
	}
	return e, i >= 0
}

func (m *model) put(e entry.Entry) {
	m.take(e.Key)
	if len(m.entries) == m.capacity {
		victim := m.victim()
		if victim < 0 {
			victim = m.capacity - 1
		}
		m.take(m.entries[victim].Key)
	}
	m.entries = slices.Insert(m.entries, 0, e)
}

func (m *model) present(key string) *entry.Entry {
	for i := range m.entries {
		if e := &m.entries[i]; e.Key == key && e.Present(clock.Now()) {
			return e
		}
	}
	return nil
}

func newCache(tb testing.TB, opts Options) *Cache {
	tb.Helper()
	c, err := New(opts)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(c.Close)
	return c
}

func show(m *entry.Meta, value []byte) string {
	return fmt.Sprintf("%+v %d %x", *m, len(value), m.ETagOf(value))
}

func valueOf(it *Item) (value []byte) {
	for part := range it.Parts {
		value = append(value, part...)
	}
	return value
}

// FuzzModel runs a script of operations on a cache and on the model, and
// compares every result, and at the end every entry, in order.
func FuzzModel(f *testing.F) {
	for seed := range byte(12) {
		script := make([]byte, 3000)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(script)
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			const capacity = 9
			opts, m := Options{Memory: 8 << 20, Capacity: capacity, Compression: true}, &model{capacity: capacity}
			if len(script) > 0 && script[0]%2 == 0 {
				m.reserved = "k1"
				opts.Reserves = []lru.Reserve{{Prefix: m.reserved, Size: 3 << 20}}
			}
			c := newCache(t, opts)
			c.mu.Lock()
			c.compression.policy = policy{startBelow: c.room, waitBelow: c.room / 2, plain: 0, slice: 0} // compress all, always
			c.mu.Unlock()
			for op := range slices.Chunk(script[:len(script)/4*4], 4) {
				if op[3]%2 == 0 {
					synctest.Wait() // for the compressor; otherwise the two race
				}
				if got, want := apply(c, m, op[0], randomEntry(op[1], op[2], op[3])); got != want {
					t.Fatalf("operation %v:\n got %s\nwant %s", op, got, want)
				}
			}
			var got, want []string
			_ = c.Checkpoint(func(string) {}, func(walk func(func(*Item) error) error) error {
				return walk(func(it *Item) error {
					got = append(got, show(&it.Meta, valueOf(it)))
					return nil
				})
			})
			for _, e := range m.entries {
				if clock.Now() < e.Deadline() {
					want = append(want, show(&e.Meta, e.Value))
				}
			}
			if !slices.Equal(got, want) {
				t.Fatalf("entries:\n got %q\nwant %q", got, want)
			}
			restart(t, c)
			_, _ = c.Purge(ctx, entry.Selector{})
			synctest.Wait()
			wantEmpty(t, c)
		})
	})
}

func variantOf(key string, caller byte) string {
	return string(entry.AppendVariant(nil, key, [32]byte{caller}))
}

// randomName is one of six paths, with or without a query, or a variant of that.
func randomName(a, b byte) string {
	key := fmt.Sprintf("k%d/%d", a%3, a%2) + strings.Repeat("k", int(a%6/5)*(entry.MaxKey-8))
	key += []string{"", "", "?q=1", "?q?2"}[a/64]
	if caller := b / 64; caller >= 2 {
		return variantOf(key, caller)
	}
	return key
}

func randomEntry(a, b, c byte) entry.Entry {
	e := entry.Entry{Meta: entry.Meta{
		Key:     randomName(a, b),
		Expires: []clock.Instant{clock.Never, clock.Now().Add(time.Second), clock.Now().Add(time.Minute)}[a/16%3],
		Attributes: entry.Attributes{
			ContentType:  []string{entry.BinaryType, "image/rare", "application/json"}[b%3],
			Encoding:     []string{"", "", "gzip"}[c%3],
			Tags:         []entry.Tags{"", "a", "b", "a,c", "c,b,d", "", mostTags}[b%7],
			StaleIfError: time.Duration(c%4/3) * time.Second,
		},
	}}
	sizes := []int{0, 1, 2, longestCounter + 1, 1000, longestHashed + 1, 8191, 8192, 40_000, 100_000, 200_000}
	size := sizes[int(c)%len(sizes)]
	if b%4 == 0 {
		e.Value = []byte(strings.Repeat(strconv.Itoa(int(c%10)), size)) // a thousandfold
	} else {
		e.Value = corpus[int(a)*100:][:size]
	}
	return e
}

// apply does one operation on both sides, and describes both results.
func apply(c *Cache, m *model, op byte, e entry.Entry) (got, want string) {
	kind := op % 15
	if byClient := kind < 4 || kind == 7 || kind == 8; byClient {
		e.Key = entry.KeyOf(e.Key)
	}
	old := m.present(e.Key)
	switch kind {
	case 0, 1, 2, 3:
		cond := []entry.Condition{{}, {}, {IfNoneMatch: entry.ETags{Given: true, Any: true}}, {IfMatch: entry.ETags{Given: true, List: []uint64{1}}}}[kind]
		holds := !cond.NamesETags() || cond.IfNoneMatch.Any && old == nil
		if cond.IfMatch.Given && old != nil && op > 100 {
			cond.IfMatch.List[0], holds = old.ETag(), true
		}
		w, err := c.Put(ctx, &e, cond)
		if holds {
			m.put(e)
			m.dropVariants(e.Key)
		}
		return fmt.Sprint(w.Created, err == nil), fmt.Sprint(old == nil, holds)
	case 4, 5, 6:
		return applyGet(c, m, e.Key, time.Duration(kind/6)*time.Second)
	case 7:
		present, _ := c.Delete(ctx, e.Key, entry.Condition{})
		m.take(e.Key)
		m.dropVariants(e.Key)
		return fmt.Sprint(present), fmt.Sprint(old != nil)
	case 8:
		count, err := c.Incr(ctx, e.Key, 7, e.Expires)
		next := *counter(e.Key, "0", "")
		next.Expires = e.Expires
		if old != nil {
			next = *old
		}
		before, parseErr := strconv.ParseInt(string(next.Value), 10, 64)
		if parseErr != nil || len(next.Value) > longestCounter {
			return fmt.Sprint(err), fmt.Sprint(entry.ErrNotInteger)
		}
		next.Value = strconv.AppendInt(nil, before+7, 10)
		m.put(next)
		m.dropVariants(e.Key)
		return fmt.Sprint(count, err), fmt.Sprint(before+7, nil)
	case 9:
		sel := []entry.Selector{{Tags: e.Tags}, {Prefix: e.Key[:2]}, {Prefix: e.Key[:2], Tags: e.Tags}}[op/15%3]
		if op > 200 {
			return applyPurge(c, m, sel)
		}
		if op > 150 {
			sel = entry.Selector{Prefix: entry.KeyOf(e.Key), Exact: true}
		}
		sel.Stale, sel.Variants = len(e.Value)%2 == 0, e.Encoding == ""
		return applyList(c, m, sel)
	case 10:
		err := c.Restore(&e, nil)
		if old != nil {
			return fmt.Sprint(err), fmt.Sprint(entry.ErrExists)
		}
		if m.take(e.Key); len(m.entries) == m.capacity {
			if !m.protects(e) || m.victim() < 0 {
				return fmt.Sprint(err), fmt.Sprint(entry.ErrFull)
			}
			m.take(m.entries[m.victim()].Key)
		}
		m.entries = append(m.entries, e)
		return fmt.Sprint(err), fmt.Sprint(nil)
	case 11, 12:
		g := c.Guard(e.Key)
		defer c.Release(g)
		m.put(e)
		return fmt.Sprint(c.Commit(g, &e)), fmt.Sprint(nil)
	case 13:
		path, groups := entry.PathOf(e.Key), entry.Selector{Prefix: "k1", Tags: e.Tags}
		m.drop(func(name string) bool { return entry.PathOf(name) == path })
		if groups.Tags != "" {
			m.purge(groups)
		}
		return fmt.Sprint(c.Invalidate(ctx, []string{path}, groups)), fmt.Sprint(nil)
	}
	time.Sleep(500 * time.Millisecond)
	return "", ""
}

func applyGet(c *Cache, m *model, key string, touch time.Duration) (got, want string) {
	it, err := c.Get(ctx, key, Read{Touch: touch})
	if got = fmt.Sprint(err); err == nil {
		got = fmt.Sprint(show(&it.Meta, valueOf(it)), it.ETag())
		_ = it.Close()
	}
	e, found := m.take(key)
	switch {
	case !found:
		return got, entry.ErrAbsent.Error()
	case clock.Now() >= e.Deadline():
		return got, entry.ErrExpired.Error()
	case touch > 0 && e.Present(clock.Now()):
		e.Expires = clock.Now().Add(touch)
	}
	m.put(e)
	return got, fmt.Sprint(show(&e.Meta, e.Value), e.ETag())
}

func applyPurge(c *Cache, m *model, sel entry.Selector) (got, want string) {
	return fmt.Sprint(c.Purge(ctx, sel)), fmt.Sprint(m.purge(sel), nil)
}

func applyList(c *Cache, m *model, sel entry.Selector) (got, want string) {
	var keys []string
	for _, e := range m.entries {
		until := e.Expires
		if sel.Stale {
			until = e.Deadline()
		}
		if clock.Now() < until && sel.Covers(e.Key, e.Tags) && (sel.Variants || !entry.IsVariant(e.Key)) {
			keys = append(keys, e.Key)
		}
	}
	listed, err := listAll(c, sel, 4, func() {})
	return fmt.Sprint(slices.Sorted(slices.Values(listed)), err), fmt.Sprint(slices.Sorted(slices.Values(keys)), nil)
}

func listAll(c *Cache, sel entry.Selector, limit int, between func()) (keys []string, err error) {
	for cursor, first := "", true; first || cursor != ""; first = false {
		page, err := c.List(ctx, sel, cursor, limit)
		if err != nil {
			return nil, err
		}
		before := len(keys)
		cursor, _ = page(func(m *entry.Meta, _ int) error {
			keys = append(keys, strings.Clone(m.Key))
			return nil
		})
		if len(keys)-before > limit {
			return nil, errors.New("a page is over its limit")
		}
		between()
	}
	return keys, nil
}
