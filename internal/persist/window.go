package persist

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/nexcached/nexcached/internal/memory"
)

const (
	// windowSize holds a dictionary, and all but unusually long entries.
	windowSize = 96 << 10
	// contextSize is the length of the longest context.
	contextSize = 7
)

// ErrEntryTooLong says that an entry's JSON is more than a reader can hold or pass over.
var ErrEntryTooLong = errors.New("an entry is too long for NEXCACHED_MAX_VALUE, or for the memory that is free")

// A window holds the part of a stream that is being parsed, so that the JSON library can
// read it in place. The library's own buffer would hold a long value several times over,
// on the heap and with no limit.
//
// The text starts with a context: a few bytes of JSON that stand for all that came
// before, such as {"":["" for "in a member's array, after an element". A parser that
// reads those is in the right state for the rest.
type window struct {
	source io.Reader
	ended  error // why source has no more: io.EOF, or its failure

	text   []byte
	offset int64 // of text in the stream

	// Text lies in one of two buffers in turn, so that the other's entries can be stored meanwhile.
	current, previous []byte

	memory *memory.Class
	limit  int            // on long
	long   *memory.Buffer // holds text instead, while that is longer than windowSize
}

func newWindow(source io.Reader, class *memory.Class, limit int) window {
	return window{source: source, memory: class, limit: limit, current: make([]byte, windowSize), previous: make([]byte, windowSize)}
}

// slide replaces the text before an offset by a context. Nothing may still point into
// the previous buffer, nor into the long one.
func (w *window) slide(from int, context string) {
	rest, buffer := w.text[from:], w.text
	fits := contextSize+len(rest) <= windowSize
	if fits {
		w.current, w.previous = w.previous, w.current
		buffer = w.current
	}
	w.text = append(buffer[:contextSize], rest...)
	copy(w.text, strings.Repeat(" ", contextSize-len(context))+context)
	w.offset += int64(from - contextSize)
	if fits {
		w.release()
	}
}

// fill reads more, into a long buffer if the text has filled the window.
func (w *window) fill() (err error) {
	if len(w.text) < windowSize {
		w.read(windowSize)
		return nil
	}
	if w.long == nil {
		w.long, err = borrow(w.memory, w.limit, 2*windowSize)
	}
	if err == nil {
		w.text = append(w.long.B[:0], w.text...)
		err = w.extend()
	}
	if errors.Is(err, memory.ErrBusy) {
		return ErrEntryTooLong
	}
	return err
}

// extend reads more of a long entry: to the end of its first line, where in most dumps
// the entry ends, but at most until the text is four times as long. Each try at parsing
// starts over, and that factor keeps their total time linear.
func (w *window) extend() error {
	start, onFirstLine := len(w.text), bytes.IndexByte(w.text, '\n') < 0
	for w.ended == nil && len(w.text) < 4*start {
		length := len(w.text)
		err := w.long.Grow(memory.NoWait, length+windowSize)
		if err == nil && length == w.limit {
			err = ErrEntryTooLong
		}
		if err != nil && length == start {
			return err
		}
		if err != nil {
			break // the entry may have ended in what was read
		}
		w.text = w.long.B[:length]
		w.readOnce(min(cap(w.text), length+windowSize))
		if onFirstLine && bytes.IndexByte(w.text[length:], '\n') >= 0 {
			break
		}
	}
	return nil
}

// read extends text to length, unless the stream ends first.
func (w *window) read(length int) {
	for len(w.text) < length && w.ended == nil {
		w.readOnce(length)
	}
}

func (w *window) readOnce(length int) {
	var n int
	n, w.ended = w.source.Read(w.text[len(w.text):length])
	w.text = w.text[:len(w.text)+n]
}

// emptyString drops the inside of the string that follows the name that ends at
// text[from], reading through up to limit bytes of it.
func (w *window) emptyString(from int, limit int64) error {
	rest := bytes.TrimLeft(w.text[from:], ": \t\r\n")
	if !bytes.HasPrefix(rest, []byte{'"'}) {
		return ErrEntryTooLong
	}
	start, escaped := len(w.text)-len(rest)+1, false
	for limit += w.offset; w.offset < limit && start < len(w.text); w.read(cap(w.text)) {
		inside := w.text[start:]
		for i, b := range inside {
			if b == '"' && !escaped {
				w.text = append(w.text[:start], inside[i:]...)
				w.offset += int64(i)
				return nil
			}
			escaped = b == '\\' && !escaped
		}
		w.text = w.text[:start]
		w.offset += int64(len(inside))
	}
	if w.ended != nil {
		return nil // parsing reports the cut
	}
	return ErrEntryTooLong
}

func (w *window) release() {
	if w.long != nil {
		w.long.Release()
		w.long = nil
	}
}

// borrow returns a buffer of size bytes that can grow to limit. A reader takes only room
// that no entry uses, and no wait would bring more of that.
func borrow(from *memory.Class, limit, size int) (*memory.Buffer, error) {
	buf := from.Buffer(limit)
	if err := buf.Grow(memory.NoWait, size); err != nil {
		buf.Release()
		return nil, err
	}
	return buf, nil
}
