package persist

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/nexcached/nexcached/internal/memory"
)

// windowSize holds a dictionary, and all but unusually long entries.
const windowSize = 96 << 10

// ErrEntryTooLong says that an entry's JSON is more than a reader can hold or pass over.
var ErrEntryTooLong = errors.New("an entry is too long for NEXCACHED_MAX_VALUE, or for the memory that is free")

// A window holds the part of a stream that is being parsed. It is a fixed buffer,
// or for a long entry a buffer from the budget. The JSON library's own buffering
// would hold a long value several times over, on the heap and with no limit.
type window struct {
	source io.Reader
	ended  error // why source has no more: io.EOF, or its failure

	text   []byte // read, and not yet parsed
	offset int64  // of text in the stream

	borrower
	limit int            // on long
	long  *memory.Buffer // nil while text lies in a fixed buffer
}

func (w *window) advance(n int) {
	w.text = w.text[n:]
	w.offset += int64(n)
}

// slide moves text to the start of fixed, or of a longer buffer if it needs one, and
// reads on. Nothing may still point into fixed, nor into the longer buffer.
func (w *window) slide(fixed []byte) (err error) {
	if len(w.text) < len(fixed) {
		w.text = fixed[:copy(fixed, w.text)]
		w.release()
		w.read(cap(w.text))
		return nil
	}
	if w.long == nil {
		if w.long, err = w.borrow(w.limit, 2*windowSize); err != nil {
			return err
		}
	}
	w.text = append(w.long.B[:0], w.text...)
	return w.extend()
}

// extend reads more of a long entry: to the end of its first line, where in most dumps
// the entry ends, but at most until the text is four times as long. Each try at parsing
// starts over, and that factor keeps their total time linear.
func (w *window) extend() error {
	start, onFirstLine := len(w.text), bytes.IndexByte(w.text, '\n') < 0
	for w.ended == nil && len(w.text) < 4*start {
		length := len(w.text)
		err := w.grow(w.long, length+windowSize)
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
	rest := bytes.TrimLeft(w.text[from:], ":"+whitespace)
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

// A borrower takes buffers from a budget that evicts nothing. After one refusal it
// waits no more, since a full cache would make it wait for every long entry.
type borrower struct {
	ctx    context.Context
	budget *memory.Class
}

// withoutWaiting is a context under which a buffer grows at once or not at all.
var withoutWaiting = func() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(memory.ErrBusy)
	return ctx
}()

func (b *borrower) borrow(limit, size int) (*memory.Buffer, error) {
	buf := b.budget.Buffer(limit)
	if err := b.grow(buf, size); err != nil {
		buf.Release()
		return nil, err
	}
	return buf, nil
}

func (b *borrower) grow(buf *memory.Buffer, size int) error {
	err := buf.Grow(b.ctx, size)
	if errors.Is(err, memory.ErrBusy) {
		b.ctx = withoutWaiting
	}
	return err
}
