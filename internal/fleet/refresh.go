package fleet

import (
	"context"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
)

// learnOfRenewal makes the near copy what Valkey holds, if that is fresh.
func (s *Store) learnOfRenewal(ctx context.Context, p *partition, key string) {
	g := s.near.Guard(key)
	defer s.near.Release(g)
	if r, err := s.read(ctx, p, key); err == nil && clock.Now() < r.Expires {
		s.adopt(ctx, p, g, r)
	}
}

// refresh makes the near copy what Valkey holds, or else removes it. An entry has
// arrived there, and it is fetched once for all the requests that have waited for it.
func (s *Store) refresh(ctx context.Context, p *partition, key string) {
	g := s.near.Guard(key)
	defer s.near.Release(g)
	r, err := s.read(ctx, p, key)
	if err != nil {
		s.near.DropCopy(key)
		return
	}
	s.adopt(ctx, p, g, r)
}

// adopt makes the near copy an entry that was read under g, or else removes it.
func (s *Store) adopt(ctx context.Context, p *partition, g *cache.Guard, r *stored) {
	if err := s.tryAdopt(ctx, p, g, r); err != nil {
		s.near.DropCopy(g.Key)
		return
	}
	s.sharedHits.Add(1)
}

func (s *Store) tryAdopt(ctx context.Context, p *partition, g *cache.Guard, r *stored) (err error) {
	if !r.whole() {
		if err := s.near.Renew(g, &r.Meta, r.etag); err == nil {
			return nil // another instance has revalidated the value that we have
		}
	}
	if r, err = s.complete(ctx, p, r); err != nil {
		return err
	}
	defer r.release()
	it, err := s.near.StoreCopy(g, &r.Entry, r.etag)
	if it != nil {
		_ = it.Close()
	}
	return err
}
