package cache

import (
	"context"
	"errors"
)

// What a store needs that keeps a Cache as its near copy of a shared tier.

// ErrUnreachable says that such a store can't tell what a key holds, or can't change it.
var ErrUnreachable = errors.New("the fleet's Valkey is out of reach or refused the request")

// Reach says whether every key can be reached, which in a Cache is always so.
func (c *Cache) Reach() error { return nil }

// Lead is called by the one caller that is to load t's key, just before it does.
// A Cache has nobody else to agree with.
func (c *Cache) Lead(*Ticket, bool) error { return nil }

// Mirror stores e if current, which is called once under the lock, says that it
// still is; otherwise the key's old entry goes. Either way its load goes on. It
// never waits for room, and returns the stored entry if it can.
func (c *Cache) Mirror(e *Entry, etag uint64, current func() bool) (it *Item) {
	var unfilled *pin
	hash := c.hash(e.Key)
	c.mu.Lock()
	t, err := c.tickets[e.Key], ErrBeaten
	if current() {
		unfilled, err = c.store(e, etag, hash, c.find(e.Key, hash), asNewest)
	}
	if t != nil {
		c.tickets[t.Key] = t
	}
	if err != nil {
		c.evictKey(e.Key, hash)
	} else if rec := c.record(c.newest); unfilled == nil || c.pinnedBytes <= c.mostPinned() {
		it = items.Get().(*Item)
		it.copied = c.read(it, rec, it.copied[:0], Now())
	}
	c.mu.Unlock()
	if unfilled != nil {
		unfilled.fill(e.Value)
	}
	return it
}

// Evict removes key's entry, and lets its load go on.
func (c *Cache) Evict(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evictKey(key, c.hash(key))
}

func (c *Cache) evictKey(key string, hash uint64) {
	if at := c.find(key, hash); at.get() != 0 {
		c.remove(at)
	}
}

// Beat voids key's ticket, and leaves its entry.
func (c *Cache) Beat(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.void(key)
}

// Discard removes the entries, and beats the loads, of the keys that covers picks.
func (c *Cache) Discard(covers func(key string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.voidAll(covers)
	c.scan(context.Background(), func(at link, rec record) {
		if covers(rec.key()) {
			c.remove(at)
		}
	})
}
