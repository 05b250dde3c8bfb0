package server

import (
	"errors"
	"fmt"
	"io"
	"net/http/httputil"
	"net/textproto"
	"os"
	"sync/atomic"

	"github.com/nexcached/nexcached/internal/memory"
)

// maxTrailers bounds the fields after a chunked body, which nothing uses.
const maxTrailers = 512

// All that a read of a request's body can fail with, beside memory.ErrBusy. Their texts are fit for the client.
var (
	// ErrStalled is also an os.ErrDeadlineExceeded.
	ErrStalled    error = stallError{}
	ErrBrokenBody       = errors.New("the body broke off, or its chunks are malformed")
	ErrTrailers         = fmt.Errorf("the body's trailers are over %d bytes", maxTrailers)
)

type stallError struct{}

func (stallError) Error() string {
	return fmt.Sprintf("the request made no progress for %.0f s", StallTimeout.Seconds())
}
func (stallError) Unwrap() error { return os.ErrDeadlineExceeded }

var continueReply = []byte("HTTP/1.1 100 Continue\r\n\r\n")

// A body reads a request's body from the worker's input.
type body struct {
	worker         *worker
	left           int64 // negative for chunks that have not ended
	chunks         io.Reader
	awaitsContinue bool
	err            error
	unfinished     atomic.Bool // left is not zero; for other goroutines than the reader
}

func (b *body) begin(length int64) {
	b.left, b.awaitsContinue, b.err = length, false, nil
	if b.unfinished.Load() != (length != 0) {
		b.unfinished.Store(length != 0)
	}
}

func (b *body) Read(p []byte) (n int, err error) {
	switch {
	case b.left == 0:
		return 0, io.EOF
	case b.err != nil || len(p) == 0:
		return 0, b.err
	}
	if b.awaitsContinue {
		b.sendContinue()
	}
	if b.left < 0 {
		n, err = b.readChunks(p)
	} else {
		n, err = b.worker.in.Read(p[:min(int64(len(p)), b.left)])
		b.left -= int64(n)
	}
	switch {
	case b.left == 0:
		b.unfinished.Store(false)
		return n, io.EOF
	case err == nil || errors.Is(err, memory.ErrBusy) || errors.Is(err, ErrStalled) || errors.Is(err, ErrTrailers):
		b.err = err
	default:
		b.err = ErrBrokenBody
	}
	return n, b.err
}

// Close makes a read that waits for the client fail.
func (b *body) Close() error {
	if b.unfinished.Load() {
		b.worker.conn.bodyClosed.Store(true)
		b.worker.conn.socket.WakeAt(epoch)
	}
	return nil
}

func (b *body) sendContinue() {
	b.awaitsContinue = false
	out := &b.worker.out
	out.mu.Lock()
	defer out.mu.Unlock()
	if !out.replying {
		out.writeStatusLine(continueReply)
		out.send()
	}
}

func (b *body) readChunks(p []byte) (int, error) {
	if b.chunks == nil {
		b.chunks = httputil.NewChunkedReader(b.worker.in)
	}
	n, err := b.chunks.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	if err := b.skipTrailers(); err != nil {
		return n, err
	}
	b.left = 0
	return n, nil
}

func (b *body) skipTrailers() error {
	in := b.worker.in
	size, lines, err := measure(in, maxTrailers+len("\r\n"))
	switch {
	case errors.Is(err, errTooLong):
		return ErrTrailers
	case err != nil:
	case lines == 0:
		_, err = in.Discard(size)
	default:
		_, err = textproto.NewReader(in).ReadMIMEHeader()
	}
	return err
}
