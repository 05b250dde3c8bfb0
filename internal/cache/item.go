package cache

import (
	"io"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/lru"
	"github.com/nexcached/nexcached/internal/slab"
	"github.com/nexcached/nexcached/internal/view"
)

// Item is an entry as it was when read, whatever happens to its key later. Its
// strings and bytes are borrowed, and valid until Close.
type Item struct {
	entry.Meta
	Size   int // of the plain value
	ReadAt clock.Instant

	stored     storedValue
	header     header
	dictionary *compress.Dictionary
	copying    *sync.WaitGroup // if the chain is still being written
	err        error

	// For a compressed value.
	scratch  []byte
	reader   storedValue
	expanded []byte // the whole value, if that is one block

	buffer   []byte // for the record's copy and scratch
	parts    [][]byte
	reserved int
	release  func()
	sharers  atomic.Int32
}

// A storedValue is a value's bytes as the cache holds them: pinned pages, and a copy of the rest.
type storedValue struct {
	cache *Cache
	run   []byte // taken from chain, and not yet read
	chain slab.Chain
	tail  []byte
}

// next returns the next run of bytes, or none at the end.
func (v *storedValue) next() (run []byte) {
	if v.chain.Pages > 0 {
		run, v.chain = v.cache.lru.Cut(v.chain)
		return run
	}
	run, v.tail = v.tail, nil
	return run
}

func (v *storedValue) Read(p []byte) (int, error) {
	if len(v.run) == 0 {
		v.run = v.next()
	}
	if len(v.run) == 0 {
		return 0, io.EOF
	}
	n := copy(p, v.run)
	v.run = v.run[n:]
	return n, nil
}

const (
	leastBuffer = 512
	// mostParts is how many runs of pages go into one system call.
	mostParts = 64
	itemCost  = 512
	partsCost = mostParts * 24
)

// items has a pool for each size of buffer, from leastBuffer up in powers of two.
var items [10]sync.Pool

func bufferClass(size int) int { return bits.Len(uint(max(size, 1)-1) / leastBuffer) }

func newItem(bufferSize int) *Item {
	class := bufferClass(bufferSize)
	if it, ok := items[class].Get().(*Item); ok {
		return it
	}
	return &Item{buffer: make([]byte, 0, leastBuffer<<class)}
}

// Hold presents an entry that is not in a cache as an Item. Release, unless it is
// nil, is called when the Item is closed.
func Hold(e *entry.Entry, release func()) *Item {
	it := newItem(0)
	it.Meta, it.Size, it.ReadAt, it.stored.tail, it.release = e.Meta, len(e.Value), clock.Now(), e.Value, release
	return it
}

// read returns a record as an Item, which has yet to be reserved.
func (c *Cache) read(rec lru.Record, now clock.Instant) *Item {
	size := len(rec.Key()) + rec.BodyLength()
	if rec.Flags()&hasTemplate != 0 { // its headers are joined after the copy
		h, from, to := readHeader(rec, c.lru.BodyStart(rec))
		size += len(c.templates.byID[h.template]) + to - from
	}
	if rec.Flags()&isCompressed != 0 {
		size += compress.ScratchSize(c.header(rec).size)
	}
	it := newItem(size)
	used := c.readInto(it, rec, it.buffer, now)
	it.scratch = it.buffer[len(used):cap(it.buffer)]
	return it
}

// readInto copies a record to the end of buf, points the Item at the copy, and pins the chain.
func (c *Cache) readInto(it *Item, rec lru.Record, buf []byte, now clock.Instant) []byte {
	keyAt := len(buf)
	buf = append(buf, rec.Key()...)
	bodyAt := len(buf)
	buf = c.lru.AppendBody(buf, rec)
	it.header, it.stored.tail = decode(rec, buf[bodyAt:], &it.Meta)
	it.Key, it.Size, it.ReadAt = view.String(buf[keyAt:bodyAt]), it.header.size, now
	if id := it.header.template; id != 0 {
		headersAt := len(buf)
		buf = entry.AppendJoined(buf, c.templates.byID[id], string(it.Origin.Headers))
		it.Origin.Headers = entry.Headers(view.String(buf[headersAt:]))
	}
	it.dictionary = c.dictionaries.get(it.header.dictionary)
	it.stored.cache, it.stored.chain = c, rec.Chain()
	if it.stored.chain.Pages > 0 {
		c.lru.Pin(it.stored.chain)
		it.copying = c.copying[it.stored.chain.First]
	}
	return buf
}

