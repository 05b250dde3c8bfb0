package cache

import (
	"errors"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
)

// Restore adds an entry of the last checkpoint as the least recent. It replaces no
// value (entry.ErrExists) and evicts none (entry.ErrFull). With a form, e's value is
// compressed, with no dictionary or one that is held.
func (c *Cache) Restore(e *entry.Entry, form *compress.Form) error {
	err := c.restore(e, form)
	if !errors.Is(err, entry.ErrFull) || !c.opts.Compression {
		return err
	}
	c.mu.Lock()
	for c.compression.visiting || c.needsCompression(c.compression.startBelow+len(e.Value), 0) {
		c.awaitProgress(len(e.Value))
	}
	c.mu.Unlock()
	return c.restore(e, form) // now that the compressor has made all the room that it can
}

func (c *Cache) restore(e *entry.Entry, form *compress.Form) error {
	w := c.newWrite(e, 0, asRestored)
	if form == nil && w.header.flags&hasETag != 0 {
		w.header.etag = e.ETag()
	}
	return c.write(&w, func(old lru.Ref, now clock.Instant) error {
		if c.present(old, now) {
			return entry.ErrExists
		}
		if form == nil {
			return nil
		}
		var known bool
		w.header, known = c.compressedHeader(*form)
		if !known {
			return entry.ErrFull // there was no room for its dictionary
		}
		return nil
	})
}
