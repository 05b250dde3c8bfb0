package socket

import "golang.org/x/sys/unix"

func receive(fd uintptr, p []byte) (int, error) { return unix.Read(int(fd), p) }

// A Vector is the kernel's view of a write's parts.
type Vector struct{}

func (*Vector) send(fd uintptr, parts [][]byte) (int, error) { return unix.Writev(int(fd), parts) }
