package fleet

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

func TestEntriesComeBackWhole(t *testing.T) {
	_, a, b := startPair(t)
	var tags []string
	for i := range entry.MaxTags {
		tags = append(tags, fmt.Sprintf("%063d", i))
	}
	for i, attributes := range []entry.Attributes{
		{ContentType: "text/x"},
		{ContentType: entry.BinaryType, Origin: entry.Origin{Status: http.StatusGone}},
		{
			ContentType: "text/html", Encoding: "br", Tags: entry.Tags(strings.Join(tags, ",")), StaleWhileRevalidate: time.Second, StaleIfError: time.Hour,
			Origin: entry.Origin{Status: http.StatusNoContent, Headers: "Link:<\xff>\nX-A:b\n", ETag: `W/"1"`, LastModified: "then", Lifetime: time.Minute, Date: 10},
		},
	} {
		for _, size := range []int{1, maxInline, maxInline + 1, maxPipelined, maxPipelined + 1, testMaxValue} {
			key := fmt.Sprintf("%0*d", entry.MaxKey, size*10+i)
			want := &entry.Entry{Meta: entry.Meta{Key: key, Expires: clock.Never, Attributes: attributes}, Value: []byte(strings.Repeat("v", size))}
			a.store(want)
			got, err := b.get(key)
			harness.Check(t, err)
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%d bytes with attributes %d came back as %d bytes with %.300v", size, i, len(got.Value), got.Attributes)
			}
		}
	}
}

func TestLongValueThatKeepsChangingIsNeverTorn(t *testing.T) {
	_, a, b := startPair(t)
	b.elapsed.Add(int64(time.Hour)) // so that every read goes to Valkey
	sizes := []int{10, 2 * maxInline, 3 * maxInline, 2 * maxPipelined}
	value := func(n int) string { return strings.Repeat(string(rune('a'+n%4)), sizes[n%4]) }
	a.put("k", value(0))
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for n := range 200 {
			_, err := a.Put(t.Context(), newEntry("k", value(n), ""), entry.Condition{})
			wantError(t, "a write", err, nil)
		}
	})
	for range 200 {
		e, err := b.get("k")
		if errors.Is(err, errUnsteady) {
			continue
		}
		harness.Check(t, err)
		if string(e.Value) != value(int(e.Value[0]-'a')) {
			t.Fatalf("read %d bytes that begin %.5q", len(e.Value), e.Value)
		}
	}
}

func TestOversizedValueIsReportedAndLeftOutOfADump(t *testing.T) {
	v, a, _ := startPair(t)
	small := openMember(t, v.URL(), 100)
	small.poll()
	a.put("a", strings.Repeat("v", 101))
	a.put("b", strings.Repeat("v", maxPipelined+1))
	a.put("c", "fits")
	small.wantFailure("a", entry.ErrOversized)
	small.wantFailure("b", entry.ErrOversized)
	var dumped string
	harness.Check(t, small.Walk(t.Context(), func(it *cache.Item) error {
		dumped += it.Key
		return nil
	}))
	if dumped != "c" {
		t.Errorf("dumped %q", dumped)
	}
	harness.WantText(t, small.logged(), `"entries":2`, "MAX_VALUE")
}

func TestCounterHasAtMost64Bytes(t *testing.T) {
	_, a, _ := startPair(t)
	for length, want := range map[int]error{64: nil, 65: entry.ErrNotInteger} {
		a.put("n", fmt.Sprintf("%0*d", length, 7))
		_, err := a.Incr(t.Context(), "n", 1, clock.Never)
		wantError(t, fmt.Sprint(length, " digits"), err, want)
	}
}

func TestIncrWithNoExpiryCreatesNothing(t *testing.T) {
	_, a, _ := startPair(t)
	_, err := a.Incr(t.Context(), "n", 1, 0)
	wantError(t, "an absent counter", err, entry.ErrCondition)
	a.wantFailure("n", entry.ErrAbsent)
	a.put("n", "1")
	_, err = a.Incr(t.Context(), "n", 1, 0)
	harness.Check(t, err)
	a.want("n", "2")
}

