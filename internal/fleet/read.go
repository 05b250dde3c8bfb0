package fleet

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

const (
	// maxInline is the longest value that comes with its entry. The memory for a longer
	// one is reserved once its size is known.
	maxInline = 16 << 10
	// pageBytes ends a reply of many entries, with the one that passes it.
	pageBytes = 32 << 10
	// pageMemory is the most that such a reply takes.
	pageMemory = pageBytes + maxInline + entry.MaxName + entry.MaxTagBytes + entry.MaxHeaders + 5*entry.MaxLabel
)

// Get returns key's entry from the near copy, or else from Valkey. A touch always
// goes to Valkey, if that is in reach.
func (s *Store) Get(ctx context.Context, key string, how cache.Read) (*cache.Item, error) {
	p, miss := s.partitionOf(key), entry.ErrAbsent
	if how.Peek {
		return s.peek(ctx, p, key)
	}
	if !how.Consistent && (how.Touch == 0 || p.node.Load() == nil) {
		it, err := s.getNear(ctx, p, key, how)
		if !isMiss(err) {
			return it, err
		}
		miss = err
	}
	if how.Local {
		return nil, entry.ErrRemote
	}
	if how.Consistent {
		// Whatever Valkey says, the read must not go on to find an older copy, or to share a
		// load that a write has overtaken.
		s.near.DropCopy(key)
	}
	it, err := s.fetch(ctx, p, key, how.Touch)
	if errors.Is(err, entry.ErrAbsent) {
		return nil, miss
	}
	if err == nil && !how.Again {
		s.sharedHits.Add(1)
	}
	return it, err
}

// getNear is Get for a key that has a near copy. The log has no line for a renewal, so
// that other instances keep the value. A copy that is kept only to be revalidated, or to
// stand in for a failure, must therefore be compared with Valkey's entry first.
func (s *Store) getNear(ctx context.Context, p *partition, key string, how cache.Read) (*cache.Item, error) {
	it, err := s.usableCopy(ctx, p, key, how.Again)
	if err != nil {
		return nil, err
	}
	if it.ReadAt >= it.Expires && it.Revalidatable() && it.ReadAt >= it.Expires.Add(it.StaleWhileRevalidate) {
		_ = it.Close()
		if how.Local {
			return nil, entry.ErrRemote
		}
		s.learnOfRenewal(ctx, p, key)
		return s.usableCopy(ctx, p, key, true)
	}
	if !how.Again {
		s.nearHits.Add(1)
	}
	return it, nil
}

func isMiss(err error) bool {
	return errors.Is(err, entry.ErrAbsent) || errors.Is(err, entry.ErrExpired)
}

// fetch reads key from Valkey, and makes a near copy if it can.
func (s *Store) fetch(ctx context.Context, p *partition, key string, touch time.Duration) (*cache.Item, error) {
	g := s.near.Guard(key)
	defer s.near.Release(g)
	var (
		r   *stored
		err error
	)
	if touch > 0 {
		r, err = s.touch(ctx, p, g.Key, touch)
	} else {
		r, err = s.read(ctx, p, g.Key) // a copy of key, which the entry may outlast
	}
	if err == nil {
		r, err = s.complete(ctx, p, r)
	}
	if err != nil {
		return nil, err
	}
	if it, _ := s.near.StoreCopy(g, &r.Entry, r.etag); it != nil {
		r.release() // so that a slow client holds none of Options.Values
		return it, nil
	}
	return s.hold(ctx, r)
}

// peek reads key from Valkey, and leaves the near copy and the figures alone.
func (s *Store) peek(ctx context.Context, p *partition, key string) (*cache.Item, error) {
	r, err := s.read(ctx, p, strings.Clone(key))
	if err == nil {
		r, err = s.complete(ctx, p, r)
	}
	if err != nil {
		return nil, err
	}
	return s.hold(ctx, r)
}

// hold returns an entry that has no near copy as an Item, which releases it.
func (s *Store) hold(ctx context.Context, r *stored) (*cache.Item, error) {
	if err := s.opts.Values.Reserve(ctx, r.heap); err != nil {
		r.release()
		return nil, err
	}
	return cache.Hold(&r.Entry, func() {
		r.release()
		s.opts.Values.Release(r.heap)
	}), nil
}

// read returns key's entry, or fails with entry.ErrAbsent.
func (s *Store) read(ctx context.Context, p *partition, key string) (*stored, error) {
	for {
		reply, place, err := s.combine(ctx, p, &p.reads, key)
		if err != nil {
			return nil, err
		}
		page := array(reply)
		if place < len(page) {
			return p.decodeFound(key, page[place])
		}
		p.reads.limit(len(page)) // the others have filled it
	}
}

// touch is read with a new lifetime. It leaves no near copy.
func (s *Store) touch(ctx context.Context, p *partition, key string, life time.Duration) (*stored, error) {
	defer s.near.DropCopy(key)
	reply, err := s.call(ctx, p, touchScript, maxInline, key, number(maxInline), number(p.serverTime(clock.Now().Add(life))))
	if err != nil {
		return nil, err
	}
	return p.decodeFound(key, reply)
}

func (p *partition) decodeFound(key string, m valkey.ValkeyMessage) (*stored, error) {
	if r := p.decode(key, m); r != nil {
		return r, nil
	}
	return nil, entry.ErrAbsent
}
