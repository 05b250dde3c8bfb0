package fleet

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

func variantOf(key string, caller byte) string {
	return string(entry.AppendVariant(nil, key, [32]byte{caller, 0xa5, 0x5a, 0xc3}))
}

func TestChangeOfAKeyRemovesItsVariantsAndBeatsTheirLoads(t *testing.T) {
	t.Parallel()
	const key = "k?q"
	for name, change := range map[string]func(*member){
		"put":          func(m *member) { m.put(key, "v") },
		"batch put":    func(m *member) { _ = m.PutAll(t.Context(), []entry.Entry{*newEntry(key, "v", "")}) },
		"incr":         func(m *member) { _, _ = m.Incr(t.Context(), key, 1, clock.Never) },
		"delete":       func(m *member) { m.delete(key) },
		"prefix purge": func(m *member) { m.purge(entry.Selector{Prefix: "k?"}) },
		"tag purge":    func(m *member) { m.purge(entry.Selector{Prefix: key, Tags: "t"}) },
		"path":         func(m *member) { m.invalidate("k", "") },
	} {
		t.Run(name, func(t *testing.T) {
			_, a, b := startPair(t)
			stored, loading, other := variantOf(key, 1), variantOf(key, 2), variantOf("kk?q", 1)
			harness.Check(t, a.load(stored)("old"))
			harness.Check(t, a.load(other)("kept"))
			harness.Check(t, a.load(key)("7")) // a load is no write
			b.poll()
			b.want(stored, "old")
			commit := b.load(loading)

			change(a)
			wantError(t, "the load", commit("old"), entry.ErrSuperseded)
			b.poll()
			harness.Check(t, b.load(variantOf(key, 3))("new")) // which must revive no other
			for _, m := range []*member{a, b} {
				m.wantFailure(stored, entry.ErrAbsent)
				m.wantFailure(loading, entry.ErrAbsent)
				m.want(other, "kept")
			}
		})
	}
}

func TestPurgeOfAKeysTagRemovesItsVariants(t *testing.T) {
	_, a, b := startPair(t)
	name := variantOf("k", 1)
	b.store(newEntry("k", "v", "the key's"))
	harness.Check(t, b.load(name)("old"))
	b.near.DropCopy("k") // so that no near copy has the tag
	a.want(name, "old")
	a.purge(entry.Selector{Tags: "the key's"})
	a.wantFailure(name, entry.ErrAbsent)
	b.poll()
	b.wantFailure(name, entry.ErrAbsent)
}

func TestVariantsOutliveNeitherTheirGenerationNorAGapInTheLog(t *testing.T) {
	v, a, _ := startPair(t)
	for i, lose := range []func(){
		func() { v.Do("DEL", testPartition+":generation:k") },
		func() { // an earlier release has made changes, and they are gone from the log
			v.Do("HINCRBY", testPartition, "changes", "1000")
		},
	} {
		name := variantOf("k", byte(i))
		harness.Check(t, a.load(name)("v"))
		join(t, v).want(name, "v")
		lose()
		join(t, v).wantFailure(name, entry.ErrAbsent)
	}
}

// list walks a listing in pages of two, and returns its names, sorted.
func (m *member) list(sel entry.Selector) (names []string) {
	for cursor := ""; ; {
		page, err := m.List(m.t.Context(), sel, cursor, 2)
		harness.Check(m.t, err)
		cursor, err = page(func(meta *entry.Meta, _ int) error {
			names = append(names, strings.Clone(meta.Key))
			return nil
		})
		harness.Check(m.t, err)
		if cursor == "" {
			return slices.Sorted(slices.Values(names))
		}
		raw, _ := base64.RawURLEncoding.DecodeString(cursor)
		if _, rank, _ := strings.Cut(string(raw[5:]), "\x00"); len(rank) > 1 || !strings.HasPrefix(string(raw[5:]), sel.Prefix) {
			m.t.Errorf("the cursor of %+v gives away %q", sel, raw[5:])
		}
	}
}

