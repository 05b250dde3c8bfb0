package cache

import (
	"container/list"
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
)

// A lease is a Guard that a client holds, by its token, while it computes a value.
type lease struct {
	Guard
	token string
	until clock.Instant
	timer *time.Timer
	ended chan struct{}
	place *list.Element
}

// leaseCost is what a lease holds on the heap, beside its key.
const leaseCost = 768

type leases struct {
	byKey map[string]*lease
	byAge list.List
	bytes int
}

// Lease returns the token of a new lease on key, which lasts for life. If another is
// open, it fails with entry.ErrLeased: at once, or with wait when life has passed or it has
// seen entry.LeasesAwaited end. It fails with entry.ErrExists if key is present, or comes to be.
func (c *Cache) Lease(ctx context.Context, key string, life time.Duration, wait bool) (token string, err error) {
	var timeout <-chan time.Time
	for awaited := 0; ; awaited++ {
		token, ended, err := c.tryLease(key, life)
		if ended == nil || !wait || awaited == entry.LeasesAwaited {
			return token, err
		}
		if timeout == nil {
			timeout = time.After(life)
		}
		select {
		case <-ended:
		case <-timeout:
			return "", entry.ErrLeased
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
}

// tryLease returns, with entry.ErrLeased, a channel that is closed when the other lease ends.
func (c *Cache) tryLease(key string, life time.Duration) (token string, ended <-chan struct{}, err error) {
	cost := leaseCost + len(key)
	if !c.memory.Leases.TryReserve(cost) {
		return "", nil, memory.ErrBusy
	}
	err = c.locked(func(now clock.Instant) error {
		if c.present(c.lru.Find(key, c.lru.Hash(key)), now) {
			return entry.ErrExists
		}
		if open := c.openLease(key, now); open != nil {
			ended = open.ended
			return entry.ErrLeased
		}
		token = c.grantLease(key, life, now)
		return nil
	})
	if err != nil {
		c.memory.Leases.Release(cost)
	}
	return token, ended, err
}

// grantLease ends the oldest leases if there are too many, rather than refuse a new
// one: those of a flood are never given up, and would keep everyone out for minutes.
func (c *Cache) grantLease(key string, life time.Duration, now clock.Instant) (token string) {
	l := &lease{token: rand.Text(), until: now.Add(life), ended: make(chan struct{})}
	l.Guard = Guard{Key: strings.Clone(key), Began: now, onInvalid: func() { c.endLease(l) }}
	c.open(&l.Guard)
	l.place = c.leases.byAge.PushBack(l)
	l.timer = time.AfterFunc(life, func() { _ = c.EndLease(context.Background(), l.Key, l.token) })
	c.leases.byKey[l.Key] = l
	c.leases.bytes += leaseCost + len(key)
	for c.leases.bytes > max(c.room/16, 256<<10) {
		c.endLease(c.leases.byAge.Front().Value.(*lease))
	}
	return l.token
}

// openLease returns key's lease, or nil. It goes by the clock, since timers stop while a machine sleeps.
func (c *Cache) openLease(key string, now clock.Instant) *lease {
	l := c.leases.byKey[key]
	if l != nil && now >= l.until {
		c.endLease(l)
		return nil
	}
	return l
}

// holdsLease reports whether a token allows a write. A lease whose tags turn out to be purged ends.
func (c *Cache) holdsLease(m *entry.Meta, token string, now clock.Instant) bool {
	l := c.openLease(m.Key, now)
	if l == nil || l.token != token {
		return false
	}
	if !c.admits(&l.Guard, m.Key, m.Tags) {
		c.endLease(l)
		return false
	}
	return true
}

// ExtendLease makes an open lease last for life from now, up to entry.MaxLease from its grant.
func (c *Cache) ExtendLease(_ context.Context, key, token string, life time.Duration) error {
	return c.locked(func(now clock.Instant) error {
		l := c.openLease(key, now)
		if l == nil || l.token != token {
			return entry.ErrLeaseEnded
		}
		stopped := l.timer.Stop()
		if !stopped { // it has fired, and waits for the lock to end the lease
			return entry.ErrLeaseEnded
		}
		l.until = min(now.Add(life), l.Began.Add(entry.MaxLease))
		l.timer.Reset(l.until.Sub(now))
		return nil
	})
}

// EndLease gives up a lease, if it is still open.
func (c *Cache) EndLease(_ context.Context, key, token string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.leases.byKey[key]; l != nil && l.token == token {
		c.endLease(l)
	}
	return nil
}

func (c *Cache) endLease(l *lease) {
	c.release(&l.Guard)
	delete(c.leases.byKey, l.Key)
	c.leases.byAge.Remove(l.place)
	c.leases.bytes -= leaseCost + len(l.Key)
	c.memory.Leases.Release(leaseCost + len(l.Key))
	l.timer.Stop()
	close(l.ended)
}
