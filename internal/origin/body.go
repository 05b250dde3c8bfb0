package origin

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"
)

// Body is a reply's body. Reading it fails with an *Error.
type Body interface {
	// Read ends at the call's deadline.
	io.ReadCloser
	// Stream writes the rest as it arrives, for as long as that takes or until ctx ends.
	// It flushes before each wait.
	Stream(ctx context.Context, to io.Writer, flush func()) error
}

// A body gives its exchange back at its end, and the memory of the reply's strings when it is closed.
type body struct {
	client   *Client
	x        *exchange // nil after the end
	err      error     // what ended it
	reserved int
}

// newBody takes x over. Size is that of the strings that the reply keeps of x's head.
func newBody(x *exchange, size int) *body {
	b := &body{client: x.client, x: x}
	b.reserved = min(size, usualHead)
	x.reserved -= b.reserved
	beyond := min(size-b.reserved, x.forHead)
	x.forHead -= beyond
	b.reserved += beyond
	x.forgetHeader()
	if x.length == 0 {
		b.end(io.EOF)
	}
	return b
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.read(p)
	if err != nil {
		b.end(err)
	}
	return n, err
}

func (b *body) read(p []byte) (int, error) {
	if b.x == nil {
		return 0, b.err
	}
	n, err := b.x.body.Read(p)
	switch sized := b.x.length >= 0; {
	case sized && b.x.sized.N == 0, !sized && errors.Is(err, io.EOF):
		return n, io.EOF
	case err != nil:
		return n, b.client.transferError("the loader's reply was cut off; look at the loader's log", err)
	}
	return n, nil
}

func (b *body) end(err error) {
	if b.x == nil {
		return
	}
	if !errors.Is(err, io.EOF) {
		b.x.drop()
	}
	b.x.close()
	b.x, b.err = nil, err
}

func (b *body) Close() error {
	b.end(io.EOF)
	b.client.pool.memory.Release(b.reserved)
	b.reserved = 0
	return nil
}

// A stream is copied in short blocks, and in long ones once it fills those.
const (
	shortBlock = 4 << 10
	longBlock  = 256 << 10
)

var (
	shortBlocks = sync.Pool{New: func() any { return new([shortBlock]byte) }}
	longBlocks  = sync.Pool{New: func() any { return new([longBlock]byte) }}
)

func (b *body) Stream(ctx context.Context, to io.Writer, flush func()) error {
	x := b.x
	if x == nil {
		return nil
	}
	stop := func() bool { return true }
	if waits := x.length < 0 || x.sized.N > int64(x.reader.Buffered()); waits {
		socket := x.conn.tcp
		_ = socket.SetReadDeadline(time.Time{}) // if it fails, so do the reads
		stop = context.AfterFunc(ctx, func() { _ = socket.Close() })
		flush()
	}
	err := b.copy(to, flush)
	if !stop() { // the connection has been closed, and must not go back to the pool
		err = context.Cause(ctx)
	}
	b.end(err)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// copy ends with io.EOF, or a failure. Its short block takes the place of the head in the exchange's memory.
func (b *body) copy(to io.Writer, flush func()) error {
	short := shortBlocks.Get().(*[shortBlock]byte)
	defer shortBlocks.Put(short)
	for {
		n, err := b.copyBlock(to, short[:])
		if err == nil && n == shortBlock {
			err = b.copyLongBlocks(to, flush)
		}
		if err != nil {
			return err
		}
		flush()
	}
}

// copyLongBlocks goes on while the body comes fast. A stream that falls silent keeps its
// long block, so those may take only a quarter of the loader's memory.
func (b *body) copyLongBlocks(to io.Writer, flush func()) error {
	class := b.client.pool.memory
	if class.Held()+longBlock > class.Size()/4 || !class.TryReserve(longBlock) {
		return nil
	}
	defer class.Release(longBlock)
	long := longBlocks.Get().(*[longBlock]byte)
	defer longBlocks.Put(long)
	for {
		flush()
		n, err := b.copyBlock(to, long[:])
		if err != nil || n < shortBlock {
			return err
		}
	}
}

func (b *body) copyBlock(to io.Writer, block []byte) (int, error) {
	n, err := b.read(block)
	if _, failure := to.Write(block[:n]); failure != nil {
		return n, failure
	}
	return n, err
}
