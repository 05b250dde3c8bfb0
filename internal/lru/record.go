package lru

import (
	"encoding/binary"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/slab"
	"github.com/nexcached/nexcached/internal/view"
)

// A Record is a record as it lies in its slot:
//
//	header | key | [parts] | [tag count, tag links] | [block count, blocks] | [chain] | the body's end
//
// The body starts in the blocks, each of which begins with the Ref of its record. So
// no record needs a slot of more than a page, and little of a slot is left unused.
type Record []byte

const (
	atNextInBucket = 0
	atNewer        = 4
	atOlder        = 8
	atExpires      = 12 // 48 bits
	atBits         = 18
	atFlags        = 19
	atKeyLength    = 20 // 13 bits, below those of the parts
	atBodyLength   = 22
	headerSize     = 24

	chainSize = 8
	blockData = slab.BlockSize - linkSize
)

// userFlags are the bits of a record's flags that are the caller's.
const userFlags = hasTags - 1

const (
	hasTags = 32 << iota
	hasBlocks
	hasChain
)

// Parts are the links that only some records have, as a set.
type parts byte

const (
	queryPart parts = 1 << iota
	variantPart
	reservePart

	keyLengthBits = 13
)

func indexPart(i Index) parts { return queryPart << i }

// indexes yields those that a record with these parts is in.
func (p parts) indexes(yield func(Index) bool) {
	for i := range Indexes {
		if p&indexPart(i) != 0 && !yield(i) {
			return
		}
	}
}

// size is the bytes that the parts take together.
func (p parts) size() int {
	return int(p&1+p>>1&1)*indexLinkSize + int(p>>2)*reserveLinkSize
}

var le = binary.LittleEndian

// A link is the place of a Ref in a record or a table.
type link []byte

const linkSize = 4

func (l link) get() Ref  { return Ref(le.Uint32(l)) }
func (l link) set(r Ref) { le.PutUint32(l, uint32(r)) }

func (r Record) nextInBucket() link { return link(r[atNextInBucket:]) }
func (r Record) newer() link        { return link(r[atNewer:]) }
func (r Record) older() link        { return link(r[atOlder:]) }

// Key is valid for as long as the record stays in its place.
func (r Record) Key() string { return view.String(r[headerSize:][:r.keyLength()]) }

func (r Record) keyLength() int { return int(le.Uint16(r[atKeyLength:]) & (1<<keyLengthBits - 1)) }
func (r Record) parts() parts   { return parts(le.Uint16(r[atKeyLength:]) >> keyLengthBits) }

// part returns one part, which the record must have.
func (r Record) part(p parts) []byte {
	before := r.parts() & (p - 1)
	return r[headerSize+r.keyLength()+before.size():][:p.size()]
}

// frontSize is the size of the header, the key and the parts.
func (r Record) frontSize() int { return headerSize + r.keyLength() + r.parts().size() }

// BodyLength is the length of the body, in bytes.
func (r Record) BodyLength() int { return int(le.Uint16(r[atBodyLength:])) }

// Expires returns the record's expiry.
func (r Record) Expires() clock.Instant { return clock.Instant(le.Uint64(r[atExpires:]) & (1<<48 - 1)) }

// SetExpires changes the record's expiry.
func (r Record) SetExpires(i clock.Instant) {
	le.PutUint32(r[atExpires:], uint32(i))
	le.PutUint16(r[atExpires+4:], uint16(i>>32))
}

// Flags returns the caller's flags.
func (r Record) Flags() byte { return r[atFlags] & userFlags }

// SetFlags changes the caller's flags.
func (r Record) SetFlags(flags byte) { r[atFlags] = r[atFlags]&^userFlags | flags }

// Chain returns the record's chain, which may be empty.
func (r Record) Chain() slab.Chain {
	if r[atFlags]&hasChain == 0 {
		return slab.Chain{}
	}
	at := r[r.layout().chain:]
	return slab.Chain{First: le.Uint32(at), Pages: le.Uint32(at[4:])}
}

// A layout is where a record's sections begin.
type layout struct {
	tagCount, blockCount           int
	tags, blocks, chain, body, end int
}

