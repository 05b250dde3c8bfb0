package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

// A load has a guard and a claim. The guard, in the near cache, says whether this
// instance's requests may share it. The claim, in Valkey, makes other instances wait
// for it, and is the right to store it: a write to the key deletes the claim.

const (
	// claimLife is how long the others wait for an instance that has died.
	claimLife    = 2 * time.Second
	longestPause = 50 * time.Millisecond // between two looks at another's claim
)

// A claim is what a load has learnt from Valkey.
type claim struct {
	token string // empty if the load goes ahead beside another instance's
	// doubtful says that a removal came just before, so the result may be provisional.
	doubtful bool
	ended    atomic.Bool
}

// What claim.lua answers, other than a token.
const (
	entryExists   = "exists"
	inMargin      = "margin"
	claimReleased = "released"
)

// What commit.lua answers, other than 'done'.
const (
	claimEnded        = "ended"
	valueGone         = "gone"
	storedProvisional = "provisional"
	tooLate           = "late"
)

// Guard opens a guard for a load of key, with no call to Valkey. It must be released.
func (s *Store) Guard(key string) *cache.Guard { return s.near.Guard(key) }

// GuardAlone is Guard for a forced load.
func (s *Store) GuardAlone(key string) *cache.Guard { return s.near.GuardAlone(key) }

// Release closes a guard, and gives up its claim if it still has one.
func (s *Store) Release(g *cache.Guard) {
	if g.Key == "" {
		s.imports.Add(-1)
	}
	s.near.Release(g)
	if c := s.claimOf(g); c != nil {
		s.claims.Delete(g)
		if c.end() {
			_, _ = s.extend(context.Background(), g.Key, c.token, 0) // else it runs out
		}
	}
}

// claimOf returns nil if g's load has not reached Valkey.
func (s *Store) claimOf(g *cache.Guard) *claim {
	found, _ := s.claims.Load(g)
	c, _ := found.(*claim)
	return c
}

// end reports whether the claim was held until now.
func (c *claim) end() bool { return !c.ended.Swap(true) && c.token != "" }

// askClaim runs claim.lua for one name, together with others.
func (s *Store) askClaim(ctx context.Context, p *partition, c *combiner, name, token string, life time.Duration, purpose, awaited string) (answer string, doubtful bool, err error) {
	reply, place, err := s.combine(ctx, p, c, name, token, number(max(life.Milliseconds(), 1)), purpose, awaited)
	if err != nil {
		return "", false, err
	}
	fields := array(array(reply)[place])
	return text(fields[0]), integer(fields[1]) == 1, nil
}

// extend gives a claim a new life, and reports whether token had it.
func (s *Store) extend(ctx context.Context, name, token string, life time.Duration) (held bool, err error) {
	reply, err := s.call(ctx, s.partitionOf(name), extendScript, 0, name, token, number(life.Milliseconds()), number(entry.MaxLease.Milliseconds()))
	return integer(reply) == 1, err
}

// Shareable reports whether a read that begins now may use the result of g's load, and
// whether that holds only if the result turns out to be stored.
func (s *Store) Shareable(g *cache.Guard) (ok, ifStored bool) {
	// Without trust, a write that we have not heard of may have superseded an older load.
	if !s.trusts(s.partitionOf(g.Key)) && s.now() >= g.Began.Add(trustPeriod) {
		return false, false
	}
	c := s.claimOf(g)
	ok, tagsPurged := s.near.Shareable(g)
	// A doubtful load may end too late even to be provisional. Its commit then fails,
	// and a read that joined it must not use the result. Reads that came at about the load's
	// start are spared this, or a crowd could retry for ever.
	return ok, tagsPurged || c != nil && c.doubtful && s.now() >= g.Began.Add(margin/10)
}

