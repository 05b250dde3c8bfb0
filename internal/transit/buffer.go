package transit

import (
	"errors"
	"io"
	"os"
	"sync"
)

// small is the size up to which a buffer comes out of its connection's own
// allowance, so that small requests never wait for large ones.
const small = 4 << 10

// ErrTooLarge says that a body ran past the limit that its reader gave.
var ErrTooLarge = errors.New("the body is over the limit")

// Buffer is borrowed memory. It must be released, once.
type Buffer struct {
	// B holds the bytes. Its capacity is the memory granted so far.
	B []byte

	budget *Budget
	limit  int
	mapping
	own [small]byte
}

var (
	buffers  = sync.Pool{New: func() any { return new(Buffer) }}
	pageSize = os.Getpagesize()
)

// Buffer returns an empty buffer that can Grow to limit bytes.
func (b *Budget) Buffer(limit int) *Buffer {
	buf := buffers.Get().(*Buffer)
	buf.B, buf.budget, buf.limit = buf.own[:0:min(limit, small)], b, limit
	return buf
}

// Grow raises the capacity of B to size, or to the buffer's limit if that is less.
func (buf *Buffer) Grow(size int) error {
	if size = min(size, buf.limit); size <= cap(buf.B) {
		return nil
	}
	wasSmall := buf.mem == nil
	if err := buf.budget.extend(buf, roundUp(size)); err != nil {
		return err
	}
	if wasSmall {
		copy(buf.mem, buf.B)
	}
	buf.B = buf.mem[:len(buf.B):size]
	return nil
}

// Release gives the memory back.
func (buf *Buffer) Release() {
	if buf.mem != nil {
		buf.budget.settle(buf, true)
		buf.mapping = mapping{}
	}
	buffers.Put(buf)
}

// ReadAll reads a body of at most limit bytes. Declared is its announced
// length, or negative; a body that ends short of it is io.ErrUnexpectedEOF.
func (b *Budget) ReadAll(r io.Reader, declared int64, limit int) (buf *Buffer, err error) {
	switch {
	case declared > int64(limit):
		return nil, ErrTooLarge
	case declared >= 0:
		buf = b.Buffer(int(declared))
		err = buf.readExactly(r)
	default:
		buf = b.Buffer(limit + 1) // the extra byte tells "at" the limit from "over"
		err = buf.readToEnd(r)
	}
	if err != nil {
		buf.Release()
		return nil, err
	}
	return buf, nil
}

func (buf *Buffer) readExactly(r io.Reader) error {
	if err := buf.Grow(buf.limit); err != nil {
		return err
	}
	buf.B = buf.B[:buf.limit]
	_, err := io.ReadFull(r, buf.B)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (buf *Buffer) readToEnd(r io.Reader) error {
	for {
		if len(buf.B) == cap(buf.B) {
			if err := buf.Grow(len(buf.B) + max(len(buf.B)/4, 3*small)); err != nil {
				return err
			}
		}
		n, err := r.Read(buf.B[len(buf.B):cap(buf.B)])
		buf.B = buf.B[:len(buf.B)+n]
		switch {
		case len(buf.B) == buf.limit:
			return ErrTooLarge
		case err == io.EOF:
			if buf.mem != nil {
				buf.budget.settle(buf, false)
			}
			return nil
		case err != nil:
			return err
		}
	}
}

func roundUp(size int) int { return (size + pageSize - 1) &^ (pageSize - 1) }
