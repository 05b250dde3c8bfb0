package fleet

import (
	"context"
	"errors"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
)

// readAhead is how many keys of a batch are fetched together.
const readAhead = 256

// errCopied is what prefetch has to say of a key whose near copy it has made.
var errCopied = errors.New("the entry has been copied")

// GetMany calls yield for each key, in order. At a miss it copies the next keys from
// Valkey in bulk. So while yield blocks, it holds no memory but the near copy's.
func (s *Store) GetMany(ctx context.Context, keys []string, yield func(*cache.Item, error) bool) {
	var ahead []error // what prefetch has found of the next keys
	for i, key := range keys {
		if len(ahead) == 0 {
			it, err := s.nearGet(ctx, s.partitionOf(key), key, false)
			if err == nil {
				s.nearHits.Add(1)
				if !yield(it, nil) {
					return
				}
				continue
			}
			ahead = s.prefetch(ctx, keys[i:min(i+readAhead, len(keys))])
		}
		if !yield(s.getPrefetched(ctx, key, ahead[0])) {
			return
		}
		ahead = ahead[1:]
	}
}

func (s *Store) getPrefetched(ctx context.Context, key string, found error) (*cache.Item, error) {
	copied := errors.Is(found, errCopied)
	if found != nil && !copied {
		return nil, found
	}
	it, err := s.Get(ctx, key, cache.Read{Again: copied})
	if err == nil && copied {
		s.sharedHits.Add(1)
	}
	return it, err
}

// prefetch reads the keys that have no near copy. For each key it returns errCopied,
// the error of its read, or nil if a Get must find out.
func (s *Store) prefetch(ctx context.Context, keys []string) []error {
	found := make([]error, len(keys))
	_ = s.spread(len(keys), func(i int) string { return keys[i] }, func(p *partition, indexes []int) error {
		wanted := indexes[:0]
		for _, i := range indexes {
			if !s.nearHas(p, keys[i], func(*entry.Meta) bool { return true }) {
				wanted = append(wanted, i)
			}
		}
		for len(wanted) > 0 {
			wanted = wanted[s.prefetchPage(ctx, p, keys, wanted, found):]
		}
		return nil
	})
	return found
}

// prefetchPage reads the first of the wanted keys in one call, and returns how many it has dealt with.
func (s *Store) prefetchPage(ctx context.Context, p *partition, keys []string, wanted []int, found []error) int {
	args := []string{number(maxInline), number(pageBytes)}
	var guards []*cache.Guard
	for bytes := 0; len(guards) < len(wanted) && bytes < pageBytes; {
		g := s.near.Guard(keys[wanted[len(guards)]])
		defer s.near.Release(g)
		guards, args, bytes = append(guards, g), append(args, g.Key), bytes+entryOverhead/2+len(g.Key)
	}
	reply, err := s.call(ctx, p, readScript, pageMemory, args...)
	if err != nil {
		for _, i := range wanted {
			found[i] = err
		}
		return len(wanted)
	}
	records := array(reply)
	for n, encoded := range records {
		found[wanted[n]] = s.copyInline(guards[n], p.decode(guards[n].Key, encoded))
	}
	return len(records)
}

func (s *Store) copyInline(g *cache.Guard, r *stored) error {
	switch {
	case r == nil:
		return entry.ErrAbsent
	case r.size > s.opts.MaxValue:
		return entry.ErrOversized
	case !r.whole():
		return nil
	}
	if err := s.fill(g, r); err != nil {
		return nil //nolint:nilerr // a Get will read it again
	}
	return errCopied
}
