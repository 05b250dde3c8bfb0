package cache

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/nexcached/nexcached/internal/arena"
	"github.com/nexcached/nexcached/internal/view"
)

// A record is an entry as it lies in the arena:
//
//	header | key | value, or where its chain is | a tagLink per tag | extras
//
// Most entries have no tags and no extras, and cost 28 bytes beside key and value.
type record []byte

// link is the place of a Ref in a record or a table.
type link []byte

func (l link) get() arena.Ref  { return arena.Ref(le.Uint32(l)) }
func (l link) set(r arena.Ref) { le.PutUint32(l, uint32(r)) }

var le = binary.LittleEndian

const (
	atChain    = 0  // the next record in the hash bucket
	atNewer    = 4  // the LRU list
	atOlder    = 8  // the LRU list
	atExpires  = 12 // 48 bits
	atKeyLen   = 18 // the key's length, and above it an index into commonTypes
	atValueLen = 20 // the value's length, and above it the flags below
	atVisits   = 22 // bits that belong to walks
	atTagCount = 23
	headerSize = 24

	lengthBits = 11
	maxInline  = 1<<lengthBits - 1

	isChained  = 1 << lengthBits // the value is a chainSize stub: Ref, length, ETag
	isNotFound = 2 << lengthBits
	hasExtras  = 4 << lengthBits
	chainSize  = 16
)

// commonTypes cost no bytes. Any other type goes in the extras, under index 0.
var commonTypes = []string{
	"", BinaryType, "application/json", "application/x-www-form-urlencoded", "text/plain",
	"application/json; charset=utf-8", "text/plain; charset=utf-8", "text/plain;charset=UTF-8",
	"text/html", "text/html; charset=utf-8", "application/x-protobuf", "application/xml",
}

func (r record) chain() link { return link(r[atChain:]) }
func (r record) newer() link { return link(r[atNewer:]) }
func (r record) older() link { return link(r[atOlder:]) }

func (r record) expires() Instant { return Instant(le.Uint64(r[atExpires:]) & (1<<48 - 1)) }

func (r record) setExpires(i Instant) {
	le.PutUint32(r[atExpires:], uint32(i))
	le.PutUint16(r[atExpires+4:], uint16(i>>32))
}

func (r record) is(flag uint16) bool { return le.Uint16(r[atValueLen:])&flag != 0 }

func (r record) present(now Instant) bool { return now < r.expires() && !r.is(isNotFound) }

func (r record) keyEnd() int   { return headerSize + int(le.Uint16(r[atKeyLen:])&maxInline) }
func (r record) valueEnd() int { return r.keyEnd() + int(le.Uint16(r[atValueLen:])&maxInline) }
func (r record) linksEnd() int { return r.valueEnd() + tagLinkSize*int(r[atTagCount]) }

func (r record) key() string   { return view.String(r[headerSize:r.keyEnd()]) }
func (r record) value() []byte { return r[r.keyEnd():r.valueEnd()] }

func (r record) firstLink() arena.Ref { return link(r.value()).get() }

func (r record) size() int {
	if r.is(isChained) {
		return int(le.Uint32(r.value()[4:]))
	}
	return len(r.value())
}

func (r record) etag() uint64 {
	if r.is(isChained) {
		return le.Uint64(r.value()[8:])
	}
	var m Meta
	r.meta(&m)
	return etagOf(&m, r.value())
}

// length is the number of bytes that the record spans.
func (r record) length() int {
	end := r.linksEnd()
	if r.is(hasExtras) {
		end += 2 + int(le.Uint16(r[end:]))
	}
	return end
}

// meta fills m with strings that point into the record.
func (r record) meta(m *Meta) {
	*m = Meta{
		Key:         r.key(),
		ContentType: commonTypes[le.Uint16(r[atKeyLen:])>>lengthBits],
		Expires:     r.expires(),
		NotFound:    r.is(isNotFound),
	}
	if !r.is(hasExtras) {
		return
	}
	rest := r[r.linksEnd()+2:]
	number := func() uint64 {
		v, n := binary.Uvarint(rest)
		rest = rest[n:]
		return v
	}
	text := func() string {
		n := number()
		s := view.String(rest[:n])
		rest = rest[n:]
		return s
	}
	if contentType := text(); contentType != "" {
		m.ContentType = contentType
	}
	m.Encoding, m.Tags = text(), Tags(text())
	m.StaleWhileRevalidate, m.StaleIfError = time.Duration(number()), time.Duration(number())
}

// dead reports whether the lifetime and the stale windows have all passed.
func (r record) dead(now Instant) bool {
	if now < r.expires() {
		return false
	}
	var m Meta
	r.meta(&m)
	return now >= m.Deadline()
}

// appendRecord lays out an entry, with its links left at zero.
func appendRecord(dst []byte, m *Meta, value []byte, flags uint16) record {
	typeIndex, rareType := slices.Index(commonTypes, m.ContentType), ""
	if typeIndex < 0 {
		typeIndex, rareType = 0, m.ContentType
	}
	if m.NotFound {
		flags |= isNotFound
	}
	r := record(append(dst, make([]byte, headerSize)...))
	r = append(append(r, m.Key...), value...)
	for range m.Tags.All {
		r = append(r, make([]byte, tagLinkSize)...)
		r[atTagCount]++
	}
	if rareType != "" || m.Encoding != "" || m.Tags != "" || m.StaleWhileRevalidate != 0 || m.StaleIfError != 0 {
		flags |= hasExtras
		at := len(r)
		r = append(r, 0, 0)
		for _, text := range [...]string{rareType, m.Encoding, string(m.Tags)} {
			r = append(binary.AppendUvarint(r, uint64(len(text))), text...)
		}
		r = binary.AppendUvarint(binary.AppendUvarint(r, uint64(m.StaleWhileRevalidate)), uint64(m.StaleIfError))
		le.PutUint16(r[at:], uint16(len(r)-at-2))
	}
	r.setExpires(m.Expires)
	le.PutUint16(r[atKeyLen:], uint16(len(m.Key)|typeIndex<<lengthBits))
	le.PutUint16(r[atValueLen:], uint16(len(value))|flags)
	return r
}
