package readthrough

import (
	"errors"
	"hash/maphash"
	"sync"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/origin"
)

const (
	firstBackoff      = 500 * time.Millisecond
	longestBackoff    = 8 * time.Second
	longestRetryAfter = time.Minute
	// mostPauses bounds the table. An entry whose pause is dropped is merely tried sooner.
	mostPauses = 2048
)

var seed = maphash.MakeSeed()

// pauses space out the loads of entries whose origin is failing.
type pauses struct {
	mu     sync.Mutex
	byName map[uint64]pause
}

// A pause is the origin's own wish, if it has a status. Otherwise it holds back the
// refreshes of one stale value, which is known by its expiry.
type pause struct {
	until     clock.Instant
	status    int
	stale     clock.Instant
	backoff   time.Duration
	transient bool // the failure was one that stale-if-error covers
}

// note is told how a load ended. Stale is the expiry of the value that it was to replace, or zero.
func (ps *pauses) note(name string, stale clock.Instant, err error) {
	if err == nil || errors.Is(err, errAgain) || errors.Is(err, ErrNotFound) {
		return
	}
	failure, fromOrigin := errors.AsType[*origin.Error](err)
	asked := fromOrigin && failure.RetryAfter > 0
	if !asked && stale == 0 {
		return
	}
	hash := maphash.String(seed, name)
	ps.mu.Lock()
	defer ps.mu.Unlock()
	next := pause{stale: stale, backoff: firstBackoff, transient: isTransient(err)}
	if last := ps.byName[hash]; last.stale == stale {
		next.backoff = min(2*last.backoff, longestBackoff)
	}
	next.until = clock.Now().Add(next.backoff)
	if asked {
		next.status, next.until = failure.Status, clock.Now().Add(min(failure.RetryAfter, longestRetryAfter))
	}
	ps.makeRoom()
	ps.byName[hash] = next
}

func (ps *pauses) makeRoom() {
	if ps.byName == nil {
		ps.byName = map[uint64]pause{}
	}
	for hash := range ps.byName {
		if len(ps.byName) < mostPauses {
			return
		}
		delete(ps.byName, hash)
	}
}

// find returns the pause that holds back the refresh of a stale value, or nil.
func (ps *pauses) find(name string, stale, now clock.Instant) *pause {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.byName[maphash.String(seed, name)]; now < p.until && (p.status != 0 || p.stale == stale) {
		return new(p)
	}
	return nil
}

// refusal repeats the origin's answer, for as long as that has asked not to be called for an entry.
func (ps *pauses) refusal(name string) error {
	now := clock.Now()
	p := ps.find(name, 0, now)
	if p == nil || p.status == 0 {
		return nil
	}
	failure := origin.StatusError(p.status)
	failure.Reason, failure.RetryAfter = "the loader has asked, with Retry-After, not to be called for this yet", p.until.Sub(now)
	return failure
}
