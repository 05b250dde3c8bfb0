package cache

import (
	"context"
	"errors"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
	"github.com/nexcached/nexcached/internal/memory"
)

// Prefetch makes it faster to look these keys up next, and changes nothing.
func (c *Cache) Prefetch(keys []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lru.Prefetch(keys)
}

// Restore adds an entry of the last checkpoint as the least recent. It replaces no
// value (entry.ErrExists) and evicts none (entry.ErrFull). With a form, e's value is
// compressed, with no dictionary or one that is in use.
func (c *Cache) Restore(e *entry.Entry, form *compress.Form) error {
	w := c.newWrite(e, 0, asRestored)
	if form == nil && w.header.flags&hasETag != 0 {
		w.header.etag = e.ETag()
	}
	err := c.write(context.Background(), &w, func(old lru.Ref, now clock.Instant) error {
		if c.present(old, now) {
			return entry.ErrExists
		}
		if form == nil {
			return nil
		}
		var known bool
		if w.header, known = c.compressedHeader(*form); !known {
			return compress.ErrDamaged
		}
		return nil
	})
	if errors.Is(err, memory.ErrBusy) { // the compressor has made no room in time
		return entry.ErrFull
	}
	return err
}
