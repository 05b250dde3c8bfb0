package fleet

import (
	"crypto/rand"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
)

// A load has two guards. Its ticket, from the near cache, shares it among this
// instance's requests. Its claim, in Valkey, makes other instances wait for it,
// and is the right to store it: a write to the key deletes the claim.

const (
	// claimLife is how long the others wait for an instance that has died.
	claimLife    = 2 * time.Second
	longestPause = 50 * time.Millisecond // between two looks at another's claim
)

// unclaimed is the token of a load that goes ahead beside another instance's.
const unclaimed = "-"

// Claim returns key's open ticket, or opens one, with no call to Valkey.
func (s *Store) Claim(key string, force bool) (cache.Claim, error) {
	now := cache.Now()
	leased := s.partitionOf(key).leased(now)
	claim, err := s.near.Claim(key, force)
	if err == nil && !leased && now >= claim.Began.Add(lease) {
		return s.near.Claim(key, true) // a write that we have not heard of may have beaten that load
	}
	return claim, err
}

// Lead waits until no other instance is loading t's key. It fails with
// cache.ErrExists if an entry has arrived instead. With force it takes the load over.
// In an outage it lets the load go ahead.
func (s *Store) Lead(t *cache.Ticket, force bool) error {
	p, token, awaited := s.partitionOf(t.Key), rand.Text(), ""
	giveUp := time.Now().Add(max(s.opts.LoadTimeout, claimLife+longestPause))
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		reply, err := s.call(p, s.scripts.claim, t.Key, token, number(claimLife.Milliseconds()), flag(force), awaited)
		switch holder := text(reply); {
		case err != nil:
			return nil
		case holder == token:
			s.claims.Store(t, token)
			s.renew(p, t, token)
			return nil
		case holder == "exists":
			// Fetched here once, rather than by each request that shares the ticket.
			if it, _ := s.fetch(p, t.Key, 0); it != nil {
				_ = it.Close()
				s.near.watch(t.Key).leave(fetched)
			}
			return cache.ErrExists
		case holder == "released" || time.Now().After(giveUp):
			s.claims.Store(t, unclaimed)
			return nil
		default:
			awaited = holder
		}
		time.Sleep(pause)
	}
}

// renew keeps a claim alive for as long as its load runs.
func (s *Store) renew(p *partition, t *cache.Ticket, token string) {
	time.AfterFunc(claimLife/4, func() {
		if _, loading := s.claims.Load(t); loading {
			s.renew(p, t, token)
			_, _ = s.call(p, s.scripts.renew, t.Key, token, number(claimLife.Milliseconds())) // Fill finds out if it lapsed
		}
	})
}

// Fill ends a load that brought e. With keep, e is stored; without, the old copy
// goes. If the load was beaten neither happens, and the error is cache.ErrBeaten.
func (s *Store) Fill(t *cache.Ticket, e *cache.Entry, keep bool) error {
	token, claimed := s.claims.Load(t)
	if !claimed {
		return s.fillBriefly(t, e, keep)
	}
	p, sent := s.partitionOf(t.Key), *e
	if !keep {
		sent.Value = nil
	}
	outcome, err := s.send(p, s.scripts.fill, p.appendEntry([]string{token.(string), flag(keep)}, &sent, sent.ETag())...)
	if err != nil {
		s.release(t)
		return s.fillBriefly(t, e, keep)
	}
	s.claims.Delete(t)
	s.fillNear(t, e, keep && outcome != unexpected)
	if outcome == unexpected {
		return cache.ErrBeaten
	}
	return nil
}

// fillBriefly ends a load that Valkey has not taken. No write can be checked
// against it, so it is kept only for as long as any read may be out of date.
func (s *Store) fillBriefly(t *cache.Ticket, e *cache.Entry, keep bool) error {
	brief := *e
	brief.Expires, brief.StaleWhileRevalidate, brief.StaleIfError = min(e.Expires, t.Began.Add(lease)), 0, 0
	if !s.fillNear(t, &brief, keep && cache.Now() < brief.Expires) {
		return cache.ErrUnreachable
	}
	return nil
}

// fillNear closes the ticket, and reports whether e is now the near copy. If it is not, there is none.
func (s *Store) fillNear(t *cache.Ticket, e *cache.Entry, keep bool) bool {
	s.near.watch(t.Key).advance()
	if s.near.Fill(t, e, keep) != nil {
		s.near.Evict(t.Key)
		return false
	}
	return keep
}

// Abandon ends a load that failed. The old copy stays, and other instances go ahead.
func (s *Store) Abandon(t *cache.Ticket) {
	s.release(t)
	s.near.Abandon(t)
}

func (s *Store) release(t *cache.Ticket) {
	if token, claimed := s.claims.LoadAndDelete(t); claimed {
		_, _ = s.call(s.partitionOf(t.Key), s.scripts.renew, t.Key, token.(string), "0") // else it lapses
	}
}
