package persist

import (
	"bytes"
	"errors"
	"io"

	"github.com/nexcached/nexcached/internal/transit"
)

const windowSize = 256 << 10

// ErrEntryTooLong says that an entry's JSON is more than a reader can hold or pass over.
var ErrEntryTooLong = errors.New("an entry is too long for NEXCACHED_MAX_VALUE")

// A window shows a parser a stream, a part at a time, in memory from the transit
// budget. The library's own buffering would hold a long value several times
// over, on the heap and with no limit.
type window struct {
	parser
	source io.Reader
	buf    *transit.Buffer
	base   int64 // the stream's offset at the start of buf
	ended  error // why source has no more: io.EOF, or its failure

	vacate func() error // returns once nothing points into buf
}

// step runs read, which must change nothing before it succeeds, with more input
// until it has enough. Within is a stand-in for all the JSON before this step,
// from which a fresh parser takes up the same state.
//
// If the window can't hold enough, step fails with ErrEntryTooLong, and leaves the
// step's input at the start of the window, after within.
func (w *window) step(within string, read func() error) error {
	for {
		from := w.offset()
		err := read()
		atEdge := errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) ||
			err == nil && w.offset() == len(w.data) // a number may go on
		switch {
		case err == nil && (!atEdge || w.ended != nil):
			return nil
		case atEdge && w.ended != nil && !errors.Is(w.ended, io.EOF):
			return w.ended
		case errors.Is(err, io.EOF) && w.ended != nil:
			return w.fault(io.ErrUnexpectedEOF, w.base)
		case !atEdge || w.ended != nil:
			return w.fault(err, w.base)
		}
		if err := w.slide(within, from); err != nil {
			return err
		}
	}
}

// slide drops what lies before from, and reads on.
func (w *window) slide(within string, from int) error {
	if err := w.vacate(); err != nil {
		return err
	}
	rest := len(w.buf.B) - from
	// A short dump stays in the buffer that needs no budget.
	if from > 0 && cap(w.buf.B) < windowSize || len(within)+rest >= cap(w.buf.B)/2 {
		if err := w.buf.Grow(max(2*cap(w.buf.B), windowSize)); err != nil {
			return err
		}
	}
	if len(within)+rest >= cap(w.buf.B) {
		return ErrEntryTooLong
	}
	old := w.buf.B
	w.buf.B = old[:len(within)+rest]
	copy(w.buf.B[len(within):], old[from:])
	copy(w.buf.B, within)
	w.base += int64(from - len(within))
	w.fill()
	w.restart(within)
	return nil
}

func (w *window) fill() {
	for b := w.buf.B; len(b) < cap(b) && w.ended == nil; w.buf.B = b {
		var n int
		n, w.ended = w.source.Read(b[len(b):cap(b)])
		b = b[:len(b)+n]
	}
}

func (w *window) restart(within string) {
	for w.reset(w.buf.B); w.offset() < len(within); {
		_, _ = w.ReadToken() // within is our own
	}
}

// emptyString passes over the contents of the string that follows the member
// name that ends at offset, for up to limit bytes, and starts the step again.
func (w *window) emptyString(within string, offset int, limit int64) error {
	rest := bytes.TrimLeft(w.buf.B[offset:], ": \t\r\n")
	if !bytes.HasPrefix(rest, []byte{'"'}) {
		return ErrEntryTooLong
	}
	start, escaped := len(w.buf.B)-len(rest)+1, false
	for limit += w.base; w.base < limit && start < len(w.buf.B); w.fill() {
		contents := w.buf.B[start:]
		for i, b := range contents {
			if b == '"' && !escaped {
				w.buf.B = append(w.buf.B[:start], contents[i:]...)
				w.base += int64(i)
				w.restart(within)
				return nil
			}
			escaped = b == '\\' && !escaped
		}
		w.buf.B = w.buf.B[:start]
		w.base += int64(len(contents))
	}
	return ErrEntryTooLong
}
