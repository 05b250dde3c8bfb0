package harness

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// Conn is a raw connection, for requests that an HTTP client would not make. It is closed when the test ends.
type Conn struct {
	net.Conn

	t              testing.TB
	replies        *bufio.Reader
	method, target string
}

// Dial opens a raw connection. It sends no token by itself.
func (c *Client) Dial() *Conn {
	c.t.Helper()
	conn, err := c.dial(c.t.Context())
	Check(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() }) // the test may have closed it
	Check(c.t, conn.SetDeadline(time.Now().Add(Patience)))
	return &Conn{Conn: conn, t: c.t, replies: bufio.NewReader(conn)}
}

// Begin sends a request's head, with Host: localhost and the given header lines.
func (c *Conn) Begin(method, target string, headers ...string) *Conn {
	c.t.Helper()
	c.method, c.target = method, target
	lines := append([]string{method + " " + target + " HTTP/1.1", "Host: localhost"}, headers...)
	return c.Send(strings.Join(lines, "\r\n") + "\r\n\r\n")
}

// Send writes bytes as they are.
func (c *Conn) Send(data string) *Conn {
	c.t.Helper()
	_, err := io.WriteString(c.Conn, data)
	Check(c.t, err)
	return c
}

// Reply reads the next reply, and checks it against the spec unless it is an interim one such as 100 Continue.
func (c *Conn) Reply() Reply {
	c.t.Helper()
	resp, err := http.ReadResponse(c.replies, &http.Request{Method: c.method})
	Check(c.t, err)
	if resp.StatusCode < http.StatusOK {
		return Reply{Status: resp.StatusCode, Header: resp.Header, t: c.t, method: c.method, target: c.target}
	}
	reply, err := readReply(c.t, c.method, c.target, resp)
	Check(c.t, err)
	return reply
}

// Rest waits for the server to close the connection, and returns what it sent until then.
func (c *Conn) Rest() string {
	c.t.Helper()
	rest, err := io.ReadAll(c.replies)
	Check(c.t, err)
	return string(rest)
}

// BreakOff ends the sending half, and returns what the server sent before it closed its own. By then the server
// has done all that it will do about the request.
func (c *Conn) BreakOff() string {
	c.t.Helper()
	half, ok := c.Conn.(interface{ CloseWrite() error })
	if !ok {
		c.t.Fatalf("a %T cannot be half closed", c.Conn)
	}
	Check(c.t, half.CloseWrite())
	return c.Rest()
}