// A batch is a window of concurrent calls.
func TestConcurrentReadsAndLeasesShareCalls(t *testing.T) {
	v, a, b := startPair(t)
	const n, window = 1024, 64
	entries := numbered("k", n, "")
	for i := range entries {
		entries[i].Value = []byte(strings.Repeat(entries[i].Key, 300)) // a page holds a third of a window
	}
	harness.Check(t, a.PutAll(t.Context(), entries))
	for name, request := range map[string]func(e *entry.Entry){
		"reads": func(e *entry.Entry) { b.want(e.Key, string(e.Value)) },
		"leases": func(e *entry.Entry) {
			_, err := b.Lease(t.Context(), "absent/"+e.Key, time.Minute, false)
			wantError(t, "a lease", err, nil)
		},
	} {
		calls := counter(v, "cmdstat_evalsha")
		for group := range slices.Chunk(entries, window) {
			var all sync.WaitGroup
			for i := range group {
				all.Go(func() { request(&group[i]) })
			}
			all.Wait()
		}
		calls = counter(v, "cmdstat_evalsha") - calls
		t.Logf("%d %s took %d calls", n, name, calls)
		if calls > n/3 {
			t.Errorf("%s hardly shared their calls", name)
		}
	}
}

func (m *member) beginImport() *cache.Guard {
	g, err := m.GuardAll()
	harness.Check(m.t, err)
	m.t.Cleanup(func() { m.Release(g) })
	return g
}

func (m *member) wantImported(g *cache.Guard, entries []entry.Entry, want int) {
	m.t.Helper()
	if stored, err := m.Import(m.t.Context(), g, entries); stored != want || err != nil {
		m.t.Errorf("imported %d, %v, want %d", stored, err, want)
	}
}

func TestChangeWinsOverAnEarlierImport(t *testing.T) {
	eachChange(t, func(_ *testing.T, m *member, change func()) {
		g := m.beginImport()
		change()
		m.wantImported(g, []entry.Entry{*newEntry("k", "old", "t"), *newEntry("other", "v", "u")}, 1)
		m.want("other", "v")
	})
}

func TestImportTakesFewCallsAndSkipsOnlyWhatItMust(t *testing.T) {
	v, a, b := startPair(t)
	b.purge(entry.Selector{}) // before the import, though a has yet to hear of it
	b.put("k0", "present")
	g := a.beginImport()
	b.delete("k9999")
	const n = 10_000 // more changes than import.lua looks back over
	calls := counter(v, "cmdstat_evalsha")
	a.wantImported(g, numbered("k", n, ""), n-2)
	if calls = counter(v, "cmdstat_evalsha") - calls; calls > n/50 {
		t.Errorf("%d entries took %d calls", n, calls)
	}
	b.want("k0", "present")
	b.want("k9998", "k9998")
	b.wantFailure("k9999", entry.ErrAbsent)
}

func TestRequestsThatShareACallEachGetTheirOwnAnswer(t *testing.T) {
	v, a, b := startPair(t)
	const n = 600
	value := func(i int) string { return strings.Repeat(strconv.Itoa(i), i%7*700) } // a few fill a page
	for i := 0; i < n; i += 3 {
		a.put(strconv.Itoa(i), "old")
	}
	calls := counter(v, "cmdstat_evalsha")
	together := func(request func(i int, key string)) {
		var all sync.WaitGroup
		for i := range n {
			all.Go(func() { request(i, strconv.Itoa(i)) })
		}
		all.Wait()
	}
	together(func(i int, key string) {
		cond, want := entry.Condition{}, error(nil)
		if i%3 == 2 {
			cond.Lease, want = "ended", entry.ErrLeaseEnded
		}
		written, err := a.Put(t.Context(), newEntry(key, value(i), ""), cond)
		wantError(t, key, err, want)
		if written.Created != (i%3 == 1) {
			t.Errorf("%s: %+v", key, written)
		}
	})
	if calls = counter(v, "cmdstat_evalsha") - calls; calls >= n {
		t.Errorf("%d writes took %d calls", n, calls)
	}
	together(func(i int, key string) {
		if i%3 == 2 {
			b.wantFailure(key, entry.ErrAbsent)
		} else {
			b.want(key, value(i))
		}
	})
}
