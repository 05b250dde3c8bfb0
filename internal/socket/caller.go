package socket

import (
	"errors"
	"io"
	"net"
	"syscall"
	"time"
)

// A caller is a client's connection on which every write is answered. It holds a
// request back until Read, which sends it and waits, without the scheduler's
// hand-overs that a net.Conn makes. That saves a tenth of a miss.
type caller struct {
	net.Conn
	raw    syscall.RawConn
	held   []byte
	vector Vector

	// The current read. The callback is made once, to allocate nothing.
	try   func(fd uintptr) bool
	parts [1][]byte
	into  []byte
	n     int
	err   error
}

// Dial opens a TCP connection for a protocol of requests and replies. A write's
// error is reported by the next read, and the read deadline covers both. If the
// peer has spoken out of turn, that error is io.EOF, as if it had hung up.
func Dial(address string, timeout time.Duration) (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", address, timeout)
	if err != nil {
		return nil, err
	}
	c := &caller{Conn: conn, raw: Raw(conn)}
	c.try = c.sendOrReceive
	return c, nil
}

func (c *caller) SetWriteDeadline(time.Time) error  { return nil }
func (c *caller) SetReadDeadline(t time.Time) error { return c.SetDeadline(t) }

func (c *caller) Write(p []byte) (int, error) {
	c.held = append(c.held, p...)
	return len(p), nil
}

func (c *caller) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.into, c.n = p, 0
	if err := c.raw.Read(c.try); err != nil {
		return 0, err
	}
	return c.n, c.err
}

// sendOrReceive is called again when there is input, until it returns true.
func (c *caller) sendOrReceive(fd uintptr) bool {
	c.n, c.err = Receive(fd, c.into)
	if quiet := errors.Is(c.err, ErrWouldBlock); len(c.held) == 0 {
		return !quiet
	} else if !quiet {
		c.n, c.err = 0, io.EOF
		return true
	}
	c.parts[0], c.held = c.held, c.held[:0]
	if _, c.err = c.vector.Send(fd, c.parts[:]); errors.Is(c.err, ErrWouldBlock) {
		_, c.err = c.Conn.Write(c.parts[0])
	}
	return c.err != nil
}
