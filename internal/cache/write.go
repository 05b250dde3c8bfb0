package cache

import (
	"slices"
	"strconv"

	"github.com/nexcached/nexcached/internal/view"
)

// Written describes a finished Put.
type Written struct {
	Created bool
	ETag    uint64
}

// Put stores e as the most recent entry, if cond holds.
func (c *Cache) Put(e *Entry, cond Condition) (Written, error) {
	w := Written{ETag: e.ETag()}
	err := c.write(e, w.ETag, asNewest, func(at link, now Instant) error {
		present, err := c.check(at, cond, now)
		w.Created = !present
		return err
	})
	return w, err
}

// PutAll stores entries in order.
func (c *Cache) PutAll(entries []Entry) error {
	for i := range entries {
		if _, err := c.Put(&entries[i], Condition{}); err != nil {
			return err
		}
	}
	return nil
}

// Add stores e as the least recent entry. It replaces no value (ErrExists) and
// evicts none (ErrFull).
func (c *Cache) Add(e *Entry) error { return c.add(e, asOldest) }

// Restore is Add for an entry of the last checkpoint, whose going is reported.
func (c *Cache) Restore(e *Entry) error { return c.add(e, asRestored) }

func (c *Cache) add(e *Entry, place placement) error {
	return c.write(e, e.ETag(), place, func(at link, now Instant) error {
		if r := at.get(); r != 0 && c.record(r).present(now) {
			return ErrExists
		}
		return nil
	})
}

// write stores e, unless allow fails. Both happen under one hold of the lock; only
// a chained value's bytes are copied after it.
func (c *Cache) write(e *Entry, etag uint64, place placement, allow func(at link, now Instant) error) error {
	var unfilled *pin
	hash := c.hash(e.Key)
	err := c.whenRoom(func(now Instant) error {
		at := c.find(e.Key, hash)
		err := allow(at, now)
		if err == nil {
			unfilled, err = c.store(e, etag, hash, at, place)
		}
		return err
	})
	if unfilled != nil {
		unfilled.fill(e.Value)
	}
	return err
}

// check tests cond against the record that at leads to, if any.
func (c *Cache) check(at link, cond Condition, now Instant) (present bool, err error) {
	var etag uint64
	r := at.get()
	if present = r != 0 && c.record(r).present(now); present && cond.Given() {
		etag = c.record(r).etag()
	}
	if !cond.Holds(present, etag) {
		return present, ErrCondition
	}
	return present, nil
}

// Delete removes key if cond holds, and reports whether it was present.
func (c *Cache) Delete(key string, cond Condition) (present bool, err error) {
	hash := c.hash(key)
	err = c.locked(func(now Instant) error {
		if c.frozen {
			return ErrFrozen
		}
		at := c.find(key, hash)
		if present, err = c.check(at, cond, now); err == nil {
			c.drop(key, hash, at)
		}
		return err
	})
	return present, err
}

// DeleteAll removes keys, and counts those that were present.
func (c *Cache) DeleteAll(keys []string) (int, error) {
	deleted := 0
	for _, key := range keys {
		present, err := c.Delete(key, Condition{})
		if err != nil {
			return deleted, err
		}
		if present {
			deleted++
		}
	}
	return deleted, nil
}

// drop leaves nothing of key: no entry, and no load that could bring one.
func (c *Cache) drop(key string, hash uint64, at link) {
	c.void(key)
	c.sizing.Forget(hash)
	if at.get() != 0 {
		c.remove(at)
	}
}

// CounterType is the content type of a counter that Incr creates.
const CounterType = "text/plain"

// Incr adds by to key's value. An absent key starts at zero and lives until expires.
func (c *Cache) Incr(key string, by int64, expires Instant) (count int64, err error) {
	hash := c.hash(key)
	err = c.whenRoom(func(now Instant) error {
		e := Entry{Meta: Meta{Key: key, ContentType: CounterType, Expires: expires}}
		at, old := c.find(key, hash), []byte("0")
		if r := at.get(); r != 0 && c.record(r).present(now) && !c.awaitsPurge(c.record(r)) {
			rec := c.record(r)
			if rec.is(isChained) {
				return ErrNotInteger
			}
			rec = slices.Clone(rec[:rec.length()]) // storing frees the original
			rec.meta(&e.Meta)
			old = rec.value()
		}
		if count, err = Sum(old, by); err != nil {
			return err
		}
		e.Value = strconv.AppendInt(make([]byte, 0, 20), count, 10)
		_, err = c.store(&e, 0, hash, at, asNewest)
		return err
	})
	return count, err
}

// Sum is the arithmetic of Incr.
func Sum(value []byte, by int64) (int64, error) {
	old, err := strconv.ParseInt(view.String(value), 10, 64)
	if err != nil || len(value) > neverChained {
		return 0, ErrNotInteger
	}
	if sum := old + by; (sum > old) == (by > 0) {
		return sum, nil
	}
	return 0, ErrOverflow
}
