package socket

import (
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Conn is an accepted socket. WakeAt and Peer may be called by any goroutine,
// even after Close. Of the rest, one read and one write may run at a time.
type Conn struct {
	fd uintptr

	mu     sync.Mutex
	file   *os.File // nil until the socket joins the poller
	closed bool
}

// Receive reads into p, which is not empty, without waiting.
func (c *Conn) Receive(p []byte) (int, error) { return Receive(c.fd, p) }

// Peek returns what Receive would fail with, and consumes nothing.
func (c *Conn) Peek() error {
	var first [1]byte
	_, err := received(receive(c.fd, first[:], unix.MSG_PEEK))
	return err
}

// Watch calls step until it returns true: at once, and then whenever more input
// may have come or the time given to WakeAt has. Input that step leaves unread
// does not cause another call.
func (c *Conn) Watch(step func() (done bool)) error {
	if step() {
		return nil
	}
	file, raw, err := c.polled()
	if err != nil {
		return err
	}
	for {
		err := raw.Read(func(uintptr) bool { return step() })
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		_ = file.SetReadDeadline(time.Time{}) // fails only if the next Read does
	}
}

// WakeAt makes Watch call its step at a time, in place of any time given before.
func (c *Conn) WakeAt(t time.Time) {
	if file, _, err := c.polled(); err == nil {
		_ = file.SetReadDeadline(t) // fails only if Watch does
	}
}

// TrySend writes as much of parts, which it may change, as it can without waiting.
func (c *Conn) TrySend(v *Vector, parts [][]byte) (rest [][]byte, err error) {
	return v.Send(c.fd, parts)
}

// Send writes all of parts, which it may change. It fails with
// os.ErrDeadlineExceeded if the socket takes nothing for as long as timeout.
func (c *Conn) Send(v *Vector, parts [][]byte, timeout time.Duration) error {
	file, raw, err := c.polled()
	if err != nil {
		return err
	}
	_ = file.SetWriteDeadline(time.Time{}) // fails only if Write does
	waitErr := raw.Write(func(fd uintptr) (done bool) {
		parts, err = v.Send(fd, parts)
		if !errors.Is(err, ErrWouldBlock) {
			return true
		}
		_ = file.SetWriteDeadline(time.Now().Add(timeout))
		return false
	})
	if waitErr != nil {
		return waitErr
	}
	return err
}

// A PeerState is what the kernel knows of the other end.
type PeerState int

// The states of a peer.
const (
	PeerOpen PeerState = iota
	// PeerFinished has sent its last byte. Over TCP, only a write tells whether it still reads.
	PeerFinished
	PeerGone
)

// Peer returns the state of the other end, whether or not input is unread.
func (c *Conn) Peer() PeerState {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return PeerGone
	}
	return peerState(c.fd)
}

// CloseWrite tells the peer that nothing more will be sent.
func (c *Conn) CloseWrite() { closeWrite(c.fd) }

// ResetOnClose makes Close look like a failure to the peer, not like an end.
func (c *Conn) ResetOnClose() {
	_ = unix.SetsockoptLinger(int(c.fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
}

// Close must be called once, and not from a step of Watch.
func (c *Conn) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.file == nil {
		closeSocket(c.fd)
		return
	}
	_ = c.file.Close() // there is nothing to do about a failure
}

// polled adds the socket to Go's poller, unless it is there already.
func (c *Conn) polled() (*os.File, syscall.RawConn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, nil, net.ErrClosed
	}
	if c.file == nil {
		c.file = os.NewFile(c.fd, "socket")
	}
	raw, err := c.file.SyscallConn()
	return c.file, raw, err
}
