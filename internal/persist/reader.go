package persist

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entryjson"
	"github.com/nexcached/nexcached/internal/memory"
)

const (
	// ReaderMemory is what reading a dump holds on the heap, beside its dictionaries.
	ReaderMemory = pipelineDepth*windowSize + (pipelineDepth+1)*chunkRecords*recordMemory

	// longestMeta bounds the JSON of an entry's key, tags, headers and other fields.
	longestMeta = 256 << 10
)

// Reader reads dumps.
type Reader struct {
	MaxValue int
	TTL      time.Duration // for an entry that names no lifetime
	// Memory holds long entries. It should evict nothing: an entry for which it has no
	// room is skipped, as in a full cache.
	Memory *memory.Class
	// Heap is the account for the dictionaries of a dump whose values are expanded.
	Heap *memory.Class
}

// Tally counts the entries of a dump that was read.
type Tally struct {
	Stored  int `json:"stored"`
	Skipped int `json:"skipped"`
}

// LongestEntry is the most memory that reading a dump takes from the budget: an
// entry's text, and its value once expanded.
func LongestEntry(maxValue int) int {
	return memory.RoundUp(LongestText(maxValue), memory.LoanUnit) + memory.RoundUp(expansionLimit(maxValue), memory.LoanUnit)
}

// LongestText is the longest JSON of one entry.
func LongestText(maxValue int) int { return entryjson.LongestValue(maxValue) + longestMeta }

func expansionLimit(maxValue int) int { return max(maxValue, windowSize) }

// scan reads a dump, and gives its entries to store, in order, on another goroutine.
// It passes over a value that is too long to hold, up to longestSkipped bytes of it.
// Ctx only bounds the waits for memory.
func (r Reader) scan(ctx context.Context, from io.Reader, longestSkipped int64, store func(*chunk) error) (dumpID, error) {
	source := bufio.NewReaderSize(from, 16) // longer reads go past its buffer
	first, err := source.Peek(1)
	if err != nil && !errors.Is(err, io.EOF) {
		return dumpID{}, err
	}
	s := &scanner{
		window:   window{source: source, ended: err, borrower: borrower{ctx, r.Memory}, limit: LongestText(r.MaxValue)},
		pipeline: startPipeline(r.decode, store), longestSkipped: longestSkipped,
		heap: r.Heap, dictionaries: new(entryjson.Dictionaries),
	}
	if entryjson.MayHaveBOM(first) {
		s.source = entryjson.AsUTF8(source)
	}
	s.chunk = s.pipeline.take()
	s.chunk.dictionaries = s.dictionaries

	scanErr := s.document()
	s.pipeline.send(s.chunk) // the entries before a fault count too
	storeErr := s.pipeline.stop()
	s.release()
	r.Heap.Release(s.reserved)
	return s.id, cmp.Or(storeErr, scanErr)
}

// errSkipped says that an entry is too large or too old, or finds no room.
var errSkipped = errors.New("the entry is left out")

func (r Reader) decode(c *chunk) {
	decoder := entryjson.Decoder{Calendar: clock.NewCalendar(), TTL: r.TTL, Dictionaries: c.dictionaries}
	for i := range c.records {
		rec := &c.records[i]
		rec.form, rec.err = decoder.DumpEntry(&rec.fields, &rec.entry)
		switch {
		case rec.passedOver && (rec.err == nil || errors.Is(rec.err, entryjson.ErrDamaged)):
			rec.err = errSkipped
		case rec.err != nil:
			rec.err = rec.locate(rec.err)
		case max(len(rec.entry.Value), rec.form.Size) > r.MaxValue || decoder.Calendar.Now >= rec.entry.Deadline():
			rec.err = errSkipped
		}
	}
}

func (rec *record) locate(cause error) error {
	return fmt.Errorf("entries[%d]: %w", rec.index, entryjson.ErrorAt(rec.end, cause))
}