// ETag is a hash of the value's bytes, type and encoding.
func (it *Item) ETag() uint64 {
	if it.header.flags&hasETag != 0 {
		return it.header.etag
	}
	return it.ETagOf(it.stored.tail)
}

// Compressed returns the form of a value that is held compressed.
func (it *Item) Compressed() (form compress.Form, ok bool) {
	return compress.Form{Dictionary: it.dictionary, Size: it.Size, ETag: it.header.etag}, it.header.flags&isCompressed != 0
}

// StoredParts yields the value's bytes as they are held, in order.
func (it *Item) StoredParts(yield func([]byte) bool) {
	value := it.openStored()
	for run := value.next(); len(run) > 0 && yield(run); {
		run = value.next()
	}
}

func (it *Item) openStored() storedValue {
	if it.copying != nil {
		it.copying.Wait()
	}
	return it.stored
}

// Parts yields the value's bytes in order. A part is valid until the next. If they
// end short, Err says why.
func (it *Item) Parts(yield func([]byte) bool) {
	form, compressed := it.Compressed()
	switch {
	case !compressed:
		it.StoredParts(yield)
	case it.expanded != nil:
		yield(it.expanded)
	default:
		it.reader = it.openStored()
		it.err = form.Blocks(&it.reader, it.scratch, func(block []byte) bool {
			if len(block) == it.Size {
				it.expanded = block
			}
			return yield(block)
		})
	}
}

// Err reports whether Parts met a compressed value that is damaged.
func (it *Item) Err() error { return it.err }

// A partsWriter writes many slices with one system call.
type partsWriter interface{ WriteParts(parts [][]byte) error }

// WriteTo writes the value. Pages go to a partsWriter from where they lie.
func (it *Item) WriteTo(w io.Writer) (n int64, err error) {
	if gather, ok := w.(partsWriter); ok && it.stored.chain.Pages > 0 && it.header.flags&isCompressed == 0 {
		return int64(it.Size), it.writeParts(gather)
	}
	it.Parts(func(part []byte) bool {
		var written int
		written, err = w.Write(part)
		n += int64(written)
		return err == nil
	})
	if err != nil {
		return n, err
	}
	return n, it.err
}

func (it *Item) writeParts(w partsWriter) error {
	value := it.openStored()
	for run := value.next(); len(run) > 0; {
		it.parts = it.parts[:0]
		for ; len(run) > 0 && len(it.parts) < mostParts; run = value.next() {
			it.parts = append(it.parts, run)
		}
		if err := w.WriteParts(it.parts); err != nil {
			return err
		}
	}
	return nil
}

// Share lets n more holders use an Item from Hold. Each of them closes it.
func (it *Item) Share(n int) { it.sharers.Add(int32(n)) }

// Close gives the Item back. It never fails.
func (it *Item) Close() error {
	if it.sharers.Add(-1) >= 0 {
		return nil
	}
	it.reset()
	items[bufferClass(cap(it.buffer))].Put(it)
	return nil
}

// reset lets go of all that the Item holds, but its buffers. The lock must not be held.
func (it *Item) reset() {
	if it.reserved > 0 {
		it.stored.cache.unreserve(it.reserved, it.stored.chain)
	}
	if c := it.stored.cache; it.stored.chain.Pages > 0 {
		c.mu.Lock()
		c.lru.Unpin(it.stored.chain)
		c.mu.Unlock()
	}
	if it.release != nil {
		it.release()
	}
	*it = Item{buffer: it.buffer, parts: it.parts}
}
