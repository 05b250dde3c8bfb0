package cache

import (
	"encoding/binary"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
	"github.com/nexcached/nexcached/internal/slab"
)

// An entry is a record whose chain holds as many whole pages of the value as there
// are, and whose body is
//
//	[dictionary, plain size] [ETag] [template] attributes' length, attributes, the value's tail
//
// These flags of the record say which parts are there.
const (
	isCompressed = 1 << iota
	hasETag
	// isNoValue marks the memory of another answer of the origin, such as a 404.
	isNoValue
	// isRewriting is set while the compressor works on a copy of the value.
	isRewriting
	// With hasTemplate, the headers among the attributes are only the values for its blanks.
	hasTemplate
)

// longestHashed is the longest value whose ETag is worked out at each read, to save its room.
const longestHashed = 1 << 10

// A header is what a body starts with.
type header struct {
	flags      byte
	dictionary dictionaryID
	template   templateID
	size       int // of the plain value
	etag       uint64
}

func plainHeader(e *entry.Entry, etag uint64) header {
	h := header{size: len(e.Value), etag: etag}
	if h.size > longestHashed {
		h.flags = hasETag
	}
	return h
}

// content lays out an entry in the scratch space. It sets h's template, which must be released.
func (c *Cache) content(h *header, a entry.Attributes, chain slab.Chain, tail []byte) lru.Content {
	dst := c.body[:0]
	h.template, a.Origin.Headers = c.templates.split(a.Origin.Headers)
	h.flags &^= hasTemplate
	if !a.IsValue() {
		h.flags |= isNoValue
	}
	if h.flags&isCompressed != 0 {
		dst = binary.AppendUvarint(append(dst, byte(h.dictionary)), uint64(h.size))
	}
	if h.flags&hasETag != 0 {
		dst = binary.LittleEndian.AppendUint64(dst, h.etag)
	}
	if h.template != 0 {
		h.flags |= hasTemplate
		dst = append(dst, byte(h.template))
	}
	at := len(dst)
	dst = a.Append(append(dst, 0))
	if length := len(dst) - at - 1; length < 128 {
		dst[at] = byte(length)
	} else {
		dst = a.Append(binary.AppendUvarint(dst[:at], uint64(length)))
	}
	c.body = append(dst, tail...)
	return lru.Content{Flags: h.flags &^ isRewriting, Body: c.body, Chain: chain}
}

// readHeader reads the start of rec's body, and returns where the attributes lie in it.
func readHeader(rec lru.Record, body []byte) (h header, from, to int) {
	h.flags = rec.Flags()
	if h.flags&isCompressed != 0 {
		size, width := binary.Uvarint(body[1:])
		h.dictionary, h.size, from = dictionaryID(body[0]), int(size), 1+width
	}
	if h.flags&hasETag != 0 {
		h.etag = binary.LittleEndian.Uint64(body[from:])
		from += 8
	}
	if h.flags&hasTemplate != 0 {
		h.template = templateID(body[from])
		from++
	}
	length, width := binary.Uvarint(body[from:])
	from += width
	to = from + int(length)
	if h.flags&isCompressed == 0 {
		h.size = rec.Chain().Size() + rec.BodyLength() - to
	}
	return h, from, to
}

func (c *Cache) header(rec lru.Record) header {
	h, _, _ := readHeader(rec, c.lru.BodyStart(rec))
	return h
}

// decode reads a copy of rec's body. M's strings, but its key, point into that copy.
func decode(rec lru.Record, body []byte, m *entry.Meta) (h header, tail []byte) {
	h, from, to := readHeader(rec, body)
	*m = entry.Meta{Expires: rec.Expires()}
	_ = m.Decode(body[from:to]) // content wrote it
	return h, body[to:]
}

// peek decodes a record, but for the origin's headers.
// What it returns is valid until the next peek, and while the lock is held.
func (c *Cache) peek(rec lru.Record) (m entry.Meta, h header, tail []byte) {
	c.peeked = c.lru.AppendBody(c.peeked[:0], rec)
	h, tail = decode(rec, c.peeked, &m)
	m.Key, m.Origin.Headers = rec.Key(), ""
	return m, h, tail
}

func (c *Cache) etag(rec lru.Record) uint64 {
	if rec.Flags()&hasETag != 0 {
		return c.header(rec).etag
	}
	m, _, value := c.peek(rec)
	return m.ETagOf(value)
}

// present reports whether r is a value within its lifetime.
func (c *Cache) present(r lru.Ref, now clock.Instant) bool {
	return r != 0 && now < c.lru.Record(r).Expires() && c.lru.Record(r).Flags()&isNoValue == 0
}

// dead reports whether a record is past its deadline.
func (c *Cache) dead(rec lru.Record, now clock.Instant) bool {
	if now < rec.Expires() {
		return false
	}
	m, _, _ := c.peek(rec)
	return now >= m.Deadline()
}

func (c *Cache) covers(sel entry.Selector, rec lru.Record) bool {
	if sel.Tags == "" {
		return sel.Covers(rec.Key(), "")
	}
	m, _, _ := c.peek(rec)
	return sel.Covers(m.Key, m.Tags)
}
