package fleet

import (
	"context"
	"errors"
	"fmt"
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
	// pageBytes ends a reply of many entrys, with the one that passes it.
	pageBytes = 32 << 10
	// pageMemory is the most that such a reply takes.
	pageMemory = pageBytes + maxInline + entry.MaxName + entry.MaxTagBytes + entry.MaxHeaders + 5*entry.MaxLabel
)

var errUnsteady = fmt.Errorf("%w: the value was replaced each time that it was fetched", entry.ErrUnreachable)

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
	it, err := s.nearGet(ctx, p, key, how.Again)
	if err != nil {
		return nil, err
	}
	if it.ReadAt >= it.Expires && it.Revalidatable() && it.ReadAt >= it.Expires.Add(it.StaleWhileRevalidate) {
		_ = it.Close()
		if how.Local {
			return nil, entry.ErrRemote
		}
		s.learnOfRenewal(ctx, p, key)
		return s.nearGet(ctx, p, key, true)
	}
	if !how.Again {
		s.nearHits.Add(1)
	}
	return it, nil
}

// learnOfRenewal makes the near copy what Valkey holds, if that is fresh.
func (s *Store) learnOfRenewal(ctx context.Context, p *partition, key string) {
	g := s.near.Guard(key)
	defer s.near.Release(g)
	if r, err := s.read(ctx, p, key); err == nil && clock.Now() < r.Expires {
		s.adopt(ctx, p, g, r)
	}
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
	return s.fill(g, r)
}

// read returns key's entry, or fails with entry.ErrAbsent.
func (s *Store) read(ctx context.Context, p *partition, key string) (*stored, error) {
	reply, place, err := s.combine(ctx, p, &p.reads, key)
	if err == nil && place >= len(array(reply)) { // the others have filled the page
		place = 0
		reply, err = s.call(ctx, p, readScript, maxInline, number(maxInline), "1", key)
	}
	if err != nil {
		return nil, err
	}
	return p.decodeFound(key, array(reply)[place])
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

// complete returns r with its value or, if that has been replaced, the key's newer
// entry with its value. The result must be released.
func (s *Store) complete(ctx context.Context, p *partition, r *stored) (*stored, error) {
	var giveUp time.Time
	for r.size <= s.opts.MaxValue {
		if r.whole() {
			return r, nil
		}
		err := s.download(ctx, p, r)
		switch {
		case err != nil:
		case r.whole() && r.ETag() == r.etag:
			return r, nil
		case giveUp.IsZero():
			giveUp = time.Now().Add(callTimeout)
		case time.Now().After(giveUp):
			err = errUnsteady
		}
		if err != nil {
			r.release()
			return nil, err
		}
		if r, err = s.reread(ctx, p, r); err != nil {
			return nil, err
		}
	}
	return nil, entry.ErrOversized
}

// reread returns the entry that has replaced old. It hands on old's memory if that
// fits, so that no wait for memory lies between this read and its download.
func (s *Store) reread(ctx context.Context, p *partition, old *stored) (*stored, error) {
	r, err := s.read(ctx, p, old.Key)
	if err == nil && !r.whole() && r.size <= cap(old.body.B) {
		r.body = old.body
	} else {
		old.release()
	}
	return r, err
}

// download sets r's value to what its key holds now, as far as r's size leaves room.
func (s *Store) download(ctx context.Context, p *partition, r *stored) (err error) {
	if r.body == nil {
		r.body = s.opts.Values.Buffer(r.size)
		if err := r.body.Grow(ctx, r.size); err != nil {
			return err
		}
	}
	into := boundedWriter(r.body.B[:0])
	defer func() { r.Value = into }()
	if r.size > maxPipelined {
		return s.stream(ctx, p, r.size, &into, func(b valkey.Builder) valkey.Completed {
			return b.Arbitrary("HGET").Keys(p.keys[0] + ":entry:" + r.Key).Args("value").Blocking()
		})
	}
	// By the script, which leaves out a value that has grown beyond the memory reserved for it.
	reply, err := s.call(ctx, p, readScript, 2*r.size, number(r.size), "1", r.Key)
	if err != nil {
		return err
	}
	if again := p.decode(r.Key, array(reply)[0]); again != nil {
		into = append(into, again.Value...)
	}
	return nil
}

// A boundedWriter fills its capacity, and drops the rest.
type boundedWriter []byte

func (w *boundedWriter) Write(p []byte) (int, error) {
	*w = append(*w, p[:min(len(p), cap(*w)-len(*w))]...)
	return len(p), nil
}
