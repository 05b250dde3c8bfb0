package fleet

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// A proxy stands before a server, and can drop all traffic without a word to either side.
type proxy struct {
	url      string
	dropping atomic.Bool
	to       atomic.Pointer[harness.Valkey] // where new connections go
}

func startProxy(t *testing.T, to server) *proxy {
	ln, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, ln.Close()) })
	p := &proxy{url: "redis://" + ln.Addr().String()}
	p.to.Store(to)
	go func() {
		for client, err := ln.Accept(); err == nil; client, err = ln.Accept() {
			go p.serve(t.Context(), client, p.to.Load().Addr())
		}
	}()
	return p
}

func (p *proxy) serve(ctx context.Context, client net.Conn, addr string) {
	defer client.Close()
	upstream, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return
	}
	defer upstream.Close()
	var lost atomic.Bool // a stream that has lost bytes never carries any again
	relay := func(from, to net.Conn) {
		for buf := make([]byte, 32<<10); ; {
			n, err := from.Read(buf)
			if err != nil {
				return
			}
			if p.dropping.Load() {
				lost.Store(true)
			}
			if !lost.Load() {
				_, _ = to.Write(buf[:n]) // the other direction's read fails too
			}
		}
	}
	go relay(upstream, client)
	relay(client, upstream)
}
