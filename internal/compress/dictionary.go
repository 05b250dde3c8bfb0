package compress

import (
	"encoding/binary"
	"fmt"

	"github.com/klauspost/compress/s2"
)

// A Dictionary is text that many values have in common. It never changes.
type Dictionary struct {
	content []byte
	dict    *s2.Dict
}

const (
	// tableMemory is what a Dictionary holds beside its content: the encoder's table, and rounding.
	tableMemory = 48 << 10
	// DictionaryMemory is the most that a Dictionary holds.
	DictionaryMemory = s2.MaxDictSize + tableMemory
)

// NewDictionary copies content.
func NewDictionary(content []byte) (*Dictionary, error) {
	// With 16 bytes to spare, the library makes no copy of its own.
	own := append(make([]byte, 0, min(len(content), s2.MaxDictSize)+16), content...)
	dict := s2.MakeDictManual(own, 0)
	if dict == nil {
		return nil, fmt.Errorf("a dictionary must have %d to %d bytes", s2.MinDictSize, s2.MaxDictSize)
	}
	return &Dictionary{content: own, dict: dict}, nil
}

// Bytes returns the content, which must not be changed.
func (d *Dictionary) Bytes() []byte { return d.content }

// Memory is what the dictionary holds on the heap.
func (d *Dictionary) Memory() int { return len(d.content) + tableMemory }

// Limits on the Samples of one training.
const (
	MaxSampleBytes = 1 << offsetBits
	MaxSamples     = 1 << sampleBits
)

// Samples are different values, one after the other.
type Samples struct {
	Text []byte
	Ends []int
}

func (s *Samples) start(i int) int {
	if i == 0 {
		return 0
	}
	return s.Ends[i-1]
}

// heldOut says which samples are kept from the training, to judge its result by.
func heldOut(i int) bool { return i%8 == 7 }

// CompressedSize is what the held-out samples take with d, which may be nil.
func (s *Samples) CompressedSize(d *Dictionary) (size int) {
	var block []byte
	for i, end := range s.Ends {
		if heldOut(i) {
			block = AppendBlock(block[:0], s.Text[s.start(i):end], d)
			size += len(block)
		}
	}
	return size
}

// Train returns a dictionary for values like the samples, or nil if they have too
// little in common. It calls pause between samples.
//
// The dictionary is made of runs whose every gram, or eight bytes, occurs in at least
// five samples. So it keeps nothing that is unique to one value.
func (s *Samples) Train(pause func()) *Dictionary {
	counts := gramCounts{text: s.Text, slots: make([]gramCount, TrainingMemory(len(s.Text))/4)}
	for i, end := range s.Ends {
		for at := s.start(i); at+gramSize <= end && !heldOut(i); at++ {
			counts.add(at, i)
		}
		pause()
	}
	var content []byte
	for i, end := range s.Ends {
		if !heldOut(i) {
			content = counts.appendRuns(content, s.start(i), end)
		}
		pause()
	}
	d, _ := NewDictionary(content) // nil if it is too short
	return d
}

// TrainingMemory is what Train holds beside samples of so many bytes.
func TrainingMemory(sampleBytes int) int { return max(sampleBytes, 64<<10) &^ (4*ways - 1) }

const (
	gramSize = 8
	common   = 5 // the number of samples that a gram must occur in
	taken    = 6 // stands for the count of a common gram that is in the dictionary

	offsetBits = 19
	sampleBits = 10
	ways       = 4
)

// A gramCount is where a gram first occurs, the last sample that has it, and how many do.
type gramCount uint32

func newGramCount(offset, sample, count int) gramCount {
	return gramCount(offset | sample<<offsetBits | count<<(offsetBits+sampleBits))
}

func (g gramCount) offset() int { return int(g) % MaxSampleBytes }
func (g gramCount) sample() int { return int(g) >> offsetBits % MaxSamples }
func (g gramCount) count() int  { return int(g) >> (offsetBits + sampleBits) }

// gramCounts is a table of fixed size. It compares the grams themselves, so when it
// is crowded it counts too few, and never too many.
type gramCounts struct {
	text  []byte
	slots []gramCount
}

// find returns the slot of the gram at an offset, or else the least used that it could have.
func (c *gramCounts) find(offset int) (slot *gramCount, found bool) {
	gram := binary.LittleEndian.Uint64(c.text[offset:])
	hash := gram * 0x9e3779b97f4a7c15 >> 32
	set := c.slots[hash*uint64(len(c.slots)/ways)>>32*ways:][:ways]
	slot = &set[0]
	for i, g := range set {
		if g != 0 && binary.LittleEndian.Uint64(c.text[g.offset():]) == gram {
			return &set[i], true
		}
		if g < *slot {
			slot = &set[i]
		}
	}
	return slot, false
}

func (c *gramCounts) add(offset, sample int) {
	slot, found := c.find(offset)
	switch {
	case !found && slot.count() <= 1:
		*slot = newGramCount(offset, sample, 1)
	case found && slot.sample() != sample && slot.count() < common:
		*slot = newGramCount(slot.offset(), sample, slot.count()+1)
	}
}

// appendRuns appends each run of common grams in a sample that has enough new ones.
func (c *gramCounts) appendRuns(content []byte, start, end int) []byte {
	for at := start; at+gramSize <= end; at++ {
		first, fresh := at, 0
		for ; at+gramSize <= end; at++ {
			slot, found := c.find(at)
			if !found || slot.count() < common {
				break
			}
			if slot.count() == common {
				fresh++
			}
		}
		run := c.text[first : at+gramSize-1]
		if fresh*8 < len(run) || len(content)+len(run) > s2.MaxDictSize {
			continue
		}
		content = append(content, run...)
		for offset := first; offset < at; offset++ {
			slot, _ := c.find(offset)
			*slot = newGramCount(slot.offset(), 0, taken)
		}
	}
	return content
}
