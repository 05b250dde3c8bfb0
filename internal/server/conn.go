package server

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"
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

	// The current system call. The callbacks are made once, to allocate nothing.
	raw               syscall.RawConn
	tryRead, tryWrite func(fd uintptr) bool
	in                []byte
	out               [][]byte
	pair              [2][]byte
	vector            vector
	count             int
	errno             error
}

func newConn(s *Server, socket net.Conn, at *endpoint) *conn {
	c := &conn{Conn: socket, server: s, raw: rawConn(socket)}
	c.stream, c.tryRead, c.tryWrite = stream{Conn: c, under: c}, c.readOnce, c.writeAll
	c.exchange.init(c, at.handler)
	return c
}

func rawConn(socket net.Conn) syscall.RawConn {
	raw, _ := socket.(syscall.Conn).SyscallConn() // fails only for a nil socket
	return raw
}

// handshake starts TLS. If that fails, the conn is closed.
func (c *conn) handshake(config *tls.Config) bool {
	secured := tls.Server(c, config)
	err := secured.Handshake()
	if err == nil {
		c.stream.Conn = secured
		return true
	}
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		var resp fasthttp.Response
		setProblem(&resp, http.StatusBadRequest, "this port speaks TLS; use https://")
		resp.SetConnectionClose()
		_, _ = resp.WriteTo(c)
		c.unread = true
	}
	_ = c.Close()
	return false
}

func (c *conn) enter(state fasthttp.ConnState) {
	if state == fasthttp.StateActive {
		c.busy.Store(true)
		return
	}
	_ = c.uncork() // a broken connection fails its next read too
	c.stream.releaseHead()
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
	if hasInput(c.raw) || !c.blockedAt.CompareAndSwap(int64(since), claimed) {
		return false
	}
	_ = c.SetReadDeadline(epoch)
	return true
}

func (c *conn) cutIfStalled(timeout time.Duration) {
	since := time.Duration(c.blockedAt.Load())
	if since <= 0 || !c.busy.Load() || clock()-since < timeout {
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

// block starts a wait: a callback that returns false is called again when the socket is ready.
func (c *conn) block() bool {
	c.blockedAt.Store(int64(clock()))
	return false
}

func (c *conn) Read(p []byte) (int, error) {
	if err := c.uncork(); err != nil || len(p) == 0 {
		return 0, err
	}
	c.in, c.count, c.errno = p, 0, nil
	err := c.raw.Read(c.tryRead)
	c.in = nil
	switch {
	case !c.woken():
		return 0, net.ErrClosed
	case err != nil:
		return 0, err
	case c.errno != nil:
		return 0, os.NewSyscallError("read", c.errno)
	case c.count == 0:
		return 0, io.EOF
	}
	return c.count, nil
}

func (c *conn) readOnce(fd uintptr) bool {
	if !c.woken() {
		return true
	}
	if c.count, c.errno = receive(fd, c.in); errors.Is(c.errno, syscall.EAGAIN) {
		return c.block()
	}
	return true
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
	c.out, c.count, c.errno = parts, 0, nil
	err := c.raw.Write(c.tryWrite)
	c.woken()
	clear(parts)
	if err == nil && c.errno != nil {
		return os.NewSyscallError("write", c.errno)
	}
	return err
}

func (c *conn) writeAll(fd uintptr) bool {
	for c.woken(); ; {
		for len(c.out) > 0 && c.count >= len(c.out[0]) {
			c.count, c.out = c.count-len(c.out[0]), c.out[1:]
		}
		if len(c.out) == 0 {
			return true
		}
		c.out[0] = c.out[0][c.count:]
		if c.count, c.errno = c.vector.send(fd, c.out); errors.Is(c.errno, syscall.EAGAIN) {
			c.count, c.errno = 0, nil
			return c.block()
		}
		if c.errno != nil {
			return true
		}
	}
}

func (c *conn) Close() error {
	c.stream.releaseHead()
	if c.uncork() == nil && c.unread {
		linger(c.Conn, lingerQuiet)
	}
	return c.Conn.Close()
}

const (
	lingerQuiet = time.Second
	lingerMost  = 5 * time.Second
)

// linger reads away what a refused client still sends, until it has been quiet
// for a while. Closing with bytes unread would reset the connection, and the
// client would lose the reply that says why.
func linger(socket net.Conn, quiet time.Duration) {
	_ = socket.(interface{ CloseWrite() error }).CloseWrite()
	for end := time.Now().Add(lingerMost); time.Now().Before(end); {
		_ = socket.SetReadDeadline(time.Now().Add(quiet))
		if n, _ := io.CopyN(io.Discard, socket, 1<<20); n == 0 {
			return
		}
	}
}
