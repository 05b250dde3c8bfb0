package socket

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls never block, so they skip the scheduler's hand-over; and recvfrom
// and sendto skip the file layer that read and write go through.

func receive(fd uintptr, p []byte) (int, error) {
	return result(unix.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), 0, 0, 0))
}

// A Vector is the kernel's view of a write's parts.
type Vector []unix.Iovec

// send writes from parts, whose first is not empty.
func (v *Vector) send(fd uintptr, parts [][]byte) (int, error) {
	if p := parts[0]; len(parts) == 1 {
		return result(unix.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), unix.MSG_NOSIGNAL, 0, 0))
	}
	*v = (*v)[:0]
	for _, p := range parts {
		*v = append(*v, unix.Iovec{Base: unsafe.SliceData(p)})
		(*v)[len(*v)-1].SetLen(len(p))
	}
	message := unix.Msghdr{Iov: &(*v)[0]}
	message.SetIovlen(len(*v))
	return result(unix.RawSyscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL))
}

func result(n, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
