package fleet

import (
	"errors"
	"fmt"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/transit"
)

var (
	errTooLarge = fmt.Errorf("%w: the fleet's value is over this instance's NEXCACHED_MAX_VALUE", cache.ErrFull)
	errUnsteady = fmt.Errorf("%w: the value was replaced each time that it was fetched", cache.ErrUnreachable)
)

// Get returns key's entry from the near copy, or else from Valkey. A touch always
// goes to Valkey, if that is in reach.
func (s *Store) Get(key string, touch time.Duration) (*cache.Item, error) {
	p, now, w := s.partitionOf(key), cache.Now(), s.near.watch(key)
	miss := cache.ErrAbsent
	if p.trusts(now) && (touch == 0 || p.reach.Load() == nil) {
		it, err := s.near.Get(key, 0)
		switch {
		case err == nil && w.take(fetched):
			s.sharedHits.Add(1)
			return it, nil
		case err == nil:
			s.nearHits.Add(1)
			return it, nil
		case errors.Is(err, cache.ErrBusy) || w.take(absent):
			return nil, err
		}
		miss = err
	}
	it, err := s.fetch(p, key, touch)
	switch {
	case err != nil:
		return nil, err
	case it == nil:
		return nil, miss
	}
	s.sharedHits.Add(1)
	return it, nil
}

// fetch reads key from Valkey, and leaves the near copy the same or absent. It
// returns nil if there is no entry.
func (s *Store) fetch(p *partition, key string, touch time.Duration) (*cache.Item, error) {
	w := s.near.watch(key)
	r, release, err := s.readWhole(p, key, touch)
	switch {
	case touch > 0:
		s.near.outdated(key)
	case r == nil && p.reach.Load() == nil && p.trusts(cache.Now()) && !p.leased(cache.Now()):
		// In an outage, a copy that has come since the miss is a load worth keeping.
	case r == nil:
		s.near.Evict(key)
	default:
		if it := s.near.Mirror(&r.Entry, r.etag, w.unchanged); it != nil {
			release() // so that a slow client holds none of the transit budget
			return it, nil
		}
	}
	if r == nil {
		return nil, err
	}
	return cache.Hold(&r.Entry, release), nil
}

// read returns the records of the first keys, at least one, with values up to maxInline bytes.
func (s *Store) read(p *partition, touch time.Duration, keys ...string) ([]valkey.ValkeyMessage, error) {
	var expires int64
	if touch > 0 {
		expires = p.serverTime(cache.Now().Add(touch))
	}
	reply, err := s.call(p, s.scripts.read, append([]string{number(maxInline), number(callBytes), number(expires)}, keys...)...)
	return array(reply), err
}

// readWhole returns key's record with its value, which is valid until release is
// called. The record is nil after an error, and if there is no entry.
func (s *Store) readWhole(p *partition, key string, touch time.Duration) (_ *record, release func(), _ error) {
	var body *transit.Buffer
	release = func() {
		if body != nil {
			body.Release()
			body = nil
		}
	}
	for giveUp := time.Now().Add(callTimeout + transit.Patience); time.Now().Before(giveUp); {
		records, err := s.read(p, touch, key)
		if err != nil || records[0].IsNil() {
			release()
			return nil, nil, err
		}
		r := p.decode(records[0])
		if r.size > s.opts.MaxValue {
			release()
			return nil, nil, errTooLarge
		}
		if r.whole() {
			return r, release, nil
		}
		// A second try keeps its memory, so that no wait lies between its two steps.
		if body == nil || cap(body.B) < r.size {
			release()
			body = s.opts.Budget.Buffer(r.size)
			err = body.Grow(r.size)
		}
		if err == nil {
			err = s.download(p, r, body)
		}
		if err != nil {
			release()
			return nil, nil, err
		}
		if r.whole() && r.ETag() == r.etag { // else it was replaced between the steps
			return r, release, nil
		}
	}
	release()
	return nil, nil, errUnsteady
}

// download sets r's value to what its key holds now, as far as body has room.
func (s *Store) download(p *partition, r *record, body *transit.Buffer) error {
	into := filler(body.B[:0])
	err := s.stream(p, r.size, &into, func() valkey.Completed {
		return p.client.B().Arbitrary("HGET").Keys(p.keys[0] + ":entry:" + r.Key).Args("value").Blocking()
	})
	r.Value = into
	return err
}

// A filler is a Writer that fills its capacity, and drops the rest.
type filler []byte

func (f *filler) Write(p []byte) (int, error) {
	*f = append(*f, p[:min(len(p), cap(*f)-len(*f))]...)
	return len(p), nil
}

// Missing reports, for each key, whether it has no entry within its lifetime. It
// fetches the keys in bulk, so that reading them next needs no call of its own.
// A key that is out of reach counts as missing.
func (s *Store) Missing(keys []string) ([]bool, error) {
	missing, err := s.near.Missing(keys)
	if err != nil {
		return nil, err
	}
	return missing, s.spread(len(keys), func(i int) string { return keys[i] }, func(p *partition, indexes []int) error {
		wanted := indexes[:0]
		for _, i := range indexes {
			if missing[i] {
				wanted = append(wanted, i)
			}
		}
		for len(wanted) > 0 {
			wanted = wanted[s.prefetch(p, keys, wanted, missing):]
		}
		return nil
	})
}

// prefetch copies the first of the wanted keys, and returns how many it has dealt with.
func (s *Store) prefetch(p *partition, keys []string, wanted []int, missing []bool) int {
	var (
		names   []string
		watches []watch
	)
	for bytes := 0; len(names) < len(wanted) && bytes < callBytes; {
		key := keys[wanted[len(names)]]
		names, watches = append(names, key), append(watches, s.near.watch(key))
		bytes += elementBytes + len(key)
	}
	records, err := s.read(p, 0, names...)
	if err != nil {
		return len(wanted)
	}
	for i, w := range watches[:len(records)] {
		r := p.decode(records[i])
		if r == nil {
			w.leave(absent)
			continue
		}
		missing[wanted[i]] = cache.Now() >= r.Expires
		if !r.whole() || r.size > s.opts.MaxValue {
			continue
		}
		if it := s.near.Mirror(&r.Entry, r.etag, w.unchanged); it != nil {
			_ = it.Close()
			w.leave(fetched)
		}
	}
	return len(records)
}
