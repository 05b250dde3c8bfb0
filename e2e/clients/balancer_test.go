package clients

import (
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// A balancer passes TCP connections on to an instance, and can drop them without a word to either end.
type balancer struct {
	url               string
	accepted, dropped atomic.Int64 // the first so many connections have been dropped
}

func newBalancer(t *testing.T, in *harness.Instance) *balancer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	b := &balancer{url: "http://" + listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go b.pass(client, b.accepted.Add(1), strings.TrimPrefix(in.URL, "http://"))
		}
	}()
	return b
}

func (b *balancer) dropAll() { b.dropped.Store(b.accepted.Load()) }

func (b *balancer) pass(client net.Conn, number int64, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(client, server) }()
	buffer := make([]byte, 4096)
	for {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		if number > b.dropped.Load() {
			_, _ = server.Write(buffer[:n])
		}
	}
}
