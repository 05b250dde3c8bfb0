package socket

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A container pays for its sockets' buffers too, so what one connection can queue
// in the kernel is capped.
const (
	maxUnsent   = 64 << 10
	maxReceived = 128 << 10
)

// A Listener accepts Conns.
type Listener struct {
	bound net.Listener
	file  *os.File // a copy of bound's socket, since a net.Listener offers no raw reads
	raw   syscall.RawConn
}

// Listen binds a "tcp" or "unix" address.
func Listen(network, address string) (*Listener, error) {
	var config net.ListenConfig
	if network == "unix" {
		removeDeadSocket(address)
	} else {
		config.Control = setTCPOptions
		config.SetMultipathTCP(false)
	}
	bound, err := config.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	file, err := bound.(interface{ File() (*os.File, error) }).File()
	if err != nil {
		return nil, errors.Join(err, bound.Close())
	}
	raw, _ := file.SyscallConn() // fails only for a nil file
	return &Listener{bound, file, raw}, nil
}

// Addr returns the address as it was bound.
func (l *Listener) Addr() net.Addr { return l.bound.Addr() }

// Accept waits for a connection, and reports whether it had to. After Close it returns net.ErrClosed.
func (l *Listener) Accept() (_ *Conn, waited bool, err error) {
	var fd int
	closed := l.raw.Read(func(listener uintptr) (done bool) {
		waited = err != nil
		fd, err = accept(listener)
		for errors.Is(err, unix.ECONNABORTED) {
			fd, err = accept(listener)
		}
		return !errors.Is(err, ErrWouldBlock)
	})
	switch {
	case closed != nil:
		return nil, waited, net.ErrClosed
	case err != nil:
		return nil, waited, os.NewSyscallError("accept", err)
	}
	return &Conn{fd: uintptr(fd)}, waited, nil
}

// Close stops listening, and removes a Unix socket's file.
func (l *Listener) Close() error { return errors.Join(l.file.Close(), l.bound.Close()) }

// setTCPOptions sets what accepted sockets inherit. They need no keep-alive probes:
// a dead peer's connection is idle, and is closed when its slot is wanted.
func setTCPOptions(_, _ string, raw syscall.RawConn) error {
	var refused error
	err := raw.Control(func(fd uintptr) {
		refused = errors.Join(
			unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, maxReceived),
			unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent),
			unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
			deferAccept(fd))
	})
	return errors.Join(err, refused)
}

// removeDeadSocket clears the socket file that a killed process left.
func removeDeadSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	c, err := net.Dial("unix", path)
	if err == nil {
		_ = c.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path) // if this fails, binding does too
	}
}
