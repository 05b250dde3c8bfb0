package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/valyala/fasthttp"
)

// A call is a request and the test of its reply's body. Any status but 2xx fails it.
type call struct {
	method, path, body string
	accepts            func(body []byte) bool // nil accepts all
}

// An endpoint is where and how a server is reached.
type endpoint struct {
	network, address string
	tls              *tls.Config
	headers          string // more lines for every request
}

// encode returns the bytes of a request, the same for wrk and for the client below.
func (e endpoint) encode(c call) []byte {
	request := fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: localhost\r\nUser-Agent: nexcached-bench/1.0\r\nAccept: */*\r\n%s", c.method, c.path, e.headers)
	if c.method != "GET" {
		request = fmt.Appendf(request, "Content-Length: %d\r\n", len(c.body))
	}
	return append(append(request, "\r\n"...), c.body...)
}

// A client sends one request at a time over one connection, and counts the bytes that come back.
type client struct {
	endpoint
	ctx      context.Context
	conn     net.Conn
	reader   *bufio.Reader
	reply    fasthttp.Response
	received int
}

func (r *rig) client(e endpoint) *client {
	c := &client{endpoint: e, ctx: r.ctx}
	c.reader = bufio.NewReaderSize(c, 16*kib)
	r.onClose(c.hangUp)
	return c
}

func (c *client) Read(p []byte) (int, error) {
	n, err := c.conn.Read(p)
	c.received += n
	return n, err
}

func (c *client) dial() error {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(c.ctx, c.network, c.address)
	if err != nil {
		return err
	}
	if c.tls != nil {
		conn = tls.Client(conn, c.tls)
	}
	c.conn = conn
	c.reader.Reset(c)
	return nil
}

func (c *client) hangUp() {
	if c.conn != nil {
		_ = c.conn.Close()
		c.conn = nil
	}
}

// send returns the reply's body, which is valid until the next request.
// It needs no deadline: when the rig's time is up, the server is killed.
func (c *client) send(request []byte) ([]byte, error) {
	if c.conn == nil {
		if err := c.dial(); err != nil {
			return nil, err
		}
	}
	_, err := c.conn.Write(request)
	if err == nil {
		err = c.reply.Read(c.reader)
	}
	if err != nil || c.reply.ConnectionClose() {
		c.hangUp()
	}
	if err == nil && c.reply.StatusCode()/100 != 2 {
		err = fmt.Errorf("status %d: %.300s", c.reply.StatusCode(), c.reply.Body())
	}
	return c.reply.Body(), err
}

// do makes a call and checks its reply.
func (c *client) do(call call) error {
	body, err := c.send(c.encode(call))
	if err == nil && call.accepts != nil && !call.accepts(body) {
		err = fmt.Errorf("wrong reply of %d bytes: %.200q", len(body), body)
	}
	if err != nil {
		return fmt.Errorf("%s %.80s: %w", call.method, call.path, err)
	}
	return nil
}
