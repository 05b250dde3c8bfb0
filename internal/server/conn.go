package server

import (
	"errors"
	"io"
	"iter"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/nexcached/nexcached/internal/socket"
)

// claimed takes the place of a conn's blockedAt when it is closed for being idle.
const claimed = -1

// A conn is a socket that notes when it is blocked, so that idle and stalled
// ones can be found from outside, and that can join small writes to the next.
type conn struct {
	net.Conn
	server   *Server
	stream   stream
	exchange exchange

	blockedAt atomic.Int64 // the clock when the current wait began; zero if none
	busy      atomic.Bool  // a request is under way
	used      atomic.Bool
	unread    bool // the client may still be sending

	corked bool
	held   []byte

	raw     syscall.RawConn
	fd      uintptr
	await   func(struct{}) bool // waits for input; false once readErr is set
	readErr error
	drained bool // the last read took all that the kernel had

	// The current write. The callback is made once, to allocate nothing.
	tryWrite func(fd uintptr) bool
	out      [][]byte
	pair     [2][]byte
	vector   socket.Vector
	writeErr error
}

func newConn(s *Server, accepted net.Conn, at *endpoint) *conn {
	c := &conn{Conn: accepted, server: s, raw: socket.Raw(accepted)}
	c.stream, c.tryWrite = stream{Conn: c, under: c, head: head{memory: s.heads}}, c.writeAll
	c.exchange.init(c, at.handler)
	return c
}

// run calls serve, which may use the conn, and then closes the socket.
//
// A net.Conn forgets at each Read whether the socket is ready, so it must try a
// system call before it waits, and after a reply that nearly always fails. Here
// serve is a coroutine inside one long raw read, which forgets nothing, so Read
// can wait first. That saves a tenth of a hit.
func (c *conn) run(serve func()) {
	resume, finish := iter.Pull(func(yield func(struct{}) bool) {
		c.await = yield
		growStack(0)
		serve()
	})
	c.readErr = c.raw.Read(func(fd uintptr) (done bool) {
		c.fd = fd
		_, waiting := resume()
		return !waiting
	})
	finish()
	if c.unread {
		linger(c.Conn, lingerQuiet)
	}
	_ = c.Conn.Close() // there is nothing to do about a failure
}

// growStack takes a new goroutine's stack to the size that a request needs while
// it is still shallow, and cheap to move.
//
//go:noinline
func growStack(i int) byte {
	var frame [5 << 10]byte
	return frame[i]
}

// enter follows fasthttp from one request to the next.
func (c *conn) enter(state fasthttp.ConnState) {
	if state == fasthttp.StateActive {
		c.busy.Store(true)
		c.stream.head.begin()
		return
	}
	_ = c.uncork() // a broken connection fails its next read too
	c.stream.head.release()
	if state == fasthttp.StateIdle { // once closed, the response is another connection's
		c.exchange.reply.shed()
	}
	c.busy.Store(false)
	if !c.used.Load() {
		c.used.Store(true)
	}
}

func (c *conn) idleSince() (since time.Duration, idle bool) {
	since = time.Duration(c.blockedAt.Load())
	return since, since > 0 && !c.busy.Load()
}

// closeIdle closes the conn unless a request has come since.
func (c *conn) closeIdle(since time.Duration) bool {
	if peek(c.raw) == nil || !c.blockedAt.CompareAndSwap(int64(since), claimed) {
		return false
	}
	_ = c.SetReadDeadline(epoch)
	return true
}

// inspect ends a stalled transfer. It also closes an idle conn whose client has
// hung up, which goes unnoticed if that came in one piece with its last request.
func (c *conn) inspect(timeout time.Duration) {
	since, idle := c.idleSince()
	if idle && clock()-since < timeout/5 && errors.Is(peek(c.raw), io.EOF) {
		c.closeIdle(since)
	}
	if since <= 0 || idle || clock()-since < timeout {
		return
	}
	// A stalled upload has a moment left in which to be told why.
	_ = c.SetReadDeadline(epoch)
	_ = c.SetWriteDeadline(epoch.Add(since + timeout + timeout/15))
}

// woken ends a wait, and reports whether the conn is still ours to use.
func (c *conn) woken() bool {
	since := c.blockedAt.Load()
	return since == 0 || since != claimed && c.blockedAt.CompareAndSwap(since, 0)
}

// block starts a wait.
func (c *conn) block() { c.blockedAt.Store(int64(clock())) }

func (c *conn) Read(p []byte) (int, error) {
	if err := c.uncork(); err != nil || len(p) == 0 {
		return 0, err
	}
	// In the middle of a request more is likely to be there, if only its end.
	for wait := c.drained && !c.busy.Load(); ; wait = true {
		if wait {
			c.block()
			ready := c.await(struct{}{})
			if !c.woken() {
				return 0, net.ErrClosed
			}
			if !ready {
				return 0, c.readErr
			}
		}
		n, err := socket.Receive(c.fd, p)
		if c.drained = n < len(p); !errors.Is(err, socket.ErrWouldBlock) {
			return n, err
		}
	}
}

func (c *conn) Write(p []byte) (int, error) {
	if c.corked && len(c.held)+len(p) <= writeBuffer {
		c.held = append(c.held, p...)
		return len(p), nil
	}
	c.pair[1] = p
	if err := c.writeAfterHeld(c.pair[:]); err != nil {
		return 0, err
	}
	return len(p), nil
}

// uncork sends what is held.
func (c *conn) uncork() error {
	if c.corked = false; len(c.held) == 0 {
		return nil
	}
	return c.writeAfterHeld(c.pair[:1])
}

// writeAfterHeld sends what is held, for which parts[0] is left free, and the
// other parts, in as few system calls as the socket allows.
func (c *conn) writeAfterHeld(parts [][]byte) error {
	parts[0], c.held = c.held, c.held[:0]
	if c.out, c.writeErr = c.vector.Send(c.fd, parts); errors.Is(c.writeErr, socket.ErrWouldBlock) {
		if err := c.raw.Write(c.tryWrite); err != nil {
			c.writeErr = err
		}
		c.woken()
	}
	clear(parts)
	return c.writeErr
}

// writeAll is called again when the socket is ready, until it returns true.
func (c *conn) writeAll(fd uintptr) bool {
	c.block()
	c.out, c.writeErr = c.vector.Send(fd, c.out)
	return !errors.Is(c.writeErr, socket.ErrWouldBlock)
}

// Close leaves the socket to run.
func (*conn) Close() error { return nil }
