package origin

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"sync"
	"syscall"
	"time"

	"github.com/nexcached/nexcached/internal/memory"
)

const (
	maxInterim = 8 // 1xx replies before the final one

	// A body that nobody wants is read away to keep its connection, within these limits.
	drainBytes = 64 << 10
	drainTime  = 100 * time.Millisecond
)

// What an exchange holds on the heap. Its request and its head are reserved on top.
const (
	// keptBuffer is the most that it keeps, in bytes, of each one's buffers for the next.
	keptBuffer     = 1 << 10
	exchangeMemory = maxHead + 3*keptBuffer
	hugeHeadMemory = 64 << 10
)

var errInterim = errors.New("the loader sent too many 1xx replies")

// An exchange is one request and its reply, in HTTP/1.1.
type exchange struct {
	pool     *pool
	conn     *conn
	deadline time.Time
	// The heap that is reserved beyond exchangeMemory.
	forRequest, forHead int

	target, request []byte

	reader *bufio.Reader
	head
	body  io.Reader        // nil until the final head has been read
	sized io.LimitedReader // is body, if the length is known
}

var exchanges = sync.Pool{New: func() any { return &exchange{reader: bufio.NewReaderSize(nil, maxHead)} }}

// newExchange returns an exchange, which must be closed.
func newExchange(p *pool, deadline time.Time) (*exchange, error) {
	if !p.heap.TryReserve(exchangeMemory) {
		return nil, memory.ErrBusy
	}
	x := exchanges.Get().(*exchange)
	x.pool, x.deadline = p, deadline
	return x, nil
}

// reserve adds n bytes to a reservation.
func (x *exchange) reserve(reserved *int, n int) error {
	if !x.pool.heap.TryReserve(n) {
		return memory.ErrBusy
	}
	*reserved += n
	return nil
}

// forgetHeader lets go of x.header. Thousands of short lines take many times their
// own size, which must not stay reserved while a body is awaited.
func (x *exchange) forgetHeader() {
	const fieldSize = 32
	clear(x.header)
	x.header = x.header[:0]
	if cap(x.header)*fieldSize > keptBuffer {
		x.header = nil
	}
	x.pool.heap.Release(x.forHead)
	x.pool.unlockFor(x.forHead)
	x.forHead = 0
}

func (x *exchange) close() {
	x.finish()
	x.reader.Reset(nil)
	if cap(x.target)+cap(x.request) > keptBuffer {
		x.target, x.request = nil, nil
	}
	x.pool.heap.Release(exchangeMemory + x.forRequest)
	x.forRequest = 0
	exchanges.Put(x)
}

// roundTrip sends x.request and reads the head of the reply.
func (x *exchange) roundTrip(ctx context.Context) (err error) {
	x.finish()
	if x.conn = x.pool.take(); x.conn != nil {
		// The origin may have given up on the connection just as the request was on its
		// way: it then closes it, or says 408. A GET is safe to send again.
		err = x.tryOnce()
		if !isClosed(err) && x.status != http.StatusRequestTimeout {
			return err
		}
		x.drop()
	}
	if x.conn, err = x.pool.dial(ctx); err != nil {
		return err
	}
	return x.tryOnce()
}

func isClosed(err error) bool {
	return errors.Is(err, errUnsolicited) || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func (x *exchange) tryOnce() error {
	x.status, x.body = 0, nil
	x.reader.Reset(x.conn)
	if err := x.conn.SetDeadline(x.deadline); err != nil {
		return err
	}
	if err := x.conn.send(x.request); err != nil {
		return err
	}
	for range 1 + maxInterim {
		if err := x.readHead(); err != nil {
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
func (x *exchange) readHead() error {
	x.forgetHeader()
	text, err := peekHead(x.reader)
	if err != nil {
		return err
	}
	size := headMemory(text)
	x.pool.lockFor(size)
	if err := x.reserve(&x.forHead, size); err != nil {
		x.pool.unlockFor(size)
		return err
	}
	return x.parse(x.reader, text)
}

// lockFor lets one huge head at a time be parsed and judged, from readHead until
// forgetHeader. Nothing waits for input in between. Without it, dozens of loads that
// the collector has paused would each hold a reservation, and leave none for others.
func (p *pool) lockFor(headMemory int) {
	if headMemory > hugeHeadMemory {
		p.hugeHead.Lock()
	}
}

func (p *pool) unlockFor(headMemory int) {
	if headMemory > hugeHeadMemory {
		p.hugeHead.Unlock()
	}
}

// frameBody sets x.body (RFC 9112, 6.3).
func (x *exchange) frameBody() {
	if x.status == http.StatusNoContent || x.status == http.StatusNotModified {
		x.length = 0
	}
	switch x.length {
	case chunked:
		x.body = httputil.NewChunkedReader(x.reader)
	case untilClose:
		x.body = x.reader
	default:
		x.sized = io.LimitedReader{R: x.reader, N: int64(x.length)}
		x.body = &x.sized
	}
}

// finish gives the connection back to the pool, or closes it.
func (x *exchange) finish() {
	x.forgetHeader()
	if x.conn == nil {
		return
	}
	if x.body == nil || x.closes || !x.drain() || x.reader.Buffered() > 0 {
		x.drop()
		return
	}
	x.pool.put(x.conn)
	x.conn = nil
}

func (x *exchange) drop() {
	x.pool.close(x.conn)
	x.conn = nil
}

// drain reads what is left of the reply, and reports whether it came to the end.
func (x *exchange) drain() bool {
	if x.length >= 0 && x.sized.N == 0 {
		return true
	}
	if x.length == untilClose || x.length >= 0 && x.sized.N > drainBytes {
		return false
	}
	if soon := time.Now().Add(drainTime); soon.Before(x.deadline) {
		_ = x.conn.SetReadDeadline(soon) // if it fails, so do the reads
	}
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