func TestListingsDumpsAndCounts(t *testing.T) {
	_, a, b := startPair(t)
	var variants []string
	for caller := range byte(5) {
		variants = append(variants, variantOf("a/k", caller))
		harness.Check(t, a.load(variants[caller])("private"))
	}
	harness.Check(t, a.load("a/k")("v"))
	stale, moved := newEntry("a/stale", "v", ""), newEntry("a/moved", "", "")
	stale.Expires, stale.StaleIfError, moved.Origin.Status = clock.Now()-1000, time.Hour, http.StatusMovedPermanently
	for _, e := range []*entry.Entry{stale, moved, newEntry("a/kk", "v", ""), newEntry("b/k", "v", "t")} {
		a.store(e)
	}
	for sel, want := range map[entry.Selector][]string{
		{Prefix: "a/"}:                               {"a/k", "a/kk"},
		{Prefix: "a/", Tags: "t"}:                    {"a/k"},
		{Prefix: "a/", Stale: true}:                  {"a/k", "a/kk", "a/stale"},
		{Prefix: "a/", Variants: true}:               append([]string{"a/k", "a/kk"}, variants...),
		{Prefix: "a/k", Exact: true, Variants: true}: append([]string{"a/k"}, variants...),
		{Prefix: "a/moved", Exact: true}:             {"a/moved"},
		{Prefix: variants[0][:5], Variants: true}:    nil,
	} {
		slices.Sort(want)
		if got := b.list(sel); !slices.Equal(got, want) {
			t.Errorf("%+v lists %q, want %q", sel, got, want)
		}
	}
	var dumped []string
	harness.Check(t, b.Walk(t.Context(), func(it *cache.Item) error {
		dumped = append(dumped, strings.Clone(it.Key))
		return nil
	}))
	if want := []string{"a/k", "a/kk", "a/stale", "b/k"}; !slices.Equal(dumped, want) {
		t.Errorf("dumped %q, want %q", dumped, want)
	}
	for _, c := range []struct {
		prefix string
		want   int
	}{{variants[0][:5], 0}, {"a/stale", 1}, {"a/", 7}} {
		if purged, err := b.Purge(t.Context(), entry.Selector{Prefix: c.prefix}); purged != c.want || err != nil {
			t.Errorf("a purge of %q counted %d, %v; want %d", c.prefix, purged, err, c.want)
		}
	}
}

func TestInvalidationInAnOutageComesBeforeAnyRead(t *testing.T) {
	t.Parallel()
	for name, writes := range map[string]int{"a few": 0, "more than the backlog holds": backlogBytes / 200} {
		t.Run(name, func(t *testing.T) {
			v, a, b := startPair(t)
			gone := []string{"api/issues", "api/issues?page=2", variantOf("api/issues?page=2", 1), "api/grouped"}
			for _, name := range gone {
				harness.Check(t, a.load(name)("old"))
			}
			a.put("api/issues/7", "v")
			a.store(newEntry("session", "v", "t"))
			v.Do("CONFIG", "SET", "min-replicas-to-write", "1")
			a.pollUntil("the outage", func() bool { return a.Ping() != nil })

			harness.Check(t, a.Invalidate(t.Context(), []string{"api/issues"}, entry.Selector{Prefix: "api/", Tags: "t"}))
			for i := range writes {
				harness.Check(t, a.Invalidate(t.Context(), []string{"api/" + strconv.Itoa(i)}, entry.Selector{Prefix: "api/"}))
			}
			if a.backlog.bytes > backlogBytes {
				t.Errorf("the backlog has %d bytes", a.backlog.bytes)
			}
			v.Do("CONFIG", "SET", "min-replicas-to-write", "0")
			a.poll()
			if writes > 0 { // with no read to prompt it
				harness.Eventually(t, "the backlog to clear", func() bool { return !a.hasBacklog(a.partitionOf("")) })
			}
			for _, m := range []*member{a, b} {
				for _, name := range gone {
					m.wantFailure(name, entry.ErrAbsent)
				}
			}
			b.want("session", "v")
			if writes == 0 {
				b.want("api/issues/7", "v")
			}
		})
	}
}
