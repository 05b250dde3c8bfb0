package cache

import (
	"context"
	"slices"
	"strconv"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
	"github.com/nexcached/nexcached/internal/view"
)

// Written describes a finished Put.
type Written struct {
	Created bool
	ETag    uint64
}

// Put stores e as the most recent entry, if cond holds, and removes its key's variants.
func (c *Cache) Put(_ context.Context, e *entry.Entry, cond entry.Condition) (Written, error) {
	written := Written{ETag: e.ETag()}
	w := c.newWrite(e, written.ETag, asNewest)
	w.outdatesVariants = true
	err := c.write(&w, func(old lru.Ref, now clock.Instant) error {
		written.Created = !c.present(old, now)
		return c.checkPut(&e.Meta, old, cond, now)
	})
	return written, err
}

// Check fails as a Put of an entry with this key and these tags would now fail, for cond.
func (c *Cache) Check(_ context.Context, m *entry.Meta, cond entry.Condition) error {
	hash := c.lru.Hash(m.Key)
	return c.locked(func(now clock.Instant) error { return c.checkPut(m, c.lru.Find(m.Key, hash), cond, now) })
}

func (c *Cache) checkPut(m *entry.Meta, old lru.Ref, cond entry.Condition, now clock.Instant) error {
	if cond.Lease != "" && !c.holdsLease(m, cond.Lease, now) {
		return entry.ErrLeaseEnded
	}
	return c.check(old, cond, now)
}

// PutAll stores entries in order.
func (c *Cache) PutAll(ctx context.Context, entries []entry.Entry) error {
	var keys [64]string
	for group := range slices.Chunk(entries, len(keys)) {
		for i := range group {
			keys[i] = group[i].Key
		}
		c.Prefetch(keys[:len(group)])
		for i := range group {
			if _, err := c.Put(ctx, &group[i], entry.Condition{}); err != nil {
				return err
			}
		}
	}
	return nil
}

// write stores w, unless allow fails, and invalidates its key's guards. After any
// wait for the compressor, all that happens under one hold of the lock.
func (c *Cache) write(w *write, allow func(old lru.Ref, now clock.Instant) error) error {
	defer c.copyPages(w)
	return c.locked(func(now clock.Instant) error {
		now = c.awaitCompression(len(w.value), now)
		old := c.lru.Find(w.meta.Key, w.hash)
		if err := allow(old, now); err != nil {
			return err
		}
		if err := c.store(w, old); err != nil {
			return err
		}
		if w.place == asNewest {
			c.invalidate(w.meta.Key)
		} else { // an import's own keys would fill its guard, which would then skip others
			c.invalidateKeyGuards(w.meta.Key)
		}
		if w.outdatesVariants {
			return c.deleteOwned(lru.Variants, w.meta.Key, now)
		}
		return nil
	})
}

// check tests cond's ETags against r, which may be zero.
func (c *Cache) check(r lru.Ref, cond entry.Condition, now clock.Instant) error {
	if !cond.NamesETags() {
		return nil
	}
	var etag uint64
	present := c.present(r, now)
	if present {
		etag = c.etag(c.lru.Record(r))
	}
	if !cond.Holds(present, etag) {
		return entry.ErrCondition
	}
	return nil
}

// Delete removes key and its variants if cond holds, and reports whether the key was present.
func (c *Cache) Delete(_ context.Context, key string, cond entry.Condition) (present bool, err error) {
	hash := c.lru.Hash(key)
	err = c.locked(func(now clock.Instant) error {
		if c.frozen {
			return entry.ErrFrozen
		}
		r := c.lru.Find(key, hash)
		present = c.present(r, now)
		if err := c.check(r, cond, now); err != nil {
			return err
		}
		c.delete(key, hash, r)
		return c.deleteOwned(lru.Variants, key, now)
	})
	return present, err
}

// DeleteAll removes keys, and counts those that were present.
func (c *Cache) DeleteAll(ctx context.Context, keys []string) (int, error) {
	count := 0
	for _, key := range keys {
		present, err := c.Delete(ctx, key, entry.Condition{})
		if err != nil {
			return count, err
		}
		if present {
			count++
		}
	}
	return count, nil
}

// delete leaves nothing of key: not its record r, if any, and no guard that could bring one.
func (c *Cache) delete(key string, hash uint64, r lru.Ref) {
	c.invalidate(key)
	c.sizing.Forget(hash)
	if r != 0 {
		c.remove(r, hash)
	}
}

// longestCounter is the longest value that Incr takes for a number.
const longestCounter = 64

// Incr adds by to key's value. An absent key starts at zero and lives until expires;
// if that is zero, it is entry.ErrCondition instead. The key's variants go.
func (c *Cache) Incr(_ context.Context, key string, by int64, expires clock.Instant) (count int64, err error) {
	hash := c.lru.Hash(key)
	err = c.locked(func(now clock.Instant) error {
		m, text := entry.Meta{Expires: expires, Attributes: entry.Attributes{ContentType: entry.CounterType}}, []byte("0")
		r := c.lru.Find(key, hash)
		if c.present(r, now) && !c.awaitsPurge(c.lru.Record(r)) {
			var h header
			m, h, text = c.peek(c.lru.Record(r))
			if h.size > longestCounter || h.flags&isCompressed != 0 {
				return entry.ErrNotInteger
			}
		} else if expires == 0 {
			return entry.ErrCondition
		}
		if count, err = sum(text, by); err != nil {
			return err
		}
		m.Key, m.Origin = key, entry.Origin{} // a 304 must not renew a count that the origin never had
		value := strconv.AppendInt(make([]byte, 0, 20), count, 10)
		if err := c.store(&write{meta: &m, hash: hash, header: header{size: len(value)}, value: value}, r); err != nil {
			return err
		}
		c.invalidate(key)
		return c.deleteOwned(lru.Variants, key, now)
	})
	return count, err
}

func sum(text []byte, by int64) (int64, error) {
	old, err := strconv.ParseInt(view.String(text), 10, 64)
	if err != nil {
		return 0, entry.ErrNotInteger
	}
	if sum := old + by; (sum > old) == (by > 0) {
		return sum, nil
	}
	return 0, entry.ErrOverflow
}
