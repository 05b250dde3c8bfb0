package cache

import (
	"context"
	"slices"
	"strings"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
	"github.com/nexcached/nexcached/internal/memory"
)

// A Guard keeps slow work from undoing a write. Loads, leases, fills of a near copy
// and imports all run the same race:
//
//  1. The worker reads a value from elsewhere.
//  2. A client changes it there, and deletes the key here. The delete is acknowledged.
//  3. The worker stores what it read, and the old value is back.
//
// So the worker opens a Guard before step 1. Step 2 invalidates it, and step 3 checks
// it under the same hold of the lock as it stores.
type Guard struct {
	Key   string // empty if it covers all keys
	Began clock.Instant

	// An entry's tags are known only at step 3, so the guard notes how many tags had
	// been purged before it.
	tagsPurged uint64
	invalid    bool
	older      *Guard   // the next open guard of the key
	changed    *changes // if it covers all keys
	onInvalid  func()   // ends its lease, if it is one
}

// Guard opens a guard for one key. It must be released.
func (c *Cache) Guard(key string) *Guard {
	g := &Guard{Key: strings.Clone(key), Began: clock.Now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open(g)
	return g
}

// GuardAlone is Guard for a load that must win over those under way. It invalidates the
// key's other loads in the same step. Otherwise one of them could store its older
// value in between, which would invalidate this one.
func (c *Cache) GuardAlone(key string) *Guard {
	g := &Guard{Key: strings.Clone(key), Began: clock.Now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.invalidateLoads(key)
	c.open(g)
	return g
}

// Shareable reports whether a read that begins now may use the result of g's load.
// If some tag has been purged, that holds only if the result turns out to be stored.
func (c *Cache) Shareable(g *Guard) (ok, tagsPurged bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !g.invalid, g.tagsPurged != c.guards.purged.count
}

// Claim is called before g's key is loaded. A Cache has no other instance to agree with,
// so it only fails, with entry.ErrExists, if a fresh entry has arrived since the miss and
// the load is not forced.
func (c *Cache) Claim(_ context.Context, g *Guard, force bool) error {
	return c.locked(func(now clock.Instant) error {
		if r := c.lru.Find(g.Key, c.lru.Hash(g.Key)); !force && r != 0 && now < c.lru.Record(r).Expires() {
			return entry.ErrExists
		}
		return nil
	})
}

func (c *Cache) open(g *Guard) {
	g.tagsPurged, g.older = c.guards.purged.count, c.guards.byKey[g.Key]
	c.guards.byKey[g.Key] = g
	c.guards.addToOwners(g)
}

// GuardAll opens a guard for all keys. It must be released.
func (c *Cache) GuardAll() (*Guard, error) {
	if !c.memory.Leases.TryReserve(changesMemory) {
		return nil, memory.ErrBusy
	}
	g := &Guard{Began: clock.Now(), changed: new(changes)}
	c.mu.Lock()
	defer c.mu.Unlock()
	g.tagsPurged = c.guards.purged.count
	c.guards.allKeys = append(c.guards.allKeys, g)
	return g, nil
}

// Release closes a guard.
func (c *Cache) Release(g *Guard) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release(g)
}

func (c *Cache) release(g *Guard) {
	switch newest := c.guards.byKey[g.Key]; {
	case g.changed != nil:
		c.guards.allKeys = slices.DeleteFunc(c.guards.allKeys, func(other *Guard) bool { return other == g })
		c.memory.Leases.Release(changesMemory)
	case g.invalid: // it has left the list
	case newest == g && g.older == nil:
		delete(c.guards.byKey, g.Key)
	case newest == g:
		c.guards.byKey[g.Key] = g.older
	default:
		for newest.older != g {
			newest = newest.older
		}
		newest.older = g.older
	}
	c.guards.close(g)
}

// admits reports whether an entry may still be stored under g.
func (c *Cache) admits(g *Guard, key string, tags entry.Tags) bool {
	if g.invalid || g.changed != nil && g.changed.cover(key, c.lru.Hash) {
		return false
	}
	for tag := range tags.All {
		if c.guards.purged.since(g.tagsPurged, key, tag) {
			return false
		}
	}
	return true
}

func (c *Cache) invalidate(key string) {
	c.invalidateKeyGuards(key)
	for _, g := range c.guards.allKeys {
		g.changed.addKey(c.lru.Hash(key))
	}
}

// invalidateLoads invalidates key's guards but its lease, which only a write ends.
func (c *Cache) invalidateLoads(key string) {
	for g := c.guards.byKey[key]; g != nil; g = g.older {
		if g.onInvalid == nil {
			c.release(g)
		}
	}
}

func (c *Cache) invalidateKeyGuards(key string) {
	newest := c.guards.byKey[key]
	if newest != nil {
		delete(c.guards.byKey, key)
	}
	for g := newest; g != nil; g = g.older {
		c.guards.close(g)
		if g.onInvalid != nil {
			g.onInvalid()
		}
	}
}

// invalidateFunc invalidates the guards of the keys that covers picks. It keeps covers.
func (c *Cache) invalidateFunc(covers func(key string) bool) {
	for key := range c.guards.byKey {
		if covers(key) {
			c.invalidateKeyGuards(key)
		}
	}
	for _, g := range c.guards.allKeys {
		g.changed.addPurge(covers)
	}
}

// invalidateOwned invalidates the guards of a key's variants, or of a path's queries.
func (c *Cache) invalidateOwned(index lru.Index, owner string) {
	if byOwner := c.guards.byOwner[index]; len(byOwner) > 0 { // this spares most writes the iterator
		for g := range byOwner[owner] {
			c.invalidateKeyGuards(g.Key)
		}
	}
	for _, g := range c.guards.allKeys {
		g.changed.addOwner(index, c.lru.Hash(owner))
	}
}

func (c *Cache) invalidateTags(sel entry.Selector) {
	for tag := range sel.Tags.All {
		c.guards.purged.add(tag, sel.Prefix)
	}
}
