package fleet

import (
	"context"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
)

// usableCopy returns key's near copy, if that may be used. A copy that may not is a miss.
func (s *Store) usableCopy(ctx context.Context, p *partition, key string, again bool) (*cache.Item, error) {
	// Before the copy is read. Otherwise the follower could drop that copy and renew the
	// trust in between, and the dropped copy would pass.
	trusted := s.trusts(p)
	it, err := s.near.Get(ctx, key, cache.Read{Again: again})
	if err != nil {
		return nil, err
	}
	// A provisional copy needs no trust: it expires before news of a later change is due.
	if !trusted && !it.Provisional {
		_ = it.Close()
		return nil, entry.ErrAbsent
	}
	return it, nil
}

// nearHas reports whether key has a near copy that can be read now, and passes a test.
func (s *Store) nearHas(p *partition, key string, test func(*entry.Meta) bool) bool {
	it, err := s.usableCopy(memory.NoWait, p, key, true)
	if err != nil {
		return false
	}
	defer it.Close()
	return test(&it.Meta)
}

// keepCopy makes the near copy what this instance has just stored in Valkey. If another
// write has invalidated g, only Valkey knows which of the two came last, so it keeps none.
func (s *Store) keepCopy(g *cache.Guard, e *entry.Entry) {
	if err := s.near.Commit(g, e); err != nil {
		s.dropKey(e.Key)
	}
}

// keepUnshared keeps a load that Valkey has not taken. No write can be checked against
// it, so it is provisional, and lasts as long as a near copy is trusted without a poll.
func (s *Store) keepUnshared(g *cache.Guard, e *entry.Entry) error {
	brief := *e
	brief.Expires = min(e.Expires, g.Began.Add(trustPeriod))
	markProvisional(&brief.Attributes)
	if clock.Now() >= brief.Expires {
		return entry.ErrUnreachable
	}
	if err := s.near.Commit(g, &brief); err != nil {
		return entry.ErrUnreachable
	}
	return nil
}

// markProvisional leaves an entry of no use past its expiry.
func markProvisional(a *entry.Attributes) {
	a.Provisional, a.StaleWhileRevalidate, a.StaleIfError = true, 0, 0
}
