package persist

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/entryjson"
	"github.com/nexcached/nexcached/internal/memory"
)

const (
	// ReaderMemory is what reading a dump holds on the heap, beside its dictionaries:
	// two windows, two chunks of entries, and an upload's copy of one.
	ReaderMemory = 2*windowSize + 3*chunkEntries*entryMemory

	chunkEntries = 768
	entryMemory  = 264 // at least the size of a dumpEntry

	// longestMeta bounds the JSON of an entry's key, tags, headers and other fields.
	longestMeta = 256 << 10
)

// Reader reads dumps.
type Reader struct {
	MaxValue int
	TTL      time.Duration // for an entry that names no lifetime
	// Memory holds long entries, and an upload's dictionaries. It should evict nothing: an
	// entry for which it has no room is skipped, as in a full cache.
	Memory *memory.Class
}

// LongestText is the longest JSON of one entry.
func LongestText(maxValue int) int { return entryjson.LongestValue(maxValue) + longestMeta }

// A dumpEntry is an entry as it was read. Its strings and bytes point into the window.
type dumpEntry struct {
	entry.Entry
	form compress.Form // has a Size if the value is compressed
	err  error         // errSkipped, or an *entryjson.InputError

	index int
	end   int64 // in the stream
}

// errSkipped says that an entry is too large or too old, or finds no room.
var errSkipped = errors.New("the entry is left out")

func (e *dumpEntry) locate(cause error) error {
	return fmt.Errorf("entries[%d]: %w", e.index, entryjson.ErrorAt(e.end, cause))
}

// A reading is the state of one dump that is being read. It decodes one chunk of entries
// while the sink, on another goroutine, stores the chunk before. That halves a restore's time.
type reading struct {
	Reader
	window
	parser  entryjson.Parser
	context string // what to put before the unread text when the window slides
	fields  entryjson.Fields
	decoder entryjson.Decoder

	sink          *sink
	chunk, stored []dumpEntry
	storing       errgroup.Group

	dictionaries entryjson.Dictionaries
	releases     []func() // of the dictionaries
	id           dumpID
}

// read gives a dump's entries to a sink, in order.
func (r Reader) read(from io.Reader, to *sink) (dumpID, error) {
	source := bufio.NewReaderSize(from, 16) // longer reads go past its buffer
	first, err := source.Peek(1)
	if err != nil && !errors.Is(err, io.EOF) {
		return dumpID{}, err
	}
	from = source
	if entryjson.MayHaveBOM(first) {
		from = entryjson.AsUTF8(source)
	}
	to.memory, to.maxValue = r.Memory, r.MaxValue
	rd := &reading{
		Reader: r, window: newWindow(from, r.Memory, LongestText(r.MaxValue)), sink: to,
		chunk: make([]dumpEntry, 0, chunkEntries), stored: make([]dumpEntry, 0, chunkEntries),
	}

	readErr := rd.document()
	_ = rd.handOver() // the entries before a fault count too; Wait repeats its error
	storeErr := rd.storing.Wait()
	rd.release()
	for _, release := range rd.releases {
		release()
	}
	return rd.id, cmp.Or(storeErr, readErr)
}

// handOver waits until the previous chunk is stored, and starts storing this one.
func (r *reading) handOver() error {
	if err := r.storing.Wait(); err != nil {
		return err
	}
	chunk := r.chunk
	r.chunk, r.stored = r.stored[:0], chunk
	r.storing.Go(func() error { return r.sink.take(chunk) })
	// A decoder remembers text of the window, and the time.
	r.decoder = entryjson.Decoder{Calendar: clock.NewCalendar(), TTL: r.TTL, Dictionaries: &r.dictionaries}
	return nil
}

// entry reads one entry into the chunk. It passes over a value that is too long to hold.
func (r *reading) entry(index int) error {
	if len(r.chunk) == chunkEntries {
		if err := r.handOver(); err != nil {
			return err
		}
	}
	findFields := func() error { return r.parser.DumpEntry(&r.fields) }
	err := r.parse(findFields)
	tooLong := errors.Is(err, ErrEntryTooLong) && r.fields.ValueAt > 0
	if tooLong {
		err = r.emptyString(contextSize+r.fields.ValueAt, r.sink.longestSkipped)
	}
	if tooLong && err == nil {
		r.resetParser()
		err = r.parse(findFields)
	}
	if err != nil {
		return fmt.Errorf("entries[%d]: %w", index, err)
	}

	r.chunk = r.chunk[:len(r.chunk)+1]
	e := &r.chunk[len(r.chunk)-1]
	e.index, e.end = index, r.position()
	e.form, e.err = r.decoder.DumpEntry(&r.fields, &e.Entry)
	switch {
	case tooLong && (e.err == nil || errors.Is(e.err, entryjson.ErrDamaged)):
		e.err = errSkipped
	case e.err != nil:
		e.err = e.locate(e.err)
	case cmp.Or(e.form.Size, len(e.Value)) > r.MaxValue || r.decoder.Calendar.Now >= e.Deadline():
		e.err = errSkipped
	}
	return nil
}

// parse runs read, which takes a little from the parser and has no other effect. If the
// window ends first, it slides the window and runs read again.
func (r *reading) parse(read func() error) error {
	for {
		start := r.parser.Offset()
		err := read()
		cutShort := errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
		mayGoOn := err == nil && r.parser.Offset() == len(r.text) // as a number may
		switch {
		case r.ended == nil && (cutShort || mayGoOn):
			if err := r.readMore(start); err != nil {
				return err
			}
		case cutShort && !errors.Is(r.ended, io.EOF):
			return r.ended
		case err != nil:
			return r.parser.Locate(err, r.offset)
		default:
			return nil
		}
	}
}

// readMore slides the window to an offset in it, and fills it.
func (r *reading) readMore(from int) error {
	err := r.handOver()
	if r.long != nil {
		err = r.storing.Wait() // there is only one long buffer, and it is about to change
	}
	if err != nil {
		return err
	}
	r.slide(from, r.context)
	err = r.fill()
	r.resetParser()
	return err
}

// resetParser starts the parser over, and takes it through the window's context.
func (r *reading) resetParser() {
	r.parser.Reset(r.text)
	for r.parser.Offset() < contextSize {
		_, _ = r.parser.Token() // a context is valid
	}
}

func (r *reading) position() int64 { return r.offset + int64(r.parser.Offset()) }
