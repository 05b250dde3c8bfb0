// Package arena owns the memory under the cache: one fixed mapping outside the
// Go heap, cut into chunks that merge again when freed. The garbage collector
// never sees it, so it can't grow past its size and costs nothing to collect.
//
// An Arena is not safe for concurrent use, except that an allocated chunk may
// be read and written by its holder at any time.
package arena

import (
	"encoding/binary"
	"math/bits"
)

// Ref names a chunk, in half the bytes of a pointer. Zero is no chunk.
type Ref uint32

// A chunk is a header word and a payload. The header holds the chunk's length
// in units, and two flags. A free chunk's payload starts with its links in a
// bin and ends with its length, so that the chunk after it can find its start.
const (
	headerSize   = 4
	minChunk     = 16
	isFree       = 1
	followsFree  = 2
	flagBits     = 2
	nextInBin    = 4
	prevInBin    = 8
	exactBins    = 64 // one bin per length below this, then eight per power of two
	binCount     = 256
	maxUnitsBits = 32 - flagBits
)

// Arena hands out chunks by best fit.
type Arena struct {
	mem      []byte
	unitBits uint
	free     int
	bins     [binCount]Ref
	filled   [binCount / 64]uint64 // which bins are not empty
}

// New maps an arena of size bytes.
func New(size int) (*Arena, error) {
	mem, err := MapDense(size)
	if err != nil {
		return nil, err
	}
	a := &Arena{mem: mem, unitBits: uint(max(3, bits.Len(uint(size))-maxUnitsBits))}
	// The first unit stands for "no chunk". The last is never free, which stops merging.
	a.release(1, uint32(size>>a.unitBits)-2)
	return a, nil
}

// Close unmaps the arena.
func (a *Arena) Close() { Unmap(a.mem) }

// Available is the number of bytes in free chunks.
func (a *Arena) Available() int { return a.free }

// Alloc returns a chunk with at least size bytes, or zero if none is free.
func (a *Arena) Alloc(size int) Ref {
	want := uint32((max(size+headerSize, minChunk)-1)>>a.unitBits) + 1
	bin := binOf(want)
	r := a.bins[bin]
	if r == 0 || a.units(r) < want {
		if r = a.firstAbove(bin); r == 0 {
			return 0
		}
	}
	have := a.units(r)
	a.unlist(r)
	if int(have-want)<<a.unitBits >= minChunk {
		a.release(r+Ref(want), have-want)
		have = want
	} else {
		after := r + Ref(have)
		a.setWord(after, 0, a.word(after, 0)&^followsFree)
	}
	a.setWord(r, 0, have<<flagBits)
	return r
}

// Free takes a chunk back and merges it with its free neighbours.
func (a *Arena) Free(r Ref) {
	units := a.units(r)
	if after := r + Ref(units); a.word(after, 0)&isFree != 0 {
		units += a.units(after)
		a.unlist(after)
	}
	if a.word(r, 0)&followsFree != 0 {
		before := a.word(r, -4)
		r, units = r-Ref(before), units+before
		a.unlist(r)
	}
	a.release(r, units)
}

// At returns the memory from the start of a chunk's payload on. The holder
// knows how much of it is its own.
func (a *Arena) At(r Ref) []byte { return a.mem[int(r)<<a.unitBits+headerSize:] }

// Size is what a chunk takes from the arena.
func (a *Arena) Size(r Ref) int { return int(a.units(r)) << a.unitBits }

// roomiest returns a size that Alloc can serve, within an eighth of the largest.
func (a *Arena) roomiest() int {
	for i := len(a.filled) - 1; i >= 0; i-- {
		if a.filled[i] != 0 {
			return a.Size(a.bins[i*64+bits.Len64(a.filled[i])-1]) - headerSize
		}
	}
	return 0
}

// release lists a run of units, which has no free neighbour, as one free chunk.
func (a *Arena) release(r Ref, units uint32) {
	after, bin := r+Ref(units), binOf(units)
	a.setWord(r, 0, units<<flagBits|isFree)
	a.setWord(after, -4, units)
	a.setWord(after, 0, a.word(after, 0)|followsFree)
	a.setWord(r, nextInBin, uint32(a.bins[bin]))
	a.setWord(r, prevInBin, 0)
	if next := a.bins[bin]; next != 0 {
		a.setWord(next, prevInBin, uint32(r))
	}
	a.bins[bin] = r
	a.filled[bin/64] |= 1 << (bin % 64)
	a.free += a.Size(r)
}

func (a *Arena) unlist(r Ref) {
	next, prev := Ref(a.word(r, nextInBin)), Ref(a.word(r, prevInBin))
	if next != 0 {
		a.setWord(next, prevInBin, uint32(prev))
	}
	if prev != 0 {
		a.setWord(prev, nextInBin, uint32(next))
	} else {
		bin := binOf(a.units(r))
		if a.bins[bin] = next; next == 0 {
			a.filled[bin/64] &^= 1 << (bin % 64)
		}
	}
	a.free -= a.Size(r)
}

func (a *Arena) firstAbove(bin uint) Ref {
	for bin++; bin < binCount; bin = bin&^63 + 64 {
		if rest := a.filled[bin/64] >> (bin % 64); rest != 0 {
			return a.bins[bin+uint(bits.TrailingZeros64(rest))]
		}
	}
	return 0
}

func binOf(units uint32) uint {
	if units < exactBins {
		return uint(units)
	}
	scale := uint(bits.Len32(units)) - 4
	return exactBins + (scale-3)*8 + uint(units>>scale)&7
}

func (a *Arena) units(r Ref) uint32 { return a.word(r, 0) >> flagBits }

func (a *Arena) word(r Ref, offset int) uint32 {
	return binary.LittleEndian.Uint32(a.mem[int(r)<<a.unitBits+offset:])
}

func (a *Arena) setWord(r Ref, offset int, v uint32) {
	binary.LittleEndian.PutUint32(a.mem[int(r)<<a.unitBits+offset:], v)
}
