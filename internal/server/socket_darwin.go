package server

import "golang.org/x/sys/unix"

func receive(fd uintptr, p []byte) (int, error) { return unix.Read(int(fd), p) }

type vector struct{}

func (vector) send(fd uintptr, parts [][]byte) (int, error) { return unix.Writev(int(fd), parts) }