// Claim waits until no other instance is loading g's key. It fails with entry.ErrExists
// if an entry has arrived instead. With force it takes the load over. It lets the load
// go ahead in an outage, and at ctx's deadline, though not before a dead instance's claim would end.
func (s *Store) Claim(ctx context.Context, g *cache.Guard, force bool) error {
	p, token, purpose, awaited := s.partitionOf(g.Key), rand.Text(), "load", ""
	if force {
		purpose = "forced"
	} else if s.nearHas(p, g.Key, func(m *entry.Meta) bool { return clock.Now() < m.Expires }) {
		return entry.ErrExists
	}
	leastWait := time.Now().Add(claimLife + longestPause)
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		answer, doubtful, err := s.askClaim(ctx, p, &p.claims, g.Key, token, claimLife, purpose, awaited)
		switch {
		case err != nil:
			return nil
		case answer == token:
			c := &claim{token: token, doubtful: doubtful}
			s.claims.Store(g, c)
			s.keepClaim(g.Key, c)
			return nil
		case answer == entryExists:
			s.refresh(context.WithoutCancel(ctx), p, g.Key)
			return entry.ErrExists
		case answer == claimReleased, errors.Is(ctx.Err(), context.Canceled), ctx.Err() != nil && time.Now().After(leastWait):
			s.claims.Store(g, &claim{doubtful: doubtful})
			return nil
		}
		awaited = answer
		time.Sleep(pause)
	}
}

// keepClaim extends a claim for as long as its load runs.
func (s *Store) keepClaim(name string, c *claim) {
	time.AfterFunc(claimLife/4, func() {
		if !c.ended.Load() {
			s.keepClaim(name, c)
			_, _ = s.extend(context.Background(), name, c.token, claimLife) // the commit finds out if it ran out
		}
	})
}

// Commit stores a loaded entry, or fails with entry.ErrSuperseded. If Valkey can't
// take it, this instance keeps it for a moment.
func (s *Store) Commit(g *cache.Guard, e *entry.Entry) error {
	provisional, err := s.commit(g, "store", &e.Meta, e.ETag(), e.Value)
	switch {
	case errors.Is(err, entry.ErrSuperseded):
		return err
	case err != nil:
		return s.keepUnshared(g, e)
	case !provisional:
		s.keepCopy(g, e)
	}
	return nil
}

// Discard removes the old entry, after a load whose result has these tags and may not be stored.
func (s *Store) Discard(g *cache.Guard, tags entry.Tags) error {
	_, err := s.commit(g, "discard", &entry.Meta{Key: g.Key, Attributes: entry.Attributes{Tags: tags}}, 0, nil)
	switch {
	case err == nil:
		s.dropKey(g.Key)
	case !errors.Is(err, entry.ErrSuperseded):
		return cmp.Or(s.near.Discard(g, tags), err)
	}
	return err
}

// Renew gives the value that has an ETag another expiry and other attributes, and does
// not send it. If that value is gone, the error is entry.ErrAbsent and the claim stays.
func (s *Store) Renew(g *cache.Guard, m *entry.Meta, etag uint64) error {
	if c := s.claimOf(g); c != nil && c.token == "" {
		return s.confirm(g.Key, etag)
	}
	provisional, err := s.commit(g, "renew", m, etag, nil)
	if err != nil || provisional {
		return err
	}
	if err := s.near.Renew(g, m, etag); err != nil {
		s.dropKey(g.Key)
	}
	return nil
}

// confirm is Renew for a load that may store nothing. Its own requests can still have
// the value, unless a write has replaced it.
func (s *Store) confirm(key string, etag uint64) error {
	r, err := s.read(context.Background(), s.partitionOf(key), key)
	if isMiss(err) || err == nil && r.etag != etag {
		return entry.ErrSuperseded
	}
	return err
}

// commit runs commit.lua under g's claim. A provisional entry leaves no near copy, since
// only Valkey knows when it expires.
func (s *Store) commit(g *cache.Guard, action string, m *entry.Meta, etag uint64, value []byte) (provisional bool, err error) {
	c, p := s.claimOf(g), s.partitionOf(g.Key)
	if c == nil {
		return false, entry.ErrUnreachable
	}
	if c.token == "" {
		return false, entry.ErrSuperseded
	}
	outcome, err := s.send(context.Background(), p, commitScript, p.appendEntry([]string{c.token, action}, m, etag, value)...)
	if err != nil {
		return false, err
	}
	if outcome == valueGone {
		return false, entry.ErrAbsent
	}
	c.end()
	if outcome == storedProvisional || outcome == tooLate {
		s.dropKey(g.Key)
	}
	if outcome == claimEnded || outcome == tooLate {
		return false, entry.ErrSuperseded
	}
	return outcome == storedProvisional, nil
}
