package socket

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T) (client net.Conn, peer *net.TCPConn) {
	ln, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	client, err = Dial(ln.Addr().String(), time.Minute)
	must(t, err)
	peer, err = ln.AcceptTCP()
	must(t, errors.Join(err, ln.Close(), client.SetReadDeadline(time.Now().Add(20*time.Second))))
	t.Cleanup(func() { _, _ = client.Close(), peer.Close() })
	return client, peer
}

func TestRequestsOfAnyLengthAreAnswered(t *testing.T) {
	client, peer := connect(t)
	for _, size := range []int{1, 100, 16 << 20, 100} {
		go func() {
			request := make([]byte, size)
			n, _ := io.ReadFull(peer, request)
			_, _ = peer.Write(request[:n])
		}()
		sent, echo := bytes.Repeat([]byte("0123456"), size)[:size], make([]byte, size)
		_, _ = client.Write(sent)
		if _, err := io.ReadFull(client, echo); err != nil || !bytes.Equal(echo, sent) {
			t.Fatalf("%d bytes came back changed: %v", size, err)
		}
	}
}

func TestWhatCameBeforeTheRequestIsNoReply(t *testing.T) {
	for name, misbehave := range map[string]func(*net.TCPConn) error{
		"a hang-up with no reset": (*net.TCPConn).CloseWrite,
		"a reply too many":        func(c *net.TCPConn) error { _, err := c.Write([]byte("stray")); return err },
	} {
		client, peer := connect(t)
		must(t, misbehave(peer))
		must(t, client.(*caller).raw.Read(func(fd uintptr) bool { // until it has arrived
			_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
			return err == nil
		}))
		_, _ = client.Write([]byte{1})
		if n, err := client.Read(make([]byte, 9)); n > 0 || !errors.Is(err, io.EOF) {
			t.Errorf("%s: got %d bytes and %v; want EOF", name, n, err)
		}
	}
}

func TestTheDeadlineEndsAStalledWrite(t *testing.T) {
	client, _ := connect(t)
	must(t, client.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
	_, _ = client.Write(make([]byte, 32<<20))
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %v; want a timeout", err)
	}
}
