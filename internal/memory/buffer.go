package memory

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
)

// Small is the size up to which a buffer needs no budget, so that small bodies
// never wait for large ones.
const Small = 4 << 10

// growthStep bounds how far a buffer grows beyond what a body of unknown length needs.
const growthStep = 32 << 10

// ErrTooLarge says that a body ran past the limit that its reader gave.
var ErrTooLarge = errors.New("the body is over the limit")

// Buffer is borrowed memory. It must be released, once.
type Buffer struct {
	// B holds the bytes. Its capacity is the memory granted so far.
	B []byte

	budget  *Budget
	limit   int
	granted int
	mapping
	small [Small]byte
}

var (
	buffers  = sync.Pool{New: func() any { return new(Buffer) }}
	pageSize = os.Getpagesize()
)

// Buffer returns an empty buffer that can Grow to limit bytes.
// Its first Small bytes are not counted: they are part of what its holder has reserved.
func (c *Class) Buffer(limit int) *Buffer {
	buf := buffers.Get().(*Buffer)
	buf.B, buf.budget, buf.limit = buf.small[:0:min(limit, Small)], nil, limit
	if c != nil {
		buf.budget = c.bodies
	}
	return buf
}

// Grow raises the capacity of B to size, or to the buffer's limit if that is less.
// The bytes move only when it first passes Small.
func (buf *Buffer) Grow(ctx context.Context, size int) error {
	size = min(size, buf.limit)
	if size <= cap(buf.B) {
		return nil
	}
	if buf.budget == nil {
		buf.B = append(make([]byte, 0, buf.limit), buf.B...)
		return nil
	}
	wasSmall := buf.granted == 0
	if err := buf.budget.extend(ctx, buf, roundUp(size)); err != nil {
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
		buf.budget.pool.release(buf.mapping)
		buf.mapping = mapping{}
	}
	if buf.granted > 0 {
		buf.budget.reduce(buf, 0, 0)
		buf.budget.returnSpareRoom()
	}
	buf.B = nil
	buffers.Put(buf)
}

// ReadAll reads a body of at most limit bytes. Declared is its announced
// length, or negative; a body that ends short of it is io.ErrUnexpectedEOF.
func (c *Class) ReadAll(ctx context.Context, r io.Reader, declared int64, limit int) (*Buffer, error) {
	if declared > int64(limit) {
		return nil, ErrTooLarge
	}
	size, read := int(declared), (*Buffer).readExactly
	if declared < 0 {
		size, read = limit+1, (*Buffer).readToEnd // the extra byte tells "at" the limit from "over"
	}
	buf := c.Buffer(size)
	if err := read(buf, ctx, r); err != nil {
		buf.Release()
		return nil, err
	}
	return buf, nil
}

func (buf *Buffer) readExactly(ctx context.Context, r io.Reader) error {
	if err := buf.Grow(ctx, buf.limit); err != nil {
		return err
	}
	buf.B = buf.B[:buf.limit]
	_, err := io.ReadFull(r, buf.B)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (buf *Buffer) readToEnd(ctx context.Context, r io.Reader) error {
	for {
		if len(buf.B) == cap(buf.B) {
			if err := buf.Grow(ctx, len(buf.B)+min(3*len(buf.B), growthStep)); err != nil {
				return err
			}
		}
		n, err := r.Read(buf.B[len(buf.B):cap(buf.B)])
		buf.B = buf.B[:len(buf.B)+n]
		switch {
		case len(buf.B) == buf.limit:
			return ErrTooLarge
		case err == io.EOF && buf.granted > 0:
			buf.budget.reduce(buf, buf.granted, len(buf.B)) // it will grow no more
			return nil
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		}
	}
}

func roundUp(size int) int { return RoundUp(size, pageSize) }
