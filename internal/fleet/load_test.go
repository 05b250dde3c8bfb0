package fleet

import (
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

func TestChangeWinsOverALoad(t *testing.T) {
	eachChange(t, func(t *testing.T, m *member, change func()) {
		g := m.claim()
		change()
		wantError(t, "the commit", m.Commit(g, newEntry("k", "old", "t")), entry.ErrSuperseded)
	})
}

// storeExpired stores "k" as an entry to revalidate, and returns what a 304 would renew it to.
func (m *member) storeExpired(value string) (renewed *entry.Meta, etag uint64) {
	e := newEntry("k", value, "t")
	e.Origin.ETag = `"1"`
	renewed = e.Clone()
	renewed.Origin.Headers = "X-Renewed:yes\n"
	e.Expires = clock.Now() - 1000
	m.store(e)
	return renewed, e.ETag()
}

func TestChangeWinsOverARevalidation(t *testing.T) {
	eachChange(t, func(t *testing.T, m *member, change func()) {
		renewed, etag := m.storeExpired("old")
		g := m.claim()
		change()
		wantError(t, "the renewal", m.Renew(g, renewed, etag), entry.ErrSuperseded)
	})
}

func TestRenewalMovesNoBody(t *testing.T) {
	v, a, b := startPair(t)
	body := strings.Repeat("v", 500_000)
	renewed, etag := a.storeExpired(body)
	b.poll()
	b.want("k", body)
	traffic := func() int { return counter(v, "total_net_input_bytes") + counter(v, "total_net_output_bytes") }
	before := traffic()

	harness.Check(t, a.Renew(a.claim(), renewed, etag))
	b.poll()
	g := b.Guard("k")
	defer b.Release(g)
	wantError(t, "the other's claim", b.Claim(t.Context(), g, false), entry.ErrExists)
	wantRenewed := func(m *member) {
		if e, err := m.get("k"); err != nil || string(e.Value) != body || !e.Present(clock.Now()) || e.Attributes != renewed.Attributes {
			t.Errorf("got %.100v, %v, want it renewed", e, err)
		}
	}
	wantRenewed(a)
	wantRenewed(b)
	if moved := traffic() - before; moved > len(body)/4 {
		t.Errorf("%d bytes went to and from Valkey", moved)
	}
	wantRenewed(join(t, v))
}

func TestReadOfAnExpiredCopyLearnsOfARenewal(t *testing.T) {
	_, a, b := startPair(t)
	renewed, etag := a.storeExpired("v")
	b.poll()
	b.want("k", "v")
	harness.Check(t, a.Renew(a.claim(), renewed, etag))
	b.poll()
	if e, err := b.get("k"); err != nil || !e.Present(clock.Now()) {
		t.Errorf("got %+v, %v, want it renewed", e, err)
	}
	b.wantNear("k")
}

func TestExpiredCopyStandsInAfterValkeyHasEvictedIt(t *testing.T) {
	v, a, _ := startPair(t)
	a.storeExpired("v")
	v.Do("DEL", testPartition+":entry:k")
	a.want("k", "v")
}

func TestRenewalWithOtherTagsReachesEveryInstance(t *testing.T) {
	_, a, b := startPair(t)
	renewed, etag := a.storeExpired("v")
	b.poll()
	b.want("k", "v")
	renewed.Tags = "new"
	harness.Check(t, a.Renew(a.claim(), renewed, etag))
	a.purge(entry.Selector{Tags: "t"})
	a.want("k", "v")
	a.purge(entry.Selector{Tags: "new"})
	b.poll()
	b.wantFailure("k", entry.ErrAbsent)
}

func TestRenewalOfAnEvictedValueKeepsTheClaim(t *testing.T) {
	v, a, b := startPair(t)
	renewed, etag := a.storeExpired("old")
	g := a.claim()
	v.Do("DEL", testPartition+":entry:k")
	wantError(t, "the renewal", a.Renew(g, renewed, etag), entry.ErrAbsent)
	harness.Check(t, a.Commit(g, newEntry("k", "whole", "")))
	b.want("k", "whole")
}

func TestLoadIsNotSharedPastASecondWithoutAPoll(t *testing.T) {
	_, a, _ := startPair(t)
	g := a.claim()
	if ok, _ := a.Shareable(g); !ok {
		t.Error("a new load can't be shared")
	}
	a.elapsed.Add(int64(time.Hour))
	if ok, _ := a.Shareable(g); ok {
		t.Error("it is shared with no word from Valkey")
	}
	a.poll()
	if ok, _ := a.Shareable(g); !ok {
		t.Error("it is not shared after a poll")
	}
}
