package fleet

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// A write is one version of a key. A key's writes are made one after the other.
type write struct {
	via          int       // the instance
	acknowledged time.Time // zero if it was not
	// pending says that the value may yet be stored at any time, since its write got no clear answer.
	pending bool
}

// A read is one that got a value.
type read struct {
	via     int
	began   time.Time
	version int // an index into the key's writes
}

// A history is all that was done with one key.
type history struct {
	writes []write
	reads  []read
	// derived says that the value is computed from others, which another instance may have served.
	derived bool
}

// age returns how long before a read its value had been replaced, and whether that breaks a promise.
func (h *history) age(r read) (age time.Duration, tooOld bool) {
	if h.writes[r.version].pending {
		return 0, false
	}
	for _, later := range h.writes[r.version+1:] {
		if !later.acknowledged.IsZero() && later.acknowledged.Before(r.began) {
			age = max(age, r.began.Sub(later.acknowledged))
			tooOld = tooOld || age > maxLag || later.via == r.via && !h.derived
		}
	}
	return age, tooOld
}

// outdated describes the reads that break a promise, and returns the greatest age of any read.
func (h *history) outdated(key string) (broken []string, oldest time.Duration) {
	for _, r := range h.reads {
		age, tooOld := h.age(r)
		oldest = max(oldest, age)
		if tooOld {
			broken = append(broken, fmt.Sprintf("instance %d served version %d of %s, %v after a later one", r.via, r.version, key, age))
		}
	}
	return broken, oldest
}

func reportOutdated(t *testing.T, broken []string) {
	t.Helper()
	if len(broken) > 0 {
		t.Errorf("%d reads were out of date, among them:\n%s", len(broken), strings.Join(broken[:min(len(broken), 5)], "\n"))
	}
}

func TestHistoryFindsOldReads(t *testing.T) {
	at := func(ms int64) time.Time { return time.UnixMilli(ms) }
	h := history{writes: []write{{acknowledged: at(0)}, {pending: true}, {acknowledged: at(5000)}}}
	for r, want := range map[read]bool{
		{via: 1, began: at(4000)}:             false,
		{via: 1, began: at(6000)}:             false,
		{via: 1, began: at(6001)}:             true,
		{via: 0, began: at(5001)}:             true,
		{via: 1, began: at(9000), version: 1}: false,
		{via: 0, began: at(9000), version: 2}: false,
	} {
		if _, got := h.age(r); got != want {
			t.Errorf("%+v is too old: %v, want %v", r, got, want)
		}
	}
}
