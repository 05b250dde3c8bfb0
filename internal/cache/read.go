package cache

import (
	"context"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
)

// Read says how to read a key.
type Read struct {
	// Touch, if above zero, restarts the lifetime of a present entry.
	Touch time.Duration
	// Again marks a second look by the same request, which no figure counts.
	Again bool
	// Peek marks an operator's look, which no figure counts and which leaves recency alone.
	Peek bool
	// Consistent has a fleet ask Valkey, whatever its near copy holds.
	Consistent bool
	// Local has a fleet fail with entry.ErrRemote where it would ask Valkey.
	Local bool
}

// Get returns key's entry, which may be stale or a remembered 404, and makes it
// the most recent. A miss is entry.ErrAbsent or entry.ErrExpired.
func (c *Cache) Get(ctx context.Context, key string, how Read) (*Item, error) {
	hash := c.lru.Hash(key)
	var paid cost
	for {
		it, err := c.get(key, hash, how)
		if err != nil {
			c.refund(paid)
			return nil, err
		}
		if c.tryReserve(it, paid) {
			return it, nil
		}
		// No Item is held during the wait for its memory, so the key is read again afterwards.
		paid, how.Again = it.cost(), true
		_ = it.Close()
		if err := c.reserve(ctx, paid); err != nil {
			return nil, err
		}
	}
}

// get takes the lock, and returns an Item that has yet to be reserved.
func (c *Cache) get(key string, hash uint64, how Read) (*Item, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := clock.Now()
	r := c.lru.Find(key, hash)
	if how.Peek {
		return c.peekAt(r, now)
	}
	c.lastRead = now
	c.restoring = false
	if !how.Again {
		c.sizing.Read(hash, int64(now), r != 0 && c.answers(c.lru.Record(r), now))
	}
	if r == 0 {
		return nil, entry.ErrAbsent
	}
	rec := c.lru.Record(r)
	if c.dead(rec, now) {
		c.expire(r)
		return nil, entry.ErrExpired
	}
	if how.Touch > 0 && c.present(r, now) {
		if c.frozen {
			return nil, entry.ErrFrozen
		}
		c.touch(rec, hash, now.Add(how.Touch))
	}
	if rec.Flags()&isCompressed != 0 && !how.Again {
		c.countRead(rec, hash, now)
	}
	c.lru.Use(r)
	return c.read(rec, now), nil
}

func (c *Cache) peekAt(r lru.Ref, now clock.Instant) (*Item, error) {
	if r == 0 || c.dead(c.lru.Record(r), now) {
		return nil, entry.ErrAbsent
	}
	return c.read(c.lru.Record(r), now), nil
}

// answers reports whether a read is answered from rec, with no wait for a load.
func (c *Cache) answers(rec lru.Record, now clock.Instant) bool {
	if now < rec.Expires() {
		return true
	}
	m, _, _ := c.peek(rec)
	return now < m.Expires.Add(m.StaleWhileRevalidate)
}

func (c *Cache) touch(rec lru.Record, hash uint64, expires clock.Instant) {
	if expires < rec.Expires() {
		c.reportGone(rec) // or a crash would bring back the longer life
	}
	rec.SetExpires(expires)
	c.counts.Changes++
	m, _, _ := c.peek(rec)
	c.noteWrite(&m, hash, c.lru.Cost(rec))
}

// Prefetch makes it faster to look these keys up next, and changes nothing.
func (c *Cache) Prefetch(keys []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lru.Prefetch(keys)
}
