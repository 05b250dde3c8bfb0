package server

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/memory"
)

// host ends a request line, and adds the one header that is required.
const host = " HTTP/1.1\r\nHost: a\r\n"

// A fixture is a running server. When the test ends, it must give back all its memory.
type fixture struct {
	*Server
	tb   testing.TB
	addr net.Addr
}

// reserved is all that the server has reserved.
func (f *fixture) reserved() int {
	return f.opts.Connections.Held() + f.opts.Workers.Held() + f.opts.Extras.Held()
}

func start(tb testing.TB, opts Options, handler http.HandlerFunc) *fixture {
	return startOn(tb, "tcp", "127.0.0.1:0", nil, opts, handler)
}

func startOn(tb testing.TB, network, address string, config *tls.Config, opts Options, handler http.HandlerFunc) *fixture {
	tb.Helper()
	ln, err := Listen(network, address)
	if err != nil {
		tb.Fatal(err)
	}
	f := &fixture{tb: tb, addr: ln.Addr()}
	for _, class := range []**memory.Class{&opts.Connections, &opts.Workers, &opts.Extras} {
		*class = cmp.Or(*class, memory.NewClass(1<<30))
	}
	opts.MaxConnections, opts.StallTimeout = cmp.Or(opts.MaxConnections, 64), cmp.Or(opts.StallTimeout, StallTimeout)
	opts.ConnContext, opts.Log = context.Background, zerolog.Nop()
	f.Server = New(opts)
	f.Serve(ln, handler, config)
	tb.Cleanup(func() {
		open := f.Shutdown(10 * time.Second)
		if used := f.reserved(); open != 0 || used != 0 {
			tb.Errorf("after the shutdown, %d connections and %d bytes are left", open, used)
		}
	})
	return f
}

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// A client is a raw connection.
type client struct {
	halfCloser
	tb testing.TB
	in *bufio.Reader
}

func dial(tb testing.TB, addr net.Addr, config *tls.Config) *client {
	tb.Helper()
	bare, err := net.Dial(addr.Network(), addr.String())
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = bare.Close() })
	_ = bare.SetDeadline(time.Now().Add(30 * time.Second))
	c := bare
	if config != nil {
		c = tls.Client(c, config)
	}
	return &client{c.(halfCloser), tb, bufio.NewReader(c)}
}

// send opens a connection, and sends text on it.
func (f *fixture) send(text string) *client {
	f.tb.Helper()
	return dial(f.tb, f.addr, nil).send(text)
}

func (c *client) send(text string) *client {
	c.tb.Helper()
	if _, err := io.WriteString(c, text); err != nil {
		c.tb.Fatal(err)
	}
	return c
}

// A response is a reply with its body read.
type response struct {
	header http.Header
	closes bool
	body   string
}

// want reads a whole reply, and expects its status.
func (c *client) want(status int) response {
	c.tb.Helper()
	resp, err := http.ReadResponse(c.in, nil)
	if err != nil {
		c.tb.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status {
		c.tb.Fatalf("got %d, %.200q and %v; want %d", resp.StatusCode, body, err, status)
	}
	return response{resp.Header, resp.Close, string(body)}
}

func tlsConfigs() (server, client *tls.Config) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	return certified.TLS, &tls.Config{InsecureSkipVerify: true}
}

// shortTempDir is t.TempDir less the test's name, which can make a Unix socket's path too long.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "server")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func eventually(tb testing.TB, what string, condition func() bool) {
	tb.Helper()
	for end := time.Now().Add(30 * time.Second); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			tb.Fatal("gave up waiting for", what)
		}
	}
}
