package server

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
// in the kernel is capped. Accepted sockets inherit these.
const (
	maxUnsent   = 64 << 10
	maxReceived = 128 << 10
)

// Listen binds a "tcp" or "unix" address.
func Listen(network, address string) (net.Listener, error) {
	// A dead peer's connection is idle, and goes when its slot is wanted.
	config := net.ListenConfig{KeepAlive: -1}
	if network == "unix" {
		removeDeadSocket(address)
	} else {
		config.Control = capBuffers
		config.SetMultipathTCP(false)
	}
	return config.Listen(context.Background(), network, address)
}

func capBuffers(_, _ string, raw syscall.RawConn) error {
	var refused error
	err := raw.Control(func(fd uintptr) {
		refused = errors.Join(
			unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, maxReceived),
			unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent))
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
