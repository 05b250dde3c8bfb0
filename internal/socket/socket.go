// Package socket reads and writes non-blocking sockets with the cheapest system
// calls there are. Its callers do the waiting, through syscall.RawConn.
package socket

import (
	"io"
	"net"
	"syscall"
)

// ErrWouldBlock says that the socket is not ready.
var ErrWouldBlock error = syscall.EAGAIN

// Raw returns the socket under a TCP or Unix connection.
func Raw(conn net.Conn) syscall.RawConn {
	raw, _ := conn.(syscall.Conn).SyscallConn() // fails only for a nil socket
	return raw
}

// Receive reads into p, which is not empty.
func Receive(fd uintptr, p []byte) (int, error) {
	n, err := receive(fd, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return max(n, 0), err
}

// Send writes as much of parts as the socket takes, and returns the rest.
func (v *Vector) Send(fd uintptr, parts [][]byte) (rest [][]byte, err error) {
	for sent := 0; ; {
		for len(parts) > 0 && sent >= len(parts[0]) {
			sent, parts = sent-len(parts[0]), parts[1:]
		}
		if len(parts) == 0 {
			return nil, nil
		}
		parts[0] = parts[0][sent:]
		if sent, err = v.send(fd, parts); err != nil {
			return parts, err
		}
	}
}
