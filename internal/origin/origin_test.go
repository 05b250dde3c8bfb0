package origin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

// A peer is an origin's end of one connection.
type peer struct {
	net.Conn
	reader *bufio.Reader
}

// next reads a request, or returns nil at the connection's end.
func (p *peer) next() *http.Request {
	req, _ := http.ReadRequest(p.reader)
	return req
}

func (p *peer) say(text string) { _, _ = io.WriteString(p, text) } // the client may have left

// A server is an origin that says exactly the bytes that a test gives it.
type server struct {
	url string

	mu       sync.Mutex
	accepted int
	requests []*http.Request
}

// serve runs handle for each connection to a new listener.
func serve(tb testing.TB, scheme string, wrap func(net.Conn) net.Conn, handle func(*server, *peer)) *server {
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	ctx := tb.Context()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	s := &server{url: scheme + "://" + listener.Addr().String()}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			s.mu.Lock()
			s.accepted++
			s.mu.Unlock()
			wrapped := wrap(conn)
			go handle(s, &peer{wrapped, bufio.NewReader(wrapped)})
		}
	}()
	return s
}

func plain(conn net.Conn) net.Conn { return conn }

// replying returns a server that gives these replies in turn, and the last for ever.
func replying(tb testing.TB, replies ...string) *server {
	return serve(tb, "http", plain, func(s *server, p *peer) {
		for req := p.next(); req != nil; req = p.next() {
			s.mu.Lock()
			text := replies[min(len(s.requests), len(replies)-1)]
			s.requests = append(s.requests, req)
			s.mu.Unlock()
			text, closes := strings.CutSuffix(text, thenClose)
			p.say(text)
			if closes {
				_ = p.Close()
			}
		}
	})
}

// thenClose after a reply makes the server hang up.
const thenClose = "<close>"

func (s *server) seen() (connections int, requests []*http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accepted, s.requests
}

// message returns a reply with a body of known length.
func message(status int, body string, headers ...string) string {
	lines := append([]string{fmt.Sprintf("HTTP/1.1 %d X", status), fmt.Sprint("Content-Length: ", len(body))}, headers...)
	return strings.Join(lines, "\r\n") + "\r\n\r\n" + body
}

// newLoader returns a loader with a TTL of an hour.
func newLoader(tb testing.TB, url string) *Loader {
	l := &Loader{TTL: time.Hour, Timeout: 30 * time.Second}
	if err := l.URL.Decode(url); err != nil {
		tb.Fatal(err)
	}
	return l
}

// A fetched reply has been read to its end.
type fetched struct {
	*Reply
	Value []byte
}

func fetch(tb testing.TB, c *Client, req Request) (r fetched, err error) {
	ctx, cancel := context.WithTimeout(tb.Context(), c.loader.Timeout)
	defer cancel()
	if err := c.pool.memory.Reserve(ctx, c.Cost(&req)); err != nil {
		return r, err
	}
	if r.Reply, err = c.Send(ctx, req); err != nil || r.Body == nil {
		return r, err
	}
	defer r.Body.Close()
	r.Value, err = io.ReadAll(r.Body)
	return r, err
}

func mustFetch(tb testing.TB, c *Client, req Request) fetched {
	tb.Helper()
	r, err := fetch(tb, c, req)
	if err != nil {
		tb.Fatalf("%v (%v)", err, failure(err).Cause)
	}
	return r
}

func wantValue(t *testing.T, c *Client, want string) {
	t.Helper()
	if got := string(mustFetch(t, c, Request{Key: "k"}).Value); got != want {
		t.Errorf("the value is %.100q, want %.100q", got, want)
	}
}

// failure returns the *Error in err, or an empty one.
func failure(err error) *Error {
	if found, ok := errors.AsType[*Error](err); ok {
		return found
	}
	return new(Error)
}
