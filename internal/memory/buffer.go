package memory

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"
)

// Small is the size up to which a buffer is not counted, so that small bodies never
// wait for large ones. It is a part of what the buffer's holder has reserved.
const Small = 4 << 10

// longestStep bounds how far a buffer grows beyond the bytes that have arrived.
const longestStep = 128 << 10

// ErrTooLarge says that a body ran past the limit that its reader gave.
var ErrTooLarge = errors.New("the body is over the limit")

// Buffer is memory for a body. It must be released, once.
type Buffer struct {
	// B holds the bytes. Its capacity is the memory granted so far.
	B []byte

	class *Class
	limit int
	sized bool // it will grow to its limit

	// Changed under the account's lock.
	mapping *mapping
	held    int
	grewAt  time.Time

	small [Small]byte
}

var (
	buffers  = sync.Pool{New: func() any { return new(Buffer) }}
	pageSize = os.Getpagesize()
)

// Buffer returns an empty buffer that can Grow to limit bytes.
func (c *Class) Buffer(limit int) *Buffer {
	buf := buffers.Get().(*Buffer)
	buf.B, buf.class, buf.limit, buf.sized = buf.small[:0:min(limit, Small)], c, limit, false
	return buf
}

// Grow raises the capacity of B to size, or to the buffer's limit if that is less. It
// waits as Reserve does, but not for its deadline if all its class's bodies wait.
// The bytes move only when the buffer first passes Small.
func (buf *Buffer) Grow(ctx context.Context, size int) error {
	size = min(size, buf.limit)
	switch {
	case size <= cap(buf.B):
		return nil
	case buf.class == nil:
		buf.B = append(make([]byte, 0, buf.limit), buf.B...)
		return nil
	}
	wasSmall := cap(buf.B) <= Small
	if more := RoundUp(size, pageSize) - buf.held; more > 0 {
		if err := buf.class.account.take(ctx, request{buf.class, buf, more}); err != nil {
			return err
		}
	}
	if buf.mapping.mem == nil {
		if err := buf.class.account.mapNow(buf.mapping, buf.limit); err != nil {
			return err
		}
	}
	if wasSmall {
		copy(buf.mapping.mem, buf.B)
	}
	buf.B = buf.mapping.mem[:len(buf.B):size]
	return nil
}

// Release gives the memory back.
func (buf *Buffer) Release() {
	if buf.held > 0 {
		a := buf.class.account
		a.giveBack(request{buf.class, buf, buf.held})
		if buf.class.limits.Source == Spare { // the entries that come next need the room
			a.trimLoan()
		}
	}
	buf.B = nil
	buffers.Put(buf)
}

// ReadAll reads a body of at most limit bytes, and takes memory as they arrive. Declared
// is its announced length, or negative; a body that ends short of it is io.ErrUnexpectedEOF.
func (c *Class) ReadAll(ctx context.Context, r io.Reader, declared int64, limit int) (*Buffer, error) {
	if declared > int64(limit) {
		return nil, ErrTooLarge
	}
	size := int(declared)
	if declared < 0 {
		size = limit + 1 // the extra byte tells "at" the limit from "over"
	}
	buf := c.Buffer(size)
	buf.sized = declared >= 0
	err := buf.fill(ctx, r)
	switch {
	case err == nil && !buf.sized:
		err = ErrTooLarge
	case err == io.EOF && buf.sized: //nolint:errorlint // a reader returns it bare
		err = io.ErrUnexpectedEOF
	case err == io.EOF: //nolint:errorlint // the same
		err = nil
		buf.stopGrowing()
	}
	if err != nil {
		buf.Release()
		return nil, err
	}
	return buf, nil
}

// fill reads until the buffer has reached its limit, or else returns what stopped it.
func (buf *Buffer) fill(ctx context.Context, r io.Reader) error {
	for len(buf.B) < buf.limit {
		// A body that is known to be long leaves the small buffer early, which saves a read.
		if len(buf.B) == cap(buf.B) || buf.sized && len(buf.B) > 0 && buf.held == 0 {
			if err := buf.Grow(ctx, cap(buf.B)+min(3*cap(buf.B), longestStep)); err != nil {
				return err
			}
		}
		n, err := r.Read(buf.B[len(buf.B):cap(buf.B)])
		buf.B = buf.B[:len(buf.B)+n]
		if err != nil && len(buf.B) < buf.limit {
			return err
		}
	}
	return nil
}