func layOut(frontSize, tagCount, bodyLength int, chained bool) layout {
	if tagCount == 0 && bodyLength < blockData && !chained { // as most are
		return layout{body: frontSize, end: frontSize + bodyLength}
	}
	at := place(frontSize, tagCount, bodyLength/blockData, bodyLength, chained)
	if at.end > slab.PageSize { // beside the longest key and the most tags
		return place(frontSize, tagCount, at.blockCount+1, bodyLength, chained)
	}
	return at
}

func place(frontSize, tagCount, blockCount, bodyLength int, chained bool) layout {
	at := layout{tagCount: tagCount, blockCount: blockCount}
	at.tags = frontSize + min(tagCount, 1)
	at.blocks = at.tags + tagCount*tagLinkSize + min(blockCount, 1)
	at.chain = at.blocks + blockCount*linkSize
	at.body = at.chain
	if chained {
		at.body += chainSize
	}
	at.end = at.body + max(bodyLength-blockCount*blockData, 0)
	return at
}

func (r Record) layout() layout {
	frontSize := r.frontSize()
	if r[atFlags]&(hasTags|hasBlocks|hasChain) == 0 { // as most are
		return layout{body: frontSize, end: frontSize + r.BodyLength()}
	}
	next, tagCount, blockCount := frontSize, 0, 0
	if r[atFlags]&hasTags != 0 {
		tagCount = int(r[next]) + 1
		next += 1 + tagCount*tagLinkSize
	}
	if r[atFlags]&hasBlocks != 0 {
		blockCount = int(r[next])
	}
	return place(frontSize, tagCount, blockCount, r.BodyLength(), r[atFlags]&hasChain != 0)
}

func (r Record) blocks(yield func(link) bool) {
	at := r.layout()
	for i := range at.blockCount {
		if !yield(link(r[at.blocks+i*linkSize:])) {
			return
		}
	}
}

// BodyStart returns the body's first thousand bytes or more, with no copy.
func (l *LRU) BodyStart(rec Record) []byte {
	at := rec.layout()
	if at.blockCount == 0 {
		return rec[at.body:at.end]
	}
	return l.At(link(rec[at.blocks:]).get())[linkSize:][:min(blockData, rec.BodyLength())]
}

// AppendBody appends a record's body to dst.
func (l *LRU) AppendBody(dst []byte, rec Record) []byte {
	at, left := rec.layout(), rec.BodyLength()
	for i := range at.blockCount {
		data := l.At(link(rec[at.blocks+i*linkSize:]).get())[linkSize:][:min(blockData, left)]
		dst = append(dst, data...)
		left -= len(data)
	}
	return append(dst, rec[at.body:at.end]...)
}

// write lays a draft out in a new slot. Its links are left unset.
func (l *LRU) write(d *Draft) Ref {
	at := layOut(d.frontSize(), len(d.Tags), len(d.Body), d.Chain.Pages > 0)
	r := l.AllocSlot(at.end)
	rec := l.Record(r)
	rec.SetExpires(d.Expires)
	l.SetBits(rec, d.Bits)
	rec[atFlags] = d.Flags
	le.PutUint16(rec[atKeyLength:], uint16(len(d.Key))|uint16(d.parts)<<keyLengthBits)
	le.PutUint16(rec[atBodyLength:], uint16(len(d.Body)))
	copy(rec[headerSize:], d.Key)
	if at.tagCount > 0 {
		rec[atFlags] |= hasTags
		rec[at.tags-1] = byte(at.tagCount - 1)
	}
	if at.blockCount > 0 {
		rec[atFlags] |= hasBlocks
		rec[at.blocks-1] = byte(at.blockCount)
	}
	if d.Chain.Pages > 0 {
		rec[atFlags] |= hasChain
		le.PutUint32(rec[at.chain:], d.Chain.First)
		le.PutUint32(rec[at.chain+4:], d.Chain.Pages)
	}
	body := d.Body
	for i := range at.blockCount {
		block := l.AllocBlock()
		link(rec[at.blocks+i*linkSize:]).set(block)
		link(l.At(block)).set(r)
		body = body[copy(l.At(block)[linkSize:slab.BlockSize], body):]
	}
	copy(rec[at.body:], body)
	return r
}

func (l *LRU) free(r Ref) {
	if rec := l.Record(r); rec[atFlags]&hasBlocks != 0 {
		for block := range rec.blocks {
			l.Free(block.get())
		}
	}
	l.Free(r)
}
