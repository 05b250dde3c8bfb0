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
)

// model is the plainest LRU there is: a slice, the most recent first.
type model struct {
	entries  []Entry
	capacity int
}

func (m *model) take(key string) (e Entry, found bool) {
	i := slices.IndexFunc(m.entries, func(e Entry) bool { return e.Key == key })
	if i >= 0 {
		e = m.entries[i]
		m.entries = slices.Delete(m.entries, i, i+1)
	}
	return e, i >= 0
}

func (m *model) put(e Entry) {
	m.take(e.Key)
	m.entries = slices.Insert(m.entries[:min(len(m.entries), m.capacity-1)], 0, e)
}

func (m *model) present(key string) *Entry {
	for i := range m.entries {
		if e := &m.entries[i]; e.Key == key && e.Present(Now()) {
			return e
		}
	}
	return nil
}

func newCache(tb testing.TB, limits Limits) *Cache {
	tb.Helper()
	c, err := New(limits)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(c.Close)
	return c
}

func show(m *Meta, value []byte) string {
	return fmt.Sprintf("%+v %d %x", *m, len(value), etagOf(m, value))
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
	for seed := range byte(40) {
		script := make([]byte, 3000)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(script)
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			const capacity = 9
			c, m := newCache(t, Limits{Memory: 2 << 20, Capacity: capacity, MaxValue: 1 << 16}), &model{capacity: capacity}
			for op := range slices.Chunk(script[:len(script)/4*4], 4) {
				if got, want := apply(c, m, op[0], randomEntry(op[1], op[2], op[3])); got != want {
					t.Fatalf("operation %v:\n got %s\nwant %s", op, got, want)
				}
			}
			var got, want []string
			_ = c.Walk(func(it *Item) error {
				got = append(got, show(&it.Meta, valueOf(it)))
				return nil
			})
			for _, e := range m.entries {
				if Now() < e.Deadline() {
					want = append(want, show(&e.Meta, e.Value))
				}
			}
			if !slices.Equal(got, want) {
				t.Fatalf("entries:\n got %q\nwant %q", got, want)
			}
			if _, _ = c.Purge(Selector{}); c.Stats().Bytes != 0 || c.Stats().PinnedBytes != 0 {
				t.Fatalf("an empty cache holds memory: %+v", c.Stats())
			}
		})
	})
}

func randomEntry(a, b, c byte) Entry {
	e := Entry{Meta: Meta{
		Key:          fmt.Sprintf("k%d/%d", a%3, a%5),
		ContentType:  []string{BinaryType, "image/rare", "application/json"}[b%3],
		Encoding:     []string{"", "", "gzip"}[c%3],
		Tags:         []Tags{"", "a", "b", "a,c", "c,b,d"}[b%5],
		Expires:      []Instant{Never, Now().Add(time.Second), Now().Add(time.Minute)}[a/16%3],
		StaleIfError: time.Duration(c%4/3) * time.Second,
	}}
	sizes := []int{0, 1, 2, neverChained + 1, maxInline, maxInline + 1, 40_000}
	e.Value = []byte(strings.Repeat(strconv.Itoa(int(c%10)), sizes[int(c)%len(sizes)]))
	return e
}

// apply does one operation on both sides, and describes both results.
func apply(c *Cache, m *model, op byte, e Entry) (got, want string) {
	old := m.present(e.Key)
	switch op % 12 {
	case 0, 1, 2, 3:
		cond := []Condition{{}, {}, {IfNoneMatch: ETags{Given: true, Any: true}}, {IfMatch: ETags{Given: true, List: []uint64{1}}}}[op%12]
		holds := !cond.Given() || cond.IfNoneMatch.Any && old == nil
		if cond.IfMatch.Given && old != nil && op > 100 {
			cond.IfMatch.List[0], holds = old.ETag(), true
		}
		w, err := c.Put(&e, cond)
		if holds {
			m.put(e)
		}
		return fmt.Sprint(w.Created, err == nil), fmt.Sprint(old == nil, holds)
	case 4, 5, 6:
		return applyGet(c, m, e.Key, time.Duration(op%12/6)*time.Second)
	case 7:
		present, _ := c.Delete(e.Key, Condition{})
		m.take(e.Key)
		return fmt.Sprint(present), fmt.Sprint(old != nil)
	case 8:
		count, err := c.Incr(e.Key, 7, e.Expires)
		next := Entry{Meta{Key: e.Key, ContentType: CounterType, Expires: e.Expires}, []byte("0")}
		if old != nil {
			next = *old
		}
		sum, sumErr := Sum(next.Value, 7)
		if next.Value = strconv.AppendInt(nil, sum, 10); sumErr == nil {
			m.put(next)
		}
		return fmt.Sprint(count, err), fmt.Sprint(sum, sumErr)
	case 9:
		return applySelect(c, m, []Selector{{Tags: e.Tags}, {Prefix: e.Key[:2]}}[op/12%2], op > 200)
	case 10:
		err := c.Add(&e)
		if old != nil {
			return fmt.Sprint(err), fmt.Sprint(ErrExists)
		}
		if m.take(e.Key); len(m.entries) == m.capacity {
			return fmt.Sprint(err), fmt.Sprint(ErrFull)
		}
		m.entries = append(m.entries, e)
		return fmt.Sprint(err), fmt.Sprint(nil)
	}
	time.Sleep(500 * time.Millisecond)
	return "", ""
}

func applyGet(c *Cache, m *model, key string, touch time.Duration) (got, want string) {
	it, err := c.Get(key, touch)
	if got = fmt.Sprint(err); err == nil {
		got = fmt.Sprint(show(&it.Meta, valueOf(it)), it.ETag())
		_ = it.Close()
	}
	e, found := m.take(key)
	switch {
	case !found:
		return got, ErrAbsent.Error()
	case Now() >= e.Deadline():
		return got, ErrExpired.Error()
	case touch > 0 && e.Present(Now()):
		e.Expires = Now().Add(touch)
	}
	m.put(e)
	return got, fmt.Sprint(show(&e.Meta, e.Value), e.ETag())
}

func applySelect(c *Cache, m *model, sel Selector, purge bool) (got, want string) {
	var keys []string
	for _, e := range m.entries {
		if e.Present(Now()) && sel.Covers(e.Key, e.Tags) {
			keys = append(keys, e.Key)
		}
	}
	if purge {
		n, _ := c.Purge(sel)
		m.entries = slices.DeleteFunc(m.entries, func(e Entry) bool { return sel.Covers(e.Key, e.Tags) })
		return fmt.Sprint(n), fmt.Sprint(len(keys))
	}
	listed, err := listAll(c, sel, 4, func() {})
	return fmt.Sprint(slices.Sorted(slices.Values(listed)), err), fmt.Sprint(slices.Sorted(slices.Values(keys)), nil)
}

func listAll(c *Cache, sel Selector, limit int, between func()) (keys []string, err error) {
	for cursor, first := "", true; first || cursor != ""; first = false {
		page, err := c.List(sel, cursor, limit)
		if err != nil {
			return nil, err
		}
		before := len(keys)
		cursor, _ = page(func(m *Meta, _ int) error {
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
