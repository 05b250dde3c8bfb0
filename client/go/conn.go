package nexcached

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"
)

// A conn carries one request at a time. net/http parses the replies.
type conn struct {
	transport *transport
	socket    net.Conn
	reader    *bufio.Reader
	writer    *bufio.Writer
	reusable  bool

	// Of the latest request:
	sent     time.Time
	ctx      context.Context
	wait     time.Duration
	replying bool // a byte of the reply has come
}

func newConn(t *transport, socket net.Conn) *conn {
	c := &conn{transport: t, socket: socket, writer: bufio.NewWriter(socket)}
	c.reader = bufio.NewReaderSize(c, 32<<10)
	return c
}

func (c *conn) close() { _ = c.socket.Close() }

func (c *conn) exchange(ctx context.Context, req request) (reply, error) {
	c.ctx, c.sent, c.wait, c.replying = ctx, time.Now(), req.wait, false
	stop := func() bool { return true }
	if ctx.Done() != nil {
		stop = context.AfterFunc(ctx, c.close)
	}
	res, reusable, err := c.sendAndReceive(req)
	interrupted := !stop()
	c.ctx, c.reusable = nil, reusable && !interrupted
	return res, err
}

func (c *conn) sendAndReceive(req request) (_ reply, reusable bool, _ error) {
	// After a failed write there may still be a reply: the server refuses a body that is too long without reading it.
	writeErr := c.write(req)
	if writeErr != nil && isTimeout(writeErr) {
		return reply{}, false, writeErr
	}
	res, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return reply{}, false, err
	}
	body, err := readBody(res)
	if err != nil {
		return reply{}, false, err
	}
	_ = res.Body.Close() // it has been read to its end
	return reply{res.StatusCode, res.Header, body}, writeErr == nil && !res.Close, nil
}

// readBody allocates once if the reply says how long it is, and that is plausible.
func readBody(res *http.Response) ([]byte, error) {
	if res.ContentLength < 0 || res.ContentLength > 16<<20 {
		return io.ReadAll(res.Body)
	}
	body := make([]byte, res.ContentLength)
	_, err := io.ReadFull(res.Body, body)
	return body, err
}

// write ignores each error but the last, since a bufio.Writer keeps the first and Flush returns it.
func (c *conn) write(req request) error {
	_ = c.socket.SetWriteDeadline(c.sent.Add(c.transport.timeout))
	for _, part := range [...]string{req.method, " ", req.target, " HTTP/1.1\r\n", c.transport.header, req.header} {
		_, _ = c.writer.WriteString(part)
	}
	if req.method == http.MethodPut || req.method == http.MethodPost {
		_, _ = c.writer.WriteString("Content-Length: " + strconv.Itoa(len(req.body)) + "\r\n")
	}
	_, _ = c.writer.WriteString("\r\n")
	_, _ = c.writer.Write(req.body)
	return c.writer.Flush()
}

// Read waits for more of the reply. A cache that holds a request for a lease or a loader is as silent as a frozen
// one, so such a wait goes on only while the cache answers health checks.
func (c *conn) Read(p []byte) (int, error) {
	interval := c.transport.timeout
	if c.wait > 0 {
		interval /= checksPerTimeout
	}
	now := time.Now()
	deadline := now.Add(c.wait + c.transport.timeout)
	for ; ; now = time.Now() {
		_ = c.socket.SetReadDeadline(now.Add(interval)) // if this fails, so does the read
		n, err := c.socket.Read(p)
		c.replying = c.replying || n > 0
		if err == nil || !isTimeout(err) || !time.Now().Before(deadline) {
			return n, err
		}
		err = c.transport.health.check(c.ctx)
		if err != nil {
			return 0, err
		}
	}
}
