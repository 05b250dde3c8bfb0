package cache

import (
	"sync"
	"sync/atomic"
	"time"
)

// Item is an entry as it was when read, whatever happens to its key later. Its
// strings and bytes are borrowed, and valid until Close.
type Item struct {
	Meta
	Size   int
	ReadAt Instant

	value   []byte
	pin     *pin
	etag    uint64
	copied  []byte
	release func()
	sharers atomic.Int32
}

var items = sync.Pool{New: func() any { return new(Item) }}

// Hold presents an entry that is not in a cache as an Item. Release is called
// when the Item is closed.
func Hold(e *Entry, release func()) *Item {
	it := items.Get().(*Item)
	it.Meta, it.Size, it.ReadAt, it.value, it.release = e.Meta, len(e.Value), Now(), e.Value, release
	return it
}

// ETag is a hash of the value's bytes, type and encoding.
func (it *Item) ETag() uint64 {
	if it.pin != nil {
		return it.etag
	}
	return etagOf(&it.Meta, it.value)
}

// Parts yields the value's bytes in order.
func (it *Item) Parts(yield func([]byte) bool) {
	if it.pin == nil {
		yield(it.value)
		return
	}
	it.pin.awaitFill()
	it.pin.parts(yield)
}

// Share lets n more holders use the Item. Each of them closes it.
func (it *Item) Share(n int) { it.sharers.Add(int32(n)) }

// Close gives the Item back. It never fails.
func (it *Item) Close() error {
	if it.sharers.Load() > 0 && it.sharers.Add(-1) >= 0 {
		return nil
	}
	it.sharers.Store(0)
	it.empty()
	if cap(it.copied) <= 2*maxInline {
		items.Put(it)
	}
	return nil
}

func (it *Item) empty() {
	if it.pin != nil {
		it.pin.release()
	}
	if it.release != nil {
		it.release()
	}
	it.Meta, it.value, it.pin, it.release = Meta{}, nil, nil, nil
}

// read copies a record to the end of buf and points the Item at the copy. A
// chained value is pinned instead.
func (c *Cache) read(it *Item, rec record, buf []byte, now Instant) []byte {
	at := len(buf)
	buf = append(buf, rec[:rec.length()]...)
	rec = buf[at:]
	rec.meta(&it.Meta)
	it.Size, it.ReadAt = rec.size(), now
	if rec.is(isChained) {
		it.pin, it.etag = c.pin(rec.firstLink(), it.Size), rec.etag()
	} else {
		it.value = rec.value()
	}
	return buf
}

// Get returns key's entry, which may be stale or a remembered 404, and makes it
// the most recent. A touch above zero restarts the lifetime of a present entry.
// A miss is ErrAbsent or ErrExpired.
func (c *Cache) Get(key string, touch time.Duration) (it *Item, err error) {
	hash := c.hash(key)
	err = c.whenRoom(func(now Instant) error {
		it, err = c.get(key, hash, touch, now)
		return err
	})
	return it, err
}

func (c *Cache) get(key string, hash uint64, touch time.Duration, now Instant) (*Item, error) {
	at := c.find(key, hash)
	r := at.get()
	rec := c.record(r)
	if r != 0 && rec.is(isChained) && !c.mayPin(rec) {
		return nil, ErrBusy
	}
	c.lastRead = now
	c.sizing.Read(hash, int64(now))
	switch {
	case r == 0:
		return nil, ErrAbsent
	case rec.dead(now):
		c.counts.Expirations++
		c.remove(at)
		return nil, ErrExpired
	case touch > 0 && rec.present(now):
		if c.frozen {
			return nil, ErrFrozen
		}
		expires := now.Add(touch)
		if expires < rec.expires() {
			c.reportGone(rec) // or a crash would bring back the longer life
		}
		rec.setExpires(expires)
		c.counts.Changes++
		c.noteWrite(rec, hash)
	}
	if r != c.newest {
		c.unlink(r)
		c.linkBetween(0, r, c.newest)
	}
	it := items.Get().(*Item)
	it.copied = c.read(it, rec, it.copied[:0], now)
	return it, nil
}

// Missing reports, for each key, whether it has no entry within its lifetime.
// Recency is untouched.
func (c *Cache) Missing(keys []string) ([]bool, error) {
	missing := make([]bool, len(keys))
	c.mu.Lock()
	defer c.mu.Unlock()
	now := Now()
	for i, key := range keys {
		missing[i] = !c.fresh(key, now)
	}
	return missing, nil
}

func (c *Cache) fresh(key string, now Instant) bool {
	r := c.find(key, c.hash(key)).get()
	return r != 0 && now < c.record(r).expires()
}
