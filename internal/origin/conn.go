package origin

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/socket"
)

var errUnsolicited = errors.New("the loader closed an idle connection, or sent something on it")

// A conn is a connection to an origin.
//
// Whatever an origin sends between two replies would be taken for the answer to the
// next request, and could be stored under that request's key. So a connection is
// used again only if nothing has arrived on it.
type conn struct {
	net.Conn
	tcp       *tcpConn      // is Conn, or under it
	idleSince clock.Instant // zero until it is first put back

	// The state of send. onReadable is made once, so that a request allocates nothing.
	onReadable func(fd uintptr) bool
	unsent     []byte
	awaits     bool
	err        error
	probe      [1]byte
}

func newConn(tcp net.Conn, secure *tls.Config) *conn {
	c := &conn{tcp: newTCPConn(tcp)}
	c.Conn, c.onReadable = c.tcp, c.sendIfQuiet
	if secure != nil {
		c.Conn = tls.Client(c.tcp, secure)
	}
	return c
}

// open asks a proxy for a tunnel, if there is such a request, and shakes hands for TLS.
func (c *conn) open(deadline time.Time, connect []byte) error {
	_ = c.SetDeadline(deadline) // if it fails, so does what follows
	if connect != nil {
		if err := openTunnel(c.tcp, connect); err != nil {
			return err
		}
	}
	if secure, ok := c.Conn.(*tls.Conn); ok {
		return secure.Handshake()
	}
	return nil
}

// send writes a request. If that is whole, it may also wait for the reply to begin.
func (c *conn) send(request []byte, whole bool) error {
	if c.idleSince == 0 {
		_, err := c.Write(request)
		return err
	}
	c.unsent, c.awaits = request, whole
	if err := c.tcp.raw.Read(c.onReadable); err != nil {
		return err
	}
	return c.err
}

// sendIfQuiet is called at once, and after a false again when there is input. Its
// check takes the place of the read that would otherwise follow the write and find
// nothing yet, so it costs no system call.
func (c *conn) sendIfQuiet(fd uintptr) (done bool) {
	if c.unsent == nil {
		return true
	}
	if _, err := socket.Receive(fd, c.probe[:]); !errors.Is(err, socket.ErrWouldBlock) {
		c.err = errUnsolicited
		return true
	}
	_, c.err = c.Write(c.unsent)
	c.unsent = nil
	return c.err != nil || !c.awaits
}

// close closes the socket without TLS's closing alert, whose write could block.
func (c *conn) close() {
	_ = c.tcp.Close() // nothing is left to send
}

// holdsInput reports whether TLS has read more from the socket than was asked of it.
func (c *conn) holdsInput() bool {
	if _, secure := c.Conn.(*tls.Conn); !secure {
		return false
	}
	_ = c.SetReadDeadline(time.Unix(1, 0)) // a read then returns only what is buffered
	_, err := c.Read(c.probe[:])
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// A tcpConn reads and writes with the system calls of package socket, which spare a
// miss the scheduler's hand-overs. One goroutine may read while another writes.
type tcpConn struct {
	net.Conn
	raw     syscall.RawConn
	in, out transfer
	vector  socket.Vector
}

// A transfer is the state of a read or a write. Its callback is made once, to allocate nothing.
type transfer struct {
	attempt func(fd uintptr) (done bool)
	bytes   [1][]byte
	n       int
	err     error
}

func newTCPConn(conn net.Conn) *tcpConn {
	c := &tcpConn{Conn: conn, raw: socket.Raw(conn)}
	c.in.attempt = func(fd uintptr) bool {
		c.in.n, c.in.err = socket.Receive(fd, c.in.bytes[0])
		return !errors.Is(c.in.err, socket.ErrWouldBlock)
	}
	c.out.attempt = func(fd uintptr) bool {
		_, c.out.err = c.vector.Send(fd, c.out.bytes[:]) // which shortens the part by what it has sent
		return !errors.Is(c.out.err, socket.ErrWouldBlock)
	}
	return c
}

func (c *tcpConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.in.bytes[0] = p
	err := c.raw.Read(c.in.attempt)
	c.in.bytes[0] = nil
	if err != nil {
		return 0, err
	}
	return c.in.n, c.in.err
}

func (c *tcpConn) Write(p []byte) (int, error) {
	c.out.bytes[0] = p
	err := c.raw.Write(c.out.attempt)
	c.out.bytes[0] = nil
	if err := cmp.Or(err, c.out.err); err != nil {
		return 0, err
	}
	return len(p), nil
}
