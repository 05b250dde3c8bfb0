package lru

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var testReserves = []Reserve{{"a", 30_000}, {"b", 150_000}, {"a1", 10_000}}

// newestFirst reads the list of all records.
func newestFirst(l *LRU) (refs []Ref) {
	for r := l.newest; r != 0; r = l.Record(r).older().get() {
		refs = append(refs, r)
	}
	return refs
}

// plainVictim is Victim by its definition.
func plainVictim(l *LRU, d *Draft) Ref {
	reserveOf := func(key string) Reserve {
		for _, i := range []int{2, 0, 1} {
			if strings.HasPrefix(key, testReserves[i].Prefix) {
				return testReserves[i]
			}
		}
		return Reserve{}
	}
	taken := map[Reserve]int{reserveOf(d.Key): l.DraftCost(d)}
	refs := newestFirst(l)
	for _, r := range refs {
		taken[reserveOf(l.Record(r).Key())] += l.Cost(l.Record(r))
	}
	for _, r := range slices.Backward(refs) {
		if reserve := reserveOf(l.Record(r).Key()); taken[reserve] > reserve.Size {
			return r
		}
	}
	return 0
}

func checkIndex(t *testing.T, l *LRU, index Index) {
	t.Helper()
	want := map[string][]Ref{}
	for _, r := range newestFirst(l) {
		if owner, indexed := index.Owner(l.Record(r).Key()); indexed {
			want[owner] = append(want[owner], r)
		}
	}
	for owner, refs := range want {
		if got := slices.Sorted(l.Members(index, owner)); !slices.Equal(got, slices.Sorted(slices.Values(refs))) {
			t.Fatalf("index %d has %v for %q, want %v", index, got, owner, refs)
		}
	}
}

// Records come, go, are used, rewritten and moved, in a room that is always full.
func TestVictimsAndIndexesFollowEveryChange(t *testing.T) {
	const size = 900 << 10
	l, err := New(size, 1000, testReserves)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	for i := range l.indexes { // so that owners share their buckets
		l.indexes[i].table = l.indexes[i].table[:3*linkSize]
	}
	random, body := rand.New(rand.NewPCG(1, 2)), make([]byte, 6000)
	remove := func(r Ref) { l.Remove(r, l.Hash(l.Record(r).Key())) }
	for step := range 20_000 {
		prefixes := []string{"abcd", "ab", "bbbc", "cd"}[step/500%4]
		key := fmt.Sprintf("%c%d", prefixes[random.IntN(len(prefixes))], random.IntN(20))
		key += []string{"", "?1", "?2"}[random.IntN(3)] + []string{"", "\x00x", "\x00y"}[random.IntN(3)]
		d := l.NewDraft(key, l.Hash(key))
		d.Body = body[:random.IntN(1+len(body)>>random.IntN(3))]
		for l.Usage().Free() < l.DraftCost(&d) {
			victim, want := l.Victim(&d), plainVictim(l, &d)
			if victim != want {
				t.Fatalf("step %d: the victim is %d, want %d", step, victim, want)
			}
			remove(victim)
		}
		l.Prepare(l.DraftCost(&d))
		switch r, choice := l.Find(key, d.Hash), random.IntN(5); {
		case r == 0:
			l.Insert(&d, choice > 0)
		case choice == 0:
			remove(r)
		case choice == 1:
			l.Rewrite(r, d.Content)
		default:
			l.Use(r)
		}
		if step%20 == 0 {
			checkIndex(t, l, Queries)
			checkIndex(t, l, Variants)
		}
	}
	for l.Len() > 0 {
		remove(l.newest)
	}
	if l.Obtainable(nil) != l.Usage().Room || slices.ContainsFunc(l.indexes[Queries].table, func(b byte) bool { return b != 0 }) {
		t.Error("an empty LRU protects or indexes something")
	}
}
