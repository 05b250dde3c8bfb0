package origin

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"sync"
	"syscall"
	"time"
)

const (
	maxInterim = 8 // 1xx replies before the final one

	// A body that nobody wants is read away to keep its connection, within these limits.
	drainBytes = 64 << 10
	drainTime  = 100 * time.Millisecond

	// shortContent is the longest body that is sent in one write with its head.
	shortContent = 32 << 10

	// writeIdleTime is how long a connection may have been idle, to take a write. An origin
	// that closes it just then would fail the write, and few keep one for less than 2 s.
	writeIdleTime = time.Second
)

// What an exchange holds on the heap. Its request, and a head of unusual size, come on top.
const (
	// keptBuffer is the most that it keeps, in bytes, of its buffers for the next.
	keptBuffer     = 2 << 10
	usualHead      = 4 << 10
	exchangeMemory = maxHead + keptBuffer + usualHead
)

var (
	errInterim    = errors.New("the loader sent too many 1xx replies")
	errUnanswered = errors.New("the write was not answered")
)

// An exchange is a call's request and its reply, in HTTP/1.1.
type exchange struct {
	client   *Client
	conn     *conn
	deadline time.Time
	// The memory that is reserved: all but for the head, and for a head beyond usualHead.
	reserved, forHead int

	target, request []byte
	sent            bool    // some of a request may have reached the origin
	upload          *upload // nil if the body went with the head

	reader *bufio.Reader
	head
	body  io.Reader        // nil until the final head has been read
	sized io.LimitedReader // is body, if the length is known
}

var exchanges = sync.Pool{New: func() any { return &exchange{reader: bufio.NewReaderSize(nil, maxHead)} }}

// Cost is the memory that a call holds, with its connection.
func (c *Client) Cost(req *Request) int {
	cost := exchangeMemory + c.pool.connMemory + 6*len(req.Key) + req.Identity.size() + req.Extra.size() + min(len(req.Content), shortContent)
	if req.Upload != nil || len(req.Content) > shortContent {
		cost += uploadMemory
	}
	return cost
}

// newExchange returns an exchange, which must be closed.
func newExchange(ctx context.Context, c *Client, req *Request) *exchange {
	x := exchanges.Get().(*exchange)
	x.client, x.reserved, x.sent = c, c.Cost(req), false
	x.deadline, _ = ctx.Deadline()
	return x
}

// forgetHeader lets go of x.header. Thousands of short lines take many times their
// own size, which must not stay reserved while a body is awaited.
func (x *exchange) forgetHeader() {
	x.client.pool.memory.Release(x.forHead)
	x.header, x.forHead = nil, 0
}

func (x *exchange) close() {
	x.finish()
	x.reader.Reset(nil)
	clear(x.request) // with the caller's credentials
	if cap(x.target)+cap(x.request) > keptBuffer {
		x.target, x.request = nil, nil
	}
	x.client.pool.memory.Release(x.reserved)
	exchanges.Put(x)
}

// roundTrip sends req for x.target, and reads the head of the reply.
func (x *exchange) roundTrip(ctx context.Context, req *Request) (err error) {
	x.finish()
	x.request = x.client.appendHead(x.request[:0], x.target, req)
	if len(req.Content) <= shortContent {
		x.request = append(x.request, req.Content...)
	}
	if x.conn = x.client.pool.take(req.Write); x.conn != nil {
		err = x.tryOnce(ctx, req)
		// The origin may have given up on the connection just as the request was on its
		// way: it then closes it, or says 408. A read is safe to send again.
		gaveUp := isClosed(err) || x.status == http.StatusRequestTimeout
		if !errors.Is(err, errUnsolicited) && (!gaveUp || req.Write) {
			return err
		}
		x.drop()
	}
	if x.conn, err = x.client.pool.dial(ctx); err != nil {
		return err
	}
	return x.tryOnce(ctx, req)
}

func isClosed(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func (x *exchange) tryOnce(ctx context.Context, req *Request) error {
	x.status, x.body = 0, nil
	x.reader.Reset(x.conn)
	if err := x.conn.SetDeadline(x.deadline); err != nil {
		return err
	}
	body := req.Upload
	if len(req.Content) > shortContent {
		body = io.NopCloser(bytes.NewReader(req.Content))
	}
	err := x.conn.send(x.request, body == nil)
	x.sent = x.sent || !errors.Is(err, errUnsolicited)
	if err != nil {
		return err
	}
	if body != nil {
		x.upload = startUpload(x.conn, body, req.bodyLength(), x.client.loader.Timeout)
	}
	err = x.readFinalHead(ctx)
	if x.upload != nil {
		err = x.upload.answered(err)
	}
	if req.Write && isClosed(err) {
		return fmt.Errorf("%w: %w", errUnanswered, err)
	}
	return err
}

func (x *exchange) readFinalHead(ctx context.Context) error {
	for range 1 + maxInterim {
		if err := x.readHead(ctx); err != nil {
			return err
		}
		if x.status >= http.StatusOK {
			x.frameBody()
			return nil
		}
	}
	return errInterim
}

// readHead parses a head once all of it has come, and its memory is reserved.
func (x *exchange) readHead(ctx context.Context) error {
	x.forgetHeader()
	text, err := peekHead(x.reader)
	if err != nil {
		return err
	}
	if more := headMemory(text) - usualHead; more > 0 {
		if err := x.client.pool.memory.Reserve(ctx, more); err != nil {
			return err
		}
		x.forHead = more
	}
	return x.parse(x.reader)
}

func (x *exchange) frameBody() {
	switch x.length {
	case chunked:
		x.body = httputil.NewChunkedReader(x.reader)
	case untilClose:
		x.body = x.reader
	default:
		x.sized = io.LimitedReader{R: x.reader, N: x.length}
		x.body = &x.sized
	}
}

// finish gives the connection back to the pool, or closes it.
func (x *exchange) finish() {
	x.forgetHeader()
	if x.conn == nil {
		return
	}
	if x.body == nil || !x.awaitUpload() || x.closes || !x.drain() || x.reader.Buffered() > 0 {
		x.drop()
		return
	}
	x.client.pool.put(x.conn)
	x.conn, x.upload = nil, nil
}

// awaitUpload reports whether the whole request has been sent. An origin that has accepted
// it before its end gets the rest.
func (x *exchange) awaitUpload() bool {
	return x.upload == nil || x.status < http.StatusMultipleChoices && x.upload.wait()
}

func (x *exchange) drop() {
	x.conn.close()
	if x.upload != nil {
		x.upload.stop()
	}
	x.conn, x.upload = nil, nil
}

// drain reads what is left of the reply, and reports whether it came to the end.
func (x *exchange) drain() bool {
	if x.length >= 0 && x.sized.N == 0 {
		return true
	}
	if x.length >= 0 && x.sized.N > drainBytes {
		return false
	}
	_ = x.conn.SetReadDeadline(time.Now().Add(drainTime)) // if it fails, so do the reads
	if _, err := io.CopyN(io.Discard, x.body, drainBytes+1); !errors.Is(err, io.EOF) {
		return false
	}
	if x.length >= 0 {
		return x.sized.N == 0
	}
	for { // the trailers
		line, err := x.reader.ReadSlice('\n')
		if err != nil || isEmptyLine(line) {
			return err == nil
		}
	}
}
