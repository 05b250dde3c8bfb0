package cache

import (
	"errors"
	"math"
	"strings"
)

// ErrBeaten says that a write or purge came after a load began, so the load was
// not stored.
var ErrBeaten = errors.New("a write came after the load began")

// A Ticket is the right to store one load of a key. A write to the key voids it,
// and later claims get a new one; that is how a write beats a load.
type Ticket struct {
	Key   string
	Began Instant

	opened   uint64 // the length of the purge log when the load began
	purgedAt uint64 // the place in the log of the first purge that covers the result
}

// Claim is one caller's interest in a Ticket.
type Claim struct {
	*Ticket
	joined uint64
}

// Outdated reports, once the ticket is filled, whether a purge of the result's
// tags came before this claim. The caller must then not use the result.
func (c Claim) Outdated() bool { return c.purgedAt < c.joined }

// A load's tags are known only when it ends, so purged tags are logged, as
// hashes in a ring. A load that the ring has lapped counts as purged.
const purgeLogSize = 1 << 15

type loads struct {
	tickets  map[string]*Ticket
	purgeLog []uint64
	purges   uint64
}

// Claim returns key's open ticket, or opens one. Without force it fails with
// ErrExists if an entry has arrived since the caller's miss. With force it
// always opens a new ticket, and voids the old.
func (c *Cache) Claim(key string, force bool) (Claim, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := Now()
	if !force && c.fresh(key, now) {
		return Claim{}, ErrExists
	}
	t := c.tickets[key]
	if t == nil || force {
		t = &Ticket{Key: strings.Clone(key), Began: now, opened: c.purges, purgedAt: math.MaxUint64}
		c.tickets[t.Key] = t
	}
	return Claim{t, c.purges}, nil
}

// Fill ends a load that brought e. With keep, e is stored; without, the old copy
// goes. If the load was beaten neither happens, and the error is ErrBeaten.
func (c *Cache) Fill(t *Ticket, e *Entry, keep bool) error {
	allow := func(link, Instant) error {
		if c.matchPurges(t, e.Tags); c.tickets[t.Key] != t || t.purgedAt < c.purges {
			return ErrBeaten
		}
		return nil
	}
	defer c.Abandon(t)
	if keep {
		return c.write(e, e.ETag(), asNewest, allow)
	}
	return c.locked(func(now Instant) error {
		err := allow(nil, now)
		if hash := c.hash(t.Key); err == nil {
			c.drop(t.Key, hash, c.find(t.Key, hash))
		}
		return err
	})
}

// Abandon ends a load that failed. The old copy stays.
func (c *Cache) Abandon(t *Ticket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tickets[t.Key] == t {
		c.void(t.Key)
	}
}

func (c *Cache) void(key string) { delete(c.tickets, key) }

func (c *Cache) voidAll(covers func(key string) bool) {
	for key := range c.tickets {
		if covers(key) {
			c.void(key)
		}
	}
}

func (c *Cache) beatLoads(sel Selector) {
	if sel.Tags == "" {
		c.voidAll(func(key string) bool { return sel.Covers(key, "") })
		return
	}
	for tag := range sel.Tags.All {
		if len(c.purgeLog) < purgeLogSize {
			c.purgeLog = append(c.purgeLog, 0)
		}
		c.purgeLog[c.purges%purgeLogSize] = c.hash(tag)
		c.purges++
	}
}

func (c *Cache) matchPurges(t *Ticket, tags Tags) {
	for tag := range tags.All {
		if c.purges-t.opened > purgeLogSize {
			t.purgedAt = t.opened
			return
		}
		hash := c.hash(tag)
		for i := t.opened; i < min(c.purges, t.purgedAt); i++ {
			if c.purgeLog[i%purgeLogSize] == hash {
				t.purgedAt = i
			}
		}
	}
}
